"""The fast path changes the speed and nothing else."""

import json
import struct
from decimal import Decimal
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.events.reading import in_order, mapping, reasons, text
from tools.fuzz import CountedPatterns, Fuzzer, careful_decoder, decoder_with

PAIR = {"x": [1.5, 2], "y": [3, 4], "d": 5}


def both(values, **flags):
    """What the messages give, and how many took the fast path."""
    patterns = CountedPatterns(mapping(**flags))
    found = in_order(decoder_with(patterns).decode(values))
    assert found == in_order(careful_decoder(mapping(**flags)).decode(values))
    return found, patterns.count


@pytest.mark.parametrize(
    ("record", "flags"),
    [
        (lambda n: {"x": [n, 2], "y": [3, n / 7], "d": n * 1e-9}, {}),
        (lambda n: {"d": n, "y": {"b": 1, "a": n}, "x": {"a": -n, "b": 2}}, {}),
        (lambda n: {"x": [n], "y": [1], "similar": n % 2 == 0, "at": f"day\t{n}"}, {}),
        (lambda n: {"x": [str(n)], "near": [1], "far": [2], "n": [None, n, "é"][n % 2]}, {}),
        (lambda n: {"schema": {}, "payload": {"x_a": n, "y_a": 1, "score": -n, "t": n << 56}}, {}),
        (
            lambda n: {"after": {"p": {"a": n, "b": 1}, "q": {"a": 2, "b": 3}, "c": n, "k": n % 3}},
            {"record_path": "after", "x": "p.b,p.a", "y": "q.b,q.a", "d": "c", "key": "k"},
        ),
    ],
)
def test_ordinary_streams_go_straight_to_arrays(record, flags):
    found, fast = both([text(record(n)) for n in range(50)], **flags)
    assert (reasons(found), fast) == ([None] * 50, 50)
    assert both([text([record(n) for n in range(50)])], **flags) == (found, 50)


@pytest.mark.parametrize(
    ("bad", "wanted"),
    [
        ([b'{"x": [1.5, 2], "y": [3', b'4], "d": 5}'], ["malformed"] * 2),
        ([text(PAIR) + b"," + text(PAIR)], ["malformed"]),
        ([text(PAIR) + b"\0" + text(PAIR)], ["malformed"]),
        ([b'{"x": [[1.5], 2], "y": [3, 4], "d": 5}'], ["wrong_type"]),
        (
            [b'{"x": [[1.5, 2], "y": [3, 4], "d": 5}', b'{"x": [1.5, 2]], "y": [3, 4], "d": 5}'],
            ["malformed"] * 2,
        ),
        ([b'{"x": [1.5 2], "y": [3,, 4], "d": 5}'], ["malformed"]),
        ([b'{"x": [1.5, 2], "y": [3, 4], "d": 5,6}'], ["malformed"]),
        ([b'{"x": [true, 2], "y": [3, 4], "d": 5}'], ["wrong_type"]),
        ([b'{"x": [01, 2], "y": [3, 4], "d": 5}'], ["malformed"]),
        ([b'{"x": [1.5, 2], "y": [3, 4], "d": 5, "d": -1}'], [None]),
        ([b'{"x": [%d, 2], "y": [3, 4], "d": 1e300}' % 2**70], [None]),
        ([b'{"x": [1.5], "y": [2, 3, 4], "d": 5}'], [None]),
    ],
)
def test_a_message_that_differs_neither_joins_nor_shifts_its_neighbours(bad, wanted):
    found, fast = both([text(PAIR)] * 2 + bad + [text(PAIR)] * 2)
    assert (reasons(found[2:-2]), found[:2], found[-2:]) == (wanted, [PAIR] * 2, [PAIR] * 2)
    assert fast >= 4


def test_no_byte_in_any_place_is_read_otherwise_than_on_the_careful_path():
    good = b'{"x":[1.5, -2e3],"y":["3",4],"d":5 ,"a":"b\\n","t":true,"k":7}'
    values = [good]
    for at, byte, kept in product(range(len(good)), range(256), (0, 1)):
        values.append(good[:at] + bytes([byte]) + good[at + kept :])
    assert both(values, key="k")[1] > 500


def test_a_stream_of_very_long_numbers_is_read_all_the_same():
    records = [PAIR | {"d": 2**70, "id": 2**70 + n} for n in range(20)]
    assert both(list(map(text, records)))[0] == [PAIR | {"d": 2**70}] * 20


numbers = st.from_regex(
    r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,3})?", fullmatch=True
)


@given(st.lists(numbers | st.floats(allow_nan=False, allow_infinity=False).map(repr), max_size=20))
def test_numbers_are_rounded_as_python_rounds_them(spelled):
    values = [b'{"x": [%b], "y": [0], "d": 1}' % each.encode() for each in ["1", *spelled]]
    found = [struct.pack("d", each["x"][0] + 0.0) for each in both(values)[0][1:]]
    assert found == [struct.pack("d", float(json.loads(each)) + 0.0) for each in spelled]


def test_the_fast_path_rounds_every_float_and_every_tie_as_python_does():
    rng = np.random.default_rng(0)
    floats = (rng.normal(size=4000) * 10.0 ** rng.integers(-270, 270, 4000)).tolist()
    floats += (rng.normal(size=4000) * 10.0 ** rng.integers(-4, 16, 4000)).tolist()
    ties = [Decimal(f) + Decimal(np.spacing(f)) / 2 for f in 2.0 ** rng.uniform(50, 63, 2000)]
    near_ties = [f"{Decimal(f) + Decimal(np.spacing(f)) / 2:.18e}" for f in floats]
    spelled = [*map(repr, floats), *near_ties, *map(str, ties), *(f"{f:.5G}" for f in floats)]
    spelled += ["0", "-0.0", "0e0", "9" * 19, "0.0000" + "9" * 19, "9007199254740993", "1E+23"]
    values = [b'{"x": [%b], "y": [0], "d": 1}' % each.encode() for each in spelled]
    patterns = CountedPatterns(mapping())
    found = np.array(decoder_with(patterns).decode(values).x.tolist())
    assert (found.tobytes(), patterns.count) == (
        np.array(list(map(float, spelled))).tobytes(),
        len(spelled),
    )


def test_damaged_messages_give_what_they_give_alone_on_the_careful_path():
    fuzzer = Fuzzer()
    for seed in range(200):
        fuzzer.run(seed)
    assert fuzzer.fast > fuzzer.messages / 10
