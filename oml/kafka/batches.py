"""Kafka's record batches, taken apart for their keys and values alone.

kafka-python's own parser makes two objects of each record, which costs more than learning it, and
gives up on a batch in which one header's name is not UTF-8. Headers are not looked at here.
"""

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from kafka import codec
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import calc_crc32c
from numba import types

from oml.core.native.jit import cached_jit
from oml.kafka.cluster import NO_EPOCH, Partition
from oml.kafka.reader import Run, Unreadable

_PREFIX = struct.Struct(">qiib")
"""Offset, length, leader epoch and format. The formats before 2 have a checksum for the epoch."""
_LENGTH_ENDS = DefaultRecordBatch.AFTER_LEN_OFFSET
_HEADER = DefaultRecordBatch.HEADER_STRUCT
_LAST_DELTA = struct.Struct(">23xi")
_DECOMPRESS = {
    DefaultRecordBatch.CODEC_NONE: bytes,
    DefaultRecordBatch.CODEC_GZIP: codec.gzip_decode,
    DefaultRecordBatch.CODEC_SNAPPY: codec.snappy_decode,
    DefaultRecordBatch.CODEC_LZ4: codec.lz4_decode,
    DefaultRecordBatch.CODEC_ZSTD: codec.zstd_decode,
}
_ABORT = b"\0\0"
"""How the key of the marker ends that closes an aborted transaction."""

Records = tuple[list[bytes | None], list[bytes | None], Sequence[int]]


class Batch(NamedTuple):
    data: memoryview
    format: int
    epoch: int
    next_offset: int


def split(fetched: bytes) -> list[Batch]:
    """The whole batches of a fetch, still compressed. The broker may have cut the last short."""
    batches: list[Batch] = []
    rest = memoryview(fetched)
    while len(rest) >= _PREFIX.size:
        offset, length, epoch, form = _PREFIX.unpack_from(rest)
        size = max(_LENGTH_ENDS + length, _HEADER.size if form >= 2 else _PREFIX.size)
        if size > len(rest):
            break
        if form < 2:  # the offset is that of the last record
            batches.append(Batch(rest[:size], form, NO_EPOCH, offset + 1))
        else:
            if batches and batches[-1].next_offset > offset:  # the one before is damaged
                batches[-1] = batches[-1]._replace(next_offset=offset)
            after = offset + max(_LAST_DELTA.unpack_from(rest)[0], 0) + 1
            batches.append(Batch(rest[:size], form, epoch, after))
        rest = rest[size:]
    return batches


def runs_of(
    partition: Partition,
    offset: int,
    batches: Iterable[Batch],
    aborted: Iterable[Any],
    check_crcs: bool,
) -> Iterator[Run]:
    """A run for each batch, from `offset` on. Each is decompressed only when its turn comes.

    `aborted` is the broker's list of the aborted transactions that reach into these batches.
    """
    coming = sorted(((each.first_offset, each.producer_id) for each in aborted), reverse=True)
    aborting: set[int] = set()
    for batch in batches:
        while coming and coming[-1][0] < batch.next_offset:
            aborting.add(coming.pop()[1])
        try:
            if batch.format < 2:
                values, keys, offsets = _legacy_records(batch, check_crcs)
            else:
                values, keys, offsets = _records(batch.data, aborting, check_crcs)
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise Unreadable(partition, max(batch.next_offset, offset + 1), str(error)) from None
        if offsets and offsets[0] < offset:
            read = sum(each < offset for each in offsets)
            values, keys, offsets = values[read:], keys[read:], offsets[read:]
        if batch.next_offset > offset:
            yield Run(partition, values, keys, offsets, batch.next_offset, batch.epoch)


def _records(batch: memoryview, aborting: set[int], check_crcs: bool) -> Records:
    base, _, _, _, crc, attributes, _, _, _, producer, _, _, count = _HEADER.unpack_from(batch)
    if check_crcs and crc != calc_crc32c(batch[DefaultRecordBatch.ATTRIBUTES_OFFSET :]):
        raise ValueError("its checksum is wrong")
    is_marker = attributes & DefaultRecordBatch.CONTROL_MASK
    if attributes & DefaultRecordBatch.TRANSACTIONAL_MASK and producer in aborting:
        if not is_marker:
            return [], [], []
    elif is_marker:
        return [], [], []
    decompress = _DECOMPRESS[attributes & DefaultRecordBatch.CODEC_MASK]
    values, keys, offsets = _walk(decompress(bytes(batch[_HEADER.size :])), count, base)
    if not is_marker:
        return values, keys, offsets
    if any(key and key.endswith(_ABORT) for key in keys):
        aborting.remove(producer)
    return [], [], []


def _walk(data: bytes, count: int, base: int) -> Records:
    if not 0 <= count <= len(data):
        raise ValueError("it cannot hold as many records as it says")
    places = np.empty((5, count), np.int64)
    keyed = _locate(np.frombuffer(data, np.uint8), places)
    values = _slices(data, places[3:])
    keys = _slices(data, places[1:3]) if keyed else [None] * count
    offsets = range(base, base + count)
    if count and places[0, -1] != count - 1:  # compaction has left holes
        return values, keys, (places[0] + base).tolist()
    return values, keys, offsets


def _slices(data: bytes, bounds: np.ndarray) -> list[Any]:
    return [data[a:b] if a <= b else None for a, b in zip(*bounds.tolist(), strict=True)]


@cached_jit()
def _varint(data: np.ndarray, at: int) -> tuple[int, int]:
    """A zigzag number in groups of seven bits, and the place after it."""
    number = 0
    for shift in range(0, 64, 7):
        if not 0 <= at < len(data):
            break
        byte = int(data[at])
        number |= (byte & 0x7F) << shift
        at += 1
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1), at
    raise ValueError("a record is cut short")


@cached_jit((types.Array(types.uint8, 1, "C", readonly=True), types.int64[:, ::1]))
def _locate(data: np.ndarray, places: np.ndarray) -> bool:
    """Note each record's offset and the bounds of its key and value. True if any has a key.

    A record is its length, attributes, time, offset, key, value and headers. Null has the size -1.
    """
    end, keyed = 0, False
    for record in range(places.shape[1]):
        length, at = _varint(data, end)
        end = at + length
        _, at = _varint(data, at + 1)
        places[0, record], at = _varint(data, at)
        for row in (1, 3):
            size, at = _varint(data, at)
            places[row, record], places[row + 1, record] = at, at + size
            at += max(size, 0)
            keyed |= row == 1 and size >= 0
        if not 0 <= at < end:
            raise ValueError("a record is longer than it says")
    if end != len(data):
        raise ValueError("its records do not fill it")
    return keyed


def _legacy_records(batch: Batch, check_crcs: bool) -> Records:
    """What was written before Kafka 0.11."""
    parsed = LegacyRecordBatch(batch.data, batch.format)
    if check_crcs and not parsed.validate_crc():
        raise ValueError("its checksum is wrong")
    records = list(parsed)
    return [r.value for r in records], [r.key for r in records], [r.offset for r in records]
