"""A topic that keeps the latest value of each key, as the topic of models does."""

from contextlib import closing
from typing import Any

from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.scan import Scan
from oml.kafka.sender import Sender

_HEADER = "oml-model"
_CONFIGS = {"cleanup.policy": "compact", "max.message.bytes": str(64 << 20)}
_PATIENCE_SECONDS = 10.0


class CompactedTopic:
    """For one thread. After an OmlError it is closed and made anew."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        with closing(Cluster(clients)) as cluster:
            cluster.create_if_missing(topic, 1, _CONFIGS)
        self._scan = Scan(clients, topic, _HEADER)
        self._sender: Sender | None = None

    def read_new(self) -> list[tuple[bytes, dict[str, Any] | None]]:
        """Key and `about` of each record since the last call: None for a tombstone."""
        return [
            (key, None if value is None else about or {})
            for key, value, about in self._scan.read()
            if key is not None
        ]

    def send(self, key: bytes, value: bytes | None, about: dict[str, Any]) -> None:
        if not self._sender:
            self._sender = Sender(self._clients, self._topic, _PATIENCE_SECONDS, header=_HEADER)
        self._sender.send(value, key, key, about)

    def flush(self) -> list[bytes]:
        """Wait until the broker has all that was sent. Returns the keys that were too large."""
        if not self._sender:
            return []
        self._sender.flush()
        if refused := self._sender.too_large:
            self._sender.close()  # the next one asks for the limit again
            self._sender = None
        return refused.copy()

    def close(self) -> None:
        self._scan.close()
        if self._sender:
            self._sender.close()
