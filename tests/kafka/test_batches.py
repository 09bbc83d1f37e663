"""Taking batches apart, beside kafka-python's own parser."""

from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka.record import MemoryRecordsBuilder

from oml.kafka.batches import runs_of, split
from oml.kafka.cluster import Partition
from oml.kafka.reader import Unreadable

SNAPPY = 2
data = st.none() | st.binary(max_size=200)
records = st.lists(st.tuples(data, data, st.integers(0, 2**45)), min_size=1, max_size=80)


def batch_of(some, form=2, codec=0):
    builder = MemoryRecordsBuilder(form, codec, 1 << 30)
    for key, value, stamp in some:
        builder.append(stamp, key, value, [("name", value)] if form == 2 else [])
    builder.close()
    return bytes(builder.buffer())


def runs_in(fetched, offset=0, check_crcs=True, longest=1 << 20):
    return runs_of(Partition("t", 0), offset, split(fetched), (), check_crcs, longest)


def parsed(*arguments, **options):
    runs = runs_in(*arguments, **options)
    return [each for run in runs for each in zip(run.offsets, run.keys, run.values, strict=True)]


@given(records, st.sampled_from([(0, 0), (1, 0), *((2, c) for c in range(5))]), st.integers(0, 80))
def test_what_was_built_is_read_back_from_any_offset(some, kind, offset):
    expected = [(index, key, value) for index, (key, value, _) in enumerate(some)]
    assert parsed(batch_of(some, *kind), offset) == expected[offset:]


def at_offset(base, batch):
    return base.to_bytes(8, "big") + batch[8:]


@given(st.lists(st.tuples(records, st.integers(0, 4)), max_size=4), st.integers(1, 900))
def test_batches_are_read_together_in_pieces_that_end_anywhere(batches, piece):
    fetched, expected = b"", []
    for base, (some, codec) in zip(range(0, 400, 100), batches, strict=False):
        fetched += at_offset(base, batch_of(some, 2, codec))
        expected += [(at, key, value) for at, (key, value, _) in enumerate(some, base)]
    with (
        patch("oml.kafka.records.PIECE_BYTES", piece),
        patch("oml.kafka.batches._CHUNK_BYTES", 7),
    ):
        assert parsed(fetched, 3) == [each for each in expected if each[0] >= 3]


def test_what_lies_before_a_damaged_batch_is_read_and_only_that_batch_is_passed():
    good = batch_of([(None, b"good", 0)])
    runs = runs_in(good + at_offset(1, good.replace(b"good", b"evil")) + at_offset(2, good))
    assert next(runs).values == [b"good"]
    with pytest.raises(Unreadable) as caught:
        next(runs)
    assert caught.value.next_offset == 2


@pytest.mark.parametrize("codec", range(5))
def test_of_a_value_over_the_limit_only_the_beginning_is_held(codec):
    long = b"long" * (4 << 20)
    some = [(b"a", b"before", 0), (b"b", long, 0), (b"c", b"after", 0), (None, long, 0)]
    found = parsed(batch_of(some, 2, codec))
    assert [(at, key) for at, key, _ in found] == list(enumerate([b"a", b"b", b"c", None]))
    assert [value for _, _, value in found[::2]] == [b"before", b"after"]
    for _, _, value in found[1::2]:
        assert long.startswith(value)
        assert len(value) > 1 << 20
        assert len(value) < 8 << 20 or codec == SNAPPY  # which arrives whole


@given(records, st.data())
def test_a_batch_that_the_broker_cut_short_is_left_for_the_next_fetch(some, draw):
    whole = batch_of(some)
    assert len(split(whole + whole[: draw.draw(st.integers(0, len(whole) - 1))])) == 1


@given(records, st.integers(0, 4), st.data())
def test_damage_is_noticed_and_the_way_on_lies_ahead(some, codec, draw):
    damaged = bytearray(batch_of(some, 2, codec))
    damaged[draw.draw(st.integers(17, len(damaged) - 1))] ^= draw.draw(st.integers(1, 255))
    with pytest.raises(Unreadable) as caught:
        parsed(bytes(damaged))
    assert caught.value.next_offset > 0


@given(records, st.data())
def test_without_checksums_damage_still_raises_nothing_else(some, draw):
    damaged = bytearray(batch_of(some))
    damaged[draw.draw(st.integers(57, len(damaged) - 1))] ^= draw.draw(st.integers(1, 255))
    with suppress(Unreadable):
        assert len(parsed(bytes(damaged), check_crcs=False)) <= len(some)
