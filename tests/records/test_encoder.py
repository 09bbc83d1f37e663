"""From raw records to rows, whichever way they come and however the stream is cut."""

import datetime
import json
import pickle
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.records.encoder import Encoder, FixedEncoder
from oml.records.table import Records
from oml.records.values import MISSING, Category
from oml.records.watch import MOST_ADDED, MOST_CATEGORIES

FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}


def restored(encoder):
    state = encoder.state()
    sample = {"sample": state.pop("sample")}
    return Encoder.from_state(json.loads(json.dumps(state)) | sample)


def learned(points, names=None, cuts=(), each=1, may_change=False):
    """The encoder, each valid point's row, and the misfits. An event has `each` points."""
    records = points if isinstance(points, Records) else Records.of_dicts(points)
    encoder, rows, misfits = Encoder.first(records[:each], names), [], {}
    for begin, end in zip([0, *cuts], [*cuts, len(records) // each], strict=True):
        starts = each * np.arange(end - begin + 1)
        runs, found = encoder.learn(records[each * begin : each * end], starts, may_change)
        rows += [row for run in runs for row in run.rows.tolist()]
        misfits |= {begin + event: (at, why.reason, str(why)) for event, (at, why) in found.items()}
        encoder = restored(encoder)
    return encoder, rows, misfits


def row(encoder, **record):
    rows, misfits = encoder.encoding.encode(Records.of_dicts([record]))
    assert not misfits
    return rows[0].tolist()


def test_categories_flags_and_gaps_become_numbers():
    encoder, rows, misfits = learned(
        [
            {"soil": "clay", "wet": True, "mass": 10.0},
            {"soil": "clay", "wet": False, "mass": "30"},
            {"soil": "sand", "wet": None, "mass": 20.0},
            {"soil": "sand", "wet": True, "mass": None},
            {"soil": None, "wet": "True", "mass": float("nan")},
        ]
    )
    assert not misfits
    assert encoder.encoding.features == ("wet", "mass", "soil=clay", "soil=sand")
    assert encoder.encoding.columns_of_features == ("wet", "mass", "soil", "soil")
    assert rows == [[1, 10], [0, 30, 1], [0, 20, 0], [1, 20, 0, 1], [1, 20, 0, 0]]
    assert row(encoder, soil="moon", wet=0, mass="NA") == [0, 20, 0, 0]


@pytest.mark.parametrize("gap", [*sorted(MISSING), "#N/A", None, np.nan, pd.NA, pd.NaT])
def test_a_gap_is_the_same_in_learning_and_in_queries(gap):
    first = [{"mass": 7.0, "soil": "clay"}] * 3
    encoder, rows, misfits = learned([*first, *[{"mass": gap, "soil": gap}] * 3])
    assert (rows[-1], misfits) == ([7, 0], {})
    assert row(encoder, mass=gap, soil=gap) == [7, 0]


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_either_unicode_form_is_one_name_and_one_category(forms):
    taught, asked = (
        {unicodedata.normalize(form, "région"): unicodedata.normalize(form, "Orléans")}
        for form in forms
    )
    encoder, rows, misfits = learned([taught, asked, asked, taught])
    assert (encoder.dim, rows, misfits) == (1, [[1]] * 4, {})
    assert row(encoder, **asked) == [1]


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("column", ["a", "soil", "b"])
def test_a_gap_in_the_first_row_leaves_the_order_as_it_is(kind, column):
    frame = pd.DataFrame({"a": np.arange(9.0), "soil": "clay", "b": np.arange(9), "c": 1.0})
    frame[column] = frame[column].mask(frame.index == 0)
    encoder, rows, _ = learned(Records.of_frame(FRAMES[kind](frame)))
    assert encoder.encoding.features == ("a", "b", "c", "soil=clay")
    assert rows[-1] == [8, 8, 1, 1]


def test_a_place_that_was_kept_goes_to_whatever_comes():
    points = [{"a": None, "b": None, "c": 1}, {"a": "x", "b": 5, "c": 1}]
    encoder, rows, _ = learned([*points, points[0]])
    assert (encoder.encoding.features, rows[1:]) == (("a=x", "b", "c"), [[1, 5, 1], [0, 5, 1]])


def test_a_gap_in_the_first_pair_makes_no_difference():
    assert learned([{"a": None}, {"a": 1e6}], each=2)[1] == [[1e6], [1e6]]


@pytest.mark.parametrize("names", [None, ("mass", "a")])
@pytest.mark.parametrize("early", [1, 2, 500])
@pytest.mark.parametrize("typed", [float, str])
def test_early_words_do_not_cost_a_column_its_numbers(names, early, typed):
    masses = [*["unknown"] * early, *map(typed, range(100, 300)), "unknown", 7]
    encoder, rows, misfits = learned([{"mass": mass, "a": 1.0} for mass in masses], names)
    place = encoder.encoding.features.index("mass")
    assert not misfits
    assert encoder.encoding.columns == (names or ("a", "mass"))
    assert [each[place] for each in rows[early + 2 : -2]] == list(range(102, 300))
    assert rows[-1][place] == 7


def test_an_early_number_does_not_cost_a_column_its_words():
    grades = ["1", *"ABC" * 20]
    encoder, _, misfits = learned([{"grade": grade} for grade in grades])
    assert encoder.encoding.categories["grade"].keys() == set("ABC")
    assert max(misfits) < 10


def test_a_slip_that_lasts_is_refused_for_as_long():
    points = [{"mass": 1.0}] * 20 + [{"mass": f"{i} kg"} for i in range(200)]
    assert len(learned(points)[2]) == 200


@pytest.mark.parametrize("names", [None, ("shop", "a")])
@pytest.mark.parametrize("before", [0, 400, 3000])
def test_categories_that_come_in_turn_all_get_in(names, before):
    shops = [*(f"once{i}" for i in range(before)), *(f"s{i % 60}" for i in range(1500 + before))]
    encoding = learned([{"shop": shop, "a": 1.0} for shop in shops], names)[0].encoding
    assert encoding.categories["shop"].keys() >= {f"s{i}" for i in range(60)}
    assert not encoding.left_out


def test_the_encoding_stays_bounded_and_keeps_what_is_common():
    rng = np.random.default_rng(0)
    cities, codes = rng.zipf(1.5, 6000), rng.integers(3000, size=6000)
    points = [{"city": f"c{a}", "code": f"z{b}"} for a, b in zip(cities, codes, strict=True)]
    encoder = learned(points)[0]
    assert encoder.encoding.left_out == ("code",)
    assert {f"c{i}" for i in range(1, 8)} <= encoder.encoding.categories["city"].keys()
    assert encoder.dim <= MOST_CATEGORIES + 3
    assert len(repr(encoder.state()["tallies"])) < 8000


def test_features_cannot_join_without_end():
    encoder, _, misfits = learned([{f"f{i}": 1.0} for i in range(MOST_ADDED + 3)], may_change=True)
    assert encoder.dim == 1 + MOST_ADDED
    assert [reason for _, reason, _ in misfits.values()] == ["too_wide"] * 2


def test_a_declared_category_may_spell_a_number():
    points = [{"a": 1.0, "grade": Category(text)} for text in ("1", "1", "3+", "3+")]
    encoder = learned([*points, {"a": 1.0, "grade": 2}])[0]
    assert encoder.encoding.features == ("a", "grade=1", "grade=3+")
    assert row(encoder, a=0, grade=1.0) == [0, 1, 0]


@pytest.mark.parametrize("kind", ["pandas", "arrow"])
def test_whole_numbers_in_a_categorical_column_are_categories(kind):
    frame = pd.DataFrame({"a": 1.0, "zone": pd.Categorical([10, 20, None, 10, 20])})
    encoder = learned(Records.of_frame(FRAMES[kind](frame)))[0]
    assert encoder.encoding.features == ("a", "zone=10", "zone=20")
    assert row(encoder, a=1, zone=20) == [1, 0, 1]


DAYS = [datetime.datetime(2030, 1, 1) + datetime.timedelta(i // 20) for i in range(100)]
TIMES = {
    "when": DAYS,
    "iso": [day.isoformat() for day in DAYS],
    "day": [f"{day:%d/%m/%Y}" for day in DAYS],
    "ms": [day.timestamp() * 1000 for day in DAYS],
    "created_at": [int(day.timestamp()) for day in DAYS],
    "date": [int(f"{day:%Y%m%d}") for day in DAYS],
}


@pytest.mark.parametrize("kind", FRAMES)
def test_times_are_left_out_with_a_word(kind):
    frame = pd.DataFrame({"people": 1.4e9} | TIMES)
    encoding = learned(Records.of_frame(FRAMES[kind](frame)))[0].encoding
    assert (encoding.features, encoding.left_out) == (("people",), tuple(TIMES))
    assert sum("a date or a time" in line for line in encoding.news(Encoder(0).encoding)) == 6


def test_a_time_is_used_if_it_is_named_or_was_only_a_large_number():
    assert learned([{"ms": 1.9e12}], ("ms",))[1] == [[1.9e12]]
    worth = [1.5e12, 3e9, 8e10, 4e11, 1.2e12]
    assert learned([{"a": 1, "worth": each} for each in worth])[1][-2:] == [[1, 4e11], [1, 1.2e12]]


@pytest.mark.parametrize(
    ("bad", "reason", "words"),
    [
        ({"mass": "heavy"}, "wrong_type", "has 'heavy' in 'mass', a feature of numbers"),
        ({"mass": [1.0]}, "wrong_type", "in 'mass'"),
        ({"soil": {"a": 1}}, "wrong_type", "in 'soil'"),
        ({"mass": np.inf}, "not_finite", "infinity in the feature 'mass'"),
        ({"mass": 10**400}, "not_finite", "infinity in the feature 'mass'"),
        ({"late": 1e30}, "out_of_range", "1e+30 in the feature 'late'"),
        ({"other": 1}, "unknown_feature", "'other'"),
    ],
)
def test_a_bad_point_is_named_and_changes_nothing(bad, reason, words):
    good = {"mass": 1.0, "soil": "clay", "late": Category("")}
    encoder, rows, misfits = learned([good, good, good, good | bad, good, good], each=2)
    assert (list(misfits), misfits[1][:2]) == ([1], (1, reason))
    assert words in misfits[1][2]
    clean = learned([good] * 4, each=2)
    assert (rows, encoder.encoding.layout()) == (clean[1], clean[0].encoding.layout())


def test_a_fixed_encoder_learns_nothing():
    encoding = learned([{"soil": "clay"}])[0].encoding
    points = Records.of_dicts([{"soil": "sand"}, {"other": 1}, {"soil": "sand"}, {"soil": "clay"}])
    (run,), misfits = FixedEncoder.like(encoding).learn(points, np.arange(5))
    assert (run.events.tolist(), run.rows.tolist()) == ([0, 2, 3], [[0], [0], [1]])
    assert list(misfits) == [1]


def test_a_released_state_keeps_its_categories_and_its_counts():
    town = unicodedata.normalize("NFD", "Orléans")
    layout = {
        "numbers": [["a", 0]],
        "categories": [["city", [[town, 1], ["NA", 2]]], ["name", []]],
        "left_out": ["name"],
        "empty": [],
        "may_lapse": False,
    }
    tally = {"values": 60, "known": 55, "others": [["rare", 1]], "new": 3}
    state = {"dim": 3, "features": ["a", f"city={town}", "city=NA"], "layout": layout}
    state |= {"sample": np.ones((1, 3)), "tallies": [["city", tally]], "counts": [257, 60, 1]}
    points = [{"a": 5, "city": city, "name": 7} for city in ("Orléans", "NA", "rare")]
    runs, _ = Encoder.from_state(state).learn(Records.of_dicts(points), np.arange(4))
    assert [run.rows.tolist() for run in runs] == [[[5, 1, 0], [5, 0, 1]], [[5, 0, 0, 1]]]


CELLS = st.sampled_from(
    [1.0, 2.0, 7.5, 1e30, np.nan, None, True, "3", "clay", "sand", "loam", "", "-", 1.8e12, [1]]
)
NUMBERS = st.sampled_from([1.0, 2.0, 7.5, 9.0, 1e30, np.nan])
RECORDS = st.one_of(
    st.fixed_dictionaries({"a": NUMBERS, "b": CELLS}),
    st.fixed_dictionaries({"b": NUMBERS, "a": NUMBERS}),
    st.dictionaries(st.sampled_from("abcA"), CELLS),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.tuples(RECORDS, RECORDS), max_size=40), st.booleans(), st.data())
def test_cuts_and_restores_change_nothing(pairs, may_change, data):
    first = {"a": 0.0, "b": data.draw(st.sampled_from([1.0, None, "clay", 1.8e12]))}
    points = [first, first, *(point for pair in pairs for point in pair)]
    whole, cut = (
        learned(points, cuts=cuts, each=2, may_change=may_change)
        for cuts in ((), range(1, len(pairs) + 1))
    )
    assert whole[1:] == cut[1:]
    assert len(whole[1]) // 2 + len(whole[2]) == 1 + len(pairs)
    np.testing.assert_equal(whole[0].state(), cut[0].state())


def test_a_long_table_gives_the_same_as_its_records_cut_anywhere():
    rng, count = np.random.default_rng(1), 5000
    frame = pd.DataFrame(
        {
            "a": np.where(rng.random(count) < 0.2, np.nan, np.arange(count)),
            "city": [f"c{each}" for each in rng.zipf(1.3, count)],
            "turn": [f"t{each % 70}" for each in range(count)],
            "name": [f"n{each}" for each in range(count)],
        }
    )
    whole = learned(Records.of_frame(frame))
    cut = learned(frame.to_dict("records"), cuts=(1, 70, 71, 3000))
    assert whole[1:] == cut[1:]
    np.testing.assert_equal(whole[0].state(), pickle.loads(pickle.dumps(cut[0])).state())
    assert whole[0].encoding.fill[0] == pytest.approx(count / 2, rel=0.2)
