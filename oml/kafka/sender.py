"""Writing to a topic: events for `oml produce`, dead letters and models."""

import json
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import Any

from kafka import KafkaProducer
from kafka import errors as kafka_errors

from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.internals import drop_unsent
from oml.kafka.scan import Scan

_ABOUT = "oml-dead-letter"
_MAX_UNCONFIRMED_BYTES = 8 << 20
_USUAL_MESSAGE_BYTES = 1 << 20
_MOST_MESSAGE_BYTES = 100_000_000
"""A broker hangs up on a request that is larger than 100 MiB, unless it is set otherwise."""


class Sender:
    """Sends in order, in bounded memory. Nothing counts as sent until `flush` has returned.

    Once a broker has refused one message, the idempotent producer fails all that follow. So where
    the topic's limit cannot be read, a message that is the largest so far goes alone.
    """

    def __init__(
        self,
        clients: Clients,
        topic: str,
        timeout_seconds: float = 30,
        *,
        create: bool = False,
        header: str = _ABOUT,
    ) -> None:
        self.too_large: list[Any] = []
        """The tags of messages that were not sent, being over the topic's limit."""
        self._clients, self._topic, self._header = clients, topic, header
        self._timeout = timeout_seconds
        self._pending: list[Any] = []
        self._pending_bytes = 0
        with closing(Cluster(clients)) as cluster:
            if not create:
                cluster.describe([topic])
            limit = cluster.max_message_bytes(topic)
        self.max_bytes = limit or _USUAL_MESSAGE_BYTES
        self._largest_taken = _MOST_MESSAGE_BYTES if limit else 0
        self._config = {
            "allow_auto_create_topics": create,
            "linger_ms": 10,
            "batch_size": min(256 << 10, self.max_bytes // 2),
            "max_request_size": limit or _MOST_MESSAGE_BYTES,
            "max_block_ms": int(timeout_seconds * 1000),
        }
        if not limit:  # a batch that is split must not be overtaken
            self._config["max_in_flight_requests_per_connection"] = 1
        self._producer = clients.open(KafkaProducer, **self._config)

    def send(self, value: bytes | None, key: bytes | None, tag: Any, about: Any = None) -> None:
        """`about` travels as JSON in a header, beside the untouched key and value."""
        note = b"" if about is None else json.dumps(about).encode()
        size = len(value or b"") + len(key or b"") + len(note)
        if alone := size > self._largest_taken:
            self.flush()
        try:
            headers = [(self._header, note)] if note else None
            future = self._producer.send(self._topic, value, key, headers)
            if alone:
                future.get(self._timeout)
                self._largest_taken = size
        except kafka_errors.MessageSizeTooLargeError:
            self.too_large.append(tag)
            if alone:
                self.close()
                self._producer = self._clients.open(KafkaProducer, **self._config)
            return
        except kafka_errors.KafkaError as error:
            raise self._clients.explain(error) from None
        self._pending.append(future)
        self._pending_bytes += size + 500
        if self._pending_bytes > _MAX_UNCONFIRMED_BYTES:
            self.flush()

    def flush(self) -> None:
        pending, self._pending, self._pending_bytes = self._pending, [], 0
        deadline = time.monotonic() + self._timeout
        try:
            for future in pending:  # the library's flush() fails when it has to split a batch
                future.get(max(deadline - time.monotonic(), 0))
        except kafka_errors.KafkaError as error:
            raise self._clients.explain(error) from None

    def close(self) -> None:
        """Drop whatever has not been confirmed."""
        drop_unsent(self._producer)
        with suppress(kafka_errors.KafkaError):
            self._producer.close(timeout=1)


def read_with_headers(clients: Clients, topic: str) -> Iterator[tuple[bytes | None, bytes, Any]]:
    """Key, value and `about` of the dead letters in a topic."""
    with closing(Scan(clients, topic, _ABOUT)) as scan:
        yield from ((each.key, each.value or b"", each.about) for each in scan.read() if each.about)
