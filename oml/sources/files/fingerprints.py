"""A table's rows as fingerprints of what is used: the points, the target and the key.

They do not depend on the file's form, the order of its columns, or how its numbers are written.
Snapshots hold them, so a change needs a new version in `migrations.positions`.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import repeat
from struct import Struct
from typing import Any
from zlib import crc32

import numpy as np

from oml.events import values
from oml.events.layout import Path
from oml.events.table import Column, Table, as_list, at_path
from oml.events.wire import ERRORS, JSON
from oml.records.values import Code
from oml.sources.files.cells import NO_TEXT
from oml.sources.files.reading import RECORD
from oml.sources.files.rows import FileRows, JsonOfRows, as_json

_POINT_ROLES = ("x", "y", "near", "far", "shown", "clicked", "page", "click", "item")
_number = Struct("<d").pack


def with_table(rows: FileRows, table: Table) -> FileRows:
    """The rows with their columns, and their fingerprints."""
    unused = {*rows.faults, *table.blank}
    if RECORD in table.layout.roles:
        texts = enumerate(JsonOfRows(table, range(len(rows))))
        records = [rows.values[at] if at in unused else row for at, row in texts]
        prints = [0 if at in unused else crc32(record) for at, record in enumerate(records)]
        return replace(rows, values=records, prints=prints)
    table = _opened(table)
    points = point_columns(table)
    keys = _role(table, "key")
    ends = repeat(b"\n") if keys is None else (b"\n" + (values.key(key) or b"") for key in keys)
    prints = [
        crc32(target + end, crc32(point)) if target else 0
        for point, target, end in zip(_packed(points), _targets(table), ends, strict=False)
    ]
    for at in unused:
        prints[at] = 0
    return replace(rows, table=table, prints=prints)


def _opened(table: Table) -> Table:
    """Text that a path leads into is JSON."""
    names = {path[0] for paths in table.layout.roles.values() for path in paths if path[1:]}
    opened = {name: list(map(_from_json, table.columns[name])) for name in names}
    return replace(table, columns=table.columns | opened)


def _from_json(cell: Any) -> Any:
    with suppress(*ERRORS):
        return JSON.record(cell.encode()) if isinstance(cell, str) else cell
    return cell


def _role(table: Table, role: str) -> Column | None:
    paths = table.layout.roles.get(role)
    return _at(table, paths[0]) if paths else None


def _at(table: Table, path: Path) -> Column:
    """Only a column with no gap stays an array."""
    column = table.columns[path[0]]
    if isinstance(column, np.ndarray) and column.ndim == 1 and np.isnan(column).any():
        column = as_list(column)
    return [at_path({path[0]: cell}, path) for cell in column] if path[1:] else column


def point_columns(table: Table) -> list[Column]:
    roles, features = table.layout.roles, table.layout.features
    columns = []
    for role in _POINT_ROLES:
        paths = roles.get(role, ())
        if features and len(paths) == len(features):
            paths = tuple(path for _, path in sorted(zip(features, paths, strict=True)))
        columns += [_at(table, path) for path in paths]
    return columns


def _packed(columns: list[Column]) -> list[bytes]:
    if all(isinstance(column, np.ndarray) for column in columns):
        numbers = np.ascontiguousarray(np.column_stack(columns), "<f8") + 0.0  # -0 is 0.
        return numbers.view(f"V{8 * numbers.shape[1]}").ravel().tolist()
    cells = (
        _packed([each]) if isinstance(each, np.ndarray) else map(_cell, each) for each in columns
    )
    return list(map(b"".join, zip(*cells, strict=True)))


def _cell(cell: Any) -> bytes:
    if cell is None or cell is NO_TEXT:
        return b"null"
    if isinstance(cell, list) and all(isinstance(each, float | int) for each in cell):
        return (np.array(cell, "<f8") + 0.0).tobytes()
    if isinstance(cell, float | bool | Code):
        return _number(float(cell) + 0.0)
    if isinstance(cell, str | int):
        return str(cell).encode(errors="replace") + b"\0"
    return as_json(cell)


def _targets(table: Table) -> Iterable[bytes]:
    """For each row, its target's bytes. A row that lacks its target has none."""
    roles = table.layout.roles
    found = {role: column for role in _TARGETS if (column := _role(table, role)) is not None}
    if isinstance(d := found.get("d"), np.ndarray):
        return [number + b"d" for number in (d + 0.0).astype("<f8").view("V8").ravel().tolist()]
    if not found:
        return repeat(b"-")
    needless = "near" in roles or "shown" in roles or roles.get("similar") == ()
    each_role = (map(_TARGETS[role], column) for role, column in found.items())
    return [next(filter(None, row), b"-" * needless) for row in zip(*each_role, strict=True)]


def _distance(cell: Any) -> bytes:
    if isinstance(cell, float):
        return _number(cell + 0.0) + b"d"
    return b"" if cell is None else _cell(cell)


def _flag(cell: Any) -> bytes:
    flag = values.flag(cell)
    return b"" if flag is None else _number(flag) + b"similar"


def _label(cell: Any) -> bytes:
    """These gaps are no classes, but saved fingerprints count their rows."""
    is_counted = isinstance(cell, str) and cell.lower() in ("na", "<na>", "?", "\\n")
    label = cell if is_counted else values.label(cell)
    return b"" if label is None else _number(0) + b"label:" + label.encode()


def _score(cell: Any) -> bytes:
    return b"" if cell is None else _cell(cell) + b"score"


_TARGETS = {"d": _distance, "d_t": _distance, "similar": _flag, "score": _score, "label": _label}
