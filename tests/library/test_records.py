"""`OnlineMetric` on dicts and frames, with its index and its exports."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import oml
from oml import OnlineMetric
from oml.core.options import LearnerOptions
from tests.birds import birds

BIRDS, NEW = birds(340, seed=1), birds(200, seed=2)
TABLE, SPECIES = BIRDS.drop(columns="species"), BIRDS.species
X, Y = np.random.default_rng(0).normal(size=(2, 400, 2))
D = (X - Y) ** 2 @ [9.0, 0.1]
FORMS = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "dicts": lambda frame: frame.to_dict("records"),
}


def frame(points, names="hw"):
    return pd.DataFrame(points, columns=list(names))


@pytest.fixture(scope="module")
def learned():
    metric = OnlineMetric()
    metric.learn_points(TABLE, SPECIES)
    return metric


@pytest.mark.parametrize("dim", [None, 2])
@pytest.mark.parametrize("form", FORMS)
def test_columns_go_by_name_in_learning_and_in_queries(form, dim):
    plain, metric, make = OnlineMetric(2), OnlineMetric(dim), FORMS[form]
    first, second = frame(X), frame(Y[:, ::-1], "wh")
    predicted = [
        metric.learn_pairs(make(first[:100]), make(second[:100]), D[:100]),
        metric.learn_pairs(make(first[100:][["w", "h"]]), Y[100:], D[100:]),
    ]
    np.testing.assert_array_equal(np.concatenate(predicted), plain.learn_pairs(X, Y, D))
    assert metric.features == ("h", "w")
    np.testing.assert_allclose(metric.transform(make(second)), plain.transform(Y))
    assert metric.distance({"w": 1, "h": 0}, [0, 0]) == plain.distance([0, 1], [0, 0])


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({0: [1.0, None, 3.0], 1: ["x", "x", None]}),
        pd.DataFrame({"0": [1, None, 3], "1": ["x", "x", None]}).convert_dtypes(),
        pa.record_batch({"0": [1, None, 3], "1": ["x", "x", None], "id": [2**62 + 1] * 3}),
        pl.DataFrame({"0": [Decimal(1), None, Decimal(3)], "1": ["x", "x", None]}),
    ],
    ids=["no header", "nullable", "batch", "decimal"],
)
def test_frames_of_other_types_are_read_alike(table):
    metric = OnlineMetric()
    metric.learn_points(table, list("aba"))
    assert metric.features == ("0", "1=x")
    assert metric.encode(table).tolist() == [[1, 1], [1, 1], [3, 0]]


def test_a_model_of_arrays_takes_the_first_names_that_it_learns():
    metric = OnlineMetric()
    metric.learn_pairs(X, Y, D)
    metric.learn_pair({"h": 1, "w": 2}, {"w": 2, "h": 1}, 0)
    np.testing.assert_allclose(metric.transform(frame(X[:, ::-1], "wh")), metric.transform(X))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_and_every_cut_gives_the_same_model(learned, form):
    metric = OnlineMetric()
    for rows in (slice(1), slice(1, 3), slice(3, 200), slice(200, None)):
        metric.learn_points(FORMS[form](TABLE[rows]), pa.array(SPECIES[rows]))
        metric = pickle.loads(pickle.dumps(metric))
    assert metric.features == learned.features
    np.testing.assert_array_equal(metric.components_, learned.components_)


def test_a_mixed_frame_gives_its_nearest_cases(learned):
    assert "bird_id" not in learned.features
    assert sum(name.startswith("island=") for name in learned.features) == 3
    assert learned.verdict().name == "better"
    index, species = learned.index(BIRDS, BIRDS.bird_id), BIRDS.set_index("bird_id").species
    found = [species[index.nearest(bird, 1).ids[0]] for bird in NEW.to_dict("records")]
    assert (found == NEW.species).mean() > 0.85


def test_an_index_follows_the_metric_from_before_its_first_event():
    metric, query = OnlineMetric(), NEW.iloc[0].drop("species")
    index = metric.index(TABLE)
    assert metric.rank(query, TABLE[:3]).tolist() == index.nearest(query, 3).ids == [0, 1, 2]
    assert (metric.dim, metric.verdict().name) == (None, "too_early")
    for rows in (slice(2), slice(2, 40), slice(40, None)):
        metric.learn_points(TABLE[rows], SPECIES[rows])
        found, distances = index.nearest(query, 5), metric.distance(query, TABLE)
        assert found.distances == pytest.approx(np.sort(distances)[:5])
        assert found.distances == pytest.approx(distances[found.ids])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda bird: bird | {"body_mass_g": "heavy"}, r"X\[199\] has 'heavy' in 'body_mass_g'"),
        (lambda bird: bird | {"body_mass_g": np.inf}, "infinity in the feature 'body_mass_g'"),
        (lambda bird: bird | {"island": ["a"]}, "in 'island'"),
        (lambda bird: bird | {"colour": 1}, "unknown feature 'colour'"),
        (lambda bird: {"island": "a"}, "lacks the feature"),
        (lambda bird: [1, 2], "mixes dicts"),
    ],
)
@pytest.mark.parametrize("has_learned", [False, True])
def test_a_bad_record_is_named_and_changes_nothing(learned, spoil, words, has_learned):
    metric = pickle.loads(before := pickle.dumps(learned if has_learned else OnlineMetric()))
    before = pickle.dumps(metric)
    records = NEW.drop(columns="species").assign(island="Atlantis").to_dict("records")
    with pytest.raises(ValueError, match=words):
        metric.learn_points([*records[:-1], spoil(records[-1])], NEW.species)
    assert pickle.dumps(metric) == before


def test_dicts_may_differ_in_their_names_if_that_is_allowed():
    records = [{"a": 3}, {"a": 5, "b": 7}, {"b": 9}]
    with pytest.raises(ValueError, match=r"unknown feature 'b'. allow_feature_changes=True"):
        OnlineMetric().learn_points(records, list("xyx"))
    metric = OnlineMetric(allow_feature_changes=True)
    metric.learn_points(records, list("xyx"))
    assert metric.encode([{"a": 1}, {"b": 1}]).tolist() == [[1, 7], [3, 1]]


def test_an_export_fills_absent_columns_as_its_metric_does(tmp_path):
    metric = OnlineMetric(allow_feature_changes=True)
    metric.learn_points([{"rooms": 1, "red": 1}, {"rooms": 1}, {"rooms": 4}], list("xyx"))
    metric.save(tmp_path / "m.json")
    for each in (metric, oml.load(tmp_path / "m.json")):
        assert each.encode({}).tolist() == [1, 0]


def test_the_bad_argument_is_named():
    metric, good, bad = OnlineMetric(), {"a": 1.0}, {"a": np.inf}
    with pytest.raises(ValueError, match=r"^far\[1\] has infinity"):
        metric.learn_triplets([good] * 2, [good] * 2, [good, bad])
    with pytest.raises(ValueError, match=r"^shown\[2\] has infinity"):
        metric.learn_clicks(good, [good, good, bad], [0])
    with pytest.raises(ValueError, match="lacks the feature 'b'"):
        OnlineMetric(features=["a", "b"]).learn_points([good], ["x"])
    with pytest.raises(ValueError, match="3 columns, but the model has 2"):
        OnlineMetric(2).learn_points(frame(np.ones((1, 3)), "abc"), ["a"])


@pytest.mark.parametrize("kind", ["category", "str"])
def test_codes_in_a_frame_are_categories(kind):
    codes = np.random.default_rng(0).integers(1, 5, 400)
    metric, table = OnlineMetric(), frame(X).assign(zone=pd.Series(codes).astype(kind))
    metric.learn_points(table, codes % 2)
    assert set(metric.features) == {"h", "w", "zone=1", "zone=2", "zone=3", "zone=4"}
    near, far = (
        metric.distance({"h": 0, "w": 0, "zone": 1}, {"h": 0, "w": 0, "zone": zone})
        for zone in (3, 2)
    )
    assert near < far
    numeric = OnlineMetric()
    numeric.learn_points(table.assign(zone=codes), codes % 2)
    assert numeric.encode(table)[:, 2].tolist() == codes.tolist()


@pytest.mark.parametrize("blank", [None, "unknown"])
@pytest.mark.parametrize("late", [2, 300])
@pytest.mark.parametrize("dim", [None, 5])
def test_a_column_that_begins_late_is_learned_as_well(blank, late, dim):
    rng = np.random.default_rng(0)
    classes, table = rng.integers(3, size=2000), frame(rng.normal(size=(2000, 4)), "abcd")
    years = 2000 + classes + rng.normal(0, 0.15, 2000)
    table.insert(1, "year", np.where(np.arange(2000) < late, blank, years.astype(object)))
    metric = OnlineMetric(dim)
    metric.learn_points(table, classes)
    index = metric.index(table[500:1500])
    found = [index.nearest(row, 1).ids[0] for row in table[-200:].to_dict("records")]
    assert (classes[500:1500][found] == classes[-200:]).mean() > 0.95


def test_a_continuous_target_is_no_class(caplog):
    metric = OnlineMetric()
    with pytest.raises(ValueError, match="quantity and not a class"):
        metric.learn_points(X, D)
    with pytest.raises(ValueError, match="quantity and not a class"):
        list(map(metric.learn_points, X[:, None], D[:, None]))
    OnlineMetric().learn_points(X, np.arange(400) % 10 / 2)
    assert not caplog.text
    OnlineMetric().learn_points(X, np.round(D * 100))
    assert "Few points share a label" in caplog.text


@pytest.mark.parametrize("may_change", [False, True])
def test_times_are_left_out_with_a_word_unless_they_are_named(caplog, may_change):
    table = frame(X).assign(day=pd.Timestamp("2030-01-31"), ms=1.9e12 + 1e3 * np.arange(400))
    metric = OnlineMetric(allow_feature_changes=may_change)
    chosen = OnlineMetric(features=["ms", "h"])
    for each in (metric, chosen):
        each.learn_points(table, X[:, 0] > 0)
    assert (metric.features, chosen.features) == (("h", "w"), ("ms", "h"))
    assert caplog.text.count("looks like a date or a time") == 2


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_it_is_saved_as_an_export_that_is_a_prior_for_the_same_records(learned, tmp_path, suffix):
    learned.save(tmp_path / f"m.{suffix}")
    loaded = oml.load(tmp_path / f"m.{suffix}")
    assert (loaded.features, loaded.version) == (learned.features, 340)
    np.testing.assert_allclose(loaded.transform(NEW), learned.transform(NEW), rtol=1e-12)
    assert 3000 < loaded.centre[loaded.features.index("body_mass_g")] < 5500

    metric = OnlineMetric(prior=loaded)
    assert metric.rank(NEW[:1], NEW).tolist() == loaded.rank(NEW[:1], NEW).tolist()
    metric.learn_points(NEW, NEW.species)
    assert metric.features == loaded.features


def test_an_export_of_arrays_has_their_centre_and_spread(tmp_path):
    metric = OnlineMetric()
    metric.learn_pairs(X + 1e6, Y + 1e6, D)
    pickle.loads(pickle.dumps(metric)).save(tmp_path / "m.npz")
    loaded = oml.load(tmp_path / "m.npz")
    assert loaded.centre - 1e6 == pytest.approx([0, 0], abs=0.5)
    assert loaded.spread == pytest.approx([2**0.5] * 2, rel=0.3)


def test_where_columns_may_change_a_one_hot_feature_that_is_absent_is_zero():
    metric = OnlineMetric._of(LearnerOptions(), may_change=True, limit=3)
    metric.learn_points([{"size": 5, "red": 1}, {"size": 7, "blue": True}], ["a", "b"])
    assert metric.encode({"blue": 1}).tolist() == [5, 0, 1]
    with pytest.raises(ValueError, match="would add the feature 'green'"):
        metric.learn_points([{"green": 1}], ["a"])
