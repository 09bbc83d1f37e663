"""Run instances with a model per key through seeded faults, then audit what they left.

    .venv/bin/python -m tools.chaos --faults 150 --store s3 --seed 0

The broker, the S3 server and the kills are real, and the keys have every kind of feedback between
them. Every model must end with its exact event count and target sum and, with refits off, the
matrix of a plain replay. The model topic must end with the saved metrics, and every kept snapshot
must load. The seed fixes the events and the order of the faults, not their timing.
"""

import argparse
import itertools
import json
import math
import os
import random
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

import oml
from oml.storage.saved import saved_shards
from tools.chaos_fleet import FAULTS, PARTITIONS, Fleet
from tools.harness import BrokerProcess, wait_for
from tools.object_store_harness import ObjectStoreProcess

KEYS = [f"tenant/{number}" for number in range(47)] + ["../up", "<script>", "żółć"]
FORGOTTEN = KEYS[0]
REPLAYED = "--model-per-key", "--key-field", "key", "--no-refit"
KINDS = ["d"], ["triplet"], ["d"], ["clicks"], ["d"], ["label"], ["score"], ["d", "triplet"]
"""What the keys get, in turn."""


@dataclass(frozen=True)
class Outcome:
    faults: list[str]
    events: int
    models: int
    worst_difference: float
    problems: list[str]


class Feeder(threading.Thread):
    """Sends seeded events, a few of them broken, until told to stop. Keeps a copy for a replay.

    Some keys are rare, so that snapshots rest on packs of many ages.
    """

    def __init__(self, address: str, topic: str, copy: Path, seed: int) -> None:
        super().__init__(daemon=True)
        self.enough = threading.Event()
        self.sending = threading.Lock()
        self.targets: dict[str, list[float]] = defaultdict(list)
        """Each good event's d, or 0 if it has none."""
        self.broken = 0
        self.error: Exception | None = None
        self._address, self._topic, self._copy = address, topic, copy
        self._rng = np.random.default_rng(seed)
        self._roots = [self._rng.normal(size=(2 + n % 7,) * 2) for n in range(len(KEYS))]

    def run(self) -> None:
        numbers = np.arange(len(KEYS))
        shares = 0.85**numbers
        try:
            producer = KafkaProducer(bootstrap_servers=self._address, linger_ms=20)
            with closing(producer), self._copy.open("w") as copy:
                while not self.enough.is_set():
                    lines = [self._event(number) for number in numbers.tolist()]
                    with self.sending:
                        sent = [producer.send(self._topic, v.encode(), k) for k, v in lines]
                        for future in sent:
                            future.get(120)
                    copy.writelines(line + "\n" for _, line in lines)
                    numbers = self._rng.choice(len(KEYS), 12, p=shares / shares.sum())
                    time.sleep(0.8)
        except Exception as error:
            self.error = error

    def write_sample(self, path: Path) -> None:
        """Events of every kind, which are not sent."""
        path.write_text("".join(self._event(n % len(KINDS))[1] + "\n" for n in range(800)))
        self.targets.clear()
        self.broken = 0

    def _event(self, number: int) -> tuple[bytes, str]:
        key, root = KEYS[number], self._roots[number]
        kind = self._rng.choice(KINDS[number % len(KINDS)])
        points = self._rng.normal(size=(4, len(root)))
        squares = (((points[1:] - points[0]) @ root) ** 2).sum(axis=1)
        squares *= self._rng.lognormal(0, 0.1, 3)
        x, *others = points.tolist()
        forms = {
            "d": {"y": others[0], "d": squares[0]},
            "score": {"y": others[0], "score": -squares[0]},
            "triplet": {"near": others[squares.argmin()], "far": others[squares.argmax()]},
            "clicks": {"shown": others, "clicked": [int(squares.argmin())]},
            "label": {"label": "low" if points[0] @ root[0] < 0 else "high"},
        }
        event = forms[kind]
        if self.targets[key] and self._rng.random() < 0.01:
            event, self.broken = forms["d"] | {"d": -1.0}, self.broken + 1
        else:
            self.targets[key].append(event.get("d", 0.0))
        return key.encode(), json.dumps({"key": key, "x": x, **event})


def run_chaos(
    broker: BrokerProcess,
    server: ObjectStoreProcess | None,
    folder: Path,
    seed: int,
    plan: list[str],
    refit: bool = False,
) -> Outcome:
    """The state is on `server`, or else in the folder."""
    rng, topic = random.Random(seed), f"chaos-{seed}"
    broker.create_topic(topic, PARTITIONS)
    state = f"s3://oml/{topic}" if server else str(folder / "state")
    feeder = Feeder(broker.address, topic, folder / "sent.jsonl", seed)
    with (
        mock.patch.dict(os.environ, server.env if server else {}),
        closing(Fleet(broker, server, topic, state, folder, refit)) as fleet,
    ):
        try:
            feeder.write_sample(folder / "sample.jsonl")  # so that no instance has to compile
            fleet.command("replay", "sample.jsonl", "--state", "sample", *REPLAYED)
            feeder.start()
            fleet.fill()
            for number, fault in enumerate(plan, 1):
                # Most faults meet a group that is learning; some meet one that is still recovering.
                if number == 1 or rng.random() < 0.6:
                    wait_for(lambda: fleet.total("oml_shards") == PARTITIONS, "a whole group", 180)
                time.sleep(rng.uniform(0, 1))
                sent = sum(map(len, list(feeder.targets.values())))
                print(f"{number:4} at {sent:9,} events: {fault}", flush=True)
                fleet.inflict(fault, rng, feeder.sending)
        finally:
            feeder.enough.set()
        feeder.join()
        if feeder.error:
            raise feeder.error
        events = sum(map(len, feeder.targets.values()))
        fleet.settle(events + feeder.broken)
        fleet.command("forget", state, "--model", FORGOTTEN)
        fleet.stop()
        models, worst, problems = audit(fleet, feeder, state, folder / "replayed", refit)
        problems += audit_topic(broker, f"{topic}-models", state) + audit_snapshots(state)
    return Outcome(plan, events, models, worst, fleet.problems + problems)


def audit(
    fleet: Fleet, feeder: Feeder, state: str, replayed: Path, refit: bool
) -> tuple[int, float, list[str]]:
    report, problems, worst = json.loads(fleet.command("inspect", state, "--json")), [], 0.0
    letters = len(fleet.command("dead-letters", state).splitlines())
    if not report["rejected"] == letters == feeder.broken:
        problems.append(f"{feeder.broken} broken, {report['rejected']} rejected, {letters} kept")
    if report["models"].keys() != set(KEYS) - {FORGOTTEN}:
        problems.append(f"Wrong models: {report['models'].keys() ^ (set(KEYS) - {FORGOTTEN})}")
    fleet.command("replay", "sent.jsonl", "--state", replayed, *REPLAYED)
    for key, model in report["models"].items():
        targets = feeder.targets[key]
        if model["events"] != len(targets):
            problems.append(f"{key}: {model['events']} events, not {len(targets)}")
        if not math.isclose(model["target_sum"], math.fsum(targets), rel_tol=1e-12):
            problems.append(f"{key}: target sum {model['target_sum']}, not {math.fsum(targets)}")
        if not refit:
            ours, plain = (oml.load(x, key).get_mahalanobis_matrix() for x in (state, replayed))
            worst = max(worst, difference := np.abs(ours - plain).max() / np.abs(plain).max())
            if not difference <= 1e-9:
                problems.append(f"{key}: the matrix differs from a replay's by {difference:.3g}")
    return len(report["models"]), worst, problems


def audit_topic(broker: BrokerProcess, topic: str, state: str) -> list[str]:
    """As a plain consumer would read it: the last value of each key."""
    last: dict[str, bytes | None] = {}
    where = TopicPartition(topic, 0)
    with KafkaConsumer(bootstrap_servers=broker.address, auto_offset_reset="earliest") as consumer:
        consumer.assign([where])
        end = consumer.end_offsets([where])[where]
        while consumer.position(where) < end:
            last |= {each.key.decode(): each.value for each in consumer.poll(1000).get(where, ())}
    problems = [] if last.pop(FORGOTTEN, b"") is None else ["The forgotten model has no tombstone."]
    with tempfile.TemporaryDirectory() as scratch:
        for key in set(KEYS) - {FORGOTTEN}:
            if not (value := last.get(key)):
                problems.append(f"{key}: not on the model topic")
                continue
            (path := Path(scratch, "model.npz")).write_bytes(value)
            sent, saved = oml.load(path), oml.load(state, key)
            if sent.version != saved.version or (sent.components_ != saved.components_).any():
                problems.append(f"{key}: the topic has {sent}, and the state {saved}")
    return problems


def audit_snapshots(state: str) -> list[str]:
    problems = []
    for shard in saved_shards(state):
        for snapshot in shard.snapshots():
            try:
                snapshot.state()
            except Exception as error:
                problems.append(f"{shard.name} {snapshot.id} is kept but does not load: {error}")
        if any(entry.name.endswith(".damaged") for entry in shard.entries()):
            problems.append(f"{shard.name} had to pass over a snapshot")
    return problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=30)
    parser.add_argument("--store", choices=["folder", "s3"], default="folder")
    parser.add_argument("--refit", action="store_true", help="leave refits on; skip the matrices")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep logs and state in a new DIR")
    given = parser.parse_args()
    plan = list(itertools.islice(itertools.cycle(FAULTS), given.faults))
    random.Random(given.seed).shuffle(plan)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="oml-chaos-"))
        folder, server = (given.keep or Path(scratch)).resolve(), None
        broker = stack.enter_context(BrokerProcess(folder / "kafka"))
        if given.store == "s3":
            server = stack.enter_context(ObjectStoreProcess(folder / "s3"))
        outcome = run_chaos(broker, server, folder, given.seed, plan, given.refit)
    print(f"{outcome.events:,} events, {outcome.models} models, {dict(Counter(outcome.faults))}")
    if not given.refit:
        print(f"Largest relative difference from a plain replay: {outcome.worst_difference:.3g}")
    print("\n".join(outcome.problems) or "Every model is exact, in the state and on the topic.")
    return bool(outcome.problems)


if __name__ == "__main__":
    sys.exit(main())
