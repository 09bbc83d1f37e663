"""A batch's events stay what they are, however it is cut, joined and saved."""

import sys

import numpy as np
import pytest

from oml.events.batch import Batch
from oml.events.clicks import Clicks
from oml.events.decode import Decoder
from tests.events.reading import LIMIT, decode, in_order, mapping, text

RECORDS = [
    {"x": [1, 2], "y": [3, 4], "d": 5},
    {"x": [1], "near": [2], "far": [3]},
    {"x": {"soil": "clay", "mass": None}, "label": "oak"},
    {"x": "q", "shown": ["a", [1.5], {"b": 2}], "clicked": [0, 2]},
    {"x": "r", "shown": ["b", "c"], "page": "p", "time": 7, "teams": ["base", "learned"]},
    {"click": "c", "page": "p"},
    {"x": [8], "item": "d", "page": "o", "position": 3, "clicked": True},
]


def test_any_selection_of_a_mixed_batch_keeps_its_events():
    rng = np.random.default_rng(0)
    sent = [(RECORDS[at], str(at % 3)) for at in rng.integers(len(RECORDS), size=60)]
    batch = Clicks().settle(decode(*(r | {"k": key} for r, key in sent), key="k"), None)
    wanted = [record | {"key": key.encode()} for record, key in sent]
    for _ in range(20):
        at, cut = rng.integers(60, size=rng.integers(12)), rng.integers(61)
        some = Batch.concat([batch[at], batch[cut:]])
        for same in (some, some.compact(), Batch.from_state(some.state())):
            assert in_order(same) == [wanted[each] for each in at] + wanted[cut:]
    for key, at, events in batch.by_key():
        assert in_order(events) == [each for each in wanted if each["key"] == key]
        assert events.record.tolist() == at.tolist()


def test_a_compact_batch_holds_only_its_own_numbers():
    few = decode(*[RECORDS[0]] * 100)[3:5].compact()
    assert [(block.shape, block.base) for block in few.x.blocks] == [((2, 2), None)]


@pytest.mark.parametrize(
    "record",
    [
        lambda n: {"x": [n, 2], "y": [3, 4], "similar": n % 2 == 0},
        lambda n: {"x": [n, 2], "label": "ab"[n % 2]},
        lambda n: {"a": n, "b": f"c{n}", "c": True, "label": n % 2},
        lambda n: {"x": f"q{n}", "shown": [f"i{n}", f"j{n}"], "clicked": [1][: n % 2]},
        lambda n: {"x": f"q{n}", "shown": [f"i{n}", f"j{n}"], "clicked": [f"j{n}"]},
        lambda n: {"x": n, "shown": [{"id": n}], "page": f"p{n}", "time": "2030-01-31T14:00:00Z"},
        lambda n: {"click": f"i{n}", "page": n, "time": 1896098400000 + n},
    ],
)
def test_ordinary_messages_take_no_python_call_each(record):
    decoder, calls = Decoder(mapping(ids=True), LIMIT), []
    values = [text(record(n)) for n in range(3000)]
    decoder.decode(values[:20])
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    try:
        batch = decoder.decode(values)
    finally:
        sys.setprofile(None)
    assert (len(batch), batch.faults()) == (3000, {})
    assert len(calls) < 3000, max(set(calls), key=calls.count)
