import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import checks, compose, evaluate, metrics, model_selection

from oml import OnlineMetric
from oml.river import OMLRegressor

NAMES = ["a", "b", "c"]
WEIGHTS = np.array([9, 1, 0.01])
Z = np.random.default_rng(0).normal(size=(2000, 3)) * [1, 1, 10]
D = Z**2 @ WEIGHTS
STREAM = [(dict(zip(NAMES, z, strict=True)), d) for z, d in zip(Z.tolist(), D, strict=True)]


def trained(count=200, **options):
    model = OMLRegressor(**options)
    for x, d in STREAM[:count]:
        model.learn_one(x, d)
    return model


@pytest.mark.parametrize("rule", ["auto", "paper"])
def test_rivers_checks(rule):
    checks.check_estimator(OMLRegressor(rule))


@pytest.mark.parametrize("rule", ["auto", "paper"])
def test_predicts_as_the_library_does(rule):
    model, predicted = OMLRegressor(rule), []
    for x, d in STREAM[:300]:
        predicted.append(model.predict_one(x))
        model.learn_one(x, d)
    expected = OnlineMetric(3, rule).learn_pairs(Z[:300], 0 * Z[:300], D[:300])
    np.testing.assert_allclose(predicted[1:], expected[1:], rtol=1e-6)


def test_learns_in_a_pipeline():
    model = compose.Discard("note") | OMLRegressor()
    stream = [({**x, "note": "text"}, d) for x, d in STREAM]
    assert evaluate.progressive_val_score(stream, model, metrics.R2()).get() > 0.9


def test_learns_in_model_selection():
    candidates = [OMLRegressor("paper"), OMLRegressor()]
    selector = model_selection.GreedyRegressor(candidates, metrics.MAE())
    assert evaluate.progressive_val_score(STREAM, selector, metrics.R2()).get() > 0.9
    assert selector.best_model.rule == "auto"


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.randoms(use_true_random=True))
def test_pairs_flat_dicts_and_key_order_are_alike(random):
    flat, paired = OMLRegressor(), OMLRegressor()
    for x, d in STREAM[:100]:
        kept = random.sample(NAMES, random.randint(0, 3))
        flat.learn_one({name: x[name] for name in sorted(kept)}, d)
        paired.learn_one({"y": dict.fromkeys(kept, 0), "x": x, "id": "ignored"}, d)
    assert flat.feature_names == paired.feature_names
    np.testing.assert_array_equal(flat.get_mahalanobis_matrix(), paired.get_mahalanobis_matrix())


def test_features_may_be_called_x_and_y():
    model = OMLRegressor()
    model.learn_one({"x": 1.0, "y": 2.0}, 5)
    assert model.feature_names == ["x", "y"]


def test_a_late_feature_is_learned_and_a_missing_one_is_no_difference():
    model = OMLRegressor()
    for x, _ in STREAM[:300]:
        model.learn_one({"a": x["a"]}, 9 * x["a"] ** 2)
    assert model.predict_one({"a": 1, "c": 5}) == model.predict_one({"a": 1})
    assert model.feature_names == ["a"]
    for x, d in STREAM[300:]:
        model.learn_one(x, d)
    assert model.predict_one({"c": 10}) == model.predict_one({"a": 0, "b": 0, "c": 10})
    np.testing.assert_allclose(model.get_mahalanobis_matrix().diagonal(), WEIGHTS, rtol=0.2)


def test_a_mapping_with_defaults_is_read_by_its_keys():
    model = trained()
    model.learn_one(Counter(a=1, b=2, d=3), 1)
    assert model.feature_names == [*NAMES, "d"]


def test_many_is_one_after_another():
    frame = pd.DataFrame(Z[:200], columns=NAMES, index=range(7, 207))[["c", "a", "b"]]
    many = OMLRegressor()
    many.learn_many(frame, pd.Series(D[:200]))
    expected = pd.Series([trained().predict_one(x) for x, _ in STREAM[:3]], index=[7, 8, 9])
    pd.testing.assert_series_equal(many.predict_many(frame[:3]), expected, rtol=1e-7)


@pytest.mark.parametrize("bad", [np.inf, 1e200, 10**400, "tall", [1], 1j], ids=type)
def test_a_bad_value_changes_nothing(bad):
    model = trained()
    before = pickle.dumps(model)
    good = {"a": 1, "b": 2, "c": 3}
    for x, d in [
        ({**good, "b": bad}, 1),
        ({"new": 1, "b": bad}, 1),
        ({"x": {"new": 1}, "y": {"new": 2, "b": bad}}, 1),
        ({"new": 1}, bad),
    ]:
        with pytest.raises(ValueError, match=r"'b'|y is .*must be a number"):
            model.learn_one(x, d)
    with pytest.raises(ValueError, match=r"Row 1 .*'b'"):
        model.learn_many(
            pd.DataFrame({"new": [1, 2], "b": pd.Series([1, bad], dtype=object)}), D[:2]
        )
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("gap", [np.nan, None, "#N/A"])
def test_a_gap_among_differences_is_no_difference_but_is_no_target(gap):
    model = trained()
    assert model.predict_one({"a": 1, "b": gap, "c": "2"}) == model.predict_one({"a": 1, "c": 2})
    with pytest.raises(ValueError, match="must be a number"):
        model.learn_one({"a": 1}, gap)


def test_the_number_of_features_is_limited():
    model = trained(max_features=4)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="max_features is 4"):
        model.learn_one({"d": 1, "e": 1}, 1)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "fast"}, "rule"),
        ({"max_features": 0}, "max_features"),
        ({"features": ["a", "a"]}, "distinct"),
        ({"prior": np.eye(2), "features": NAMES}, "3 names"),
        ({"prior": 3}, "square matrix"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        OMLRegressor(**options)
