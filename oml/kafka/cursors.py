"""The cursors of the partitions that this process reads, kept true to what Kafka holds."""

import logging
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime

from oml.config.settings import Settings
from oml.errors import SettingsError, StateError, TransientError
from oml.kafka.cluster import Cluster, Leader, Leaders, Partition, leaders_in
from oml.kafka.positions import Cursor, GapRules, Topics, partitions_of
from oml.kafka.reader import Offset

log = logging.getLogger(__name__)


class Cursors:
    """A cursor is read from only once it has been checked against its partition's leader."""

    def __init__(self, settings: Settings, cluster: Cluster) -> None:
        self._settings, self._cluster, self._rules = settings, cluster, GapRules(settings)
        self.all: dict[Partition, Cursor] = {}
        self.checked: dict[Partition, Leader] = {}
        self.skipped = 0

    def starts(self) -> dict[Partition, Offset]:
        return {at: Offset(self.all[at].offset, self.all[at].leader_epoch) for at in self.checked}

    def add(self, shard: str, saved: list[Cursor], topics: Topics) -> list[Cursor]:
        """The cursors of a shard that goes on from the saved ones."""
        self._rules.check_alike(topics)
        partitions = partitions_of([shard], topics)
        if not saved:
            self._refuse_if_read_before(partitions)
        kept = {c.at: c for c in saved if self._rules.carries_over(c, topics)}
        begun = {cursor.topic for cursor in saved}
        kept |= self._begin([at for at in partitions if at.topic not in begun], topics)
        self.remove(partitions)
        self.all |= kept
        self.place(partitions, topics)
        return [self.all[at] for at in sorted({*kept, *partitions}) if at in self.all]

    def remove(self, partitions: Iterable[Partition]) -> None:
        for at in partitions:
            self.all.pop(at, None)
            self.checked.pop(at, None)

    def outlive(self, topics: Topics) -> bool:
        """Whether they all still point into their topics, which may have changed under them."""
        carried = [self._rules.carries_over(cursor, topics) for cursor in self.all.values()]
        self._rules.check_alike(topics)
        return all(carried)

    def place(self, partitions: list[Partition], topics: Topics) -> list[Cursor]:
        """Check the partitions that have a new leader, and start those that are new.

        Returns the cursors that changed. A partition whose leader gives no answer stays unchecked.
        """
        leaders = leaders_in(topics.values())
        self.checked = {at: old for at, old in self.checked.items() if leaders.get(at) == old}
        due = {at: leaders[at] for at in partitions if at in leaders and at not in self.checked}
        before = {at: cursor.position() for at, cursor in self.all.items()}
        if due:
            self._check(due, topics)
        for cursor in self.all.values():
            cursor.partitions = max(cursor.partitions, topics[cursor.topic].partitions)
        return [cursor for at, cursor in self.all.items() if cursor.position() != before.get(at)]

    def advance(self, at: Partition, to: Offset) -> None:
        self.all[at].offset, self.all[at].leader_epoch = to

    def pass_over(self, at: Partition, to: int, fault: str) -> None:
        gap = to - self.all[at].offset
        self._rules.pass_unreadable(self.all[at], to, fault)
        self.skipped += gap

    def _check(self, due: Leaders, topics: Topics) -> None:
        firsts = self._cluster.first_offsets(due)
        due = {at: due[at] for at in firsts}  # a silent leader is waited for only once
        ends = self._cluster.end_offsets(due)
        epochs = {at: self.all[at].leader_epoch for at in due if at in self.all}
        epoch_ends = self._cluster.epoch_ends(due, epochs)
        for at in sorted(ends.keys() - (epochs.keys() - epoch_ends.keys())):
            cursor = self.all.setdefault(at, _cursor(at, topics, firsts[at]))
            skipped = cursor.skipped
            if at in epoch_ends:
                self._rules.follow_election(cursor, *epoch_ends[at])
            self._rules.bring_within(cursor, firsts[at], ends[at])
            self.skipped += cursor.skipped - skipped
            self.checked[at] = due[at]

    def _begin(self, partitions: list[Partition], topics: Topics) -> dict[Partition, Cursor]:
        """Cursors at --start-from. Whatever has none starts at its earliest offset."""
        settings = self._settings
        if settings.start_from == "earliest" or not partitions:
            return {}
        if settings.model_per_key and settings.accept_new_partitions:
            log.warning(
                "With --accept-new-partitions, %s counts as added and is read from its start, "
                "whatever --start-from says.",
                partitions[0],
            )
            return {}
        leaders = leaders_in(topics.values())
        offsets = self._start_offsets({at: leaders[at] for at in partitions if at in leaders})
        if unknown := [at for at in partitions if at not in offsets]:
            raise TransientError(f"--start-from cannot be found while {unknown[0]} has no leader.")
        for at in partitions:
            log.info("--start-from %s is offset %d of %s.", settings.start_from, offsets[at], at)
        return {at: _cursor(at, topics, offset) for at, offset in offsets.items()}

    def _start_offsets(self, leaders: Leaders) -> Mapping[Partition, int]:
        moment = self._settings.start_time()
        if not moment:
            return self._cluster.end_offsets(leaders, committed=True)
        if moment > datetime.now(UTC):
            raise SettingsError(
                f"--start-from {moment.isoformat()} is in the future. A time without a zone is UTC."
            )
        return self._cluster.offsets_at(leaders, max(int(moment.timestamp() * 1000), 0))

    def _refuse_if_read_before(self, partitions: Iterable[Partition]) -> None:
        group = self._settings.consumer_group
        if self._settings.start_empty:
            return
        if read := self._cluster.partitions_with_commits(group).intersection(partitions):
            raise StateError(
                f"The group {group!r} has committed offsets for {min(read)}, but "
                f"{self._settings.state} has no snapshot of it. That state is probably not the "
                "one that the group shares. Point --state at that one, choose another --group, "
                "or pass --start-empty to learn afresh."
            )


def _cursor(at: Partition, topics: Topics, offset: int) -> Cursor:
    topic = topics[at.topic]
    return Cursor(topic.name, topic.id, topic.partitions, at.number, offset)
