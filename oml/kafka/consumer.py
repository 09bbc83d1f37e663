"""Reading given partitions from their cursors, with nothing passed over in silence."""

import logging
import time
from collections.abc import Collection, Iterable

from oml.config.settings import Settings
from oml.errors import StateError, TransientError
from oml.kafka.client import Clients
from oml.kafka.cluster import NO_EPOCH, Cluster, Partition, leaders_in
from oml.kafka.cursors import Cursors
from oml.kafka.damage import damaged_batch
from oml.kafka.fetcher import Fetcher
from oml.kafka.positions import Topics
from oml.kafka.reader import CorruptBatch, Messages, Offset, OffsetOutOfRange

log = logging.getLogger(__name__)

_MIN_BACKOFF_SECONDS = 0.1
_REMINDER_SECONDS = 60.0
_STALE_SECONDS = 5.0
"""Ends that are older, as after a freeze, no longer say that a partition has been read."""


class Reminder:
    """Warns of a fault at once, and then once a minute while it lasts."""

    def __init__(self) -> None:
        self._next = 0.0

    def say(self, message: str) -> None:
        if time.monotonic() >= self._next:
            log.warning("%s", message)
            self._next = time.monotonic() + _REMINDER_SECONDS

    def forget(self) -> None:
        self._next = 0.0


class Consumer:
    """Its owner calls `probe` whenever that is due, and `back_off` after a TransientError.

    It has to ask after the topics, since a fetch from a dead broker is merely silent.
    """

    def __init__(self, clients: Clients, settings: Settings, probe_seconds: float) -> None:
        self._clients, self._settings, self._probe_seconds = clients, settings, probe_seconds
        self._cluster = Cluster(clients)
        self._fetcher = Fetcher(clients)
        self.cursors = Cursors(settings, self._cluster)
        self.topics: Topics = {}
        self.ends: dict[Partition, int] = {}
        """Of the partitions whose leaders answer."""
        self.problem: str | None = "Connecting to Kafka."
        self._paused: Collection[Partition] = ()
        self._failed_at: dict[Partition, Offset] = {}
        self._ends_found_at = self._next_probe = 0.0
        self._backoff = _MIN_BACKOFF_SECONDS
        self._reminder = Reminder()

    @property
    def probe_is_due(self) -> bool:
        return time.monotonic() >= self._next_probe

    def probe_soon(self) -> None:
        self._next_probe = 0.0

    def describe(self) -> Topics:
        return self._cluster.describe(self._settings.topics)

    def probe(self, partitions: list[Partition], topics: Topics) -> list[Messages]:
        """Check the cursors against new leaders. Returns the moves of those that had to move."""
        self._fetcher.settle(min(topics))
        self.find_ends(partitions, topics)
        checked = self.cursors.checked.copy()
        moved = self.cursors.place(list(self.ends), topics)
        if self.cursors.checked != checked:
            self._fetcher.close()
        if self.problem:
            names = ", ".join(map(repr, topics))
            log.info(
                "Reading %s from %s with %s.", names, self._clients.brokers, self._fetcher.name
            )
        self.topics, self.problem, self._backoff = topics, None, _MIN_BACKOFF_SECONDS
        self._next_probe = time.monotonic() + self._probe_seconds
        self._reminder.forget()
        return [Messages(each.at, Offset(each.offset, each.leader_epoch)) for each in moved]

    def back_off(self, error: TransientError) -> None:
        self.problem = str(error)
        self._reminder.say(f"{error} Trying again until it works.")
        self._backoff = min(2 * self._backoff, 2 * self._probe_seconds)
        self._next_probe = time.monotonic() + self._backoff
        self._fetcher.close()  # it may be ahead of the cursors

    def poll(self, timeout: float, most: int, *, confirm_ends: bool = False) -> list[Messages]:
        """Up to `most` messages, with the cursors moved past them.

        With `confirm_ends`, a partition is at its end only if it still was after they were read.
        """
        starts = {
            at: start for at, start in self.cursors.starts().items() if at not in self._paused
        }
        if self.problem or not starts:
            time.sleep(min(timeout, 0.05))
            return []
        self._fetcher.read_from(starts)
        backlog = sum(lag for at, lag in self.lag().items() if at not in self._paused)
        try:
            polled = self._fetcher.poll(timeout, most, backlog)
        except OffsetOutOfRange:
            self._fetcher.close()
            self.cursors.checked.clear()
            self._next_probe = time.monotonic() + _MIN_BACKOFF_SECONDS
            return []
        except CorruptBatch as error:
            self._fetcher.close()
            return self._pass_damage(starts, error)
        polled = [each for each in polled if each.end.number > starts[each.partition].number]
        # A reader goes by the topic's name and follows any leader, so what it has read counts only
        # if the topic's id and leaders are still those that the cursors were checked against.
        if polled and self.describe() != self.topics:
            self._fetcher.close()
            self.probe_soon()
            return []
        if polled and confirm_ends:
            self._confirm_ends(
                self.cursors.starts() | {each.partition: each.end for each in polled}
            )
        for each in polled:
            self.cursors.advance(each.partition, each.end)
        return polled

    def pause(self, partitions: Collection[Partition]) -> None:
        self._paused = partitions

    def remove(self, partitions: Iterable[Partition]) -> None:
        self.cursors.remove(partitions)
        self._paused = [at for at in self._paused if at in self.cursors.all]
        self._fetcher.close()

    def find_ends(self, partitions: Iterable[Partition], topics: Topics) -> None:
        self._ends_found_at = time.monotonic()
        self.ends = self._ends_of(partitions, topics)

    def lag(self) -> dict[Partition, int]:
        cursors = self.cursors.all
        return {at: max(self.ends[at] - cursors[at].offset, 0) for at in cursors if at in self.ends}

    def behind(self, partitions: list[Partition]) -> list[Partition]:
        """Those that are not known to have been read to their ends."""
        if self.problem or time.monotonic() > self._ends_found_at + _STALE_SECONDS:
            return partitions
        lag = self.lag()
        return [at for at in partitions if lag.get(at) != 0 or at not in self.cursors.checked]

    def close(self) -> None:
        self._fetcher.close()
        self._cluster.close()

    def _ends_of(self, partitions: Iterable[Partition], topics: Topics) -> dict[Partition, int]:
        leaders = leaders_in(topics.values())
        led = {at: leaders[at] for at in partitions if at in leaders}
        return self._cluster.end_offsets(led, committed=True)

    def _confirm_ends(self, reached: dict[Partition, Offset]) -> None:
        read = [
            at for at in reached.keys() & self.ends.keys() if reached[at].number >= self.ends[at]
        ]
        for at in read:
            del self.ends[at]
        self.ends |= self._ends_of(read, self.topics)

    def _pass_damage(self, starts: dict[Partition, Offset], error: Exception) -> list[Messages]:
        for at, start in starts.items():
            stored = self._cluster.stored_at(at, self.cursors.checked[at], start.number)
            if damage := damaged_batch(stored, start.number):
                self.cursors.pass_over(at, *damage)
                return [Messages(at, Offset(damage[0], NO_EPOCH))]
        if starts != self._failed_at:  # the damage may have happened on the way here
            self._failed_at = starts
            return []
        remedy = " Pass --reader kafka-python, which decompresses a batch in pieces."
        raise StateError(
            f"{self._fetcher.name} cannot read a record batch of {self._settings.topic!r} that is "
            f"not damaged ({error}).{remedy * (self._fetcher.name == 'librdkafka')}"
        )
