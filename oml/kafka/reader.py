"""What the source asks of a client library: records from exactly where its cursors stand."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from oml.kafka.cluster import Leader, Partition


class Start(NamedTuple):
    offset: int
    epoch: int
    """The leader epoch of the record before the offset."""
    leader: Leader
    """The one whose log is known to hold that record."""


class Run(NamedTuple):
    """Consecutive records of one partition. It may hold none, and only pass over markers."""

    partition: Partition
    values: list[bytes | None]
    keys: list[bytes | None]
    offsets: Sequence[int]
    next_offset: int
    epoch: int
    """The leader epoch of all of them, and of whatever stands last before `next_offset`."""


class Misplaced(Exception):
    """An offset may no longer be in its partition's log, or mean what it did."""


class Unreadable(Exception):
    """A batch is damaged. The partition goes on at `next_offset`."""

    def __init__(self, partition: Partition, next_offset: int, fault: str) -> None:
        super().__init__(fault)
        self.partition, self.next_offset = partition, next_offset


class Unfit(Exception):
    """This reader cannot do what the other may."""


class Reader(Protocol):
    """Outside any group, and made from a `Start` for each partition.

    It reads committed transactions only. After one of the errors above, or an OmlError, it is
    closed and made anew. Whatever came before the error has been returned by then.
    """

    def read(self, timeout: float) -> Sequence[Run]:
        """A little of what is ready. It may return nothing before the timeout is over."""

    def close(self) -> None: ...
