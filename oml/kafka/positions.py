"""Where a partition goes on, and whether a saved position still means what it did."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Self

import msgspec

from oml.config.settings import Settings
from oml.errors import StateError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster, TopicFacts
from oml.sources.base import WHOLE, Position

log = logging.getLogger(__name__)

_STREAM_PREFIX = "kafka:"
_SHARD_PREFIX = "partition-"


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

    @classmethod
    def at(cls, topic: TopicFacts, partition: int, offset: int) -> Self:
        return cls(topic.name, topic.id, topic.partitions, partition, offset)

    @property
    def stream(self) -> str:
        return f"{_STREAM_PREFIX}{self.topic}:{self.partition}"

    def position(self) -> Position:
        return msgspec.structs.asdict(self)

    def belongs_to(self, topic: TopicFacts) -> bool:
        ids = {self.topic_id, topic.id} - {None}
        return self.topic == topic.name and len(ids) <= 1


def cursors_in(positions: Mapping[str, Position]) -> list[Cursor]:
    return [msgspec.convert(at, Cursor) for stream, at in positions.items() if is_kafka(stream)]


def is_kafka(stream: str) -> bool:
    return stream.startswith(_STREAM_PREFIX)


def shard_of(partition: int, model_per_key: bool) -> str:
    return f"{_SHARD_PREFIX}{partition:04}" if model_per_key else WHOLE


def partitions_of(shard: str, topic: TopicFacts) -> list[int]:
    if shard == WHOLE:
        return list(range(topic.partitions))
    return [int(shard.removeprefix(_SHARD_PREFIX))]


def lost_since(settings: Settings, cursors: list[Cursor]) -> str:
    """What Kafka no longer holds of all that came after the cursors. Empty if it holds it all."""
    with closing(Cluster(Clients(settings), cursors[0].topic)) as cluster:
        if not cursors[0].belongs_to(cluster.describe()):
            return f"the topic {cluster.topic!r} has been created again"
        first = cluster.first_offsets([cursor.partition for cursor in cursors])
    return ", ".join(
        f"partition {c.partition} now starts at {first[c.partition]}, not {c.offset}"
        for c in cursors
        if c.offset < first[c.partition]
    )


@dataclass(frozen=True)
class Rules:
    """What to do when Kafka and a saved position disagree: stop, unless the settings say go on."""

    settings: Settings

    def carries_over(self, cursor: Cursor, topic: TopicFacts) -> bool:
        """Whether the cursor still points into this topic. If not, it is read from its start."""
        same = cursor.belongs_to(topic)
        if not same and not self.settings.accept_new_topic:
            what = f"The state was learned from the topic {cursor.topic!r}, not {topic.name!r}."
            if cursor.topic == topic.name:
                what = (
                    f"The topic {topic.name!r} was deleted and created again: its id was "
                    f"{cursor.topic_id} and is now {topic.id}, so the saved offsets mean nothing."
                )
            raise StateError(
                f"{what} To keep the models and read this topic from its start, pass "
                "--accept-new-topic. To start afresh, use another --state and --group."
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

    def bring_within(self, cursor: Cursor, first: int, end: int) -> int:
        """Move the cursor into the offsets that Kafka holds, if allowed. Returns those skipped."""
        if first <= cursor.offset <= end:
            return 0
        where = f"partition {cursor.partition} of {cursor.topic!r}"
        if cursor.offset < first:
            what = (
                f"Retention removed offsets {cursor.offset} to {first - 1} of {where} before they "
                f"were learned: a gap of {first - cursor.offset}."
            )
        else:
            what = (
                f"The state has read up to offset {cursor.offset} of {where}, which now ends at "
                f"{end}: the broker has lost records."
            )
        return self._skip(cursor, min(max(cursor.offset, first), end), what)

    def pass_unreadable(self, cursor: Cursor, offset: int, fault: str) -> int:
        """Move the cursor to `offset`, past what cannot be parsed, if allowed."""
        what = (
            f"The Kafka client cannot parse offset {cursor.offset} of partition "
            f"{cursor.partition} of {cursor.topic!r}, or the rest of its batch ({fault})."
        )
        return self._skip(cursor, offset, what)

    def _skip(self, cursor: Cursor, offset: int, what: str) -> int:
        if not self.settings.skip_gaps:
            raise StateError(f"{what} To go on from what can be read, pass --skip-gaps.")
        log.warning("%s Going on at offset %d, as --skip-gaps allows.", what, offset)
        skipped = max(offset - cursor.offset, 0)
        cursor.offset = offset
        cursor.skipped += skipped
        return skipped
