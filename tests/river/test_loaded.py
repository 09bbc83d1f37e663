"""A metric that was learned elsewhere, inside river."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from river import neighbors
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from oml import OnlineMetric
from oml.export.saved import SavedMetric
from oml.river import MetricDistance, MetricKNNClassifier, MetricTransformer, OMLRegressor
from oml.sklearn import ITML, ITMLSupervised, OnlineITML

A, B = {"north": 1.0, "east": 2.0}, {"east": 1.0, "north": -1.0}
MATRIX = np.array([[4.0, 1.0], [1.0, 9.0]])
SQUARED = 4 * 2**2 + 2 * 2 + 9


def saved(features=("north", "east")):
    centre, spread = np.array([40.0, -70.0]), np.ones(2)
    return SavedMetric(
        MATRIX, spread, name="default", features=features, version=1, centre=centre, spread=spread
    )


def test_the_regressor_starts_from_it_and_goes_on_learning():
    model = OMLRegressor(prior=saved()).clone()
    assert model.predict_one({"x": A, "y": B}) == pytest.approx(SQUARED)
    for _ in range(500):
        model.learn_one({"x": A, "y": B}, 2 * SQUARED)
    assert model.predict_one({"x": A, "y": B}) == pytest.approx(2 * SQUARED, rel=0.05)


def test_a_frozen_transformer_keeps_it():
    metric = saved()
    model = MetricTransformer(prior=metric, frozen=True)
    for label in range(200):
        model.learn_one({"north": label, "east": label % 7, "new": 1}, label % 2)
    a, b = (np.array(list(model.transform_one(x).values())) for x in (A, B))
    assert (a - b) @ (a - b) == pytest.approx(SQUARED)
    assert model.transform_one({"north": 40}) == {"north": 0, "east": 0}


@pytest.mark.parametrize(
    "model",
    [
        MetricKNNClassifier(1, prior=saved(), frozen=True),
        neighbors.KNNClassifier(1, engine=neighbors.LazySearch(dist_func=MetricDistance(saved()))),
        neighbors.KNNClassifier(1, engine=neighbors.SWINN(dist_func=MetricDistance(saved()))),
    ],
)
def test_neighbours_are_found_under_it(model):
    model.learn_one({"north": 1.2, "east": 0}, "nearer under the metric")
    model.learn_one({"north": 0, "east": 1.0}, "nearer in Euclidean distance")
    assert model.predict_one({"north": 0, "east": 0}) == "nearer under the metric"


def test_the_distance_survives_copying_and_estimates_what_is_missing():
    distance = pickle.loads(pickle.dumps(copy.deepcopy(MetricDistance(saved()))))
    assert distance(A, B) == pytest.approx(SQUARED**0.5)
    assert distance({**A, "other": 1}, {"north": 0, "other": 9}) ** 2 == pytest.approx(4 + 9)
    assert distance({"north": 1}, {"north": 0}) == pytest.approx(2)
    with pytest.raises(ValueError, match="Only one of the points has the feature 'east'"):
        MetricDistance(MATRIX, ["north", "east"])(A, {"north": 0})


def test_a_fitted_estimator_brings_its_names_and_outlasts_a_clone():
    fitted = OMLRegressor(prior=saved())
    assert OMLRegressor(prior=fitted).clone().predict_one({"east": 1}) == pytest.approx(9)
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["east", "north"])
    model = ITMLSupervised(random_state=0).fit(table, table["east"] > 0)
    z = np.array([A[name] - B[name] for name in table])
    assert MetricDistance(model)(A, B) ** 2 == pytest.approx(z @ model.get_mahalanobis_matrix() @ z)
    again = clone(OnlineITML(prior=FrozenEstimator(model))).fit(table, table["east"] > 0)
    assert again.get_mahalanobis_matrix().shape == (2, 2)


def test_the_distance_takes_any_estimator_as_it_stands():
    model = OMLRegressor(prior=saved())
    distance = MetricDistance(model)
    for _ in range(100):
        model.learn_one({"x": A, "y": B, "late": 1}, 1)
    assert distance(A, B) == pytest.approx(SQUARED**0.5)
    itml = ITML().fit([[[1, 2], [-1, 1]]], [1])
    expected = itml.pair_distance([[[1, 2], [-1, 1]]])[0]
    assert MetricDistance(itml, ["north", "east"])(A, B) == pytest.approx(expected)
    with pytest.raises(ValueError, match="learned nothing"):
        MetricDistance(OMLRegressor())


def test_a_metric_without_names_takes_numbers_or_given_names():
    assert OMLRegressor(prior=saved(None)).predict_one({0: 2, 1: 1}) == pytest.approx(SQUARED)
    assert MetricDistance(saved(None), ["north", "east"])(A, B) == pytest.approx(SQUARED**0.5)
    with pytest.raises(ValueError, match="features="):
        OMLRegressor(prior=saved(None)).learn_one(A, 1)
    with pytest.raises(ValueError, match="features="):
        MetricDistance(saved(None))(A, B)


def test_a_model_with_a_distance_can_be_printed():
    distance = MetricDistance([[4, 1], [1, 1]], features=["east", "north"])
    model = neighbors.KNNRegressor(engine=neighbors.LazySearch(dist_func=distance))
    assert "features=['east', 'north']" in repr(model.clone())
    assert distance.metric.squared_distance([1, 1], [0, 0]) == pytest.approx(7)


def test_a_frozen_model_keeps_its_priors_kernel():
    x, y = np.random.default_rng(0).lognormal(0, 0.5, size=(2, 1000, 2))
    curved = OnlineMetric(kernel="rbf", features=["north", "east"])
    curved.learn_pairs(x, y, (np.log(x / y) ** 2).sum(axis=1))
    expected = curved.distance(A, near := {"north": 2.0, "east": 1.0})
    classifier = MetricKNNClassifier(prior=curved, frozen=True)
    classifier.learn_one(near, "oak")
    first, second = map(MetricTransformer(prior=curved, frozen=True).transform_one, (A, near))
    assert "rbf0" in first
    assert np.linalg.norm([first[name] - second[name] for name in first]) == pytest.approx(expected)
    assert classifier.nearest(A)[0].distance == pytest.approx(expected)
    assert MetricDistance(curved)(A, near) == pytest.approx(expected)
