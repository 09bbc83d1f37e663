"""The snapshot reader gives what was written or a clean rejection, whatever the bytes."""

import io
import json
import tracemalloc
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.migrations.runner import OtherVersion
from oml.storage.snapshot import FORMAT, DamagedSnapshot, encode_snapshot, read_snapshot

BODY = {
    "matrix": np.arange(6.0).reshape(2, 3).T,
    "deep": {"kinds": np.array([1, -1], np.int8), "none": np.empty((0, 3)), "count": 2**70},
    "text": "é\n",
}


def written():
    return encode_snapshot({"records": 3}, BODY)


def assert_whole_or_rejected(data):
    try:
        found = read_snapshot(io.BytesIO(data))
    except DamagedSnapshot:
        return
    np.testing.assert_equal(found, ({"format": FORMAT, "records": 3}, BODY))


def archive(header, body, arrays=b"", compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as members:
        members.writestr("header.json", json.dumps(header))
        members.writestr("body.json", json.dumps(body))
        members.writestr("arrays.bin", arrays)
    return file


def test_a_tree_comes_back_with_its_types():
    _, body = read_snapshot(io.BytesIO(written()))
    np.testing.assert_equal(body, BODY)
    assert body["deep"]["kinds"].dtype == np.int8
    assert body["matrix"].flags.writeable


def test_no_flipped_bit_changes_what_is_read():
    data = written()
    for bit in range(8 * len(data)):
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        assert_whole_or_rejected(bytes(flipped))


def test_every_truncation_is_rejected():
    data = written()
    for length in range(len(data)):
        with pytest.raises(DamagedSnapshot):
            read_snapshot(io.BytesIO(data[:length]))


@settings(max_examples=500)
@given(st.integers(0, 700), st.integers(0, 700), st.binary(max_size=30))
def test_any_splice_is_rejected_or_harmless(start, length, insert):
    data = written()
    assert_whole_or_rejected(data[:start] + insert + data[start + length :])


sizes = st.integers(-2, 4) | st.integers(2**30, 2**70) | st.floats() | st.none()


@settings(max_examples=300)
@given(st.sampled_from(["<f8", "|O", "<U9", 3]), st.lists(sizes, max_size=3) | sizes, sizes)
def test_an_array_cannot_claim_more_memory_than_the_file_has(dtype, shape, offset):
    file = archive({"format": 1}, {"a": [{"$array": [dtype, shape, offset]}] * 50}, bytes(64))
    tracemalloc.start()
    try:
        assert sum(array.nbytes for array in read_snapshot(file)[1]["a"]) <= 64
    except DamagedSnapshot:
        pass
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 1 << 20


def test_a_compressed_member_is_not_inflated():
    with pytest.raises(DamagedSnapshot, match="compressed"):
        read_snapshot(archive({"format": 1}, {}, bytes(1 << 22), zipfile.ZIP_DEFLATED))


def test_a_newer_format_is_not_mistaken_for_damage():
    with pytest.raises(OtherVersion, match="Upgrade"):
        read_snapshot(archive({"format": FORMAT + 1}, {}))
