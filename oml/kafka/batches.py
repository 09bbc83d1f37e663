"""Kafka's record batches, taken apart for their keys and values alone.

kafka-python's own parser makes two objects of each record, which costs more than learning it. It
decompresses a batch whole, and gives up on one in which a header's name is not UTF-8.
"""

import gzip
import struct
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from io import BytesIO
from itertools import groupby
from typing import Any, NamedTuple

import lz4.frame
from kafka.codec import snappy_decode
from kafka.record.default_records import DefaultRecordBatch as Format
from kafka.record.legacy_records import LegacyRecordBatch
from kafka.record.util import calc_crc32c
from zstandard import ZstdDecompressor

from oml.kafka.cluster import NO_EPOCH, Partition
from oml.kafka.reader import Run, Unreadable
from oml.kafka.records import Buffer, Records, walk

_PREFIX = struct.Struct(">qi4xb")
"""Offset, length and format."""
_HEADER = struct.Struct(">12xixIhi16xq6xi")
"""In format 2: leader epoch, checksum, attributes, the last record's place, producer and count."""
_CHUNK_BYTES = 64 << 10
_ABORT = b"\0\0"
"""How the key of the marker ends that closes an aborted transaction."""


class Batch(NamedTuple):
    data: memoryview
    format: int
    base: int
    next_offset: int
    epoch: int = NO_EPOCH
    crc: int = 0
    attributes: int = 0
    producer: int = -1
    records: int = 0


def split(fetched: bytes) -> list[Batch]:
    """The whole batches of a fetch, still compressed. The broker may have cut the last short."""
    batches: list[Batch] = []
    rest = memoryview(fetched)
    while len(rest) >= _PREFIX.size:
        offset, length, form = _PREFIX.unpack_from(rest)
        size = max(Format.AFTER_LEN_OFFSET + length, _HEADER.size if form >= 2 else _PREFIX.size)
        if size > len(rest):
            break
        data, rest = rest[:size], rest[size:]
        if form < 2:  # the offset is that of the last record
            batches.append(Batch(data, form, offset, offset + 1))
            continue
        if batches and batches[-1].next_offset > offset:  # the one before is damaged
            batches[-1] = batches[-1]._replace(next_offset=offset)
        epoch, crc, attributes, last, producer, count = _HEADER.unpack_from(data)
        after = offset + max(last, 0) + 1
        batches.append(Batch(data, form, offset, after, epoch, crc, attributes, producer, count))
    return batches


def runs_of(
    partition: Partition,
    offset: int,
    batches: Sequence[Batch],
    aborted: Iterable[Any],
    check_crcs: bool,
    longest: int,
) -> Iterator[Run]:
    """Runs from `offset` on. Each is decompressed only when its turn comes.

    `aborted` is the broker's list of the aborted transactions that reach into these batches.
    """
    hidden = set(_without_events(batches, aborted))
    groups = deque(list(alike) for _, alike in groupby(batches, lambda b: (b.format, b.epoch)))
    while groups:
        last = (group := groups.popleft())[-1]
        try:
            if check_crcs and not all(map(_is_intact, group)):
                raise ValueError("its checksum is wrong")
            for values, keys, offsets in _read([b for b in group if b.base not in hidden], longest):
                if read := bisect_left(offsets, offset):
                    values, keys, offsets = values[read:], keys[read:], offsets[read:]
                if offsets:
                    offset = offsets[-1] + 1
                    yield Run(partition, values, keys, offsets, offset, last.epoch)
        except MemoryError:
            raise
        except Exception as error:  # each codec has errors of its own
            if len(group) == 1:
                raise Unreadable(partition, max(last.next_offset, offset + 1), str(error)) from None
            groups.extendleft([batch] for batch in reversed(group))  # to learn which it is
            continue
        if last.next_offset > offset:
            offset = last.next_offset
            yield Run(partition, [], [], (), offset, last.epoch)


def _without_events(batches: Iterable[Batch], aborted: Iterable[Any]) -> Iterator[int]:
    """The first offsets of markers, and of the batches of aborted transactions."""
    coming = sorted(((each.first_offset, each.producer_id) for each in aborted), reverse=True)
    aborting: set[int] = set()
    for batch in batches:
        while coming and coming[-1][0] < batch.next_offset:
            aborting.add(coming.pop()[1])
        is_marker = batch.attributes & Format.CONTROL_MASK
        is_aborted = batch.attributes & Format.TRANSACTIONAL_MASK and batch.producer in aborting
        if is_marker or is_aborted:
            yield batch.base
        if is_marker and is_aborted:
            with suppress(Exception):  # its checksum will say that it is damaged
                if any(key and key.endswith(_ABORT) for _, (key,), _ in _read([batch], 0)):
                    aborting.remove(batch.producer)


def _is_intact(batch: Batch) -> bool:
    if batch.format < 2:
        return LegacyRecordBatch(batch.data, batch.format).validate_crc()
    return batch.crc == calc_crc32c(batch.data[Format.ATTRIBUTES_OFFSET :])


def _read(batches: list[Batch], longest: int) -> Iterator[Records]:
    if batches and batches[0].format < 2:  # as written before Kafka 0.11
        for batch in batches:
            found = list(LegacyRecordBatch(batch.data, batch.format))
            yield [r.value for r in found], [r.key for r in found], [r.offset for r in found]
    else:
        bases, counts = [b.base for b in batches], [b.records for b in batches]
        yield from walk(_bodies(batches), bases, counts, longest)


def _bodies(batches: list[Batch]) -> Iterator[Buffer]:
    streams: dict[int, Any] = {
        Format.CODEC_GZIP: gzip.open,
        Format.CODEC_LZ4: lz4.frame.open,
        Format.CODEC_ZSTD: partial(ZstdDecompressor().stream_reader, read_across_frames=True),
    }
    for batch in batches:
        body, codec = batch.data[_HEADER.size :], batch.attributes & Format.CODEC_MASK
        if codec == Format.CODEC_NONE:
            for at in range(0, len(body), _CHUNK_BYTES):
                yield body[at : at + _CHUNK_BYTES]
        elif codec == Format.CODEC_SNAPPY:  # which expands about 20 times at most
            yield snappy_decode(bytes(body))
        else:
            yield from iter(partial(streams[codec](BytesIO(body)).read, _CHUNK_BYTES), b"")
