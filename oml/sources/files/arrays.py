"""Vectors in NumPy's files, a block at a time, so that none is ever held whole."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from oml.errors import InputError

SUFFIXES = (".npy", ".npz")
_BLOCK_ROWS = 4096
_FORMS = "An .npz holds the arrays ids and vectors; in an .npy, the ids are the row numbers."


def read_arrays(path: Path) -> Iterator[tuple[Sequence[Any] | None, np.ndarray]]:
    """Ids, unless they are row numbers, and vectors in the type that they were saved in."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npy":
                yield from _blocks(file, None)
                return
            with zipfile.ZipFile(file) as archive:
                if lacking := {"ids.npy", "vectors.npy"} - set(archive.namelist()):
                    raise ValueError(f"it has no array {min(lacking).removesuffix('.npy')}")
                ids = npy.read_array(archive.open("ids.npy"), allow_pickle=False)
                yield from _blocks(archive.open("vectors.npy"), ids)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from None
    except Exception as error:  # NumPy, zipfile and zlib raise a dozen kinds for bad bytes
        why = str(error)
        if "pickle" in why:
            why = "it holds Python objects; save ids as np.array(ids, str)"
        raise InputError(f"Cannot use {str(path)!r}: {why}. {_FORMS}") from None


def _blocks(file: IO[bytes], ids: np.ndarray | None) -> Iterator[tuple[Any, np.ndarray]]:
    is_first = npy.read_magic(file) == (1, 0)
    header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    shape, by_columns, dtype = header(file)
    if len(shape) != 2 or not all(shape) or dtype.kind not in "fiu":
        raise ValueError(f"its vectors are {dtype} of shape {shape}")
    if ids is not None and ids.shape != shape[:1]:
        raise ValueError(f"it has {ids.size:,} ids and {shape[0]:,} vectors")

    def read(rows: int) -> np.ndarray:
        if len(data := file.read(size := rows * shape[1] * dtype.itemsize)) < size:
            raise ValueError("it is cut short")
        numbers = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="), copy=False)
        return numbers.reshape((rows, -1), order="F" if by_columns else "C")

    whole = read(shape[0]) if by_columns else None  # as a DataFrame's values often are
    for start in range(0, shape[0], _BLOCK_ROWS):
        part = slice(start, min(start + _BLOCK_ROWS, shape[0]))
        vectors = read(part.stop - start) if whole is None else whole[part]
        yield None if ids is None else ids[part].tolist(), vectors
