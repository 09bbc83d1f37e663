"""All that oml touches of kafka-python 3.0 beyond its public calls, each with its reason."""

import gzip
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import Any

import lz4.frame
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import CorruptRecordError
from kafka.net import KafkaSSLTransport, KafkaTCPTransport
from kafka.record.default_records import DefaultRecordBatch
from kafka.record.util import decode_varint
from zstandard import ZstdDecompressor

MAX_RECORD_BYTES = 100_000_000
"""Decompressed. It is librdkafka's limit, and a broker's for a request."""
_WINDOW_BYTES = 1 << 20
_LENGTH_BYTES = 5


def position_of(consumer: KafkaConsumer, partition: TopicPartition) -> tuple[int, int]:
    """`position()` hides the leader epoch, which is what shows a truncation after a restart."""
    position = consumer._subscription.assignment[partition].position
    return position.offset, position.leader_epoch


def finish_joining(consumer: KafkaConsumer) -> None:
    """A leader that rejoins over new metadata forgets why as soon as it has assigned.

    If a poll ends just then, it never finishes, and sends no more heartbeats or commits.
    """
    consumer._coordinator.request_rejoin()


def drop_unsent(producer: KafkaProducer) -> None:
    """`close()` begins with a flush, and leaves its threads running if that times out."""
    producer._sender.force_close()


@cache
def repair() -> None:
    """Mend the library's classes, since it offers no way to give it others."""
    DefaultRecordBatch.__iter__ = _records
    for transport in (KafkaTCPTransport, KafkaSSLTransport):

        def receive(self: Any, original: Any = transport._sock_recv) -> tuple[bytes, Any]:
            """The library drops the bytes that arrive together with a disconnect.

            A broker that refuses a login says why and hangs up at once, so wrong credentials would
            look like a network fault. The next read meets the disconnect again.
            """
            data, error = original(self)
            return data, None if data else error

        transport._sock_recv = receive


def _records(batch: Any) -> Iterator[Any]:
    """The library's parser, on a window of the batch.

    By itself it decompresses a batch whole, though a megabyte of zstd can hold gigabytes, and
    gives up on one in which a header's name is not UTF-8.
    """
    try:
        stream = _decompressing(batch)
        for _ in range(batch.records_count):
            if stream:
                _fill(batch, stream, _LENGTH_BYTES)
                _fill(batch, stream, _LENGTH_BYTES + decode_varint(batch._buffer, batch._pos)[0])
            try:
                yield batch._read_msg()
            except UnicodeDecodeError:
                batch._buffer = _AnyText(batch._buffer)
                yield batch._read_msg()
        if batch._pos < len(batch._buffer) or (stream and stream.read(1)):
            raise ValueError("bytes follow its last record")
    except MemoryError:
        raise
    except Exception as error:  # each codec has errors of its own
        raise CorruptRecordError(str(error) or type(error).__name__) from None


def _decompressing(batch: Any) -> Any:
    streams: dict[int, Any] = {
        batch.CODEC_GZIP: gzip.open,
        batch.CODEC_LZ4: lz4.frame.open,
        batch.CODEC_ZSTD: lambda body: ZstdDecompressor().stream_reader(
            body, read_across_frames=True
        ),
    }
    if batch.compression_type not in streams:  # snappy expands about 20 times at most
        return batch._maybe_uncompress()
    body, batch._buffer, batch._pos = batch._buffer[batch._pos :], bytearray(), 0
    return streams[batch.compression_type](BytesIO(body))


def _fill(batch: Any, stream: Any, size: int) -> None:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a message is over {MAX_RECORD_BYTES:,} bytes long")
    if batch._pos + size > len(batch._buffer):
        del batch._buffer[: batch._pos]
        batch._buffer += stream.read(max(size, _WINDOW_BYTES))
        batch._pos = 0


class _AnyText(bytearray):
    def __getitem__(self, at: Any) -> Any:
        part = super().__getitem__(at)
        return _AnyText(part) if isinstance(at, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)
