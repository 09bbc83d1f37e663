"""Writing ids and vectors in the forms that indexes load."""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from oml.errors import SettingsError
from oml.extras import import_extra

Writer = Callable[[IO[bytes], Sequence[Any], np.ndarray], None]

_GROUP_ROWS = 16_384


def _npy(file: IO[bytes], ids: Sequence[Any], vectors: np.ndarray) -> None:
    np.save(file, vectors)


def _npz(file: IO[bytes], ids: Sequence[Any], vectors: np.ndarray) -> None:
    np.savez(file, ids=_one_type(ids), vectors=vectors)


def _parquet(file: IO[bytes], ids: Sequence[Any], vectors: np.ndarray) -> None:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    lists = arrow.FixedSizeListArray.from_arrays(np.asarray(vectors).ravel(), vectors.shape[1])
    parquet.write_table(arrow.table({"id": _one_type(ids), "vector": lists}), file, _GROUP_ROWS)


def _csv(file: IO[bytes], ids: Sequence[Any], vectors: np.ndarray) -> None:
    text = io.TextIOWrapper(file, "utf-8", newline="")
    table = csv.writer(text)
    table.writerow(["id", *(f"x{index}" for index in range(vectors.shape[1]))])
    table.writerows([name, *vector] for name, vector in zip(ids, vectors, strict=True))
    text.detach()


def _jsonl(file: IO[bytes], ids: Sequence[Any], vectors: np.ndarray) -> None:
    for name, vector in zip(_one_type(ids).tolist(), vectors, strict=True):
        file.write(msgspec.json.encode({"id": name, "x": vector.tolist()}) + b"\n")


def _one_type(ids: Sequence[Any]) -> np.ndarray:
    """Whole numbers if all are, and otherwise text."""
    array = np.array(ids)
    return array if array.dtype.kind in "iu" else array.astype(str)


_WRITERS = {".npz": _npz, ".npy": _npy, ".parquet": _parquet, ".csv": _csv, ".jsonl": _jsonl}


def writer_for(path: Path) -> Writer:
    if writer := _WRITERS.get(path.suffix.lower()):
        return writer
    raise SettingsError(f"--out ends in one of {', '.join(_WRITERS)}, unlike {str(path)!r}.")
