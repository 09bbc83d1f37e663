"""The vectors that ids stand for, from a file that may be replaced while the service runs."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oml.errors import InputError, OmlError
from oml.extras import import_extra

log = logging.getLogger(__name__)

_FORMS = (
    "A file of vectors is an .npz with the arrays ids and vectors, an .npy whose ids are its row "
    "numbers, or a Parquet table with an id column and a column of lists."
)
_BATCH_ROWS = 4096


class Table:
    """Vectors in the type that they were saved in, and 16 bytes more for each.

    Ids are matched by a 64-bit hash of their text. Among a million, two share one about once in
    forty million starts, and are then refused as a repeat.
    """

    def __init__(self, ids: Iterable[Any], vectors: np.ndarray) -> None:
        if vectors.ndim != 2 or not vectors.size or vectors.dtype.kind not in "fiu":
            raise ValueError(f"its vectors are {vectors.dtype} of shape {vectors.shape}")
        hashes = np.fromiter(map(_hash, ids), np.int64)
        if len(hashes) != len(vectors):
            raise ValueError(f"it has {len(hashes):,} ids and {len(vectors):,} vectors")
        self.vectors, self._rows = vectors, np.argsort(hashes, kind="stable")
        self._hashes = hashes[self._rows]
        if len(twice := np.flatnonzero(self._hashes[1:] == self._hashes[:-1])):
            first, second = self._rows[twice[0] : twice[0] + 2]
            raise ValueError(f"its rows {first:,} and {second:,}, from 0, have the same id")

    def rows(self, ids: Sequence[str | int]) -> np.ndarray:
        """The row of each id, or −1."""
        hashes = np.fromiter(map(_hash, ids), np.int64, len(ids))
        at = np.minimum(np.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        return np.where(self._hashes[at] == hashes, self._rows[at], -1)


class Vectors:
    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._version = self._present_version()
        self._table = read_table(self._path)

    def current(self) -> Table:
        """Looks at the file each time, so that no event is rejected for an id that it now holds."""
        if (version := self._present_version()) != self._version:
            self._version = version
            try:
                self._reload()
            except OmlError as error:
                log.error("The vectors that were read before stay in use. %s", error)
        return self._table

    def _reload(self) -> None:
        table = read_table(self._path)
        (count, dim), before = table.vectors.shape, self._table.vectors.shape[1]
        if dim != before:
            raise InputError(
                f"{self._path} now has {dim} features, not {before}. "
                "Another embedding needs another --state."
            )
        self._table = table
        log.info("Read %s again: %s vectors.", self._path, f"{count:,}")

    def _present_version(self) -> object:
        try:
            about = self._path.stat()
        except OSError:
            return None
        return about.st_ino, about.st_size, about.st_mtime_ns


def read_table(path: Path) -> Table:
    with explained(path):
        return Table(*read_vectors(path))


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


def read_vectors(path: Path) -> tuple[Sequence[Any], np.ndarray]:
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


def _hash(name: Any) -> int:
    """7, "7" and "7.0" are one id: tables give text, and pandas adds .0 beside a gap."""
    text = name.decode() if isinstance(name, bytes) else str(name)
    return hash(text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text)
