"""A file of points with no feedback, as `oml transform` takes one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from oml.config.settings import Settings
from oml.events import values
from oml.events.event import Point
from oml.events.faults import Reject
from oml.events.layout import Layout, Mismatch, lay_out_points
from oml.events.mapping import read_point
from oml.events.table import Table
from oml.sources.files.batch import Batch
from oml.sources.files.forms import read_batches
from oml.sources.files.reading import Reading
from oml.sources.files.stored import StoredFile


@dataclass(frozen=True, slots=True)
class Points:
    ids: list[Any] | None
    points: np.ndarray | list[Point]
    """One array, with a row for each, if they are all numbers."""
    names: tuple[str, ...] | None
    """Those of the array's columns, if they have any."""
    origin: str
    """What stands before an offset in a message."""
    offsets: Sequence[int]


def read_points(path: str, settings: Settings) -> Iterator[Points]:
    """The points in batches, in constant memory. A bad record raises `InputError`."""
    reading = Reading(path, settings, points=True)
    reader = _Reader(reading)
    with closing(StoredFile(path, reading)) as file:
        for batch in read_batches(file, reading):
            if batch.faults:
                at = min(batch.faults)
                raise reading.error(f"{batch.unit} {batch.offsets[at]}: {batch.faults[at][1]}.")
            if batch.table:
                used = [at for at in range(len(batch)) if at not in batch.table.blank]
            else:
                used = [at for at, value in enumerate(batch.values) if value]
            if used:
                yield reader.points(batch, used)


class _Reader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._layout = lru_cache(64)(self._lay_out)

    def points(self, batch: Batch, used: list[int]) -> Points:
        origin, offsets = f"{self._reading.name} {batch.unit}", [batch.offsets[at] for at in used]
        if (table := batch.table) and (numbers := _numbers(table)) is not None:
            paths = table.layout.roles.get("id")
            ids = [table.columns[paths[0][0]][at] for at in used] if paths else None
            return Points(ids, numbers[used], table.layout.features, origin, offsets)
        names, points = [], []
        for at, offset in zip(used, offsets, strict=True):
            try:
                record, layout = (
                    (table.record(at), table.layout) if table else self._json(batch, at)
                )
                points.append(read_point(record, layout, "x", self._reading.mapping.raw))
            except (Reject, Mismatch) as error:
                raise self._reading.error(f"{batch.unit} {offset}: {error.args[-1]}") from None
            names.append(record[layout.roles["id"][0][0]] if "id" in layout.roles else None)
        has_ids = "id" in table.layout.roles if table else any(name is not None for name in names)
        return Points(names if has_ids else None, points, None, origin, offsets)

    def _json(self, batch: Batch, at: int) -> tuple[dict[str, Any], Layout]:
        try:
            value = json.loads(batch.values[at])
        except (ValueError, RecursionError) as error:
            raise Reject("malformed", f"not valid JSON: {error}") from None
        record = {"x": value} if isinstance(value, list) else self._reading.mapping.record(value)
        if record is None:
            raise Reject("missing_field", "there is nothing at --record-path")
        whole = (
            name
            for name, cell in record.items()
            if values.holds_vector(cell) or (name == "x" and isinstance(cell, dict))
        )
        return record, self._layout(tuple(record), tuple(whole))

    def _lay_out(self, names: tuple[str, ...], vectors: tuple[str, ...]) -> Layout:
        ignored = [name for name in self._reading.settings.ignore_columns if name in names]
        return lay_out_points(names, self._reading.mapping.fields, ignored, vectors=vectors)


def _numbers(table: Table) -> np.ndarray | None:
    columns = [table.columns[name] for name, *_ in table.layout.roles["x"]]
    axes = 1 if table.layout.spread else 2
    if all(isinstance(column, np.ndarray) and column.ndim == axes for column in columns):
        return np.column_stack(columns)
    return None
