"""Categories, gaps and frames."""

import pickle

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pytest

import oml
from oml.river import (
    MetricDistance,
    MetricKNNClassifier,
    MetricKNNRegressor,
    MetricLearner,
    MetricTransformer,
    OMLRegressor,
)
from tests.gardens import FORMS, as_dicts, gardens

TABLE, CROP = gardens(500)
RECORDS = as_dicts(TABLE)
FEATURES = {"rain", "slope", "soil=clay", "soil=loam", "soil=sand", "fence=oak", "fence=wire"}


def values(column):
    return narwhals.from_native(column, series_only=True).to_list()


def taught(kind):
    model = kind()
    for x, y, crop in zip(RECORDS[:400], RECORDS[1:], CROP, strict=False):
        if kind is MetricLearner:
            model.learn_one({"x": x, "label": crop})
        elif kind is OMLRegressor:
            d = 4 * (x["soil"] != y["soil"]) + ((x["rain"] - y["rain"]) / 400) ** 2
            model.learn_one({"x": x, "y": y}, d)
        else:
            model.learn_one(x, 1.0 * (crop == "rye") if kind is MetricKNNRegressor else crop)
    return model


@pytest.mark.parametrize(
    "kind",
    [MetricLearner, OMLRegressor, MetricKNNClassifier, MetricKNNRegressor, MetricTransformer],
)
def test_each_learns_from_records_and_its_export_is_the_prior_of_the_others(kind, tmp_path):
    model = taught(kind)
    assert set(model.feature_names) == FEATURES
    assert model.verdict().name == "better"
    model.save(tmp_path / "metric.json")
    loaded = oml.load(tmp_path / "metric.json")
    x, y = RECORDS[450] | {"slope": None}, dict(reversed(RECORDS[451].items()))
    expected = model.metric.distance(x, y)
    for prior in loaded, model, model.metric:
        assert MetricDistance(prior)(x, y) == pytest.approx(expected)
        regressor = OMLRegressor(prior=prior).clone()
        assert regressor.predict_one({"x": x, "y": y}) == pytest.approx(expected**2)
    assert oml.OnlineMetric(prior=model).distance(x, y) == pytest.approx(expected)
    frozen = MetricKNNClassifier(prior=loaded, frozen=True)
    frozen.learn_one(y, "rye")
    assert frozen.nearest(RECORDS[0])[0].distance == pytest.approx(loaded.distance(RECORDS[0], y))
    MetricTransformer(prior=loaded).learn_one(x, "rye")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_frames_are_their_rows_in_any_order_of_columns(form):
    one, many = MetricKNNClassifier(), MetricKNNClassifier()
    for x, crop in zip(RECORDS[:200], CROP.tolist(), strict=False):
        one.learn_one(x, crop)
    labels = form(pd.DataFrame({"crop": CROP[:200]}))["crop"]
    many.learn_many(form(TABLE[:200]), labels)
    new = form(TABLE[400:].iloc[:, ::-1])
    predicted = many.predict_many(new)
    assert type(predicted) is type(labels)
    assert values(predicted) == [one.predict_one(x) for x in RECORDS[400:]]
    assert np.mean(values(predicted) == CROP[400:]) > 0.9
    shares = many.predict_proba_many(new)
    assert type(shares) is type(new)
    assert values(shares["rye"]) == [one.predict_proba_one(x)["rye"] for x in RECORDS[400:]]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_regressor_takes_frames_of_differences_by_name(form):
    z = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["h", "w"])
    model = OMLRegressor()
    model.learn_many(form(z), form(pd.DataFrame({"d": 9 * z["h"] ** 2 + z["w"] ** 2}))["d"])
    new = form(pd.DataFrame({"w": [1.0, 0.0, None], "h": [0, 1, 2]}))
    assert type(model.predict_many(new)) is type(new["w"])
    assert values(model.predict_many(new)) == pytest.approx([1, 9, 36], rel=0.05)


def test_the_regressor_takes_frames_of_pairs():
    table = FORMS["polars"](TABLE).to_struct()
    pairs, d = pl.DataFrame({"x": table[:-1], "y": table[1:]}), TABLE["soil"].ne("clay") * 1.0
    model = OMLRegressor()
    model.learn_many(pairs, d.diff()[1:] ** 2)
    assert model.predict_many(pairs).to_numpy() == pytest.approx(d.diff()[1:] ** 2, abs=0.2)


def test_categories_that_are_coded_as_whole_numbers_are_not_numbers():
    zones = pd.DataFrame({"zone": pd.Categorical([10, 20, 30] * 5)})
    model = MetricTransformer()
    model.learn_many(zones, ["a", "b", "a"] * 5)
    assert list(model.transform_many(zones)) == ["zone=10", "zone=20", "zone=30"]


def test_the_neighbours_are_the_cases_as_they_came_under_the_present_metric():
    model, query = taught(MetricKNNClassifier), RECORDS[450] | {"slope": 5}
    found = model.nearest(query, 400)
    assert model.nearest(query) == found[:5]
    assert [each.distance for each in found] == sorted(each.distance for each in found)
    for x, crop, distance in found:
        assert (x, crop) == (RECORDS[x["plot_id"]], CROP[x["plot_id"]])
        if x["slope"] is not None:
            assert distance == pytest.approx(model.metric.distance(query, x))


def test_a_frame_with_a_bad_row_changes_nothing():
    model = taught(MetricKNNClassifier)
    index, twin = model.metric.index(TABLE), pickle.loads(pickle.dumps(model))
    bad = TABLE[400:].assign(rain=[500.0] * 99 + [np.inf], new=1.0)
    with pytest.raises(ValueError, match=r"Row 99: .*'rain'"):
        model.learn_many(bad, CROP[400:])
    for each in model, twin:
        each.learn_many(TABLE[400:], CROP[400:])
    assert model.nearest(RECORDS[0], 9) == twin.nearest(RECORDS[0], 9)
    assert index.nearest(RECORDS[0]).ids == twin.metric.index(TABLE).nearest(RECORDS[0]).ids
