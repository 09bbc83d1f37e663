"""Records in columns, with their cells as they came: a file's rows, or messages of one layout."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from oml.events.layout import Layout, Path
from oml.records.values import plain_name

Column = np.ndarray | list[Any]
"""Floats with NaN for a gap, or a vector for each row; or else any cells."""

ABSENT: Any = object()
EACH = "*"
"""In a path, it goes through a list."""


@dataclass(frozen=True, slots=True)
class Table:
    layout: Layout
    columns: dict[str, Column]
    """Those that the layout uses."""
    blank: Collection[int] = ()
    """Rows to skip."""

    @property
    def size(self) -> int:
        return len(next(iter(self.columns.values())))

    def rows(self, at: np.ndarray) -> "Table":
        """Some of them, in order."""
        if len(at) == self.size:
            return self
        return Table(self.layout, {name: pick(column, at) for name, column in self.columns.items()})

    def record(self, row: int) -> dict[str, Any]:
        cells = ((name, column[row]) for name, column in self.columns.items())
        return {name: cell.item() if isinstance(cell, np.generic) else cell for name, cell in cells}

    def at(self, path: Path, default: Any = None) -> Column:
        """What each record has at a path."""
        if (column := self.columns.get(path[0])) is None:
            return [default] * self.size
        if not path[1:]:
            return column
        cells = as_list(column)
        for number, step in enumerate(path[1:], 1):
            if set(map(type, cells)) != {dict} or not all(
                map(dict.__contains__, cells, repeat(step))
            ):
                return [_within(cell, path[number:], default) for cell in cells]
            cells = list(map(itemgetter(step), cells))
        return cells

    def role(self, role: str) -> Column:
        """What stands in a role's first field: None if there is none, True if it needs none."""
        paths = self.layout.roles.get(role)
        return self.at(paths[0]) if paths else [None if paths is None else True] * self.size


def pick(column: Column, at: np.ndarray) -> Column:
    if isinstance(column, np.ndarray):
        return column[at]
    return list(map(column.__getitem__, at.tolist()))


def as_list(column: Column) -> list[Any]:
    if not isinstance(column, np.ndarray):
        return column
    if column.ndim == 1 and column.dtype.kind == "f":
        column = np.where(np.isnan(column), np.array(None), column)
    return column.tolist()


def field_of(record: Any, name: str) -> Any:
    """A field by any spelling of its name, or a list's element by its number; else `ABSENT`."""
    if isinstance(record, list):
        return record[int(name)] if name.isdecimal() and int(name) < len(record) else ABSENT
    if not isinstance(record, dict):
        return ABSENT
    if name in record:
        return record[name]
    wanted = plain_name(name)
    alike = (each for each in record if isinstance(each, str) and plain_name(each) == wanted)
    return record.get(next(alike, ABSENT), ABSENT)


def at_path(record: Mapping[Any, Any], path: Path, default: Any = None) -> Any:
    """
    >>> at_path({"hits": [{"_id": "a"}, {"_id": "b"}]}, ("hits", "*", "_id"))
    ['a', 'b']
    """
    return _within(record.get(path[0], ABSENT), path[1:], default)


def _within(value: Any, path: Path, default: Any) -> Any:
    for number, step in enumerate(path, 1):
        if step == EACH and isinstance(value, list):
            return [_within(each, path[number:], None) for each in value]
        value = field_of(value, step)
    return default if value is ABSENT else value
