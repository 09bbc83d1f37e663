"""Categories, gaps and frames."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import oml
from oml.sklearn import ITML, ITMLSupervised, KernelITMLSupervised, OnlineITML
from tests.gardens import FORMS, as_dicts, gardens

TABLE, CROP = gardens(500)
ALL = pytest.mark.parametrize("kind", [ITMLSupervised, KernelITMLSupervised, OnlineITML])


@ALL
def test_every_form_of_a_mixed_table_gives_the_same_map_by_name(kind):
    model = make_pipeline(kind(random_state=0), KNeighborsClassifier()).fit(TABLE[:200], CROP[:200])
    assert model.score(TABLE[400:], CROP[400:]) > 0.9
    assert list(model.feature_names_in_) == list(TABLE)
    expected = model[0].transform(TABLE)
    for form in FORMS["polars"], FORMS["arrow"], as_dicts:
        other = kind(random_state=0).fit(form(TABLE[:200]), CROP[:200])
        np.testing.assert_allclose(other.transform(form(TABLE.iloc[:, ::-1])), expected)
    assert len(model[0].get_feature_names_out()) == expected.shape[1]


@ALL
def test_bad_input_names_its_column_and_changes_nothing(kind):
    model = kind(random_state=0).fit(TABLE[:100], CROP[:100])
    before = pickle.dumps(model)
    bad = TABLE[:100].assign(rain=[500.0] * 99 + [np.inf]).rename(columns={"slope": "tilt"})
    with pytest.raises(ValueError, match=r"X\[99\] .*'rain'"):
        model.fit(bad, CROP[:100])
    with pytest.raises(ValueError, match="lacks the feature 'soil'"):
        model.transform(TABLE.drop(columns="soil"))
    with pytest.raises(ValueError, match="go by name"):
        model.transform(np.ones((3, 7)))
    with pytest.raises(ValueError, match="one label for each"):
        model.fit(TABLE, CROP[:9])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("kind", [ITMLSupervised, OnlineITML])
def test_its_export_measures_alike_and_is_a_prior_that_takes_the_same_records(kind, tmp_path):
    model = kind(random_state=0).fit(TABLE, CROP)
    model.save(tmp_path / "metric.npz")
    loaded = oml.load(tmp_path / "metric.npz")
    np.testing.assert_allclose(pdist(loaded.transform(TABLE)), pdist(model.transform(TABLE)))
    whole = TABLE.dropna(subset="slope")[:20]  # a later model has medians of its own
    expected = pdist(model.transform(whole))
    assert model.metric_.index(TABLE).nearest(TABLE[7:8], 1).ids == [7]
    for prior in loaded, FrozenEstimator(model):
        later = OnlineITML(prior).partial_fit(TABLE.iloc[:3, ::-1], CROP[:3])
        np.testing.assert_allclose(pdist(later.transform(whole)), expected, rtol=0.02)
        batch = ITMLSupervised(1e-9, prior).fit(TABLE.iloc[:, ::-1], CROP)
        np.testing.assert_allclose(pdist(batch.transform(whole)), expected, rtol=1e-4)


def test_a_metric_from_pairs_can_be_saved(tmp_path):
    pairs = np.array([[[0, 0], [2, 0]], [[0, 0], [0, 1]]])
    ITML(np.inf).fit(pairs, [1, -1], bounds=(1, 9)).save(tmp_path / "metric.json")
    loaded = oml.load(tmp_path / "metric.json")
    assert loaded.distance(pairs[:, 0], pairs[:, 1]) == pytest.approx([1, 3])


@pytest.mark.parametrize("kind", [ITMLSupervised, OnlineITML])
def test_categories_that_are_coded_as_whole_numbers_are_not_numbers(kind):
    zones = pd.DataFrame({"zone": pd.Categorical([10, 20, 30] * 9)})
    model = kind(random_state=0).fit(zones, ["a", "b", "a"] * 9)
    assert sorted(model.metric_.features) == ["zone=10", "zone=20", "zone=30"]


def test_partial_fit_takes_new_categories_and_does_not_depend_on_the_batches():
    table = TABLE.assign(soil=TABLE["soil"].where(np.arange(500) % 400 < 300, "peat"))
    whole, parts = OnlineITML().partial_fit(table, CROP), OnlineITML()
    for rows in np.split(np.arange(500), [1, 2, 30, 310]):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(table.iloc[rows], CROP[rows])))
    assert "soil=peat" in parts.metric_.features
    np.testing.assert_allclose(parts.transform(table), whole.transform(table))
    assert parts.verdict() == whole.verdict()
