"""The reader on kafka-python."""

import time
from contextlib import suppress

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.consumer.fetcher import ConsumerRecord

from oml.kafka.client import Clients
from oml.kafka.reader import Fetched, Misplaced, Unreadable

_GATHER_SECONDS = 0.02
"""How long a trickle is collected, so that a poll's fixed costs are shared."""
_GATHER_BYTES = 16 << 20
_BUSY_SECONDS = 0.25
"""How long a backlog is read before the loop gets its turn."""


class PythonReader:
    def __init__(self, clients: Clients, topic: str, offsets: dict[int, int]) -> None:
        self._clients = clients
        self._consumer = clients.open(
            KafkaConsumer,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            max_partition_fetch_bytes=4 << 20,
            fetch_max_bytes=16 << 20,
            fetch_max_wait_ms=200,
            metadata_max_age_ms=30_000,
        )
        self._partitions = [TopicPartition(topic, partition) for partition in offsets]
        self._consumer.assign(self._partitions)
        for at in self._partitions:
            self._consumer.seek(at, offsets[at.partition])
        self._record_bytes = _GATHER_BYTES // 16
        self._error: Exception | None = None

    def fetch(self, timeout: float, most: int) -> dict[int, Fetched]:
        if self._error:
            raise self._error
        records: dict[TopicPartition, list[ConsumerRecord]] = {at: [] for at in self._partitions}
        count = size = 0
        started = None
        while count < most and size < _GATHER_BYTES:
            # Compression hides a fetch's true size, so the count is held to what fits.
            fitting = min(most - count, max(_GATHER_BYTES // self._record_bytes // 4, 1), 2000)
            try:
                polled = self._consumer.poll(timeout_ms=timeout * 1000, max_records=fitting)
            except Exception as error:  # each codec has errors of its own
                self._error = self._explain(error)  # raised next time: what came before it is good
                break
            if not polled:
                break
            for at, new in polled.items():
                records[at] += new
                new_bytes = sum([record.serialized_value_size for record in new])
                self._record_bytes = max(new_bytes // len(new), 1)
                count, size = count + len(new), size + new_bytes
            started = started or time.monotonic()
            spent = time.monotonic() - started
            if spent > _BUSY_SECONDS or (spent > _GATHER_SECONDS and self._caught_up()):
                break
            timeout = _GATHER_SECONDS
        return {at.partition: self._fetched(at, new) for at, new in records.items()}

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=1000)

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
            return Misplaced()
        if isinstance(error, errors.CorruptRecordError):
            return Unreadable(error)
        return self._clients.explain(error)

    def _fetched(self, at: TopicPartition, records: list[ConsumerRecord]) -> Fetched:
        offsets = [record.offset for record in records]
        after = offsets[-1] + 1 if offsets else -1
        if not offsets and not self._error:
            after = self._consumer.position(at, timeout_ms=0) or -1
        return Fetched([r.value for r in records], [r.key for r in records], offsets, after)

    def _caught_up(self) -> bool:
        consumer = self._consumer
        return all(
            (consumer.highwater(at) or 0) <= (consumer.position(at, timeout_ms=0) or 0)
            for at in self._partitions
        )
