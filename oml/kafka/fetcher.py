"""Polls of a bounded size, from the one reader that a run chooses at its start."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain, groupby
from typing import Any

from oml.errors import SettingsError
from oml.extras import import_extra
from oml.kafka.client import Clients
from oml.kafka.cluster import Partition
from oml.kafka.python_reader import PythonReader
from oml.kafka.reader import Messages, Offset, Reader

log = logging.getLogger(__name__)

POLL_BYTES = 16 << 20
"""Of keys and values, decompressed. The message that reaches it is a poll's last."""

_LEAST_FETCH_BYTES, _MOST_FETCH_BYTES = 16 << 10, 1 << 20
"""librdkafka decompresses all of a fetch as it arrives, and zstd can expand 5,000 times.

So it asks for little, and a broker sends the first batch whatever its size. It asks for more
only once the round trips have kept the loop waiting for a backlog.
"""
_STARVED_SECONDS = 1.0
_FED_BYTES = 2 << 20
"""A poll that brings as much was short of CPU, not of round trips."""


class Fetcher:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._librdkafka = self._installed_librdkafka()
        self._is_settled = False
        if self._librdkafka:
            self._do_without(self._librdkafka.foreign_option(clients))
        self._reader: Reader | None = None
        self._reading: set[Partition] = set()
        self._held: deque[Messages] = deque()
        self._error: Exception | None = None
        self._fetch_bytes, self._starved = _LEAST_FETCH_BYTES, 0.0

    @property
    def name(self) -> str:
        return "librdkafka" if self._librdkafka else "kafka-python"

    def settle(self, topic: str) -> None:
        """Make the choice final, now that a broker has answered."""
        if self._librdkafka and not self._is_settled:
            self._do_without(self._librdkafka.failed_login(self._clients, topic))
        self._is_settled = True

    def read_from(self, starts: Mapping[Partition, Offset]) -> None:
        """Before each poll. Other partitions get a new reader.

        librdkafka can pass over what it has fetched of a partition that is paused or unassigned
        before its first message, and then taken up again.
        """
        if starts.keys() != self._reading:
            self.close()
        if not self._reader:
            self._reader, self._reading = self._open(starts), set(starts)

    def poll(self, timeout: float, most: int, backlog: int) -> list[Messages]:
        """It gathers for all of `timeout` unless it is full, so that a trickle shares its costs."""
        started = time.monotonic()
        gathered, count, size = self._gather(started + timeout, most)
        starved = 0 < count < min(most, backlog / 2) and size < _FED_BYTES
        self._starved = self._starved + time.monotonic() - started if starved else 0.0
        if self._starved > _STARVED_SECONDS:
            self._fetch_more()
        return [
            _joined(list(alike))
            for parts in gathered.values()
            for _, alike in groupby(parts, lambda part: part.end.epoch)
        ]

    def close(self) -> None:
        """Forget what was fetched and not yet polled. It may read again."""
        if self._reader:
            self._reader.close()
        self._reader, self._error, self._starved = None, None, 0.0
        self._held.clear()

    def _gather(
        self, deadline: float, most: int
    ) -> tuple[dict[Partition, list[Messages]], int, int]:
        assert self._reader
        gathered: dict[Partition, list[Messages]] = defaultdict(list)
        count, size, late = 0, 0, False
        while count < most and size < POLL_BYTES:
            if self._held:
                part, part_size = self._take(most - count, POLL_BYTES - size)
                gathered[part.partition].append(part)
                count, size = count + len(part.values), size + part_size
            elif late or self._error:
                break
            else:
                try:
                    self._held += self._reader.read(max(deadline - time.monotonic(), 0))
                except Exception as error:
                    self._error = error  # raised once what came before it has been returned
                late = time.monotonic() >= deadline
        if self._error and not gathered:
            raise self._error
        quiet = self._reading - gathered.keys() - self._holding()
        if quiet and not self._error:  # with which the library may have dropped messages
            positions = self._reader.positions()
            gathered |= {at: [Messages(at, positions[at])] for at in quiet & positions.keys()}
        return gathered, count, size

    def _holding(self) -> set[Partition]:
        return {each.partition for each in self._held}

    def _take(self, room: int, space: int) -> tuple[Messages, int]:
        """As much of the first held messages as fits, and its size."""
        first = self._held.popleft()
        if (size := _size(first)) <= space and len(first.values) <= room:
            return first, size
        pairs = zip(first.values, first.keys, strict=True)
        sizes = list(accumulate(len(value or b"") + len(key or b"") for value, key in pairs))
        count = min(room, bisect_left(sizes, space) + 1, len(sizes))
        if count < len(sizes):
            self._held.appendleft(_part(first, slice(count, None)))
        return _part(first, slice(count)), sizes[count - 1]

    def _fetch_more(self) -> None:
        if self._librdkafka and self._fetch_bytes < _MOST_FETCH_BYTES:
            self._fetch_bytes *= 4
            log.info("Fetching %d kB at a time, to keep up.", self._fetch_bytes >> 10)
            self.close()

    def _open(self, starts: Mapping[Partition, Offset]) -> Reader:
        if self._librdkafka:
            return self._librdkafka.LibrdkafkaReader(self._clients, starts, self._fetch_bytes)
        return PythonReader(self._clients, starts)

    def _installed_librdkafka(self) -> Any:
        if self._clients.settings.reader == "kafka-python":
            return None
        try:
            import_extra("confluent_kafka", "librdkafka")
        except SettingsError:
            if self._clients.settings.reader == "auto":
                return None
            raise
        from oml.kafka import librdkafka_reader

        return librdkafka_reader

    def _do_without(self, why: str | None) -> None:
        if why and self._clients.settings.reader != "auto":
            raise SettingsError(f"librdkafka cannot be used: {why}. Pass --reader kafka-python.")
        if why:
            log.info("kafka-python reads in place of librdkafka: %s.", why)
            self._librdkafka = None


def _size(messages: Messages) -> int:
    return sum(sum(map(len, filter(None, each))) for each in (messages.values, messages.keys))


def _part(whole: Messages, cut: slice) -> Messages:
    offsets = whole.offsets[cut]
    end = Offset(offsets[-1] + 1, whole.end.epoch)
    return Messages(
        whole.partition, end, whole.values[cut], whole.keys[cut], offsets, whole.timestamps[cut]
    )


def _joined(parts: list[Messages]) -> Messages:
    if not parts[0].values:
        return parts[0]
    values: list[bytes | None] = []
    keys: list[bytes | None] = []
    timestamps: list[int] = []
    for part in parts:
        values += part.values
        keys += part.keys
        timestamps += part.timestamps
    offsets: Sequence[int] = range(parts[0].offsets[0], parts[-1].end.number)
    if len(offsets) != len(values):  # compaction and transactions leave holes
        offsets = list(chain.from_iterable(part.offsets for part in parts))
    return Messages(parts[0].partition, parts[-1].end, values, keys, offsets, timestamps)
