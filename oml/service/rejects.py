"""What happens to a rejected event: it is counted, logged at a limited rate, and kept."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence

from oml.clock import Clock
from oml.errors import OmlError
from oml.kafka.client import Clients
from oml.kafka.sender import Sender
from oml.service.view import Counts
from oml.storage.dead_letters import DeadLetter, DeadLetterFiles

log = logging.getLogger(__name__)

_LOG_SECONDS = 10.0
_LINES_PER_REASON = 3
_ALARM_SHARE, _ALARM_LEAST = 0.9, 10
_MAX_PENDING_BYTES = 16 << 20
_TOPIC_RETRY_SECONDS = 30.0
_OF_SHAPE = ("wrong_length", "wrong_type", "unknown_feature", "missing_feature")
_ODD_SHAPE = " If an odd first event shaped the model, use a new --state with --dim or --features."


class DeadLetterTopic:
    def __init__(self, clients: Clients, topic: str) -> None:
        self._clients, self._topic = clients, topic
        self._sender: Sender | None = None
        self._resting_until = 0.0

    def send(self, letters: Sequence[DeadLetter]) -> Sequence[DeadLetter]:
        """Returns the letters that the topic may not have taken."""
        if time.monotonic() < self._resting_until:
            return letters
        try:
            sender = self._sender = self._sender or Sender(self._clients, self._topic, 3)
            for letter in letters:
                sender.send(letter.value, letter.key, letter, letter.about())
            sender.flush()
        except OmlError as error:
            log.warning("Dead letters go to the state directory, not %r: %s", self._topic, error)
            self._resting_until = time.monotonic() + _TOPIC_RETRY_SECONDS
            self.close()
            return letters
        refused, sender.too_large = sender.too_large, []
        return refused

    def close(self) -> None:
        if self._sender:
            self._sender.close()
            self._sender = None


class Rejects:
    def __init__(
        self, counts: Counts, files: DeadLetterFiles, topic: DeadLetterTopic | None, clock: Clock
    ) -> None:
        self._counts, self._files, self._topic, self._clock = counts, files, topic, clock
        self._pending: dict[str, list[DeadLetter]] = {}
        self._pending_bytes: Counter[str] = Counter()
        self._topic_lock = threading.Lock()
        self._window: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._window_start, self._events_before = self._clock.monotonic(), 0

    @property
    def backed_up(self) -> bool:
        """True while so many letters cannot be stored that reading more could lose some."""
        return self._pending_bytes.total() > _MAX_PENDING_BYTES

    def add(self, shard: str, letters: list[DeadLetter]) -> None:
        self._pending.setdefault(shard, []).extend(letters)
        for letter in letters:
            self._pending_bytes[shard] += _size(letter)
            self._counts.rejected[letter.reason] += 1
            self._window[letter.reason] += 1
            if self._window[letter.reason] <= _LINES_PER_REASON:
                self._examples[letter.reason] = letter.describe()
                log.warning("Rejected %s", letter.describe())
        self._counts.keep_rejects(letters)

    def waiting(self, shard: str) -> bool:
        return bool(self._pending.get(shard))

    def take(self, shard: str) -> list[DeadLetter]:
        """For `store`. They count towards `backed_up` until `put_back` is called."""
        return self._pending.pop(shard, [])

    def store(self, shard: str, letters: list[DeadLetter]) -> None:
        """For any thread. Make letters durable, or raise OSError and leave those that are not."""
        if letters and self._topic:
            with self._topic_lock:
                letters[:] = self._topic.send(letters)
                self._counts.dead_letter_failures += bool(letters)
        try:
            if letters:
                self._files.store(shard, letters)
                letters.clear()
        except OSError:
            self._counts.dead_letter_failures += 1
            raise

    def put_back(self, shard: str, letters: list[DeadLetter]) -> None:
        self._pending[shard] = letters + self._pending.get(shard, [])
        self._pending_bytes[shard] = sum(map(_size, self._pending[shard]))

    def forget(self, shard: str) -> None:
        """The shard's next owner reads the same records, and rejects them again."""
        self._pending.pop(shard, None)
        del self._pending_bytes[shard]

    def tick(self) -> None:
        if self._clock.monotonic() - self._window_start >= _LOG_SECONDS:
            self._report()

    def close(self) -> None:
        self._report()
        if self._topic:
            self._topic.close()

    def _report(self) -> None:
        rejected, learned = self._window.total(), self._counts.events - self._events_before
        if rejected >= _ALARM_LEAST and rejected >= _ALARM_SHARE * (rejected + learned):
            reason, count = self._window.most_common(1)[0]
            log.error(
                "NEARLY EVERYTHING IS REJECTED: %d of the last %d events, %d of them like %s.%s "
                "`oml dead-letters` shows the records.",
                *(rejected, rejected + learned, count, self._examples[reason]),
                _ODD_SHAPE if reason in _OF_SHAPE else "",
            )
        elif any(count > _LINES_PER_REASON for count in self._window.values()):
            counts = ", ".join(f"{count} {reason}" for reason, count in self._window.most_common())
            log.warning("Rejected lately, logged or not: %s.", counts)
        self._window.clear()
        self._window_start, self._events_before = self._clock.monotonic(), self._counts.events


def _size(letter: DeadLetter) -> int:
    return len(letter.value) + 300
