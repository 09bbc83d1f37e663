"""Kafka's record batches, taken apart for their keys and values alone.

kafka-python's own parser makes two objects of each record, which costs more than learning it, and
gives up on a batch in which one header's name is not UTF-8. Headers are not looked at here.
"""

import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from kafka import codec
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import calc_crc32c, decode_varint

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

Records = tuple[list[bytes | None], list[bytes | None], list[int]]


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
    """A record is its length, attributes, time, offset, key, value and headers."""
    values: list[bytes | None] = []
    keys: list[bytes | None] = []
    offsets = []
    end = 0
    for _ in range(count):
        length, at = decode_varint(data, end)
        end = at + length
        _, at = decode_varint(data, at + 1)
        delta, at = decode_varint(data, at)
        offsets.append(base + delta)
        size, at = decode_varint(data, at)
        keys.append(None if size < 0 else data[at : (at := at + size)])
        size, at = decode_varint(data, at)
        values.append(None if size < 0 else data[at : (at := at + size)])
        if at >= end:
            raise ValueError("a record is longer than it says")
    if end != len(data):
        raise ValueError("its records do not fill it")
    return values, keys, offsets


def _legacy_records(batch: Batch, check_crcs: bool) -> Records:
    """What was written before Kafka 0.11."""
    parsed = LegacyRecordBatch(batch.data, batch.format)
    if check_crcs and not parsed.validate_crc():
        raise ValueError("its checksum is wrong")
    records = list(parsed)
    return [r.value for r in records], [r.key for r in records], [r.offset for r in records]
