"""Kafka's record batches, taken apart for their keys and values alone.

kafka-python's own parser makes two objects of each record, which costs more than learning it. It
decompresses a batch whole, and gives up on one in which a header's name is not UTF-8.
"""

import gzip
import struct
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

import lz4.frame
from kafka.codec import snappy_decode
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import calc_crc32c
from zstandard import ZstdDecompressor

from oml.kafka.cluster import NO_EPOCH, Partition
from oml.kafka.reader import Run, Unreadable
from oml.kafka.records import Records, walk

_PREFIX = struct.Struct(">qiib")
"""Offset, length, leader epoch and format. The formats before 2 have a checksum for the epoch."""
_LENGTH_ENDS = DefaultRecordBatch.AFTER_LEN_OFFSET
_HEADER = DefaultRecordBatch.HEADER_STRUCT
_LAST_DELTA = struct.Struct(">23xi")
_OPEN: dict[int, Callable[[BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_NONE: lambda raw: raw,
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    # Snappy expands about 20 times at most.
    DefaultRecordBatch.CODEC_SNAPPY: lambda raw: BytesIO(snappy_decode(raw.read())),
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda raw: ZstdDecompressor().stream_reader(
        raw, read_across_frames=True
    ),
}
_ABORT = b"\0\0"
"""How the key of the marker ends that closes an aborted transaction."""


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
    longest: int,
) -> Iterator[Run]:
    """Runs from `offset` on. Each is decompressed only when its turn comes.

    `aborted` is the broker's list of the aborted transactions that reach into these batches.
    """
    coming = sorted(((each.first_offset, each.producer_id) for each in aborted), reverse=True)
    aborting: set[int] = set()
    for batch in batches:
        while coming and coming[-1][0] < batch.next_offset:
            aborting.add(coming.pop()[1])
        pieces = (
            _legacy_records(batch, check_crcs)
            if batch.format < 2
            else _records(batch.data, aborting, check_crcs, longest)
        )
        try:
            for values, keys, offsets in pieces:
                if read := bisect_left(offsets, offset):
                    values, keys, offsets = values[read:], keys[read:], offsets[read:]
                if offsets:
                    offset = offsets[-1] + 1
                    yield Run(partition, values, keys, offsets, offset, batch.epoch)
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            raise Unreadable(partition, max(batch.next_offset, offset + 1), str(error)) from None
        if batch.next_offset > offset:
            offset = batch.next_offset
            yield Run(partition, [], [], (), offset, batch.epoch)


def _records(
    batch: memoryview, aborting: set[int], check_crcs: bool, longest: int
) -> Iterator[Records]:
    base, _, _, _, crc, attributes, _, _, _, producer, _, _, count = _HEADER.unpack_from(batch)
    if check_crcs and crc != calc_crc32c(batch[DefaultRecordBatch.ATTRIBUTES_OFFSET :]):
        raise ValueError("its checksum is wrong")
    stream = _OPEN[attributes & DefaultRecordBatch.CODEC_MASK](BytesIO(batch[_HEADER.size :]))
    pieces = walk(stream, count, base, longest)
    is_aborted = attributes & DefaultRecordBatch.TRANSACTIONAL_MASK and producer in aborting
    if attributes & DefaultRecordBatch.CONTROL_MASK:
        if is_aborted and any(key and key.endswith(_ABORT) for _, (key,), _ in pieces):
            aborting.remove(producer)
    elif not is_aborted:
        yield from pieces


def _legacy_records(batch: Batch, check_crcs: bool) -> Iterator[Records]:
    """What was written before Kafka 0.11."""
    parsed = LegacyRecordBatch(batch.data, batch.format)
    if check_crcs and not parsed.validate_crc():
        raise ValueError("its checksum is wrong")
    records = list(parsed)
    yield [r.value for r in records], [r.key for r in records], [r.offset for r in records]
