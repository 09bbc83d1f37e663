"""A topic as a source: the group says which shards to own, and snapshots say where they go on."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import closing

from oml.config.settings import Settings
from oml.errors import StateError, TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster, TopicFacts, TopicMissing
from oml.kafka.group import Member
from oml.kafka.positions import Cursor, Rules, cursors_in, is_kafka, partitions_of, shard_of
from oml.kafka.python_reader import PythonReader
from oml.kafka.reader import Misplaced, Reader, Unreadable
from oml.sources.base import Source, SourceStatus
from oml.sources.chunk import WHOLE, Chunk, Position

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2.0
_MAX_BACKOFF_SECONDS = 4.0
_REMINDER_SECONDS = 60.0


class KafkaSource(Source):
    is_live = is_shared = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._rules = Rules(settings)
        self._clients = Clients(settings)
        self._cluster = Cluster(self._clients, settings.required("topic"))
        self._member: Member | None = None
        self._reader: Reader | None = None
        self._cursors: dict[int, Cursor] = {}
        self._ends: dict[int, int] = {}
        self._skipped = 0
        self._problem: str | None = "Connecting to Kafka."
        self._broker_up = False
        self._suspect_offsets = False
        self._next_probe = self._next_reminder = 0.0
        self._backoff = 0.1

    def assigned(self) -> frozenset[str]:
        held = self._member.held if self._member else frozenset()
        if self._settings.model_per_key:
            return frozenset(map(self._shard, held))
        return frozenset({WHOLE} if 0 in held else ())

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        if self._problem:
            raise TransientError(self._problem)
        topic = self._cluster.describe()
        partitions = partitions_of(shard, topic)
        saved = cursors_in(positions)
        if not saved:
            self._refuse_if_read_before(partitions)
        cursors = {c.partition: c for c in saved if self._rules.carries_over(c, topic)}
        self._place(cursors, partitions, topic)
        self._cursors |= cursors
        self._drop_reader()
        self._next_probe = 0.0
        others = {stream: at for stream, at in positions.items() if not is_kafka(stream)}
        return others | {cursor.stream: cursor.position() for cursor in cursors.values()}

    def release(self, shard: str, *, fenced: bool = False) -> None:
        leaving = [partition for partition in self._cursors if self._shard(partition) == shard]
        for partition in leaving:
            del self._cursors[partition]
        self._drop_reader()
        if fenced and self._member and shard in self.assigned():
            self._member.rejoin(giving_up=leaving)

    def poll(self, timeout: float) -> list[Chunk]:
        if self._member:
            self._member.touch()
            if self._member.fatal:
                raise self._member.fatal
        try:
            if time.monotonic() >= self._next_probe and (moved := self._probe()):
                return moved
            if self._problem or not self._cursors:
                time.sleep(min(timeout, 0.05))
                return []
            return self._fetch(timeout)
        except TransientError as error:
            self._note_problem(error)
            return []

    def commit(self, positions: Mapping[str, Position]) -> None:
        if self._member:
            self._member.commit({c.partition: c.offset for c in cursors_in(positions)})

    def status(self) -> SourceStatus:
        member = self._member
        joining = None if member and member.joined else "Joining the consumer group."
        lag = {
            p: max(self._ends[p] - c.offset, 0) for p, c in self._cursors.items() if p in self._ends
        }
        failures = member.commit_failures if member else 0
        return SourceStatus(self._problem or joining, self._broker_up, lag, self._skipped, failures)

    def close(self) -> None:
        if self._member:
            self._member.close()
        self._drop_reader()
        self._cluster.close()

    def _fetch(self, timeout: float) -> list[Chunk]:
        if not self._reader:
            offsets = {partition: cursor.offset for partition, cursor in self._cursors.items()}
            self._reader = PythonReader(self._clients, self._cluster.topic, offsets)
        try:
            fetched = self._reader.fetch(timeout, self.max_records)
        except Misplaced:
            self._suspect_offsets, self._next_probe = True, 0.0
            self._drop_reader()
            return []
        except Unreadable:
            return self._pass_unreadable()
        fetched = {p: f for p, f in fetched.items() if f.next_offset > self._cursors[p].offset}
        # Fetches go by the topic's name, so only an id asked for afterwards vouches for them.
        if fetched and not self._all_belong_to(self._cluster.describe()):
            self._next_probe = 0.0
            self._drop_reader()
            return []
        chunks = []
        for partition, found in fetched.items():
            self._cursors[partition].offset = found.next_offset
            chunk = self._marker(self._cursors[partition])
            chunk.values, chunk.keys, chunk.offsets = found.values, found.keys, found.offsets
            chunks.append(chunk)
        return chunks

    def _pass_unreadable(self) -> list[Chunk]:
        """Find what the client cannot parse, as its error does not say. Returns what moved."""
        self._drop_reader()
        ends, moved = self._cluster.end_offsets(list(self._cursors), committed=True), []
        for partition, cursor in self._cursors.items():
            offset, fault, deadline = cursor.offset, None, time.monotonic() + _PROBE_SECONDS
            while offset < ends[partition] and time.monotonic() < deadline:
                if not (found := self._fault_at(partition, offset)):
                    break
                offset, fault = offset + 1, found
                if not self._settings.skip_gaps:
                    break
            if fault:
                moved.append((cursor, offset, fault))
        for cursor, offset, fault in moved:
            self._skipped += self._rules.pass_unreadable(cursor, offset, fault)
        return [self._marker(cursor) for cursor, _, _ in moved]

    def _fault_at(self, partition: int, offset: int) -> str | None:
        with closing(PythonReader(self._clients, self._cluster.topic, {partition: offset})) as one:
            try:
                if one.fetch(1, 1)[partition].next_offset < 0:
                    one.fetch(0, 1)
            except Unreadable as fault:
                return str(fault)
        return None

    def _probe(self) -> list[Chunk]:
        """Ask after the topic, since a fetch from a dead broker is merely silent.

        Returns the positions that had to move.
        """
        topic = self._cluster.describe()
        if not self._member:
            self._member = Member(self._clients, self._settings, topic.partitions)
        elif self._member.partition_count != topic.partitions:
            self._member.partition_count = topic.partitions
            if self._settings.model_per_key:
                self._member.rejoin()
        reading = [partition for partition in self._cursors if partition < topic.partitions]
        self._ends = self._cluster.end_offsets(reading, committed=True) if reading else {}
        moved = []
        if self._cursors and self._suspect_offsets | self._has_changed(topic):
            moved = self._realign(topic)
        if self._problem:
            log.info("Reading %r from %s.", topic.name, self._clients.brokers)
        self._problem, self._broker_up, self._backoff = None, True, 0.1
        self._next_probe, self._next_reminder = time.monotonic() + _PROBE_SECONDS, 0.0
        return moved

    def _has_changed(self, topic: TopicFacts) -> bool:
        grown = any(topic.partitions > cursor.partitions for cursor in self._cursors.values())
        return grown or not self._all_belong_to(topic)

    def _all_belong_to(self, topic: TopicFacts) -> bool:
        return all(cursor.belongs_to(topic) for cursor in self._cursors.values())

    def _realign(self, topic: TopicFacts) -> list[Chunk]:
        """Apply the rules for a start to a topic that changed while it was being read."""
        old = self._cursors.values()
        cursors = {c.partition: c for c in old if self._rules.carries_over(c, topic)}
        if len(cursors) < len(old):
            # The next owner, perhaps this process, drops the old topic's positions as it resumes.
            if self._member:
                self._member.rejoin(giving_up=range(max(self._cursors) + 1))
            raise TransientError(f"The topic {topic.name!r} was created again.")
        shards = set(map(self._shard, self._cursors))
        self._place(cursors, [p for shard in shards for p in partitions_of(shard, topic)], topic)
        self._cursors, self._suspect_offsets = cursors, False
        self._drop_reader()
        return [self._marker(cursor) for cursor in cursors.values()]

    def _place(self, cursors: dict[int, Cursor], partitions: list[int], topic: TopicFacts) -> None:
        """Give each partition a cursor within what Kafka holds; a new one starts at its start."""
        first, end = self._cluster.first_offsets(partitions), self._cluster.end_offsets(partitions)
        for partition in partitions:
            cursor = cursors.setdefault(partition, Cursor.at(topic, partition, first[partition]))
            self._skipped += self._rules.bring_within(cursor, first[partition], end[partition])
            cursor.partitions = max(cursor.partitions, topic.partitions)

    def _refuse_if_read_before(self, partitions: Iterable[int]) -> None:
        group = self._settings.consumer_group
        if self._settings.start_empty:
            return
        if read := self._cluster.partitions_with_commits(group).intersection(partitions):
            raise StateError(
                f"The group {group!r} has committed offsets for partition {min(read)} of "
                f"{self._cluster.topic!r}, but {self._settings.state} has no snapshot of it. The "
                "directory is probably not the one that the group shares. Point --state at that "
                "one, choose another --group, or pass --start-empty to learn from the start."
            )

    def _marker(self, cursor: Cursor) -> Chunk:
        origin = f"{cursor.topic} partition {cursor.partition} offset"
        shard = self._shard(cursor.partition)
        return Chunk(cursor.stream, origin, [], [], cursor.position(), shard=shard)

    def _note_problem(self, error: TransientError) -> None:
        now = time.monotonic()
        self._problem, self._broker_up = str(error), isinstance(error, TopicMissing)
        if now >= self._next_reminder:
            log.warning("%s Trying again until it works.", error)
            self._next_reminder = now + _REMINDER_SECONDS
        self._backoff = min(2 * self._backoff, _MAX_BACKOFF_SECONDS)
        self._next_probe = now + self._backoff
        self._drop_reader()  # it may be ahead of the cursors

    def _drop_reader(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None

    def _shard(self, partition: int) -> str:
        return shard_of(partition, self._settings.model_per_key)
