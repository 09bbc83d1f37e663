"""The one reader of files of points: those of `--vectors` and of `oml transform`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any

import numpy as np

from oml.config.settings import Settings
from oml.errors import InputError
from oml.events import values
from oml.events.faults import Reject
from oml.events.fields import Mismatch
from oml.events.groups import groups_of
from oml.events.names import quote
from oml.events.points import Points
from oml.events.roles import read_x
from oml.events.table import Table, as_list
from oml.events.vectors import USUAL_NAMES
from oml.events.wire import ERRORS, JSON
from oml.records.table import Records
from oml.records.values import number_of
from oml.sources.files.arrays import SUFFIXES, read_arrays
from oml.sources.files.forms import read_rows
from oml.sources.files.point_columns import PointReading
from oml.sources.files.rows import FileRows
from oml.sources.files.stored import StoredFile


@dataclass(frozen=True, slots=True)
class FilePoints:
    """Consecutive points of one form."""

    ids: Sequence[Any] | None
    values: np.ndarray | Records
    origin: str
    offsets: Sequence[int]

    def error(self, at: int, text: str) -> InputError:
        return InputError(f"{self.origin} {self.offsets[at]}: {text}.")


def parts_of(path: Path) -> list[Path]:
    """A file; or those in a folder, as Spark writes one, without its markers and checksums."""
    if not path.is_dir():
        return [path]
    found = sorted(each for each in path.rglob("*") if each.is_file())
    return [p for p in found if not any(n[0] in "._" for n in p.relative_to(path).parts)]


def read_points(path: Path, settings: Settings, *, named: bool) -> Iterator[FilePoints]:
    """In constant memory, and all with ids. Unless `named`, they are vectors of one width.

    A bad record raises `InputError`.
    """
    count, width = 0, 0
    for part in parts_of(path):
        found = _arrays(part) if part.suffix.lower() in SUFFIXES else _rows(part, settings, named)
        for points in found:
            if not named and isinstance(points.values, Records):
                points = replace(points, values=_numbers(points, points.values))
            if isinstance(points.values, np.ndarray):
                wide = points.values.shape[1]
                if wide != (width := width or wide) or not wide:
                    raise points.error(0, f"it has {wide} features, not {width or 'at least 1'}")
            size = len(points.offsets)
            yield replace(points, ids=range(count, count + size)) if points.ids is None else points
            count += size
    if not count:
        raise InputError(f"{str(path)!r} holds no points.")


def _arrays(path: Path) -> Iterator[FilePoints]:
    first = 0
    for ids, vectors in read_arrays(path):
        yield FilePoints(ids, vectors, f"{str(path)!r} row", range(first, first + len(vectors)))
        first += len(vectors)


def _rows(path: Path, settings: Settings, named: bool) -> Iterator[FilePoints]:
    reading = PointReading(str(path), settings, named=named)
    with closing(StoredFile(str(path), reading)) as file:
        for rows in read_rows(file, reading):
            place = FilePoints(None, np.zeros(0), f"{reading.name} {rows.unit}", rows.offsets)
            if rows.faults:
                raise place.error(at := min(rows.faults), rows.faults[at][1])
            for used, table in _tables(rows, reading, place):
                offsets = np.asarray(rows.offsets)[used].tolist()
                yield from _points(table, reading, replace(place, offsets=offsets))


def _tables(
    rows: FileRows, reading: PointReading, place: FilePoints
) -> Iterator[tuple[Any, Table]]:
    """The rows that are not blank. JSON gives a table for each run with the same names."""
    if table := rows.table:
        if len(used := np.delete(np.arange(len(rows)), list(table.blank))):
            yield used, table.rows(used)
        return
    records = {at: _record(place, at, text, reading) for at, text in enumerate(rows.values) if text}
    every = np.fromiter(records, np.int64)
    changes = [0, *(tuple(a) != tuple(b) for a, b in pairwise(records.values()))]
    for _, some in groups_of(np.cumsum(changes).tolist()) if records else ():
        run = [records[at] for at in every[some].tolist()]
        whole = [name for name, cell in run[0].items() if _is_point(name, cell)]
        try:
            layout = reading.lay_out(list(run[0]), whole)
        except Mismatch as mismatch:
            raise place.error(every[some[0]], str(mismatch).removesuffix(".")) from None
        yield every[some], Table(layout, {n: [each[n] for each in run] for n in layout.used})


def _record(place: FilePoints, at: int, text: bytes, reading: PointReading) -> dict[str, Any]:
    try:
        value = JSON.record(text)
        return {"x": value} if isinstance(value, list) else reading.mapping.record(value) or {}
    except Reject as reject:
        raise place.error(at, reject.args[1]) from None
    except ERRORS as error:
        raise place.error(at, f"not valid JSON: {error}") from None


def _is_point(name: str, cell: Any) -> bool:
    is_usual = name in USUAL_NAMES and (cell is None or isinstance(cell, dict | list))
    return is_usual or values.holds_vector(cell)


def _points(table: Table, reading: PointReading, place: FilePoints) -> Iterator[FilePoints]:
    points, faults = read_x(table, reading.mapping.raw)
    if faults:
        name = quote(table.layout.roles["x"][0][0])
        raise place.error(at := min(faults), re.sub(r"^x\b", name, faults[at].detail))
    ids = as_list(table.role("id")) if "id" in table.layout.roles else None
    for at in (at for at, each in enumerate(ids or ()) if each is None or each != each):
        raise place.error(at, "its id is empty")
    for rows, block in _runs(points.compact(), place):
        yield FilePoints(ids and ids[rows], block, place.origin, place.offsets[rows])


def _runs(points: Points, place: FilePoints) -> Iterator[tuple[slice, Any]]:
    """Consecutive points of one form."""
    edges = [0, *(np.flatnonzero(np.diff(points.block)) + 1).tolist(), len(points)]
    for rows in starmap(slice, pairwise(edges)):
        if not (found := list(points[rows].groups())):
            raise place.error(rows.start, "it holds no vector")
        yield rows, found[0][1]


def _numbers(points: FilePoints, records: Records) -> np.ndarray:
    """Features that have names, in the order of their columns."""
    numbers = records.numbers(records.names)
    if numbers is None:
        cells = [[number_of(each.get(name)) for name in records.names] for each in records.dicts()]
        numbers = np.array(cells, np.float64)
    for at, column in np.argwhere(np.isnan(numbers))[:1].tolist():
        name = quote(str(records.names[column]))
        raise points.error(at, f"{name} holds no number. Name the vector with --field vector=A,B,C")
    return numbers
