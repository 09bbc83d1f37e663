"""From bytes to batches: every message gives events or faults, and never costs its neighbours."""

import json
import struct
import sys
import tracemalloc

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.limits import MAX_DIM, MAX_TARGET, MAX_VALUE
from oml.events.batch import SKIPPED
from oml.events.clicks import Clicks
from oml.events.decode import MAX_EVENTS_PER_MESSAGE, own_bytes
from oml.events.faults import REASONS
from oml.events.keys import model_name
from oml.events.serialize import join, serialize
from oml.events.widths import misread
from oml.events.wire import MAX_NESTING
from oml.features.assemble import Assembler
from oml.records.encoder import Encoder
from tests.events.reading import decode, mapping, read, text

ARRAYS, NAMED = None, ("a", "b")
GOOD = {"x": [1, 2], "y": [0.5, 4], "d": 9}
GOOD_NAMED = {"x": {"a": 1, "b": 2}, "y": {"b": 4, "a": 0.5}, "d": 9}
pack = msgspec.msgpack.encode


def through(values, names=ARRAYS, **settings):
    """The feedback, and the reasons for the rest."""
    assembler = Assembler(Settings(**settings))
    batch, _ = assembler.prepare(decode(*values))
    faults = batch.faults()
    parts = [Feedback(np.zeros((0, 2)), np.zeros((0, 2)), np.zeros(0, np.int8), np.zeros(0))]
    parts += assembler.feedback(batch, Encoder(2, names), faults)
    return Feedback.join(parts), [fault.reason for fault in faults.values()]


def produced(value, form, **flags):
    """The message that `oml produce` makes of a line, and its key."""
    batch = Clicks().settle(decode(value, **flags), None)
    return serialize(batch, form, mapping(**flags), [value])[0], batch.column("key")[0]


@pytest.mark.parametrize("dump", [text, pack])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"x": [1]}, "wrong_length"),
        ({"y": []}, "wrong_length"),
        ({"x": "AAAAAAAAAAA="}, "wrong_type"),
        ({"x": [1, "two"]}, "wrong_type"),
        ({"x": [1, True]}, "wrong_type"),
        ({"x": [1, None]}, "wrong_type"),
        ({"x": [[1], [2]]}, "wrong_type"),
        ({"x": {"a": 1, "b": 2}}, "wrong_type"),
        ({"d": "nine"}, "wrong_type"),
        ({"d": None, "similar": 2}, "wrong_type"),
        ({"x": [1, float("nan")]}, "not_finite"),
        ({"d": float("inf")}, "not_finite"),
        ({"d": -1e-9}, "negative_target"),
        ({"d": None}, "no_target"),
        ({"d_t": 8}, "conflicting_target"),
        ({"y": [1, -2 * MAX_VALUE]}, "out_of_range"),
        ({"d": 2 * MAX_TARGET}, "out_of_range"),
    ],
)
def test_a_bad_event_is_named_and_its_neighbours_are_kept(dump, listed, change, reason):
    three = [GOOD, GOOD | change, GOOD]
    batch, reasons = through([dump(three)] if listed else list(map(dump, three)))
    assert reasons == [reason]
    assert batch.z.tolist() == [[0.5, -2]] * 2
    assert batch.value.tolist() == [9, 9]


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (b"{", "malformed"),
        (b"\xc1", "malformed"),
        (b'{"x": {"\xff": 1}, "y": {"a": 1}, "d": 1}', "malformed"),
        (text(GOOD) + b" trailing", "malformed"),
        (pack(GOOD)[:-1], "malformed"),
        (b"\xdd\x7f\xff\xff\xff", "malformed"),
        (b"null", "wrong_type"),
        (b"{}", "missing_field"),
        (b'{"x": [1e999, 1], "y": [1, 1], "d": 1}', "not_finite"),
        (b'{"note":' + b"[" * 200_000, "too_deep"),
        (b"\x81\xa1n" + b"\x91" * 200_000, "too_deep"),
        (b" " * (1 << 20) + b"{}", "too_large"),
        (text([{}] * (MAX_EVENTS_PER_MESSAGE + 1)), "too_large"),
        (pack(GOOD | {"x": b"1234567"}), "wrong_length"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_bytes(value, reason):
    assert through([value])[1] == [reason]


@pytest.mark.parametrize(
    ("x", "reason"),
    [({"a": 1}, "missing_feature"), ({"a": 1, "c": 2}, "unknown_feature"), ([1, 2], "wrong_type")],
)
def test_named_features_must_match_in_any_order(x, reason):
    batch, reasons = through([text(GOOD_NAMED | {"x": x}), text(GOOD_NAMED)], NAMED)
    assert (reasons, batch.z.tolist()) == ([reason], [[0.5, -2]])


def test_every_accepted_spelling_gives_the_same_event():
    nested = []
    for _ in range(MAX_NESTING):
        nested = [nested]
    values = [
        text(GOOD),
        pack(GOOD),
        text(GOOD_NAMED),
        b"\xef\xbb\xbf" + text(GOOD) + b"\r\n",
        pack(GOOD | {"x": struct.pack("<2f", 1, 2)}),
        text(GOOD | {"d": None, "d_t": 9}),
        text(GOOD | {"d_t": 9, "similar": True}),
        text(GOOD | {"other": float("nan"), "deep": nested}),
    ]
    batch, reasons = through(values, NAMED, features=NAMED)
    assert reasons == []
    assert batch.z.tolist() == [[0.5, -2]] * len(values)
    assert (set(batch.value), set(batch.kind)) == ({9}, {0})


def test_similar_events_and_plain_distances():
    values = [text(GOOD | {"d": None, "similar": flag}) for flag in (True, False)]
    batch, reasons = through([*values, text(GOOD), text(GOOD | {"d": -3})], plain_distances=True)
    assert (batch.kind.tolist(), batch.value[2], reasons) == ([1, -1, 0], 81, ["negative_target"])


def test_nothing_is_skipped_not_rejected():
    assert decode(None, b"", b" \r\n", b"[]", pack([])).kind.tolist() == [SKIPPED] * 5


@pytest.mark.parametrize(("dump", "load"), [(text, json.loads), (pack, msgspec.msgpack.decode)])
def test_a_letter_from_a_list_holds_only_its_own_event(dump, load):
    batch = decode(dump(GOOD), several := dump([GOOD, 7, GOOD_NAMED]), b"?")
    assert list(map(load, own_bytes(several))) == [GOOD, 7, GOOD_NAMED]
    assert (batch.record.tolist(), batch.element.tolist()) == ([0, 1, 1, 1, 2], [-1, 0, 1, 2, -1])


@pytest.mark.parametrize("dump", [json.dumps, msgspec.msgpack.encode])
def test_a_list_of_bare_numbers_is_one_fault(dump):
    value = dump([0.5] * 768)
    (fault,) = read(value.encode() if isinstance(value, str) else value)
    assert fault.reason == "wrong_type"


def test_any_depth_gives_an_event_or_a_fault():
    for depth in range(sys.getrecursionlimit() - 200, sys.getrecursionlimit()):
        value = b'[{"x": [1], "y": [2], "d": 1, "note": %s%s}]' % (b"[" * depth, b"]" * depth)
        assert through([value])[1] in (["wrong_length"], ["too_deep"])


def test_a_first_event_gives_its_shape_within_limits():
    def first(x):
        return Assembler(Settings()).first(decode({"x": x, "y": x, "d": 0}))

    assert first({"b": 1.0, "a": 1.0}).encoding.features == ("b", "a")
    assert first([0.0] * MAX_DIM).dim == MAX_DIM
    assert (first([0.0] * (MAX_DIM + 1)).reason, first([]).reason) == ("too_wide", "wrong_length")


@pytest.mark.parametrize("dim", [16, 384])
@pytest.mark.parametrize("scale", [0.05, 1, 100])
def test_raw_bytes_of_another_width_are_noticed(dim, scale):
    def guess(points):
        fault = misread(points.tobytes())
        return fault.detail.split()[7].strip(",") if fault else "float32"

    pairs = np.random.default_rng(dim).normal(size=(50, 2, dim)) * scale
    for width in ("float16", "float32", "float64"):
        assert {guess(pair.astype(width)) for pair in pairs} == {width}
    assert {guess(pair.astype("float32").astype("float64")) for pair in pairs} == {"float64"}
    assert {guess(pair.round().astype("float32")) for pair in pairs} == {"float32"}


def test_a_key_may_be_one_of_javas_numbers():
    assert model_name(struct.pack(">i", -7), "int") == "-7"
    assert model_name(struct.pack(">q", 2**40), "long") == str(2**40)
    assert model_name(struct.pack(">q", 7), "int").reason == "bad_key"
    assert "--key-format int" in model_name(struct.pack(">i", 7)).detail


def test_keys_are_text():
    assert model_name("../é".encode()) == "../é"
    reasons = [model_name(key).reason for key in (None, b"", b"\xff", b"k" * 257)]
    assert reasons == ["missing_key", "missing_key", "bad_key", "bad_key"]


@pytest.mark.parametrize("form", ["json", "msgpack", "msgpack-raw"])
def test_what_produce_encodes_decodes_again(form):
    batch, reasons = through([join([produced(text(GOOD), form)[0]] * 3, form)])
    assert (reasons, batch.z.tolist()) == ([], [[0.5, -2]] * 3)
    assert produced(b"{broken", form)[0] is None


@pytest.mark.parametrize("form", ["json", "msgpack", "msgpack-raw"])
@pytest.mark.parametrize(
    "record",
    [
        {"x": [1], "near": [2], "far": [3]},
        {"x": "q", "shown": ["a", "7"], "clicked": [1], "teams": ["base", "learned"]},
        {"x": "q", "near": ["a", "b"], "far": ["c"]},
        {"x": "q", "shown": ["a", [1.5]], "page": "p", "time": 1896098400},
        {"click": "a", "page": "p"},
        {"x": "q", "item": "a", "page": "p", "position": 3, "clicked": True},
        {"x": {"a": "b", "c": None}, "label": "oak"},
        {"x": [1], "y": [2], "score": -1},
        {"x": [1], "y": [2], "similar": False},
    ],
)
def test_produce_encodes_every_kind_with_its_key(record, form):
    keyed = record | {"shop": "north"}
    assert read(produced(text(keyed), form)[0], key="shop") == [record | {"key": b"north"}]
    value, key = produced(text({"in": keyed}), form, record_path="in", key="shop")
    assert (read(value), key) == ([record], b"north")


numbers = st.floats() | st.integers(-(2**63), 2**63 - 1)
anything = st.recursive(
    st.none() | st.booleans() | numbers | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abxyd"), inner),
    max_leaves=6,
)
points = st.lists(numbers, min_size=2, max_size=2) | anything
near_events = st.fixed_dictionaries({"x": points, "y": points}, optional={"d": numbers | anything})


@st.composite
def messages(draw):
    value = draw(st.sampled_from([text, pack]))(
        draw(near_events | st.lists(near_events, max_size=3))
    )
    at = draw(st.integers(0, len(value)))
    return draw(
        st.sampled_from([value, value[:at] + draw(st.binary(max_size=6)) + value[at + 1 :]])
    )


@settings(max_examples=400)
@given(st.lists(messages() | st.binary(max_size=40), max_size=4), st.sampled_from([ARRAYS, NAMED]))
def test_any_bytes_give_valid_events_or_faults_whatever_their_company(values, schema):
    batch, reasons = through(values, schema)
    assert set(reasons) <= set(REASONS)
    assert (np.abs(batch.z) <= 2 * MAX_VALUE).all()
    assert ((batch.value >= 0) & (batch.value <= MAX_TARGET)).all()
    alone = [through([value], schema)[0].z.tolist() for value in values]
    assert batch.z.tolist() == [row for rows in alone for row in rows]


@given(
    st.sampled_from([b"\xdd", b"\xdf", b"\xc6", b"\xdb", b"\xc9"]), st.integers(2**20, 2**32 - 1)
)
def test_a_claimed_length_allocates_nothing(marker, length):
    claim = marker + length.to_bytes(4, "big")
    tracemalloc.start()
    try:
        _, reasons = through([claim, b"\x81\xa1x" + claim, b"\x91" + claim, b"\x81\xa1n" + claim])
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
    assert len(reasons) == 4


@pytest.mark.parametrize("width", ["float16", "float32", "float64"])
def test_a_signalling_nan_in_raw_bytes_is_rejected_without_a_warning(width):
    infinity = np.full(2, np.inf, width)
    x = (infinity.view(f"u{infinity.itemsize}") + 1).tobytes()
    assembler, faults = Assembler(Settings()), {}
    for others in ([], [GOOD]):
        batch = decode(pack(GOOD | {"x": x}), *others, vector_type=width)
        assert sum(map(len, assembler.feedback(batch, Encoder(2), faults))) == len(others)
        assert faults[0].reason == "not_finite"
