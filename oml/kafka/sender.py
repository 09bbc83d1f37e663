"""Writing to a topic: events for `oml produce`, and dead letters."""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka import errors as kafka_errors

from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster

_MAX_UNCONFIRMED_BYTES = 8 << 20
_ABOUT = "oml-dead-letter"


class Sender:
    """Sends in order, in bounded memory. Nothing counts as sent until `flush` has returned."""

    def __init__(
        self, clients: Clients, topic: str, timeout_seconds: float = 30, *, create: bool = False
    ) -> None:
        self.too_large: list[Any] = []
        """The tags of messages that were not sent, being over the topic's limit."""
        self._clients = clients
        self._topic = topic
        self._timeout = timeout_seconds
        self._pending: list[Any] = []
        self._pending_bytes = 0
        # Once a broker has refused one message, the idempotent producer fails all that follow.
        with closing(Cluster(clients, topic)) as cluster:
            if not create:
                cluster.describe()
            self.max_bytes = cluster.max_message_bytes()
        self._producer = clients.open(
            KafkaProducer,
            allow_auto_create_topics=create,
            linger_ms=10,
            batch_size=min(256 << 10, self.max_bytes // 2),
            max_request_size=self.max_bytes,
            max_block_ms=int(timeout_seconds * 1000),
        )

    def send(self, value: bytes, key: bytes | None, tag: Any, about: Any = None) -> None:
        """`about` travels as JSON in a header, beside the untouched key and value."""
        headers = None if about is None else [(_ABOUT, json.dumps(about).encode())]
        try:
            future = self._producer.send(self._topic, value, key, headers)
        except kafka_errors.MessageSizeTooLargeError:
            self.too_large.append(tag)
            return
        except kafka_errors.KafkaError as error:
            raise self._clients.explain(error) from None
        self._pending.append(future)
        self._pending_bytes += len(value) + 500
        if self._pending_bytes > _MAX_UNCONFIRMED_BYTES:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        try:
            self._producer.flush(self._timeout)
        except kafka_errors.KafkaError as error:
            raise self._clients.explain(error) from None
        for future in pending:
            if not future.is_done or future.exception:
                raise self._clients.explain(future.exception or kafka_errors.KafkaTimeoutError())

    def close(self) -> None:
        """Drop whatever has not been confirmed."""
        # The library's close() begins with a flush, and gives up on closing if that times out.
        self._producer._sender.force_close()
        with suppress(kafka_errors.KafkaError):
            self._producer.close(timeout=1)


def read_with_headers(clients: Clients, topic: str) -> Iterator[tuple[bytes | None, bytes, Any]]:
    """Key, value and `about` of what `Sender` has put in a topic so far."""
    with closing(Cluster(clients, topic)) as cluster:
        partitions = list(range(cluster.describe().partitions))
        ends = cluster.end_offsets(partitions)
    try:
        with clients.open(KafkaConsumer, auto_offset_reset="earliest") as consumer:
            for partition, end in ends.items():
                consumer.assign([at := TopicPartition(topic, partition)])
                while consumer.position(at, 30_000) < end:
                    for record in consumer.poll(30_000)[at]:
                        if (about := dict(record.headers).get(_ABOUT)) and record.offset < end:
                            yield record.key, record.value or b"", json.loads(about)
    except (kafka_errors.KafkaError, KeyError) as error:
        raise clients.explain(error) from None
