"""Reading back what a `Sender` has put in a topic, headers included."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from kafka import KafkaConsumer, TopicPartition
from kafka import errors as kafka_errors

from oml.errors import TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster, Partition, leaders_in

_PATIENCE_SECONDS = 10.0


class Scanned(NamedTuple):
    key: bytes | None
    value: bytes | None
    about: Any
    """The JSON in its header, or None."""
    partition: Partition
    offset: int


class Scan:
    """From a topic's start at first, and from where the last reading ended after that."""

    def __init__(self, clients: Clients, topic: str, header: str) -> None:
        self._clients, self._topic, self._header = clients, topic, header
        self._cluster = Cluster(clients)
        self._consumer: KafkaConsumer | None = None
        self._topic_id: str | None = None
        self._next: dict[Partition, int] = {}

    def read(self) -> Iterator[Scanned]:
        """Each record up to the present end."""
        topic = self._cluster.describe([self._topic])[self._topic]
        if self._next and topic.id != self._topic_id:
            raise TransientError(f"The topic {topic.name!r} was created again.")
        self._topic_id = topic.id
        ends = self._cluster.end_offsets(topic.leaders)
        if len(ends) < topic.partitions:
            raise TransientError(f"A partition of {topic.name!r} has no leader that answers.")
        try:
            for partition, end in sorted(ends.items()):
                if self._next.get(partition, 0) < end:
                    yield from self._read(partition, end)
                    self._next[partition] = end
        except kafka_errors.KafkaError as error:
            raise self._clients.explain(error) from None

    def first_offsets(self) -> dict[Partition, int]:
        return self._cluster.first_offsets(
            leaders_in(self._cluster.describe([self._topic]).values())
        )

    def close(self) -> None:
        self._cluster.close()
        if self._consumer:
            with suppress(kafka_errors.KafkaError):
                self._consumer.close(timeout_ms=1000)

    def _read(self, partition: Partition, end: int) -> Iterator[Scanned]:
        consumer = self._consumer = self._consumer or self._clients.open(
            KafkaConsumer, auto_offset_reset="earliest", max_poll_records=20, fetch_max_wait_ms=50
        )
        consumer.assign([at := TopicPartition(*partition)])
        consumer.seek(at, self._next.get(partition, 0))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (consumer.position(at, timeout_ms=1000) or 0) < end:
            if time.monotonic() > deadline:
                raise kafka_errors.KafkaTimeoutError(f"no records from {partition}")
            for record in consumer.poll(timeout_ms=200).get(at, ()):
                if record.offset < end:
                    note = dict(record.headers).get(self._header)
                    about = json.loads(note) if note else None
                    yield Scanned(record.key, record.value, about, partition, record.offset)
                deadline = time.monotonic() + _PATIENCE_SECONDS
