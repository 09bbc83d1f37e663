"""Polls of a bounded size, from whichever reader suits."""

import logging
import time
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, chain

from oml.errors import SettingsError
from oml.extras import import_extra
from oml.kafka.client import Clients
from oml.kafka.cluster import Partition
from oml.kafka.python_reader import PythonReader
from oml.kafka.reader import Reader, Run, Start, Unfit

log = logging.getLogger(__name__)

POLL_BYTES = 16 << 20
"""Of keys and values, decompressed. The record that reaches it is a poll's last."""

_STARVED_SECONDS = 3.0
"""How long librdkafka may leave the loop waiting for a backlog, before `auto` replaces it."""
_FED_BYTES = 2 << 20
"""A poll that brings as much was short of CPU, which the other reader needs more of."""


class Intake:
    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._open: Callable[[Clients, Mapping[Partition, Start]], Reader] = PythonReader
        self.name = "kafka-python"
        self._reader: Reader | None = None
        self._held: deque[Run] = deque()
        self._error: Exception | None = None
        self._starved = 0.0
        if clients.settings.reader != "kafka-python":
            self._try_librdkafka()

    @property
    def is_open(self) -> bool:
        return self._reader is not None

    def open(self, starts: Mapping[Partition, Start]) -> None:
        try:
            self._reader = self._open(self._clients, starts)
        except Unfit as why:
            self._give_way(why)
            self.open(starts)

    def poll(self, timeout: float, most: int, backlog: int = 0) -> list[Run]:
        """At most one run for each partition, whose epoch is that of its end.

        It gathers for all of `timeout` unless it is full, so that a trickle shares a poll's costs.
        """
        started = time.monotonic()
        try:
            runs, full = self._gather(started + timeout, most)
        except Unfit as why:
            self._use_kafka_python(why)  # it can name a damaged batch, or a right that is missing
            return []
        behind = not full and backlog > 2 * sum(len(run.values) for run in runs)
        starved = behind and sum(map(_size, runs)) < _FED_BYTES
        self._starved = self._starved + time.monotonic() - started if starved else 0.0
        if self._starved > _STARVED_SECONDS and self._may_change():
            self._use_kafka_python("its small fetches do not keep up with the backlog")
        return runs

    def close(self) -> None:
        """Forget what was fetched and not yet polled. It may be opened again."""
        if self._reader:
            self._reader.close()
        self._reader, self._error = None, None
        self._held.clear()

    def _gather(self, deadline: float, most: int) -> tuple[list[Run], bool]:
        assert self._reader
        gathered: dict[Partition, list[Run]] = defaultdict(list)
        room, space, late = most, POLL_BYTES, False
        while room > 0 and space > 0:
            if self._held:
                run = self._held.popleft()
                size = _size(run)
                if len(run.values) > room or size > space:
                    run = self._cut(run, room, space)
                    size = _size(run)
                gathered[run.partition].append(run)
                room, space = room - len(run.values), space - size
            elif late or self._error:
                break
            else:
                try:
                    self._held.extend(self._reader.read(max(deadline - time.monotonic(), 0)))
                except Exception as error:
                    self._error = error  # raised once what came before it has been returned
                late = time.monotonic() >= deadline
        if self._error and not gathered:
            raise self._error
        return [_joined(runs) for runs in gathered.values()], room <= 0 or space <= 0

    def _cut(self, run: Run, room: int, space: int) -> Run:
        """The part that fits. The rest is held for the next poll."""
        sizes = (len(v or b"") + len(k or b"") for v, k in zip(run.values, run.keys, strict=True))
        count = min(room, bisect_left(list(accumulate(sizes)), space) + 1)
        if count >= len(run.values):
            return run
        values, keys, offsets = run.values, run.keys, run.offsets
        self._held.appendleft(
            run._replace(values=values[count:], keys=keys[count:], offsets=offsets[count:])
        )
        after = offsets[count - 1] + 1
        return Run(run.partition, values[:count], keys[:count], offsets[:count], after, run.epoch)

    def _try_librdkafka(self) -> None:
        try:
            import_extra("confluent_kafka", "librdkafka")
        except SettingsError:
            if self._clients.settings.reader == "auto":
                return
            raise
        from oml.kafka.librdkafka_reader import LibrdkafkaReader, configuration

        try:
            configuration(self._clients)
            self._open, self.name = LibrdkafkaReader, "librdkafka"
        except Unfit as why:
            self._give_way(why)

    def _may_change(self) -> bool:
        return self._clients.settings.reader == "auto" and self._open is not PythonReader

    def _give_way(self, why: Unfit) -> None:
        if self._clients.settings.reader != "auto":
            raise SettingsError(f"librdkafka cannot be used: {why}. Pass --reader kafka-python.")
        self._use_kafka_python(why)

    def _use_kafka_python(self, why: object) -> None:
        level = logging.INFO if self._clients.settings.reader == "auto" else logging.WARNING
        log.log(level, "kafka-python reads in place of librdkafka: %s.", why)
        self.close()
        self._open, self.name = PythonReader, "kafka-python"


def _size(run: Run) -> int:
    return sum(map(len, filter(None, run.values))) + sum(map(len, filter(None, run.keys)))


def _joined(runs: list[Run]) -> Run:
    values: list[bytes | None] = []
    keys: list[bytes | None] = []
    for run in runs:
        values += run.values
        keys += run.keys
    parts = [run.offsets for run in runs if run.offsets]
    offsets: Sequence[int] = range(parts[0][0], parts[-1][-1] + 1) if parts else ()
    if len(offsets) != len(values):
        offsets = list(chain.from_iterable(parts))
    return runs[-1]._replace(values=values, keys=keys, offsets=offsets)
