"""What a run feeds its instances, and knows they must end with."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

import oml
from tools.chaos.fleet import Fleet
from tools.harness import BrokerProcess

_ROUND_SECONDS = 0.25


class Message(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None


class Stream(threading.Thread, ABC):
    """Sends a round of seeded messages after another, until told to stop."""

    shards: int

    def __init__(self, broker: BrokerProcess, topic: str, folder: Path, seed: int) -> None:
        super().__init__(daemon=True)
        self.broker, self.topic, self.folder = broker, topic, folder
        self.rng = np.random.default_rng(seed)
        self.flags: list[object] = ["--topic", topic, "--model-topic", f"{topic}-models"]
        self.enough, self.sending = threading.Event(), threading.Lock()
        self.records = 0
        """In the topic of events."""
        self.error: Exception | None = None

    @abstractmethod
    def prepare(self, fleet: Fleet) -> None:
        """Make the topics, and replay a sample, so that no instance has to compile."""

    @abstractmethod
    def round(self, *, last: bool) -> Iterable[list[Message]]:
        """The broker has each list before the next is sent."""

    @abstractmethod
    def audit(self, fleet: Fleet, refit: bool) -> str:
        """Stop the fleet, and add to its problems. Returns what was checked."""

    def run(self) -> None:
        try:
            with closing(KafkaProducer(bootstrap_servers=self.broker.address)) as producer:
                last = False
                while not last:
                    time.sleep(_ROUND_SECONDS)
                    for messages in self.round(last=(last := self.enough.is_set())):
                        with self.sending:
                            self._send(producer, messages)
        except Exception as error:
            self.error = error

    def audit_model_topic(self, fleet: Fleet, models: Iterable[str]) -> dict[str, bytes | None]:
        """Returns the last value of each key, as a plain consumer would read it."""
        last: dict[str, bytes | None] = {}
        where, address = TopicPartition(f"{self.topic}-models", 0), self.broker.address
        with KafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest") as consumer:
            consumer.assign([where])
            end = consumer.end_offsets([where])[where]
            while consumer.position(where) < end:
                last |= {
                    each.key.decode(): each.value for each in consumer.poll(1000).get(where, ())
                }
        for name in models:
            if not (value := last.get(name)):
                fleet.problems.append(f"{name}: not on the model topic")
                continue
            sent, saved = oml.load(value).state(), oml.load(fleet.state, name).state()
            if sent.keys() != saved.keys() or not all(
                np.array_equal(sent[x], saved[x]) for x in sent
            ):
                fleet.problems.append(f"{name}: the model topic differs from the state")
        return last

    def _send(self, producer: KafkaProducer, messages: list[Message]) -> None:
        for future in [
            producer.send(m.topic, m.value, m.key, partition=m.partition) for m in messages
        ]:
            future.get(120)
        self.records += sum(message.topic == self.topic for message in messages)
