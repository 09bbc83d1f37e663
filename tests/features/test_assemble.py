"""From events with raw records to rows: categories, missing values, and features that change."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oml.config.settings import Settings
from oml.events.clicks import Clicks
from oml.features.assemble import Assembler
from oml.records.encoder import Encoder
from oml.records.encoding import Encoding
from oml.records.watch import MOST_ADDED
from tests.events.reading import decode


def point(**record):
    return {"x": record, "label": "a"}


def pair(x, y, d=1.0):
    return {"x": x, "y": y, "d": d}


def prepared(assembler, events):
    return assembler.prepare(Clicks().settle(decode(*events), None))[0]


def assembled(events, start=None, cuts=(), **settings):
    """The encoder, a row for each valid event's x, and the faults."""
    assembler = Assembler(Settings(**settings), start)
    encoder, rows, faults = assembler.first(prepared(assembler, events[:1])), [], {}
    for begin, end in zip([0, *cuts], [*cuts, len(events)], strict=True):
        batch = prepared(assembler, events[begin:end])
        found = batch.faults()
        rows += [row for run in assembler.feedback(batch, encoder, found) for row in run.x]
        faults |= {begin + index: fault for index, fault in found.items()}
        state = encoder.state()
        sample = {"sample": state.pop("sample")} if "sample" in state else {}
        encoder = Encoder.from_state(json.loads(json.dumps(state)) | sample)
    return encoder, [row.tolist() for row in rows], faults


@pytest.mark.parametrize(("step", "warnings"), [(1, 0), (0.37, 1)])
def test_a_continuous_label_is_pointed_out_once(caplog, step, warnings):
    assembled([{"x": {"a": 1.0}, "label": at * step} for at in range(60)], cuts=range(1, 60))
    assert caplog.text.count("look like measurements") == warnings


def test_a_word_among_numbers_is_rejected_by_name_and_changes_nothing():
    events = [point(mass=1.0, soil="clay"), point(mass="heavy", soil="clay")]
    encoder, _, faults = assembled(events)
    assert (list(faults), faults[1].reason) == ([1], "wrong_type")
    assert "x has text in the feature 'mass', which holds numbers. If it" in faults[1].detail
    assert encoder.dim == 1


def test_ids_and_free_text_are_left_out_with_a_line(caplog):
    events = [
        point(mass=1.0, PassengerId=float(i), user_id=3.0, name=f"n{i}", note="so " * 50, paid=1.0)
        for i in range(60)
    ]
    encoding = assembled(events)[0].encoding
    assert encoding.features == encoding.columns == ("mass", "paid")
    for name in ("PassengerId", "user_id", "name", "note"):
        assert caplog.text.count(f"{name!r} looks like an id or free text") == 1


def test_features_that_the_user_names_are_used_in_that_order():
    names = ("soil", "shop_id")
    events = [point(shop_id=4.0, soil="clay")]
    encoder, rows, _ = assembled(events, Encoding.plain(2, names), features=names)
    assert (encoder.encoding.columns, rows) == (names, [[1, 4]])


def test_a_changed_feature_is_rejected_with_the_setting_that_allows_it():
    old, new = {"a": 1.0, "b": 2.0}, {"a": 5.0, "c": 7.0}
    events = [pair(old, old), pair(old, old | {"c": 1.0}), pair({"a": 1.0}, old), pair(new, new)]
    faults = assembled(events)[2]
    assert [f.reason for f in faults.values()][:2] == ["unknown_feature", "missing_feature"]
    assert faults[1].detail.startswith("y has the unknown feature 'c'. --allow-feature-changes")
    encoder, rows, faults = assembled(events, allow_feature_changes=True)
    assert (encoder.encoding.features, faults, rows[-1]) == (("a", "b", "c"), {}, [5, 2, 7])


def test_features_cannot_join_without_end():
    events = [point(**{f"f{i}": 1.0}) for i in range(MOST_ADDED + 3)]
    encoder, _, faults = assembled(events, allow_feature_changes=True)
    assert encoder.dim == 1 + MOST_ADDED
    assert [fault.reason for fault in faults.values()] == ["too_wide"] * 2


@pytest.mark.parametrize(
    ("event", "reason", "words"),
    [
        (pair([1.0, 2.0], [1.0]), "wrong_length", "y has 1 features, not 2"),
        (pair([1.0, np.nan], [1.0, 2.0]), "not_finite", "x holds NaN or infinity in feature 1"),
        (pair([1.0, 2.0], [1e21, 2.0]), "out_of_range", "y has too large a number in feature 0"),
        (pair([1.0, 2.0], [1.0, 2.0], -1.0), "negative_target", "call it score"),
        (pair([1.0, 2.0], [1.0, 2.0], 1e41), "out_of_range", "d is beyond the limit of 1e+40"),
        (pair({"a": 1.0}, [1.0, 2.0]), "wrong_type", "this model takes arrays"),
        (pair("item-1", [1.0, 2.0]), "wrong_type", "ids need --vectors"),
        ({"x": [1, 2], "y": [1, 2], "score": np.inf}, "not_finite", "score"),
        ({"x": [1, 2], "near": [1, 2], "far": [1]}, "wrong_length", "far has"),
        ({"x": [1, 2], "shown": [[1, 2], [1]], "clicked": []}, "wrong_length", "shown[1] has"),
    ],
)
def test_a_bad_event_is_named_and_costs_no_neighbour(event, reason, words):
    good = [pair([float(i), 0.0], [0.0, 0.0]) for i in range(3)]
    _, rows, faults = assembled([good[0], event, *good[1:]])
    assert (list(faults), faults[1].reason) == ([1], reason)
    assert words in faults[1].detail
    assert rows == [[0, 0], [1, 0], [2, 0]]


def test_every_kind_keeps_its_points_and_only_d_is_squared():
    a, b, c = [1.0], [2.0], [3.0]
    events = [
        pair(a, b, 3.0),
        {"x": a, "near": b, "far": c},
        {"x": b, "shown": [a, b, c], "clicked": [0, 2]},
        {"x": c, "y": a, "score": -3},
    ]
    assembler = Assembler(Settings(plain_distances=True))
    (run,) = assembler.feedback(prepared(assembler, events), Encoder(1), {})
    assert run.others.ravel().tolist() == [2, 2, 3, 1, 2, 3, 1]
    assert (run.value.tolist(), run.starts.tolist()) == ([9, 0, 0, -3], [0, 1, 3, 6, 7])
    assert np.flatnonzero(run.chosen).tolist() == [1, 3, 5]


VALUES = st.sampled_from([1.0, 2.0, 7.5, 1e30, np.nan, None, True, "3", "clay", "sand", ""])
NUMBERS = st.sampled_from([1.0, 2.0, 7.5, 9.0, 1e30, np.nan])
RECORDS = st.one_of(
    st.fixed_dictionaries({"a": NUMBERS, "b": NUMBERS}),
    st.fixed_dictionaries({"b": NUMBERS, "a": NUMBERS}),
    st.dictionaries(st.sampled_from("abc"), VALUES),
)


@given(st.lists(st.builds(pair, RECORDS, RECORDS), max_size=30), st.booleans(), st.data())
def test_cuts_and_restores_change_nothing(events, may_change, data):
    events = [pair({"a": 0.0, "b": 1.0}, {"a": 1.0, "b": 0.0}), *events]
    cuts = sorted(data.draw(st.sets(st.integers(0, len(events)))))
    whole, cut = (assembled(events, cuts=c, allow_feature_changes=may_change) for c in ((), cuts))
    assert whole[1:] == cut[1:]
    assert len(whole[1]) + len(whole[2]) == len(events)
    np.testing.assert_equal(whole[0].state(), cut[0].state())
