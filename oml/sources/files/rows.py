"""Consecutive rows of a file: its lines, the elements of its array, or the rows of its table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self, overload

import msgspec
import numpy as np

from oml.events.table import Table

Line = tuple[int, str]
"""The number of a line or an element, and its text. Only a file's last may lack a line end."""

_EXCERPT = 1000


@dataclass(slots=True)
class FileRows:
    values: Sequence[bytes]
    """JSON, or a table's rows as they were written. A blank row has an empty value."""
    offsets: Sequence[int]
    unit: str = "line"
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)
    table: Table | None = None
    prints: Sequence[int] = ()
    """Fingerprints of the content, by which a file is recognised. 0 for blanks and faults."""
    open_end: bool = False
    """The last row has no line end, so its writer may not have finished it."""

    def __len__(self) -> int:
        return len(self.offsets)

    def part(self, start: int, stop: int) -> "FileRows":
        if start == 0 and stop >= len(self):
            return self
        span = slice(start, stop)
        return FileRows(
            self.values[span],
            self.offsets[span],
            self.unit,
            {at - start: fault for at, fault in self.faults.items() if start <= at < stop},
            self.table and _table_part(self.table, start, stop),
            self.prints[span],
            self.open_end and stop >= len(self),
        )


def _table_part(table: Table, start: int, stop: int) -> Table:
    columns = {name: column[start:stop] for name, column in table.columns.items()}
    return Table(table.layout, columns, {at - start for at in table.blank if start <= at < stop})


def text_values(lines: list[Line], limit: int) -> tuple[list[bytes], dict[int, tuple[str, str]]]:
    """The lines as UTF-8, and faults for those over the limit, whose beginnings are kept."""
    values = [text.removesuffix("\n").encode(errors="surrogateescape") for _, text in lines]
    faults = {}
    if max(map(len, values), default=0) > limit:
        for at, value in enumerate(values):
            if len(value) > limit:
                values[at], faults[at] = value[: min(limit, _EXCERPT)], too_large(limit)
    return values, faults


def too_large(limit: int) -> tuple[str, str]:
    return "too_large", f"the record is over the limit of {limit} bytes (max-message-bytes)"


def as_json(value: Any) -> bytes:
    return msgspec.json.encode(value, enc_hook=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


@dataclass(frozen=True, slots=True)
class JsonOfRows(Sequence[bytes]):
    """Stands for the text of rows that have none. It is made only for those that are rejected."""

    table: Table
    rows: range

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, at: int) -> bytes: ...
    @overload
    def __getitem__(self, at: slice) -> Self: ...
    def __getitem__(self, at: int | slice) -> "bytes | JsonOfRows":
        if isinstance(at, slice):
            return JsonOfRows(self.table, self.rows[at])
        return as_json({name: column[self.rows[at]] for name, column in self.table.columns.items()})
