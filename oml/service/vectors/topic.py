"""A catalogue from a compacted topic, which a thread reads whole and then follows."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

import numpy as np

from oml.clock import Clock
from oml.config.settings import Settings
from oml.core.ids import NO_ID, id_codes
from oml.errors import OmlError, StateError, TransientError
from oml.events.faults import Fault
from oml.events.vectors import VectorReader
from oml.features.fingerprint import Fingerprint
from oml.features.vectors import Feed
from oml.kafka.client import Clients
from oml.kafka.compacted import Follower
from oml.kafka.reader import Messages
from oml.storage.dead_letters import DeadLetter

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_CATCH_UP_SECONDS = 5.0
_FINGERPRINT_SECONDS = 86_400.0
"""Corrections add up for so long, so that a new embedding is noticed though it comes by items."""
_FEWEST_MISFITS = 20
_MOST_LETTERS, _LETTER_BYTES = 1000, 1 << 16
_BLOCK = 1024


class TopicFeed(Feed):
    def __init__(self, topic: str, settings: Settings, clock: Clock) -> None:
        super().__init__(f"The topic {topic!r}", clock)
        self._topic, self._settings = topic, settings
        self._reader = VectorReader(topic, settings, clock)
        self._rejected: deque[DeadLetter] = deque(maxlen=_MOST_LETTERS)
        self._misfits: set[int] = set()
        """The items whose latest vector has another width."""
        self._polled, self._closing = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name="vectors", daemon=True)
        self._error: Exception | None = None
        self._checked: int | None = None
        self._awaited: Fingerprint | None = None
        """A state's, whose items were not there at the start: the topic may still be filling."""

    def load(self, heartbeat: Callable[[], None]) -> None:
        log.info("Reading the vectors in %r.", self._topic)
        self._follower = Follower(Clients(self._settings), self._topic)
        self._thread.start()
        said = None
        while not self._wait(1.0):
            heartbeat()
            if self.problem and self.problem != said:
                log.warning("Waiting for the vectors. %s", said := self.problem)
        self.fingerprint = Fingerprint.of(self.catalogue, self.clock.time())
        self.refresh()
        log.info("Read %s vectors.", f"{len(self.catalogue):,}")

    def refresh(self) -> None:
        """The thread has done the work. This raises what must stop the service."""
        catalogue, now = self.catalogue, self.clock.time()
        if self._error:
            raise self._error
        if len(self._misfits) > max(len(catalogue) / 2, _FEWEST_MISFITS):
            raise StateError(
                f"{self.name} holds two embeddings: it began with vectors of {catalogue.dim:,} "
                f"features, and {len(self._misfits):,} items now have another number. Give a new "
                "embedding a new topic, and a new --state."
            )
        if self._checked != (version := catalogue.version) and len(catalogue):
            self.insist_on(self.fingerprint)
            if self._awaited and now - self._awaited.taken_at <= _FINGERPRINT_SECONDS:
                self.insist_on(self._awaited)
            is_old = now - self.fingerprint.taken_at > _FINGERPRINT_SECONDS
            renewed = Fingerprint.of(catalogue, now) if is_old else None
            self.fingerprint = renewed or self.fingerprint.topped_up(catalogue)
            self._checked = version

    def resume(self, saved: Fingerprint) -> None:
        super().resume(saved)
        if saved.taken_at <= self.fingerprint.taken_at:
            self.fingerprint, self._checked = saved, None
        if 2 * np.count_nonzero(self.catalogue.rows(saved.codes) >= 0) < len(saved.codes):
            self._awaited = replace(saved, taken_at=self.clock.time())

    def wait_for(self, codes: np.ndarray) -> None:
        if (self.catalogue.rows(codes[codes != NO_ID]) >= 0).all():
            return
        self._follower.catch_up()
        if not self._wait(_CATCH_UP_SECONDS):
            raise TransientError(f"{self.name} is not read to its end. {self.problem or ''}")
        if not self.catalogue.dim:  # or else every event would be rejected, and passed
            raise TransientError(f"{self.name} holds no vectors yet, and events name ids.")

    def take_rejected(self) -> list[DeadLetter]:
        return [self._rejected.popleft() for _ in range(len(self._rejected))]

    def close(self) -> None:
        self._closing.set()
        if self._thread.is_alive():
            self._thread.join(_CATCH_UP_SECONDS)

    def _wait(self, seconds: float) -> bool:
        with self._polled:
            done = self._polled.wait_for(lambda: self._error or self._follower.caught_up, seconds)
        if self._error:
            raise self._error
        return bool(done)

    def _follow(self) -> None:
        unread: deque[Messages] = deque()
        with closing(self._follower):
            while not (self._closing.is_set() or self._error):
                try:
                    unread += [] if unread else self._follower.poll(_POLL_SECONDS)
                    while unread:
                        self._apply(unread[0])
                        unread.popleft()
                    self.problem = self._follower.problem
                except TransientError as error:  # the schema registry is away
                    self.problem = str(error)
                    self._closing.wait(1.0)
                except Exception as error:
                    if not isinstance(error, OmlError):
                        log.exception("Cannot follow %r.", self._topic)
                    self._error = error
                with self._polled:
                    self._polled.notify_all()

    def _apply(self, messages: Messages) -> None:
        self._reader.look_up(messages.values)
        for start in range(0, len(messages.values), _BLOCK):
            places = range(start, min(start + _BLOCK, len(messages.values)))
            found = [self._reader.read(messages.keys[at], messages.values[at]) for at in places]
            widths = Counter(len(v) for _, v in found if isinstance(v, np.ndarray))
            dim = self.catalogue.dim or (widths.most_common(1)[0][0] if widths else 0)
            latest: dict[str, np.ndarray | None] = {}
            for at, (name, vector) in zip(places, found, strict=True):
                if isinstance(vector, np.ndarray) and len(vector) != dim:
                    self._misfits.add(hash(name))
                    vector = Fault("wrong_length", f"it has {len(vector)} features, not {dim}")
                if isinstance(vector, Fault):
                    self._reject(messages, at, vector)
                else:
                    latest[name] = vector
                    self._misfits.discard(hash(name))
            self._write(latest)

    def _write(self, latest: dict[str, np.ndarray | None]) -> None:
        held = {name: vector for name, vector in latest.items() if vector is not None}
        if held:
            self.catalogue.put(list(held), np.array(list(held.values())))
        self.catalogue.delete(self.catalogue.rows(id_codes(latest.keys() - held.keys())))

    def _reject(self, messages: Messages, at: int, fault: Fault) -> None:
        self.failures += 1
        value, partition = messages.values[at] or b"", messages.partition
        letter = DeadLetter(
            self.clock.time(),
            f"{self._topic} partition {partition.number} offset",
            messages.offsets[at],
            0,
            fault.reason,
            f"not a vector for the catalogue: {fault.detail}",
            messages.keys[at],
            value[:_LETTER_BYTES],
            len(value) if len(value) > _LETTER_BYTES else None,
        )
        self._rejected.append(letter)
