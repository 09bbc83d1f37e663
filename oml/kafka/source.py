"""Topics as a source: the group says which shards to own, and snapshots say where they go on."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from oml.config.settings import Settings
from oml.errors import TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import Partition, TopicMissing
from oml.kafka.consumer import Consumer, Reminder
from oml.kafka.group import Member
from oml.kafka.positions import cursors_in, is_kafka, partitions_of, shard_of, stream_of
from oml.kafka.reader import Messages
from oml.sources.base import Source, SourceStatus
from oml.sources.chunk import WHOLE, Chunk, Position

log = logging.getLogger(__name__)

_PROBE_SECONDS = 2.0


class KafkaSource(Source):
    is_live = is_shared = True
    max_records = 50_000

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._clients = Clients(settings)
        settings.required("topic")
        self._consumer = Consumer(self._clients, settings, _PROBE_SECONDS)
        self._cursors = self._consumer.cursors
        self._member: Member | None = None
        self._shards: set[str] = set()
        self._offline: list[Partition] = []
        self._broker_up = False
        self._next_look = 0.0
        self._reminder = Reminder()

    def assigned(self) -> frozenset[str]:
        held = self._member.held if self._member else frozenset()
        if self._settings.model_per_key:
            return frozenset(map(self._shard, held))
        return frozenset({WHOLE} if 0 in held else ())

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        if self._consumer.problem:
            raise TransientError(self._consumer.problem)
        self.release(shard)
        cursors = self._cursors.add(shard, cursors_in(positions), self._consumer.describe())
        self._shards.add(shard)
        self._consumer.probe_soon()
        others = {stream: at for stream, at in positions.items() if not is_kafka(stream)}
        return others | {cursor.stream: cursor.position() for cursor in cursors}

    def release(self, shard: str, *, fenced: bool = False) -> None:
        self._shards.discard(shard)
        self._consumer.remove([at for at in self._cursors.all if self._shard(at.number) == shard])
        self._offline = [at for at in self._offline if self._shard(at.number) != shard]
        if fenced and self._member and shard in self.assigned():
            self._member.rejoin(giving_up=[p for p in self._member.held if self._shard(p) == shard])

    def poll(self, timeout: float) -> list[Chunk]:
        self._stay_in_group()
        try:
            if self._consumer.probe_is_due and (moved := self._probe()):
                return self._chunks(moved)
            several = len(self._cursors.all) > len(self._shards)  # streams that wait for each other
            return self._chunks(
                self._consumer.poll(timeout, self.max_records, confirm_ends=several)
            )
        except TransientError as error:
            self._note_problem(error)
            return []

    def idle(self) -> None:
        self._stay_in_group()
        if self._consumer.probe_is_due and time.monotonic() >= self._next_look:
            try:
                topics = self._consumer.describe()
                self._consumer.find_ends(partitions_of(self._shards, topics), topics)
                self._broker_up = True
            except TransientError as error:
                self._note_problem(error)
            self._next_look = time.monotonic() + _PROBE_SECONDS

    def pause(self, streams: Iterable[str]) -> None:
        wanted = set(streams)
        self._consumer.pause({at for at in self._cursors.all if stream_of(at) in wanted})

    def commit(self, positions: Mapping[str, Position]) -> None:
        if self._member:
            self._member.commit({cursor.at: cursor.offset for cursor in cursors_in(positions)})

    def status(self, held: Iterable[Chunk] = ()) -> SourceStatus:
        member, several = self._member, len(self._settings.topics) > 1
        problem = self._consumer.problem
        if not problem and not (member and member.joined):
            problem = "Joining the consumer group."
        if not problem and self._offline and not self._consumer.ends:
            problem = _leaderless(self._offline)
        firsts = {chunk.stream: chunk.offsets[0] for chunk in reversed([*held]) if chunk.offsets}
        lag = {}
        for at, unread in self._consumer.lag().items():
            offset = self._cursors.all[at].offset
            unlearned = offset - firsts.get(stream_of(at), offset)
            lag[f"{at.topic}:" * several + str(at.number)] = unread + unlearned
        return SourceStatus(
            problem,
            self._broker_up,
            lag,
            self._cursors.skipped,
            member.commit_failures if member else 0,
            len(self._offline),
            frozenset(map(stream_of, self._behind())).union(firsts),
        )

    def close(self) -> None:
        if self._member:
            self._member.close()
        self._consumer.close()

    def _stay_in_group(self) -> None:
        if self._member:
            self._member.touch()
            if self._member.fatal:
                raise self._member.fatal

    def _probe(self) -> list[Messages]:
        topics = self._consumer.describe()
        member = self._join(min(topic.partitions for topic in topics.values()))
        if not self._cursors.outlive(topics):
            # The next owner, perhaps this process, drops the old topic's positions as it resumes.
            member.rejoin(giving_up=member.held)
            raise TransientError(f"A topic of {self._settings.topic!r} was created again.")
        partitions = partitions_of(self._shards, topics)
        moved = self._consumer.probe(partitions, topics)
        self._note_offline(partitions)
        self._broker_up = True
        return moved

    def _join(self, partitions: int) -> Member:
        if self._member and self._member.password != self._clients.password:
            log.info("The password has changed, so the group is joined again.")
            self._member.close()
            self._member = None
        if not self._member:
            self._member = Member(self._clients, partitions)
        elif self._member.partition_count != partitions:
            self._member.partition_count = partitions
            if self._settings.model_per_key:
                self._member.rejoin()
        return self._member

    def _chunks(self, polled: list[Messages]) -> list[Chunk]:
        if not polled:
            return []
        behind: dict[str, set[str]] = defaultdict(set)
        for at in self._behind():
            behind[self._shard(at.number)].add(stream_of(at))
        chunks = list(map(self._chunk, polled))
        for chunk in reversed(chunks):
            chunk.behind = frozenset(behind[chunk.shard])
            behind[chunk.shard].add(chunk.stream)
        return chunks

    def _chunk(self, messages: Messages) -> Chunk:
        at, end, offsets = messages.partition, messages.end, messages.offsets
        position = self._cursors.all[at].position()
        position |= {"offset": end.number, "leader_epoch": end.epoch}
        stamps = np.fromiter(messages.timestamps, np.int64, len(offsets))
        return Chunk(
            stream_of(at),
            f"{at.topic} partition {at.number} offset",
            messages.values,
            offsets,
            position,
            messages.keys,
            shard=self._shard(at.number),
            position_after=lambda count: position | {"offset": offsets[count - 1] + 1},
            times=np.where(stamps < 0, np.nan, stamps / 1000),
        )

    def _behind(self) -> list[Partition]:
        return self._consumer.behind(partitions_of(self._shards, self._consumer.topics))

    def _note_offline(self, partitions: list[Partition]) -> None:
        served = self._consumer.ends.keys() & self._cursors.checked.keys()
        offline = [at for at in partitions if at not in served]
        if not offline:
            self._reminder.forget()
        elif self._offline:  # an ordinary election is over by the second look
            others = " The other partitions are still read." * bool(served)
            self._reminder.say(_leaderless(offline) + others)
        self._offline = offline

    def _note_problem(self, error: TransientError) -> None:
        self._broker_up = isinstance(error, TopicMissing)
        self._consumer.back_off(error)

    def _shard(self, partition: int) -> str:
        return shard_of(partition, self._settings.model_per_key)


def _leaderless(partitions: list[Partition]) -> str:
    more = f" and {len(partitions) - 1} more" * (len(partitions) > 1)
    return f"No leader answers for {partitions[0]}{more}. Bring back a broker that holds a replica."
