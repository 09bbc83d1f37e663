"""Where a partition goes on, and whether a saved position still means what it did."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass

import msgspec

from oml.config.settings import Settings
from oml.errors import SettingsError, StateError
from oml.kafka.client import Clients
from oml.kafka.cluster import NO_EPOCH, Cluster, Partition, TopicFacts, leaders_in
from oml.sources.base import WHOLE, Position

log = logging.getLogger(__name__)

_STREAM_PREFIX = "kafka:"
_SHARD_PREFIX = "partition-"

Topics = Mapping[str, TopicFacts]


class Cursor(msgspec.Struct):
    """The position of one partition. Its fields are part of the snapshot format."""

    topic: str
    topic_id: str | None
    partitions: int
    partition: int
    offset: int
    """The next one to read."""
    skipped: int = 0
    """Offsets that were lost before they were read, as to retention."""
    leader_epoch: int = NO_EPOCH
    """Of the record before `offset`. It tells that record from another that took its place."""

    @property
    def at(self) -> Partition:
        return Partition(self.topic, self.partition)

    @property
    def stream(self) -> str:
        return stream_of(self.at)

    def position(self) -> Position:
        return msgspec.structs.asdict(self)

    def belongs_to(self, topics: Topics) -> bool:
        return self.topic in topics and len({self.topic_id, topics[self.topic].id} - {None}) <= 1


def cursors_in(positions: Mapping[str, Position]) -> list[Cursor]:
    return [msgspec.convert(at, Cursor) for stream, at in positions.items() if is_kafka(stream)]


def stream_of(at: Partition) -> str:
    return f"{_STREAM_PREFIX}{at.topic}:{at.number}"


def topic_of(stream: str) -> str | None:
    return stream.split(":")[1] if is_kafka(stream) else None


def is_kafka(stream: str) -> bool:
    return stream.startswith(_STREAM_PREFIX)


def shard_of(partition: int, model_per_key: bool) -> str:
    return f"{_SHARD_PREFIX}{partition:04}" if model_per_key else WHOLE


def partitions_of(shards: Iterable[str], topics: Topics) -> list[Partition]:
    """With a model per key, a shard is the partitions of one number in all the topics."""
    held = set(shards)
    return [
        Partition(topic.name, number)
        for topic in topics.values()
        for number in range(topic.partitions)
        if WHOLE in held or shard_of(number, model_per_key=True) in held
    ]


def lost_since(settings: Settings, cursors: list[Cursor]) -> str:
    """What Kafka no longer holds of all that came after the cursors. Empty if it holds it all."""
    with closing(Cluster(Clients(settings))) as cluster:
        topics = cluster.describe({cursor.topic for cursor in cursors})
        for cursor in cursors:
            if not cursor.belongs_to(topics):
                return f"the topic {cursor.topic!r} has been created again"
        first = cluster.first_offsets(leaders_in(topics.values()))
    return ", ".join(
        f"{cursor.at} now starts at {first[cursor.at]}, not {cursor.offset}"
        for cursor in cursors
        if cursor.offset < first.get(cursor.at, 0)
    )


@dataclass(frozen=True)
class GapRules:
    """What to do when Kafka and a saved position disagree: stop, unless the settings say go on."""

    settings: Settings

    def check_alike(self, topics: Topics) -> None:
        """A key has one partition number in all the topics only if they have as many."""
        if self.settings.model_per_key and len({t.partitions for t in topics.values()}) > 1:
            counts = ", ".join(f"{t.name!r} has {t.partitions}" for t in topics.values())
            raise SettingsError(
                f"With a model per key, the topics need the same number of partitions: {counts}. "
                "Add partitions to the smaller ones."
            )

    def carries_over(self, cursor: Cursor, topics: Topics) -> bool:
        """Whether the cursor still points into one of these topics. If not, it is dropped."""
        same = cursor.belongs_to(topics)
        topic = topics.get(cursor.topic) or next(iter(topics.values()))
        if not same and not self.settings.accept_new_topic:
            what = (
                f"The state was learned from the topic {cursor.topic!r}, which is not in --topic "
                f"{','.join(topics)}. To keep the models and forget its position"
            )
            if cursor.topic in topics:
                what = (
                    f"The topic {topic.name!r} was deleted and created again: its id was "
                    f"{cursor.topic_id} and is now {topic.id}, so the saved offsets mean nothing. "
                    "To keep the models and read it from its start"
                )
            raise StateError(
                f"{what}, pass --accept-new-topic. "
                "To start afresh, use another --state and --group."
            )
        # A broker that lags may briefly report too few partitions of the same topic.
        moved = (
            topic.partitions > cursor.partitions if same else topic.partitions != cursor.partitions
        )
        if moved and self.settings.model_per_key and not self.settings.accept_new_partitions:
            raise StateError(
                f"The topic {topic.name!r} had {cursor.partitions} partitions and now has "
                f"{topic.partitions}, so keys will move away from their models. To go on, with a "
                "new model for each key that moves, pass --accept-new-partitions."
            )
        return same

    def follow_election(self, cursor: Cursor, epoch: int, end: int) -> None:
        """Move the cursor back to where the leader's log parts from what was read, if allowed.

        `epoch` is that log's latest up to the cursor's, and it ends at `end`.
        """
        if end < 0:
            cursor.leader_epoch = NO_EPOCH
        elif end < cursor.offset or epoch < cursor.leader_epoch:
            what = (
                f"The state has read up to offset {cursor.offset} of {cursor.at}, but the log was "
                f"truncated to offset {min(end, cursor.offset)}, as by an unclean leader election: "
                "the broker has lost records that were learned, and others may have their offsets."
            )
            self._skip(cursor, min(end, cursor.offset), what)

    def bring_within(self, cursor: Cursor, first: int, end: int) -> None:
        """Move the cursor into the offsets that Kafka holds, if allowed."""
        if cursor.offset < first:
            what = (
                f"Retention removed offsets {cursor.offset} to {first - 1} of {cursor.at} before "
                f"they were learned: a gap of {first - cursor.offset}."
            )
            self._skip(cursor, first, what)
        elif cursor.offset > end:
            what = (
                f"The state has read up to offset {cursor.offset} of {cursor.at}, which now ends "
                f"at {end}: the broker has lost records."
            )
            self._skip(cursor, end, what)

    def pass_unreadable(self, cursor: Cursor, offset: int, fault: str) -> None:
        """Move the cursor to `offset`, past what cannot be parsed, if allowed."""
        what = (
            f"The Kafka client cannot parse offset {cursor.offset} of {cursor.at}, or the rest of "
            f"its batch ({fault})."
        )
        self._skip(cursor, offset, what)

    def _skip(self, cursor: Cursor, offset: int, what: str) -> None:
        if not self.settings.skip_gaps:
            raise StateError(f"{what} To go on from what can be read, pass --skip-gaps.")
        log.warning("%s Going on at offset %d.", what, offset)
        cursor.skipped += max(offset - cursor.offset, 0)
        cursor.offset, cursor.leader_epoch = offset, NO_EPOCH
