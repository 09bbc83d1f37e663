"""Messages of the vectors topic."""

import json

import msgspec
import numpy as np
import pytest

from oml.clock import SYSTEM
from oml.config.settings import Settings
from oml.events.vectors import VectorReader

VECTOR = [0.0, 1.5, -2.0]
RAW = np.array(VECTOR, "<f4").tobytes()


def reader(**settings):
    return VectorReader("items", Settings(**settings), SYSTEM)


def text(value):
    return json.dumps(value).encode()


@pytest.mark.parametrize(
    "value",
    [
        text(VECTOR),
        text({"sku": "a", "embedding": VECTOR, "tags": ["new"]}),
        text({"vector": VECTOR, "sizes": [38, 39]}),
        text({"schema": {}, "payload": {"features": "[0,1.5,-2]"}}),
        text({"type": 1, "values": VECTOR}),
        msgspec.msgpack.encode(VECTOR),
        msgspec.msgpack.encode({"vector": RAW}),
        RAW,
    ],
)
def test_each_form_gives_the_same_vector(value):
    name, vector = reader().read(b"7.0", value)
    assert (name, vector.tolist(), vector.dtype) == ("7", VECTOR, np.float32)


def test_a_field_names_the_vector_and_a_tombstone_deletes():
    own = reader(field=("vector=after.image",), vector_type="float64")
    assert own.read(b"a", text({"after": {"image": [0.1], "text": [2]}}))[1].tolist() == [0.1]
    assert own.read(b"a", None) == ("a", None)


def test_raw_vectors_that_begin_with_a_zero_are_not_asked_of_the_registry():
    own = reader(schema_registry="http://127.0.0.1:1")
    own.look_up([RAW, np.ones(3, "<f4").tobytes()[::-1]])
    assert own.read(b"a", RAW)[1].tolist() == VECTOR


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        (None, text(VECTOR), "missing_key"),
        (b"\xff", text(VECTOR), "bad_key"),
        (b"a", b"not json", "malformed"),
        (b"a", text({"title": "Hat"}), "missing_field"),
        (b"a", text({"text": [1], "image": [2]}), "missing_field"),
        (b"a", text({"vector": None}), "missing_field"),
        (b"a", text(["red"]), "wrong_type"),
        (b"a", text("red"), "wrong_type"),
        (b"a", text([]), "wrong_length"),
        (b"a", RAW[:-1], "wrong_length"),
        (b"a", b"[1, NaN]", "not_finite"),
        (b"a", text([1e300]), "not_finite"),
        (b"a", text([1e30]), "out_of_range"),
    ],
)
def test_a_bad_record_has_its_reason(key, value, reason):
    assert reader().read(key, value)[1].reason == reason
