"""One run: a stream is fed to a fleet while faults befall it, and then audited."""

import os
import random
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from oml.storage.saved import saved_shards
from tools.chaos.fleet import Fleet
from tools.chaos.keys import Keys
from tools.chaos.search import Search
from tools.chaos.stream import Stream
from tools.harness import BrokerProcess
from tools.object_store_harness import ObjectStoreProcess

STREAMS: dict[str, type[Stream]] = {"keys": Keys, "search": Search}


@dataclass(frozen=True)
class Outcome:
    faults: list[str]
    models: int
    summary: str
    problems: list[str]


def run_chaos(
    broker: BrokerProcess,
    server: ObjectStoreProcess | None,
    folder: Path,
    seed: int,
    plan: Iterable[str],
    kind: str = "keys",
    refit: bool = False,
) -> Outcome:
    """The state is on `server`, or else in the folder."""
    rng, topic = random.Random(seed), f"chaos-{kind}-{seed}"
    faults: list[str] = []
    state = f"s3://oml/{topic}" if server else str(folder / "state")
    stream = STREAMS[kind](broker, topic, folder, seed)
    with (
        mock.patch.dict(os.environ, server.env if server else {}),
        closing(Fleet(broker, server, stream.flags, stream.shards, state, folder, refit)) as fleet,
    ):
        try:
            stream.prepare(fleet)
            stream.start()
            fleet.fill()
            for fault in plan:
                # Most faults meet a group that is learning; some meet one that is still recovering.
                if not faults or rng.random() < 0.6:
                    fleet.until_whole()
                time.sleep(rng.uniform(0, 0.5))
                faults.append(fault)
                print(f"{len(faults):4} at {stream.records:9,} records: {fault}", flush=True)
                fleet.inflict(fault, rng, stream.sending)
        finally:
            stream.enough.set()
        stream.join()
        if stream.error:
            raise stream.error
        fleet.settle(stream.records)
        summary = stream.audit(fleet, refit)
        _audit_snapshots(fleet)
        return Outcome(faults, len(fleet.report()["models"]), summary, fleet.problems)


def _audit_snapshots(fleet: Fleet) -> None:
    for shard in saved_shards(fleet.state):
        for snapshot in shard.snapshots():
            try:
                snapshot.state()
            except Exception as error:
                fleet.problems.append(f"{shard.name} {snapshot.id} does not load: {error}")
        if any(entry.name.endswith(".damaged") for entry in shard.entries()):
            fleet.problems.append(f"{shard.name} had to pass over a snapshot")
