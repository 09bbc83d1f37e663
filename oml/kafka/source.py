"""Topics as a source: the group says which shards to own, and snapshots say where they go on."""

import logging
import time
from collections.abc import Iterable, Mapping

from oml.config.settings import Settings
from oml.errors import TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster, Partition, TopicMissing, leaders_in
from oml.kafka.cursors import Cursors
from oml.kafka.group import Member
from oml.kafka.intake import Intake
from oml.kafka.positions import Cursor, Topics, cursors_in, is_kafka, partitions_of, shard_of
from oml.kafka.reader import Misplaced, Unreadable
from oml.sources.base import Source, SourceStatus
from oml.sources.chunk import WHOLE, Chunk, Position

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2.0
_MIN_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS = 0.1, 4.0
_REMINDER_SECONDS = 60.0


class KafkaSource(Source):
    is_live = is_shared = True
    max_records = 50_000

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients = Clients(settings)
        settings.required("topic")
        self._cluster = Cluster(self._clients)
        self._cursors = Cursors(settings, self._cluster)
        self._intake = Intake(self._clients)
        self._member: Member | None = None
        self._shards: set[str] = set()
        self._topics: Topics = {}
        self._ends: dict[Partition, int] = {}
        self._offline: list[Partition] = []
        self._problem: str | None = "Connecting to Kafka."
        self._broker_up = False
        self._next_probe = self._next_look = 0.0
        self._warned_at: dict[str, float] = {}
        self._backoff = _MIN_BACKOFF_SECONDS

    def assigned(self) -> frozenset[str]:
        held = self._member.held if self._member else frozenset()
        if self._settings.model_per_key:
            return frozenset(map(self._shard, held))
        return frozenset({WHOLE} if 0 in held else ())

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        if self._problem:
            raise TransientError(self._problem)
        self.release(shard)
        cursors = self._cursors.add(shard, cursors_in(positions), self._describe())
        self._shards.add(shard)
        self._next_probe = 0.0
        others = {stream: at for stream, at in positions.items() if not is_kafka(stream)}
        return others | {cursor.stream: cursor.position() for cursor in cursors}

    def release(self, shard: str, *, fenced: bool = False) -> None:
        self._shards.discard(shard)
        self._cursors.remove([at for at in self._cursors.all if self._shard(at.number) == shard])
        self._offline = [at for at in self._offline if self._shard(at.number) != shard]
        self._intake.close()
        if fenced and self._member and shard in self.assigned():
            self._member.rejoin(giving_up=[p for p in self._member.held if self._shard(p) == shard])

    def poll(self, timeout: float) -> list[Chunk]:
        self._stay_in_group()
        try:
            if time.monotonic() >= self._next_probe and (moved := self._probe()):
                return list(map(self._chunk, moved))
            if self._problem or not self._cursors.checked:
                time.sleep(min(timeout, 0.05))
                return []
            return self._fetch(timeout)
        except TransientError as error:
            self._note_problem(error)
            return []

    def idle(self) -> None:
        self._stay_in_group()
        if time.monotonic() >= max(self._next_probe, self._next_look):
            try:
                self._find_ends(self._describe())
                self._broker_up = True
            except TransientError as error:
                self._note_problem(error)
            self._next_look = time.monotonic() + _PROBE_SECONDS

    def commit(self, positions: Mapping[str, Position]) -> None:
        if self._member:
            self._member.commit({cursor.at: cursor.offset for cursor in cursors_in(positions)})

    def status(self, held: Iterable[Chunk] = ()) -> SourceStatus:
        member, several = self._member, len(self._settings.topics) > 1
        problem = self._problem
        if not problem and not (member and member.joined):
            problem = "Joining the consumer group."
        if not problem and self._offline and not self._ends:
            problem = _leaderless(self._offline)
        lag = {f"{at.topic}:" * several + str(at.number): n for at, n in self._lag(held).items()}
        failures = member.commit_failures if member else 0
        return SourceStatus(
            problem, self._broker_up, lag, self._cursors.skipped, failures, len(self._offline)
        )

    def close(self) -> None:
        if self._member:
            self._member.close()
        self._intake.close()
        self._cluster.close()

    def _stay_in_group(self) -> None:
        if self._member:
            self._member.touch()
            if self._member.fatal:
                raise self._member.fatal

    def _fetch(self, timeout: float) -> list[Chunk]:
        cursors = self._cursors
        if not self._intake.is_open:
            self._intake.open(cursors.starts())
        try:
            runs = self._intake.poll(timeout, self.max_records, sum(self._lag().values()))
        except Misplaced:
            self._intake.close()
            cursors.checked.clear()
            self._next_probe = time.monotonic() + _MIN_BACKOFF_SECONDS
            return []
        except Unreadable as batch:
            self._intake.close()
            return [self._chunk(cursors.pass_over(batch))]
        runs = [run for run in runs if run.next_offset > cursors.all[run.partition].offset]
        # A reader goes by the topic's name, so only an id asked for afterwards vouches for it.
        if runs and (topics := self._describe()) != self._topics:
            self._next_probe = 0.0
            if not all(cursor.belongs_to(topics) for cursor in cursors.all.values()):
                self._intake.close()
                return []
        chunks = [self._chunk(cursors.advance(run)) for run in runs]
        for chunk, run in zip(chunks, runs, strict=True):
            chunk.values, chunk.keys, chunk.offsets = run.values, run.keys, run.offsets
        return chunks

    def _probe(self) -> list[Cursor]:
        """Ask after the topics, since a fetch from a dead broker is merely silent.

        Returns the cursors that had to move.
        """
        topics = self._describe()
        member = self._join(min(topic.partitions for topic in topics.values()))
        if not self._cursors.outlive(topics):
            # The next owner, perhaps this process, drops the old topic's positions as it resumes.
            member.rejoin(giving_up=member.held)
            raise TransientError(f"A topic of {self._settings.topic!r} was created again.")
        self._find_ends(topics)
        checked = self._cursors.checked.copy()
        moved = self._cursors.place(list(self._ends), topics)
        if self._cursors.checked != checked:
            self._intake.close()
        self._note_offline(partitions_of(self._shards, topics))
        if self._problem:
            names, brokers = ", ".join(map(repr, topics)), self._clients.brokers
            log.info("Reading %s from %s with %s.", names, brokers, self._intake.name)
        self._topics, self._problem, self._broker_up = topics, None, True
        self._backoff, self._next_probe = _MIN_BACKOFF_SECONDS, time.monotonic() + _PROBE_SECONDS
        self._warned_at.pop("problem", None)
        return moved

    def _join(self, partitions: int) -> Member:
        if not self._member:
            self._member = Member(self._clients, partitions)
        elif self._member.partition_count != partitions:
            self._member.partition_count = partitions
            if self._settings.model_per_key:
                self._member.rejoin()
        return self._member

    def _find_ends(self, topics: Topics) -> None:
        partitions, leaders = partitions_of(self._shards, topics), leaders_in(topics.values())
        led = {at: leaders[at] for at in partitions if at in leaders}
        self._ends = self._cluster.end_offsets(led, committed=True)

    def _note_offline(self, partitions: list[Partition]) -> None:
        served = self._ends.keys() & self._cursors.checked.keys()
        offline = [at for at in partitions if at not in served]
        if not offline:
            self._warned_at.pop("offline", None)
        elif self._offline:  # an ordinary election is over by the second look
            others = " The other partitions are still read." * bool(served)
            self._warn("offline", _leaderless(offline) + others)
        self._offline = offline

    def _describe(self) -> Topics:
        return self._cluster.describe(self._settings.topics)

    def _lag(self, held: Iterable[Chunk] = ()) -> dict[Partition, int]:
        firsts = {chunk.stream: chunk.offsets[0] for chunk in reversed([*held]) if chunk.offsets}
        return {
            at: max(self._ends[at], cursor.offset) - firsts.get(cursor.stream, cursor.offset)
            for at, cursor in self._cursors.all.items()
            if at in self._ends
        }

    def _chunk(self, cursor: Cursor) -> Chunk:
        origin = f"{cursor.topic} partition {cursor.partition} offset"
        shard = self._shard(cursor.partition)
        return Chunk(cursor.stream, origin, [], [], cursor.position(), shard=shard)

    def _note_problem(self, error: TransientError) -> None:
        self._problem, self._broker_up = str(error), isinstance(error, TopicMissing)
        self._warn("problem", f"{error} Trying again until it works.")
        self._backoff = min(2 * self._backoff, _MAX_BACKOFF_SECONDS)
        self._next_probe = time.monotonic() + self._backoff
        self._intake.close()  # it may be ahead of the cursors

    def _warn(self, kind: str, message: str) -> None:
        now = time.monotonic()
        if kind not in self._warned_at or now > self._warned_at[kind] + _REMINDER_SECONDS:
            log.warning("%s", message)
            self._warned_at[kind] = now

    def _shard(self, partition: int) -> str:
        return shard_of(partition, self._settings.model_per_key)


def _leaderless(partitions: list[Partition]) -> str:
    more = f" and {len(partitions) - 1} more" * (len(partitions) > 1)
    return f"No leader answers for {partitions[0]}{more}. Bring back a broker that holds a replica."
