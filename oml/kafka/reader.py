"""What is asked of a client library: messages from exactly where the cursors stand."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from oml.kafka.cluster import Partition


class Offset(NamedTuple):
    """Where a partition goes on."""

    number: int
    epoch: int
    """The leader epoch of whatever stands before it."""


class Messages(NamedTuple):
    """Consecutive messages of one partition and leader epoch. Markers alone leave it empty."""

    partition: Partition
    end: Offset
    values: Sequence[bytes | None] = ()
    keys: Sequence[bytes | None] = ()
    offsets: Sequence[int] = ()
    timestamps: Sequence[int] = ()
    """In milliseconds, and negative where there is none."""


class OffsetOutOfRange(Exception):
    """An offset may no longer be in its partition's log, or mean what it did."""


class CorruptBatch(Exception):
    """The next record batch of one of the partitions cannot be read."""


class Reader(Protocol):
    """A consumer outside any group, which reads committed transactions only.

    After one of the errors above, or an OmlError, it is closed and made anew. Whatever came
    before the error has been returned by then.
    """

    def read(self, timeout: float) -> list[Messages]:
        """A little of what is ready. It may return nothing before the timeout is over."""

    def positions(self) -> dict[Partition, Offset]:
        """Beyond what was read, where it has passed the markers of transactions."""

    def close(self) -> None: ...
