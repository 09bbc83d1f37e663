"""The keys and values in record batches, found while these are being decompressed."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numba import types

from oml.core.native.jit import cached_jit

Buffer = bytes | memoryview
Records = tuple[list[bytes | None], list[bytes | None], Sequence[int]]
"""Values, keys and offsets."""

PIECE_BYTES = 2 << 20
_LEAST_RECORD_BYTES = 7
_MOST_VARINT_BYTES = 10


def walk(
    chunks: Iterator[Buffer], bases: Sequence[int], counts: Sequence[int], longest: int
) -> Iterator[Records]:
    """The records of batches with these first offsets and counts, whose bodies come in `chunks`.

    A piece at a time: a megabyte of zstd can hold gigabytes, and a batch may hold one record.
    Of a value over `longest` bytes only the beginning is given, which is over it too.
    """
    totals, most = np.cumsum([0, *counts]), longest + PIECE_BYTES
    data, wanted, seen = b"", PIECE_BYTES, 0
    while data := _filled(data, chunks, wanted):
        room = min(totals[-1] - seen, len(data) // _LEAST_RECORD_BYTES + 1)
        places = np.empty((5, room), np.int64)
        found, end = _locate(np.frombuffer(data, np.uint8), places, len(data) >= most)
        if not found:
            if len(data) < wanted or not room:
                raise ValueError("its records do not fill it")
            wanted = min(max(end, len(data) + 1), most)
            continue
        if end > len(data) and places[3, 0] >= PIECE_BYTES:
            raise ValueError("a key is too long")
        batches = totals.searchsorted(np.arange(seen, seen + found), "right") - 1
        places[0, :found] += np.take(bases, batches)
        yield _records(data, places[:, :found])
        while data and end > len(data):
            data, end = _filled(b"", chunks, 1), end - len(data)
        data, wanted, seen = data[end:], PIECE_BYTES, seen + found
    if seen != totals[-1]:
        raise ValueError("it holds fewer records than it says")


def _filled(data: bytes, chunks: Iterator[Buffer], wanted: int) -> bytes:
    parts: list[Buffer] = [data]
    size = len(data)
    while size < wanted and (chunk := next(chunks, None)) is not None:
        parts.append(chunk)
        size += len(chunk)
    return b"".join(parts)


def _records(data: bytes, places: np.ndarray) -> Records:
    count = places.shape[1]
    keys = _slices(data, places[1:3]) if (places[1] <= places[2]).any() else [None] * count
    offsets: Sequence[int] = range(places[0, 0], places[0, -1] + 1)
    if len(offsets) != count:  # compaction and transactions leave holes
        offsets = places[0].tolist()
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
