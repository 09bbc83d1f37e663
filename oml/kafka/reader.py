"""What the source asks of a client library: records from exactly where its cursors stand."""

from typing import NamedTuple, Protocol


class Fetched(NamedTuple):
    values: list[bytes | None]
    keys: list[bytes | None]
    offsets: list[int]
    next_offset: int
    """After these records and any markers. -1 where nothing is known to have moved."""


class Misplaced(Exception):
    """An offset is not, or no longer, in its partition's log."""


class Unreadable(Exception):
    """The next batch of some partition cannot be parsed."""


class Reader(Protocol):
    """Outside any group. After one of these errors or an OmlError it is closed and made anew."""

    def fetch(self, timeout: float, most: int) -> dict[int, Fetched]: ...
    def close(self) -> None: ...
