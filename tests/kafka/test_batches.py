"""kafka-python's parser of record batches as oml mends it, and finding a damaged batch."""

import tracemalloc
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.errors import CorruptRecordError
from kafka.record import MemoryRecords, MemoryRecordsBuilder

from oml.kafka.damage import damaged_batch
from oml.kafka.internals import repair

GZIP, LZ4, ZSTD = 1, 3, 4
data = st.none() | st.binary(max_size=200)
records = st.lists(st.tuples(data, data, st.integers(0, 2**45)), min_size=1, max_size=80)

repair()


def batch_of(some, codec=0, base=0):
    builder = MemoryRecordsBuilder(2, codec, 1 << 30)
    for key, value, stamp in some:
        builder.append(stamp, key, value, [("name", key)])
    builder.close()
    return base.to_bytes(8, "big") + bytes(builder.buffer())[8:]


def parsed(fetched):
    return ((r.key, r.value, r.timestamp) for batch in MemoryRecords(fetched) for r in batch)


def damage_in(fetched, offset=0):
    return damaged_batch(SimpleNamespace(error_code=0, records=fetched), offset)


@given(records, st.integers(0, 4), st.integers(1, 900))
def test_what_was_built_is_read_back_through_a_window_of_any_size(some, codec, window):
    with patch("oml.kafka.internals._WINDOW_BYTES", window):
        assert list(parsed(batch_of(some, codec))) == some
    assert damage_in(batch_of(some, codec)) is None


@pytest.mark.parametrize("codec", [GZIP, LZ4, ZSTD])
def test_a_batch_is_never_held_whole_and_a_message_has_a_limit(codec):
    fetched = batch_of([(None, bytes(200_000), 0)] * 150, codec)
    tracemalloc.start()
    assert sum(len(value) for _, value, _ in parsed(fetched)) == 30_000_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 << 20
    with (
        patch("oml.kafka.internals.MAX_RECORD_BYTES", 100_000),
        pytest.raises(CorruptRecordError, match="over 100,000 bytes"),
    ):
        next(parsed(fetched))


def test_only_the_damaged_batch_is_passed_even_if_it_claims_more_offsets():
    first, second = (batch_of([(None, b"good", 0)] * 3, base=base) for base in (10, 13))
    assert damage_in(first + second.replace(b"good", b"evil"), 10) is None
    assert damage_in(first.replace(b"good", b"evil"), 11) == (13, "its checksum is wrong")
    assert damage_in(first[:23] + b"\x01" + first[24:] + second, 10)[0] == 13


@given(records, st.integers(0, 4), st.data())
def test_damage_is_noticed_and_the_way_on_lies_ahead(some, codec, draw):
    damaged = bytearray(batch_of(some, codec))
    damaged[draw.draw(st.integers(17, len(damaged) - 1))] ^= draw.draw(st.integers(1, 255))
    assert damage_in(bytes(damaged))[0] > 0


@given(records, st.integers(0, 4), st.data())
def test_without_checksums_damage_still_raises_nothing_else(some, codec, draw):
    damaged = bytearray(batch_of(some, codec))
    damaged[draw.draw(st.integers(57, len(damaged) - 1))] ^= draw.draw(st.integers(1, 255))
    try:
        assert len(list(parsed(bytes(damaged)))) == len(some)
    except CorruptRecordError as error:
        assert error.args[0]
