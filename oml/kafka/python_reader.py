"""The reader on kafka-python's consumer."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors

from oml.kafka.client import Clients
from oml.kafka.cluster import Partition
from oml.kafka.internals import position_of
from oml.kafka.reader import CorruptBatch, Messages, Offset, OffsetOutOfRange

_SLICE = 128
"""Messages taken at a time, before their sizes are known."""

_CONFIG = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "fetch_max_bytes": 8 << 20,
    "max_partition_fetch_bytes": 2 << 20,
    "fetch_max_wait_ms": 50,  # a busy partition waits for the fetch of an idle one
}
_COLUMNS = attrgetter("value", "key", "offset", "timestamp")


class PythonReader:
    def __init__(self, clients: Clients, starts: Mapping[Partition, Offset]) -> None:
        self._clients = clients
        self._consumer = clients.open(KafkaConsumer, **_CONFIG)
        self._consumer.assign([TopicPartition(*at) for at in starts])
        for at, start in starts.items():
            self._consumer.seek(TopicPartition(*at), start.number)

    def read(self, timeout: float) -> list[Messages]:
        try:
            found = self._consumer.poll(timeout * 1000, _SLICE)
        except (errors.OffsetOutOfRangeError, errors.LogTruncationError):
            raise OffsetOutOfRange from None
        except errors.CorruptRecordError as error:
            raise CorruptBatch(str(error)) from None
        except errors.KafkaError as error:
            raise self._clients.explain(error) from None
        return [
            _messages(Partition(*at), epoch, list(alike))
            for at, records in found.items()
            for epoch, alike in groupby(records, attrgetter("leader_epoch"))
        ]

    def positions(self) -> dict[Partition, Offset]:
        consumer = self._consumer
        return {Partition(*at): Offset(*position_of(consumer, at)) for at in consumer.assignment()}

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(timeout_ms=1000)


def _messages(partition: Partition, epoch: int, records: list[Any]) -> Messages:
    end = Offset(records[-1].offset + 1, epoch)
    return Messages(partition, end, *zip(*map(_COLUMNS, records), strict=True))
