"""A model for each of fifty keys, which have every kind of feedback between them.

Every model must end with its exact event count and target sum and, with refits off, the matrix of
a plain replay.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import oml
from tools.chaos.fleet import Fleet
from tools.chaos.stream import Message, Stream
from tools.harness import BrokerProcess

KEYS = [f"tenant/{number}" for number in range(47)] + ["../up", "<script>", "żółć"]
FORGOTTEN = KEYS[0]
REPLAYED = "--model-per-key", "--key-field", "key", "--no-refit"
KINDS = ["d"], ["triplet"], ["d"], ["clicks"], ["d"], ["label"], ["score"], ["d", "triplet"]
"""What the keys get, in turn."""


class Keys(Stream):
    """Some keys are rare, so that snapshots rest on packs of many ages. A few events are broken."""

    shards = 6

    def __init__(self, broker: BrokerProcess, topic: str, folder: Path, seed: int) -> None:
        super().__init__(broker, topic, folder, seed)
        self.flags += ["--model-per-key", "--max-model-labels", 1]
        self._targets: dict[str, list[float]] = defaultdict(list)
        """Each good event's d, or 0 if it has none."""
        self._broken = 0
        self._roots = [self.rng.normal(size=(2 + n % 7,) * 2) for n in range(len(KEYS))]

    def prepare(self, fleet: Fleet) -> None:
        self.broker.create_topic(self.topic, self.shards)
        lines = (self._event(n % len(KINDS))[1] + "\n" for n in range(800))
        (self.folder / "sample.jsonl").write_text("".join(lines))
        self._targets.clear()
        self._broken = 0
        fleet.command("replay", "sample.jsonl", "--state", "sample", *REPLAYED)

    def round(self, *, last: bool) -> Iterator[list[Message]]:
        numbers = np.arange(len(KEYS))
        if self._targets:
            numbers = self.rng.choice(numbers, 4, p=0.85**numbers / (0.85**numbers).sum())
        lines = [self._event(number) for number in numbers.tolist()]
        with (self.folder / "sent.jsonl").open("a") as copy:
            copy.writelines(line + "\n" for _, line in lines)
        yield [Message(self.topic, line.encode(), key) for key, line in lines]

    def audit(self, fleet: Fleet, refit: bool) -> str:
        fleet.command("forget", fleet.state, "--model", FORGOTTEN)
        fleet.stop()
        report, problems, kept = fleet.report(), fleet.problems, set(KEYS) - {FORGOTTEN}
        letters = len(fleet.command("dead-letters", fleet.state).splitlines())
        if not report["rejected"] == letters == self._broken:
            problems.append(f"{self._broken} broken, {report['rejected']} rejected, {letters} kept")
        if report["models"].keys() != kept:
            problems.append(f"Wrong models: {report['models'].keys() ^ kept}")
        for key, model in report["models"].items():
            count, total = len(self._targets[key]), math.fsum(self._targets[key])
            if model["events"] != count:
                problems.append(f"{key}: {model['events']} events, not {count}")
            if not math.isclose(model["target_sum"], total, rel_tol=1e-12):
                problems.append(f"{key}: target sum {model['target_sum']}, not {total}")
        if self.audit_model_topic(fleet, kept).get(FORGOTTEN, b"") is not None:
            problems.append("The forgotten model has no tombstone.")
        summary = f"{self.records - self._broken:,} events, {len(kept)} models."
        return summary if refit else f"{summary} {self._compare(fleet, list(report['models']))}"

    def _compare(self, fleet: Fleet, keys: list[str]) -> str:
        replayed, worst = self.folder / "replayed", 0.0
        fleet.command("replay", "sent.jsonl", "--state", replayed, *REPLAYED)
        for key in keys:
            ours, plain = (
                oml.load(x, key).get_mahalanobis_matrix() for x in (fleet.state, replayed)
            )
            worst = max(worst, difference := np.abs(ours - plain).max() / np.abs(plain).max())
            if not difference <= 1e-9:
                fleet.problems.append(f"{key}: the matrix is {difference:.3g} off a replay's")
        return f"Largest relative difference from a plain replay: {worst:.3g}"

    def _event(self, number: int) -> tuple[bytes, str]:
        key, root = KEYS[number], self._roots[number]
        kind = self.rng.choice(KINDS[number % len(KINDS)])
        points = self.rng.normal(size=(4, len(root)))
        squares = (((points[1:] - points[0]) @ root) ** 2).sum(axis=1)
        squares *= self.rng.lognormal(0, 0.1, 3)
        x, *others = points.tolist()
        forms = {
            "d": {"y": others[0], "d": squares[0]},
            "score": {"y": others[0], "score": -squares[0]},
            "triplet": {"near": others[squares.argmin()], "far": others[squares.argmax()]},
            "clicks": {"shown": others, "clicked": [int(squares.argmin())]},
            "label": {"label": "low" if points[0] @ root[0] < 0 else "high"},
        }
        event = forms[kind]
        if self._targets[key] and self.rng.random() < 0.01:
            event, self._broken = forms["d"] | {"d": -1.0}, self._broken + 1
        else:
            self._targets[key].append(event.get("d", 0.0))
        return key.encode(), json.dumps({"key": key, "x": x, **event})
