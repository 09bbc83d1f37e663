"""Topics that keep the latest value of each key: that of models, and that of vectors."""

import logging
from contextlib import closing
from dataclasses import replace
from typing import Any

from oml.errors import TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster, Partition
from oml.kafka.consumer import Consumer
from oml.kafka.positions import partitions_of
from oml.kafka.reader import Messages
from oml.kafka.scan import Scan
from oml.kafka.sender import Sender
from oml.sources.chunk import WHOLE

log = logging.getLogger(__name__)

_HEADER = "oml-model"
_COMPACT = {"cleanup.policy": "compact"}
_CHOICES = *(_COMPACT | {"max.message.bytes": str(mb << 20)} for mb in (64, 8)), _COMPACT
"""Managed brokers refuse a limit over their own, which on Confluent Cloud may be 8 MiB."""
_FRAMING_BYTES = 2048
"""More than a message's key, header and batch take beside its value."""
_PATIENCE_SECONDS = 10.0
_PROBE_SECONDS = 0.5
_POLL_MESSAGES = 20_000
_GATHER_SECONDS, _HURRIED_SECONDS = 0.1, 0.02


class Follower:
    """Reads a topic whole, outside any group, and then what is added to it.

    Where its place in the topic is gone, it says so and goes on from what there is.
    """

    def __init__(self, clients: Clients, topic: str) -> None:
        settings = replace(clients.settings, topic=topic, dead_letter_topic=None, skip_gaps=True)
        self._consumer = Consumer(clients, settings, _PROBE_SECONDS)
        self._partitions: list[Partition] = []
        self._asked, self._aimed, self._reached = 1, 0, 0
        """Calls of `catch_up`: all, those that the goal was found after, and those fulfilled."""
        self._goal: dict[Partition, int] = {}

    @property
    def problem(self) -> str | None:
        """Why it cannot read all of the topic now, if so."""
        silent = [at for at in self._partitions if at not in self._consumer.ends]
        return self._consumer.problem or (f"No leader answers for {silent[0]}." if silent else None)

    @property
    def caught_up(self) -> bool:
        """Whether earlier polls have returned all that was there at the last `catch_up`."""
        return self._reached == self._asked

    def catch_up(self) -> None:
        """Aim at the topic's present end, as it does at its start. Any thread may call this."""
        self._asked += 1

    def poll(self, timeout: float) -> list[Messages]:
        """A bounded amount. A broker or topic that is away raises nothing, and sets `problem`."""
        consumer, timeout = self._consumer, min(timeout, _GATHER_SECONDS)
        try:
            if consumer.probe_is_due or (self._aimed < self._asked and not self.problem):
                self._probe()
            if self._reached < self._aimed:
                read = {at: cursor.offset for at, cursor in consumer.cursors.all.items()}
                if all(read.get(at, -1) >= end for at, end in self._goal.items()):
                    self._reached = self._aimed
                    return []
                timeout = min(timeout, _HURRIED_SECONDS)
            return [each for each in consumer.poll(timeout, _POLL_MESSAGES) if each.values]
        except TransientError as error:
            consumer.back_off(error)
            return []

    def close(self) -> None:
        self._consumer.close()

    def _probe(self) -> None:
        consumer, asked = self._consumer, self._asked
        topics, cursors = consumer.describe(), consumer.cursors.all
        if not all(cursor.belongs_to(topics) for cursor in cursors.values()):
            log.warning("The topic %r was created again, and is read from its start.", min(topics))
            consumer.remove(list(cursors))
        self._partitions = partitions_of([WHOLE], topics)
        consumer.probe(self._partitions, topics)
        if self.problem:
            return
        if self._aimed < asked:
            self._aimed, self._goal = asked, consumer.ends.copy()
        # A log that was truncated may never reach its former end.
        self._goal = {at: min(end, self._goal.get(at, 0)) for at, end in consumer.ends.items()}


class CompactedTopic:
    """For one thread. After an OmlError it is closed and made anew."""

    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        with closing(Cluster(clients)) as cluster:
            cluster.create_if_missing(topic, 1, *_CHOICES)
            configs = cluster.configs(topic, "cleanup.policy", "retention.ms", "retention.bytes")
        policy = configs.pop("cleanup.policy", "")
        if "delete" in policy and set(configs.values()) != {"-1"}:
            log.warning(
                "The topic %r has cleanup.policy=%s, so retention deletes models that have not "
                "changed. They are sent again only while oml runs. Set cleanup.policy=compact.",
                topic,
                policy,
            )
        self._scan = Scan(clients, topic, _HEADER)
        self._sender: Sender | None = None
        self._latest: dict[bytes, tuple[Partition, int]] = {}
        self._firsts: dict[Partition, int] = {}

    @property
    def max_bytes(self) -> int:
        """Of a value that is sure to fit."""
        return self._sending().max_bytes - _FRAMING_BYTES

    def read_new(self) -> list[tuple[bytes, dict[str, Any] | None]]:
        """Key and `about` of each record since the last call.

        None stands for a tombstone, and for a key whose latest record has been deleted.
        """
        news: list[tuple[bytes, dict[str, Any] | None]] = []
        for key, value, about, partition, offset in self._scan.read():
            if key is not None and value is None:
                news.append((key, None))
                self._latest.pop(key, None)
            elif key is not None:
                news.append((key, about or {}))
                self._latest[key] = partition, offset
        return news + [(key, None) for key in self._deleted()]

    def has_members(self, group: str) -> bool | None:
        with closing(Cluster(self._clients)) as cluster:
            return cluster.has_members(group)

    def send(self, key: bytes, value: bytes | None, about: dict[str, Any]) -> None:
        self._sending().send(value, key, key, about)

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

    def _sending(self) -> Sender:
        if not self._sender:
            self._sender = Sender(self._clients, self._topic, _PATIENCE_SECONDS, header=_HEADER)
        return self._sender

    def _deleted(self) -> list[bytes]:
        before, self._firsts = self._firsts, self._scan.first_offsets()
        if self._firsts == before:
            return []
        gone = [
            key for key, (at, offset) in self._latest.items() if offset < self._firsts.get(at, 0)
        ]
        for key in gone:
            del self._latest[key]
        if gone:
            log.warning("Retention has deleted %d models from %r.", len(gone), self._topic)
        return gone
