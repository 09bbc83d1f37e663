"""Returning to an earlier snapshot, by opening a new epoch with it.

Running instances need not stop: each sees the later epoch, drops its copy and loads this one.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from oml.config.settings import Settings
from oml.errors import SettingsError, StateError
from oml.kafka.positions import cursors_in, lost_since, shard_of
from oml.sources.chunk import Position
from oml.storage.epochs import amend
from oml.storage.presence import Presence
from oml.storage.saved import WHOLE, SavedShard
from oml.storage.shard import Checkpoint, Header, Snapshot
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
    shard: SavedShard
    snapshot: Snapshot
    positions: dict[str, Position]
    undone: int
    """Events that the newest snapshot has beyond this one."""
    brokers: str | None

    def carry_out(self, presence: Presence) -> None:
        amend(self.shard, presence.id, self._checkpoint)

    def _checkpoint(self, shard: SavedShard) -> Checkpoint:
        if self.snapshot not in shard.snapshots():
            raise StateError(f"Snapshot {self.snapshot.id} has just been pruned. Choose another.")
        checkpoint = self.snapshot.checkpoint()
        checkpoint.rest.positions = self.positions
        return checkpoint


def plan_rollback(shards: list[SavedShard], target: Target, settings: Settings) -> list[Plan]:
    """Check everything and change nothing, so that a refusal leaves all shards as they were."""
    directory = shards[0].store
    if len(shards) > 1:  # a replay's models, which the partitions go on from, stay as they are
        shards = [shard for shard in shards if shard.name != WHOLE]
    if target.partition is not None:
        shards = [s for s in shards if s.name == shard_of(target.partition, model_per_key=True)]
        if not shards:
            raise SettingsError(f"{directory} has no shard for --partition {target.partition}.")
    if len(shards) > 1 and (target.snapshot or target.skip_to):
        raise SettingsError(
            "Each partition numbers its own snapshots: add --partition, or use --before."
        )
    plans = [plan for shard in shards if (plan := _plan(shard, target))]
    if not plans:
        raise StateError(
            f"{directory} keeps no earlier snapshot that fits. `oml inspect` lists those it has."
        )
    if not target.skip:
        for plan in plans:
            _check_kafka(plan, settings)
    return plans


def _plan(shard: SavedShard, target: Target) -> Plan | None:
    known = list(_readable(shard))
    if not known:
        return None
    newest = known[-1].header
    if target.snapshot:
        chosen = _find(known, target.snapshot)
    else:
        earlier = [each for each in known if each.header.records < newest.records]
        if target.before is not None:
            earlier = [each for each in known if each.header.saved_at <= target.before]
            if not earlier:
                raise StateError(f"{shard.name} keeps no snapshot that old. See `oml inspect`.")
        if not earlier or earlier[-1] == known[-1]:
            return None
        chosen = earlier[-1]
    try:
        deque(chosen.models(), maxlen=0)  # each must load
        chosen.checkpoint()
    except (DamagedSnapshot, FileNotFoundError) as error:
        raise StateError(
            f"Snapshot {chosen.id} is damaged ({error}). Choose another --to."
        ) from None
    header, positions = chosen.header, chosen.header.positions
    if target.skip or target.skip_to:
        later = _find(known, target.skip_to).header if target.skip_to else newest
        if later.records < header.records:
            raise SettingsError(f"The snapshot to skip to has read less than {chosen.id}.")
        positions = later.positions
    if not cursors_in(positions):
        positions = positions | _topic_start([each.header for each in known], header)
    return Plan(shard, chosen, positions, newest.events - header.events, newest.origin.brokers)


def _topic_start(known: list[Header], replayed: Header) -> dict[str, Position]:
    """For a snapshot from before the topic was first read: where that reading began."""
    for header in known:
        if cursors := cursors_in(header.positions):
            if header.records > replayed.records:  # the snapshot that knew has been pruned
                for cursor in cursors:
                    cursor.offset = cursor.skipped = 0
            return {cursor.stream: cursor.position() for cursor in cursors}
    return {}


def _readable(shard: SavedShard) -> Iterator[Snapshot]:
    for snapshot in shard.snapshots():
        with suppress(DamagedSnapshot, FileNotFoundError):
            if snapshot.header:
                yield snapshot


def _find(known: list[Snapshot], wanted: str) -> Snapshot:
    for snapshot in known:
        if snapshot.id == wanted:
            return snapshot
    ids = ", ".join(snapshot.id for snapshot in known)
    raise SettingsError(f"There is no readable snapshot {wanted!r}. There are: {ids}.")


def _check_kafka(plan: Plan, settings: Settings) -> None:
    cursors = cursors_in(plan.positions)
    brokers = settings.brokers or plan.brokers
    if not cursors or not brokers:
        return
    if lost := lost_since(replace(settings, brokers=brokers), cursors):
        raise StateError(
            f"Kafka no longer holds what came after snapshot {plan.snapshot.id}: {lost}. "
            "Choose a later snapshot, or pass --skip to go on from the present position."
        )
