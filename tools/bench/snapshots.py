"""What snapshots cost with many models: bytes, the pause in learning, and memory.

    .venv/bin/python -m tools.bench.snapshots --models 10000

The real loop learns a model per key from a source in memory, and saves to a folder. A pause is the
longest time between two polls, in a loop that is offered events without a break.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from oml.cli.wiring import started
from oml.config.settings import Settings
from oml.service.loop import Service
from oml.service.stop import Stop
from oml.sources.base import Source
from oml.sources.chunk import Chunk, Position

MEGABYTE = 1e6


class Keys(Source):
    """Gives `each` events for each of the keys in `waiting`, and notes the gaps between polls."""

    is_live = True

    def __init__(self, dim: int) -> None:
        rng = np.random.default_rng(0)
        x, y = rng.normal(size=(2, 4096, dim))
        d = (((x - y) @ rng.normal(size=(dim, dim))) ** 2).sum(axis=1)
        rows = zip(x.tolist(), y.tolist(), d.tolist(), strict=True)
        self._events: list[bytes | None] = [
            json.dumps({"x": x, "y": y, "d": d}).encode() for x, y, d in rows
        ]
        self.waiting: list[int] = []
        self.each, self.longest_gap, self._polled, self._offset = 1, 0.0, 0.0, 0

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        return dict(positions)

    def poll(self, timeout: float) -> list[Chunk]:
        self.longest_gap = max(self.longest_gap, time.monotonic() - self._polled)
        self._polled = time.monotonic()
        if not self.waiting:
            time.sleep(0.001)
            return []
        key, first = b"%d" % self.waiting.pop(), self._offset
        self._offset += self.each
        offsets = range(first, self._offset)
        values = [self._events[offset % len(self._events)] for offset in offsets]
        return [Chunk("keys", "keys", values, offsets, {"at": self._offset}, [key] * self.each)]


def learn(service: Service, source: Keys, keys: Iterable[int], each: int) -> None:
    source.waiting, source.each = list(keys), each
    while source.waiting:
        service.step()


def save(service: Service, source: Keys, state: Path, busy_key: int) -> tuple[float, float, float]:
    """Megabytes written, seconds taken and the longest pause, while one key learns on."""
    before, counts = set(state.rglob("*")), service.publisher.counts
    done, began = counts.snapshots["ok"] + 1, time.monotonic()
    service.step()
    source.longest_gap = 0.0
    service.ownership.changed(service.ownership.shards["all"], urgent=True)
    while counts.snapshots["ok"] < done:
        learn(service, source, [busy_key], 1)
    service.step()
    seconds, pause = time.monotonic() - began, source.longest_gap
    new = [path for path in set(state.rglob("*")) - before if path.is_file()]
    return sum(path.stat().st_size for path in new) / MEGABYTE, seconds, pause


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / MEGABYTE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=1000)
    parser.add_argument("--dim", type=int, default=16)
    parser.add_argument("--events", type=int, default=20, help="for each model, to begin with")
    given = parser.parse_args()
    source, rng = Keys(given.dim), np.random.default_rng(1)
    with tempfile.TemporaryDirectory(prefix="oml-snapshots-") as state:
        settings = Settings(
            state=state,
            model_per_key=True,
            max_models=given.models,
            max_memory_mb=1e9,
            snapshot_every_seconds=1e9,
            snapshot_every_events=2**50,
            listen="127.0.0.1:0",
        )
        with started(settings, source, Stop()) as service:
            empty = peak_megabytes()
            learn(service, source, range(given.models), given.events)
            held = peak_megabytes() - empty
            print(f"{given.models:,} models of {given.dim} features, {given.events:,} events each")
            print(f"{'changed':>8} {'MB written':>11} {'seconds':>8} {'longest pause':>14}")
            for count in (given.models, 20, *[max(given.models // 100, 1)] * 3):
                keys = rng.choice(given.models, count, replace=False).tolist()
                learn(service, source, keys, 1)
                written, seconds, pause = save(service, source, Path(state), keys[0])
                print(f"{count:8,} {written:11.2f} {seconds:8.2f} {pause:14.3f}", flush=True)
            peak = peak_megabytes() - empty
    print(f"Models in a gigabyte: {1000 * given.models / held:,.0f} while learning,", end=" ")
    print(f"{1000 * given.models / peak:,.0f} while all are saved at once.")


if __name__ == "__main__":
    main()
