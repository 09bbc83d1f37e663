"""A file of points with no feedback, as `oml transform` takes one."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from oml.config.settings import Settings
from oml.errors import InputError, OmlError
from oml.events import values
from oml.events.faults import Reject
from oml.events.layout import Layout, Mismatch, lay_out_points
from oml.events.roles import read_x
from oml.events.table import Table
from oml.events.values import Point
from oml.extras import import_extra
from oml.sources.files.forms import read_rows
from oml.sources.files.reading import Reading
from oml.sources.files.rows import Rows
from oml.sources.files.stored import StoredFile

_FORMS = (
    "A file of vectors is an .npz with the arrays ids and vectors, an .npy whose ids are its row "
    "numbers, or a Parquet table with an id column and a column of lists."
)
_BATCH_ROWS = 4096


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
        for batch in read_rows(file, reading):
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

    def points(self, batch: Rows, used: list[int]) -> Points:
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
                row = Table(layout, {name: [cell] for name, cell in record.items()})
                x, faults = read_x(row, self._reading.mapping.raw)
                for fault in faults.values():
                    raise Reject(fault.reason, fault.detail)
                points += x.tolist()
            except (Reject, Mismatch) as error:
                raise self._reading.error(f"{batch.unit} {offset}: {error.args[-1]}") from None
            names.append(record[layout.roles["id"][0][0]] if "id" in layout.roles else None)
        has_ids = "id" in table.layout.roles if table else any(name is not None for name in names)
        return Points(names if has_ids else None, points, None, origin, offsets)

    def _json(self, batch: Rows, at: int) -> tuple[dict[str, Any], Layout]:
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


def parts_of(path: Path) -> list[Path]:
    return [path]


def read_vectors(path: Path, settings: Settings) -> Iterator[tuple[Sequence[Any], np.ndarray]]:
    with explained(path):
        ids, vectors = read_arrays(path)
        if vectors.ndim != 2 or not vectors.size or vectors.dtype.kind not in "fiu":
            raise ValueError(f"its vectors are {vectors.dtype} of shape {vectors.shape}")
        if len(ids) != len(vectors):
            raise ValueError(f"it has {len(ids):,} ids and {len(vectors):,} vectors")
    for start in range(0, len(ids), _BATCH_ROWS):
        yield ids[start : start + _BATCH_ROWS], vectors[start : start + _BATCH_ROWS]


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OmlError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}. {_FORMS}") from None
    except Exception as error:  # NumPy, zipfile and pyarrow raise a dozen kinds for bad bytes
        why = str(error)
        if "pickle" in why:
            why = "it is not such a file, or holds Python objects; save ids as np.array(ids, str)"
        raise InputError(f"Cannot use {path}: {why}. {_FORMS}") from None


def read_arrays(path: Path) -> tuple[Sequence[Any], np.ndarray]:
    """A file's ids and vectors, as they are."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return _from_parquet(path)
    loaded = np.load(path, allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return range(len(loaded)), loaded
    with loaded:
        return loaded["ids"], loaded["vectors"]


def _from_parquet(path: Path) -> tuple[Sequence[Any], np.ndarray]:
    parquet = import_extra("pyarrow.parquet", "parquet")
    with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
        columns = {column.name: column.type for column in file.schema_arrow}
        lists = [name for name, kind in columns.items() if hasattr(kind, "value_field")]
        others = [name for name in columns if name not in lists]
        names = [name for name in others if name.lower() in ("id", "ids")]
        names = names or [name for name in others if name.lower().endswith("id")] or others
        if len(lists) != 1 or len(names) != 1:
            raise ValueError(f"its columns are {', '.join(map(repr, columns)):.300}")
        ids, vectors, at = file.read(names).column(0).to_numpy(), np.empty((0, 0)), 0
        for batch in file.iter_batches(_BATCH_ROWS, columns=lists):
            cells = batch.column(0)
            values = cells.flatten().to_numpy(zero_copy_only=False)
            if not at:
                vectors = np.empty((len(ids), len(values) // len(cells)), values.dtype)
            if (cells.value_lengths().to_numpy(zero_copy_only=False) != vectors.shape[1]).any():
                raise ValueError(f"the lists in {lists[0]!r} differ in length")
            vectors[at : at + len(cells)] = values.reshape(len(cells), -1)
            at += len(cells)
    return ids, vectors
