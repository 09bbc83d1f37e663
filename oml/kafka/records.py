"""The keys and values of a batch's records, found while it is being decompressed."""

from collections.abc import Iterator, Sequence
from io import SEEK_CUR
from typing import Any

import numpy as np
from numba import types

from oml.core.native.jit import cached_jit

Records = tuple[list[bytes | None], list[bytes | None], Sequence[int]]
"""Values, keys and offsets."""

PIECE_BYTES = 2 << 20
_LEAST_RECORD_BYTES = 7
_MOST_VARINT_BYTES = 10


def walk(stream: Any, count: int, base: int, longest: int) -> Iterator[Records]:
    """A piece at a time, since a megabyte of zstd can hold gigabytes.

    Of a value that is over `longest` bytes, only the beginning is given, which is over it too.
    Raises ValueError, or the stream's own errors, at damage.
    """
    data, most = stream.read(PIECE_BYTES), longest + PIECE_BYTES
    while count > 0:
        places = np.empty((5, min(count, len(data) // _LEAST_RECORD_BYTES + 1)), np.int64)
        found, end = _locate(np.frombuffer(data, np.uint8), places, len(data) >= most)
        if not found:
            if not (more := stream.read(min(max(end - len(data), PIECE_BYTES), most))):
                raise ValueError("a record is cut short")
            data += more
            continue
        if end > len(data):
            if places[3, 0] >= PIECE_BYTES:
                raise ValueError("a key is too long")
            stream.seek(end - len(data), SEEK_CUR)
        records = _records(data, places[:, :found], base)
        data, count = data[end:] + stream.read(PIECE_BYTES), count - found
        if count or not data:
            yield records
    if data:
        raise ValueError("its records do not fill it")


def _records(data: bytes, places: np.ndarray, base: int) -> Records:
    count = places.shape[1]
    keys = _slices(data, places[1:3]) if (places[1] <= places[2]).any() else [None] * count
    offsets: Sequence[int] = range(base + int(places[0, 0]), base + int(places[0, -1]) + 1)
    if len(offsets) != count:  # compaction has left holes
        offsets = (places[0] + base).tolist()
    return _slices(data, places[3:]), keys, offsets


def _slices(data: bytes, bounds: np.ndarray) -> list[Any]:
    return [data[a:b] if a <= b else None for a, b in zip(*bounds.tolist(), strict=True)]


@cached_jit()
def _varint(data: np.ndarray, at: int) -> tuple[int, int]:
    """A zigzag number in groups of seven bits, and the place after it: -1 if it is not all here."""
    number = 0
    for group in range(_MOST_VARINT_BYTES):
        if not 0 <= at < len(data):
            return 0, -1
        byte = int(data[at])
        number |= (byte & 0x7F) << (7 * group)
        at += 1
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), at
    raise ValueError("a number has no end")


@cached_jit((types.Array(types.uint8, 1, "C", readonly=True), types.int64[:, ::1], types.boolean))
def _locate(data: np.ndarray, places: np.ndarray, cut: bool) -> tuple[int, int]:
    """Note each whole record's offset, and the bounds of its key and value.

    Returns how many there are and where they end, or else 0 and where the first would end. With
    `cut`, the first counts even if its end is missing.
    A record is its length, attributes, time, offset, key, value and headers. Null has the size -1.
    """
    done = 0
    for record in range(places.shape[1]):
        length, at = _varint(data, done)
        end = at + length
        if at < 0 or (end > len(data) and (record or not cut)):
            return record, done if record else end
        _, at = _varint(data, at + 1)
        places[0, record], at = _varint(data, at)
        for row in (1, 3):
            size, at = _varint(data, at)
            places[row, record], places[row + 1, record] = at, at + size
            at += max(size, 0)
        if not 0 <= at < end:
            raise ValueError("a record is longer than it says")
        done = end
    return places.shape[1], done
