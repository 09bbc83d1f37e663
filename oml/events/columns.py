"""From a column of cells to a typed one.

Each reader takes a whole column at once where its cells are plain. Where they are not, it gives
them to `values` one by one, which has the last word on what a cell means.
"""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, starmap
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np

from oml.events import values
from oml.events.faults import Fault, Reject
from oml.events.groups import factorize, groups_of, objects
from oml.events.points import Points
from oml.events.table import Column, as_list
from oml.events.wire import ERRORS
from oml.records.table import Records

Faults = dict[int, Fault]
"""By row. The first that a row gets stands."""


def each_cell(
    read: Callable[..., Any], faults: Faults, *columns: Any, default: Any = None
) -> list[Any]:
    """What `read` makes of each row's cells, and `default` where it rejects them."""
    found = []
    for row, cells in enumerate(zip(*columns, strict=True)):
        try:
            found.append(read(*cells))
        except Reject as reject:
            faults.setdefault(row, Fault(*reject.args))
            found.append(default)
    return found


def each_distinct(
    read: Callable[..., Any], faults: Faults, *columns: Column, default: Any = None
) -> tuple[list[Any], np.ndarray]:
    """`each_cell` for cells that repeat: the results, and which of them each row has."""
    lists = list(map(as_list, columns))
    try:  # with their types, since True equals 1
        codes, rows = factorize(zip(*lists, *(map(type, cells) for cells in lists), strict=True))
    except TypeError:
        return each_cell(read, faults, *lists, default=default), np.arange(len(lists[0]))
    wrong: Faults = {}
    distinct = (map(itemgetter(number), rows) for number in range(len(lists)))
    found = each_cell(read, wrong, *distinct, default=default)
    for row in np.flatnonzero(np.isin(codes, list(wrong))).tolist() if wrong else ():
        faults.setdefault(row, wrong[codes[row]])
    return found, codes


def keys(column: Column) -> np.ndarray:
    found, codes = each_distinct(values.key, {}, column)
    return objects(found)[codes]


def numbers(column: Column) -> np.ndarray:
    """NaN for a gap; and for every cell, unless all are plain numbers or gaps."""
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "fiu":
        return column.astype(np.float64)
    with suppress(*ERRORS):
        return np.array(msgspec.convert(column, list[float | None]), np.float64)
    return np.full(len(column), np.nan)


def times(column: Column, faults: Faults) -> np.ndarray:
    if not np.isnan(found := numbers(column)).all():
        return values.in_seconds(found)
    if not any(cells := as_list(column)) and 0 not in cells:
        return found
    with suppress(*ERRORS):
        moments = list(map(datetime.fromisoformat, cells))
        if all(map(attrgetter("tzinfo"), moments)):
            return np.fromiter(map(datetime.timestamp, moments), np.float64)
    return np.array(each_cell(values.seconds, faults, cells, default=np.nan))


def ids(column: Column, name: str, faults: Faults) -> Points:
    cells = as_list(column)
    if not are_ids(cells):
        cells = each_cell(lambda cell: values.id_of(cell, name), faults, cells, default="")
    return Points.of_ids(cells)


def lists(
    column: Column, read: Callable[[Any], list[Any]], faults: Faults
) -> tuple[list[Any], np.ndarray]:
    """The elements of each cell, one cell after another, and how many each has."""
    if set(map(type, cells := as_list(column))) != {list}:
        cells = each_cell(read, faults, cells, default=[])
    return list(chain.from_iterable(cells)), np.fromiter(map(len, cells), np.int64, len(cells))


def points(
    column: Column,
    name_of: Callable[[int], str],
    faults: Faults,
    raw: np.dtype,
    *,
    takes_ids: bool,
    bare_numbers: bool = False,
) -> Points:
    """Cells that each hold a whole point. If it `takes_ids`, an object with an id is that id."""
    if isinstance(column, np.ndarray) and column.ndim == 2 and column.dtype.kind in "fiu":
        return Points.of(column.astype(np.float64, copy=False))
    cells = as_list(column)
    if not (is_plain := are_ids(cells)) and takes_ids and dict in set(map(type, cells)):
        is_plain = are_ids(cells := _inner_ids(cells))
    if is_plain and not bare_numbers:
        return Points.of_ids(cells)
    with suppress(*ERRORS, struct.error):
        return Points.of(_block(cells, raw))

    def read(cell: Any, row: int) -> values.Point:
        return values.point(cell, name_of(row), raw, bare_numbers=bare_numbers)

    return of_any_form(each_cell(read, faults, cells, range(len(cells))))


def of_any_form(found: Sequence[values.Point | None]) -> Points:
    """Points that have been read one by one."""
    parts = []
    for form, rows in groups_of(map(_form, found)):
        some: list[Any] = list(map(found.__getitem__, rows.tolist()))
        if form == "id":
            parts.append((rows, Points.of_ids(some)))
        elif form is not None:
            parts.append(
                (rows, Points.of(Records.of_dicts(some) if form == "named" else np.array(some)))
            )
    return Points.placed(len(found), parts)


def is_unicode(column: Column | Sequence[str]) -> bool:
    """JSON's escapes can spell text that cannot be written again."""
    with suppress(UnicodeEncodeError):
        "".join(
            filter(str.__instancecheck__, () if isinstance(column, np.ndarray) else column)
        ).encode()
        return True
    return False


def _form(point: values.Point | None) -> object:
    if isinstance(point, list | np.ndarray):
        return len(point), point.dtype.char if isinstance(point, np.ndarray) else "d"
    return None if point is None else "named" if isinstance(point, dict) else "id"


def are_ids(cells: list[Any]) -> bool:
    """Whether all are whole numbers, or text that could be nothing else."""
    try:
        text = "".join(cells)
    except TypeError:
        return type(cells[0]) is int and set(map(type, cells)) == {int}
    may_be_vectors = any(bracket in text for bracket in "[{(")
    return bool(text) and not may_be_vectors and all(map(str.strip, cells)) and is_unicode([text])


def _inner_ids(cells: list[Any]) -> list[Any]:
    with suppress(TypeError, KeyError):
        return list(map(itemgetter("id"), cells))
    return list(map(values.inner_id, cells))


def _block(cells: list[Any], raw: np.dtype) -> np.ndarray | Records:
    """Raises unless all are plain, and of one form."""
    (kind,) = set(map(type, cells))
    if kind is dict:
        records = msgspec.convert(cells, list[values.Named])
        msgspec.msgpack.encode(records)  # refuses text that is not Unicode
        return Records.of_dicts(records)
    if kind not in (bytes, list):
        raise TypeError(kind)
    (length,) = set(map(len, cells))
    if kind is bytes:
        return np.frombuffer(b"".join(cells), raw).reshape(len(cells), length // raw.itemsize)
    packed = bytearray().join(starmap(struct.Struct(f"{length}d").pack, cells))
    block = np.frombuffer(packed).reshape(len(cells), length)
    if ((block == 0) | (block == 1)).any():  # `pack` takes true and false for these
        msgspec.convert(cells, list[list[float]])
    return block
