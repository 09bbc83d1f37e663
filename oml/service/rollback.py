"""Returning to an earlier snapshot, by opening a new epoch with it.

Running instances need not stop: each sees the later epoch, drops its copy and loads this one.
"""

from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from oml.config.settings import Settings
from oml.errors import SettingsError, StateError, TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.positions import cursors_in, shard_of
from oml.sources.chunk import Position
from oml.storage.epochs import Fenced, ShardStore, SnapshotFile
from oml.storage.presence import in_use, live_writers
from oml.storage.report import saved_stores
from oml.storage.shard import Header, ShardState
from oml.storage.snapshot import DamagedSnapshot


@dataclass(frozen=True)
class Target:
    """Which snapshot: by id, the last before a time, or else the last with fewer records."""

    snapshot: str | None = None
    before: float | None = None
    partition: int | None = None
    skip: bool = False
    skip_to: str | None = None


@dataclass(frozen=True)
class Plan:
    store: ShardStore
    file: SnapshotFile
    state: ShardState
    undone: int
    """Events that the newest snapshot has beyond this one."""
    brokers: str | None

    def carry_out(self) -> None:
        for _ in range(10):
            try:
                self.store.open_epoch(self.store.highest_epoch() + 1, self.state, None)
                return
            except Fenced:
                continue
        raise TransientError(f"{self.store.name} keeps changing hands. Try again.")


def plan_rollback(directory: Path, target: Target, settings: Settings) -> list[Plan]:
    """Check everything and change nothing, so that a refusal leaves all shards as they were."""
    for writer in live_writers(directory).values():
        if not writer["shareable"]:
            raise in_use(directory, writer)
    stores = saved_stores(directory)
    if target.partition is not None:
        stores = [s for s in stores if s.name == shard_of(target.partition, model_per_key=True)]
        if not stores:
            raise SettingsError(f"{directory} has no shard for --partition {target.partition}.")
    if len(stores) > 1 and (target.snapshot or target.skip_to):
        raise SettingsError(
            "Each partition numbers its own snapshots: add --partition, or use --before."
        )
    plans = [plan for store in stores if (plan := _plan(store, target))]
    if not plans:
        raise StateError(
            f"{directory} keeps no earlier snapshot that fits. `oml inspect` lists those it has."
        )
    if not target.skip:
        for plan in plans:
            _check_kafka(plan, settings)
    return plans


def _plan(store: ShardStore, target: Target) -> Plan | None:
    known = list(_readable(store))
    if not known:
        return None
    newest = known[-1][1]
    if target.snapshot:
        file, header = _find(known, target.snapshot)
    else:
        earlier = [(f, h) for f, h in known if h.records < newest.records]
        if target.before is not None:
            earlier = [(f, h) for f, h in known if h.saved_at <= target.before]
            if not earlier:
                raise StateError(f"{store.name} keeps no snapshot that old. See `oml inspect`.")
        if not earlier or earlier[-1] == known[-1]:
            return None
        file, header = earlier[-1]
    try:
        with file.path.open("rb") as stream:
            state = ShardState.read(stream)
    except DamagedSnapshot as error:
        raise StateError(f"Snapshot {file.id} is damaged ({error}). Choose another --to.") from None
    if target.skip or target.skip_to:
        later = _find(known, target.skip_to)[1] if target.skip_to else newest
        if later.records < header.records:
            raise SettingsError(f"The snapshot to skip to has read less than {file.id}.")
        state.positions = later.positions
    if not cursors_in(state.positions):
        state.positions |= _topic_start([h for _, h in known], header)
    return Plan(store, file, state, newest.events - header.events, newest.origin.brokers)


def _topic_start(known: list[Header], replayed: Header) -> dict[str, Position]:
    """For a snapshot from before the topic was first read: where that reading began."""
    for header in known:
        if cursors := cursors_in(header.positions):
            if header.records > replayed.records:  # the snapshot that knew has been pruned
                for cursor in cursors:
                    cursor.offset = cursor.skipped = 0
            return {cursor.stream: cursor.position() for cursor in cursors}
    return {}


def _readable(store: ShardStore) -> Iterator[tuple[SnapshotFile, Header]]:
    for file in store.snapshots():
        with suppress(DamagedSnapshot, FileNotFoundError):
            yield file, Header.read(file.path)


def _find(known: list[tuple[SnapshotFile, Header]], wanted: str) -> tuple[SnapshotFile, Header]:
    for file, header in known:
        if file.id == wanted:
            return file, header
    ids = ", ".join(file.id for file, _ in known)
    raise SettingsError(f"There is no readable snapshot {wanted!r}. There are: {ids}.")


def _check_kafka(plan: Plan, settings: Settings) -> None:
    cursors = cursors_in(plan.state.positions)
    brokers = settings.brokers or plan.brokers
    if not cursors or not brokers:
        return
    with closing(Cluster(Clients(replace(settings, brokers=brokers)), cursors[0].topic)) as cluster:
        topic = cluster.describe()
        if not cursors[0].belongs_to(topic):
            lost = f"the topic {topic.name!r} has been created again"
        else:
            first = cluster.first_offsets([cursor.partition for cursor in cursors])
            lost = ", ".join(
                f"partition {c.partition} now starts at {first[c.partition]}, not {c.offset}"
                for c in cursors
                if c.offset < first[c.partition]
            )
    if lost:
        raise StateError(
            f"Kafka no longer holds what came after snapshot {plan.file.id}: {lost}. "
            "Choose a later snapshot, or pass --skip to go on from the present position."
        )
