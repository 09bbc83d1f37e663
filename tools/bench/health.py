"""How well problems are found, how often falsely, and at what cost.

python -m tools.bench.health [planted] [healthy] [replay] [cost] [--seed N] [--widths 4,16]
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from itertools import count, product
from pathlib import Path
from statistics import median
from time import thread_time
from typing import Any
from unittest.mock import patch

import numpy as np

from oml.clock import SYSTEM
from oml.config.settings import Settings
from oml.model.health import Health, Problem
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.service.assembly import assembled
from oml.service.executor import StoreExecutor
from oml.service.loop import Service
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from oml.sources.base import Source
from oml.sources.chunk import Chunk, Position
from oml.storage.store import open_store
from tools.bench.health_streams import FAULTS, FEEDBACK, Stream
from tools.harness import OML

_LOOK = 100  # events
_WARM_STEPS, _STEPS = 20, 103


def watched(stream: Stream) -> dict[str, tuple[int, Problem]]:
    """Each problem that a model ever showed, with its events when it first did."""
    feedback, model = stream.make(), Model(stream.dim, ModelOptions.for_many())
    seen: dict[str, tuple[int, Problem]] = {}
    for start in range(0, stream.events, _LOOK):
        model.learn(feedback[start : start + _LOOK])
        for problem in model.health.view().problems:
            seen.setdefault(problem.name, (model.events, problem))
    return seen


def healthy(seed: int, widths: tuple[int, ...], models: int) -> None:
    streams = [Stream.drawn(seed + place, widths, 8000) for place in range(models)]
    alarms = [(stream, seen) for stream in streams if (seen := watched(stream))]
    print(f"{len(alarms)} of {models:,} healthy models ever showed a problem.", *alarms, sep="\n")


def planted(seed: int, widths: tuple[int, ...], models: int) -> None:
    print("| Feedback | Problem | Named within 1,500 events | Median |\n|---|---|---|---|")
    seeds, each = count(seed), max(models // 50, 1)
    for feedback, fault in product(FEEDBACK, FAULTS):
        delays: list[float] = []
        while len(delays) < each:
            stream = replace(
                Stream.drawn(next(seeds), widths, 5000), feedback=feedback, fault=fault
            )
            if stream.shape != "repeats":  # where most events are no evidence
                delays.append(watched(stream).get(fault, [np.inf])[0] - stream.start)
        named = sum(delay <= 1500 for delay in delays)
        print(f"| {feedback} | {fault} | {named} of {each} | {median(delays):,.0f} |", flush=True)


def _records(stream: Stream) -> list[dict[str, object]]:
    made = stream.make()
    rows = zip(made.x.tolist(), made.others.tolist(), made.value.tolist(), strict=True)
    return [{"x": x, "y": y, "d": d} for x, y, d in rows]


def replay(seed: int, widths: tuple[int, ...], models: int) -> None:
    """200 keys through the command line. The file ends 1,500 events after the faults begin."""
    keys = {}
    for place, fault in enumerate([*FAULTS, *[None] * 197]):
        stream = Stream(seed + place, widths[place % len(widths)], events=3500, start=2000)
        keys[f"key-{place}"] = _records(replace(stream, fault=fault))
    keys["key-3"][2000:] = [record | {"d": -1} for record in keys["key-3"][2000:]]
    with tempfile.TemporaryDirectory() as folder:
        path, state = Path(folder, "events.jsonl"), Path(folder, "state")
        with path.open("w") as file:
            for place, (key, records) in product(range(3500), keys.items()):
                print(json.dumps(records[place] | {"key": key}), file=file)
        by_key = "--model-per-key", "--key-field", "key"
        subprocess.run([*OML, "replay", path, "--state", state, *by_key], check=True)
        report = json.loads(subprocess.check_output([*OML, "inspect", state, "--json"]))
    print("Planted in keys 0 to 3:", *FAULTS, "rejecting")
    print({key: model["problems"] for key, model in report["models"].items() if model["problems"]})
    print(Counter(model["verdict"] for model in report["models"].values()))


class _Endless(Source):
    is_live = True

    def __init__(self, dim: int, keys: int, each: int) -> None:
        self._values = [
            json.dumps(r).encode() for r in _records(Stream(0, dim, events=keys * each))
        ]
        self._keys: list[bytes | None] = [b"%d" % (i % keys) for i in range(keys * each)]
        self._turn = 0

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        return {}

    def poll(self, timeout: float) -> list[Chunk]:
        turn = self._turn = (self._turn + 1) % len(self._values)  # so that no key sees a repeat
        values = self._values[turn:] + self._values[:turn]
        return [Chunk("bench", "event", values, range(len(values)), None, keys=self._keys)]


class _OwnTime:
    """The CPU time of one service's steps, so that several can take turns on a busy machine."""

    spent = began = 0.0

    def monotonic(self) -> float:
        return self.spent + (self.began and thread_time() - self.began)

    def time(self) -> float:
        return self.monotonic()

    def sleep(self, seconds: float, /) -> None:
        pass

    def step(self, service: Service) -> None:
        self.began = thread_time()
        service.step()
        self.spent, self.began = self.monotonic(), 0.0


def _switched_off(parts: int) -> ExitStack:
    """None of it; the problems; or those and the statistics of regret."""
    stack, blank = ExitStack(), Health(1).view()
    if parts > 0:
        nothing = dict.fromkeys(("observe_distances", "note_time"), lambda *_: None)
        stack.enter_context(patch.multiple(Health, view=lambda _: blank, **nothing))  # type: ignore[call-overload]
        stack.enter_context(patch.object(Publisher, "listen", lambda *_: set()))
    if parts > 1:
        stack.enter_context(patch("oml.model.regret._new_hindsight", lambda *_: None))
    return stack


def cost(seed: int, widths: tuple[int, ...], models: int) -> None:
    """The loop on JSON in memory, with no broker to share the time. On and off take turns."""
    print("| Features | Keys | µs an event | Problems | With regret |\n|---|---|---|---|---|")
    quiet: Any = {"snapshot_every_events": 10**9, "snapshot_every_seconds": 1e9, "refit": False}
    for dim, keys, each in ((8, 1, 10_000), (32, 1, 4000), (384, 1, 200), (8, 1000, 10)):
        clocks, services = [_OwnTime() for _ in range(3)], []
        with ExitStack() as stack:
            for clock in clocks:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                settings = Settings(state=folder, model_per_key=keys > 1, **quiet)
                parts = _Endless(dim, keys, each), Publisher(100, clock)
                executor = StoreExecutor(open_store(folder), Stop(), SYSTEM)
                services.append(
                    stack.enter_context(assembled(settings, *parts, executor, clock=clock))
                )
            spent = []
            for _, off in product(range(_WARM_STEPS + _STEPS), range(3)):
                with _switched_off(off):
                    clocks[off].step(services[off])
                spent.append(clocks[off].spent)
        whole, *without = np.subtract(spent[-3:], spent[3 * _WARM_STEPS - 3 : 3 * _WARM_STEPS])
        row = dim, f"{keys:,}", f"{1e6 * whole / (_STEPS * keys * each):.1f}"
        shares = (f"{1 - less / whole:.1%}" for less in without)
        print("|", " | ".join(map(str, (*row, *shares))), "|", flush=True)


def main() -> None:
    parts = {part.__name__: part for part in (planted, healthy, replay, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--widths", default="2,4,8,16,32")
    parser.add_argument("--models", type=int, default=1000)
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given.seed, tuple(map(int, given.widths.split(","))), given.models)


if __name__ == "__main__":
    main()
