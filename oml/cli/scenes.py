"""What the demo plays: everything around the service, in this process or on real topics."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from oml.config.settings import Settings
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.sender import Sender
from oml.kafka.source import KafkaSource
from oml.service.stop import Stop
from oml.sources.base import Source
from oml.sources.demo import shop
from oml.sources.demo.source import DemoSource, QueueSource
from oml.sources.demo.visitors import Visitors

_FLATS, _SEARCHES, _CLICKS = "oml-demo", "oml-demo-searches", "oml-demo-clicks"
_ITEMS = "oml-demo-items"
_NEW_ITEMS, _NEW_ITEMS_SECONDS = 5, 1.0


class Scene(ABC):
    source: Source

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._senders: dict[str, Sender] = {}

    @abstractmethod
    def play(self, url: str, stop: Stop) -> None:
        """Runs in a thread of its own, once the service is ready."""

    def close(self) -> None:
        for sender in self._senders.values():
            sender.close()

    def _open(self, topic: str, configs: dict[str, str] | None = None) -> None:
        with closing(Cluster(clients := Clients(self.settings))) as cluster:
            cluster.create_if_missing(topic, 3, configs or {})
        self._senders[topic] = Sender(clients, topic)


class Flats(Scene):
    def __init__(self, settings: Settings, rate: float | None) -> None:
        super().__init__(replace(settings, topic=_FLATS))
        self._rate = rate or 2000
        if settings.brokers:
            self._open(_FLATS)
        self.source = KafkaSource(self.settings) if settings.brokers else DemoSource(self._rate)

    def play(self, url: str, stop: Stop) -> None:
        for values in messages_of("distances", self._rate, stop) if self._senders else ():
            for value in values:
                self._senders[_FLATS].send(value, None, None)


class Shop(Scene):
    """Without a broker, its events go through a queue and its items into a file of vectors."""

    def __init__(self, settings: Settings, rate: float | None, folder: Path) -> None:
        super().__init__(replace(settings, topic=f"{_SEARCHES},{_CLICKS}", join_seconds=1.0))
        self._rate, self._file, self._queue = rate or 200, folder / "items.npz", QueueSource()
        if settings.brokers:
            self.settings = replace(self.settings, vectors_topic=_ITEMS)
            self._open(_SEARCHES)
            self._open(_CLICKS)
            self._open(_ITEMS, {"cleanup.policy": "compact"})
        else:
            self.settings = replace(self.settings, vectors=str(self._file))
            logging.getLogger("oml.service.vectors").setLevel(logging.WARNING)
        self._publish(vectors := shop.catalogue()[0], range(len(vectors)))
        self.source = KafkaSource(self.settings) if settings.brokers else self._queue

    def play(self, url: str, stop: Stop) -> None:
        visitors = Visitors(url, self.settings.secret("api_token"))
        next_search = next_items = time.monotonic()
        while not stop.requested:
            time.sleep(max(next_search - (now := time.monotonic()), 0))
            next_search = max(next_search, now - 0.1) + 1 / self._rate
            if now >= next_items:
                next_items, rows = now + _NEW_ITEMS_SECONDS, visitors.new_items(_NEW_ITEMS)
                self._publish(visitors.vectors, rows)
            with suppress(ConnectionError):  # the service is starting or stopping
                for event in visitors.search():
                    self._track(_CLICKS if "click" in event else _SEARCHES, event)

    def _track(self, topic: str, event: object) -> None:
        if self._senders:
            self._senders[topic].send(msgspec.json.encode(event), None, None)
        else:
            self._queue.messages.put(msgspec.json.encode(event))

    def _publish(self, vectors: np.ndarray, new: range) -> None:
        if sender := self._senders.get(_ITEMS):
            for name, vector in zip(shop.ids(new), vectors[new].tolist(), strict=True):
                sender.send(msgspec.json.encode(vector), name.encode(), None)
            sender.flush()
        else:
            draft = self._file.with_stem("draft")
            np.savez(draft, ids=shop.ids(range(len(vectors))), vectors=vectors)
            draft.replace(self._file)


def messages_of(stream: str, rate: float, stop: Stop) -> Iterator[list[bytes]]:
    source = DemoSource(rate, stream)
    while not stop.requested:
        yield [value for chunk in source.poll(0.1) for value in chunk.values if value]
