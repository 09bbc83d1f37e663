import pickle

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import make_circles
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from oml.sklearn import ITML, KernelITML, KernelITMLSupervised, pairs_from_labels
from tests.itml_oracle import optimum, planted_pairs

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

X, RING = make_circles(300, noise=0.05, factor=0.5, random_state=0)
SEEN, SEEN_Y = pairs_from_labels(RING[:150], 200, random_state=0)
UNSEEN, UNSEEN_Y = pairs_from_labels(RING[150:], 500, random_state=0)
UNSEEN += 150


@pytest.mark.parametrize("gamma", [0.1, 10, 1e4])
@pytest.mark.parametrize(("count", "width"), [(60, 4), (5, 30)])
def test_theorem_1_a_linear_kernel_gives_itml(gamma, count, width):
    pairs, y, _ = planted_pairs(0, count, width, noise=1.0)
    pairs += 1e5
    new = np.random.default_rng(1).normal(size=(20, 2, width)) + 1e5
    kernelised, plain = KernelITML(gamma, "linear").fit(pairs, y), ITML(gamma).fit(pairs, y)
    np.testing.assert_allclose(kernelised.bounds_, plain.bounds_)
    for some in (pairs, new):
        np.testing.assert_allclose(kernelised.pair_distance(some), plain.pair_distance(some), 1e-6)


@pytest.mark.parametrize("gamma", [1, np.inf])
def test_solves_problem_4_7_and_extends_it_to_new_points(gamma):
    # With the new points in K₀ but in no constraint, problem 4.7 itself gives their distances.
    points = np.random.default_rng(2).normal(size=(9, 3))
    indices, y = np.array([[0, 1], [1, 2], [3, 4], [0, 3], [2, 5]]), np.array([1, 1, 1, -1, -1])
    z = np.eye(9)[indices[:, 0]] - np.eye(9)[indices[:, 1]]
    best = optimum(rbf_kernel(points, gamma=0.5), gamma, pairs=(z, np.where(y > 0, 0.2, 3), y))
    model = KernelITML(gamma, kernel_gamma=0.5).fit(points[indices], y, (0.2, 3))
    expected = np.add.outer(np.diag(best), np.diag(best)) - 2 * best
    np.testing.assert_allclose(model.pairwise_distances(points) ** 2, expected, atol=1e-3)


def test_rbf_separates_rings_on_unseen_points():
    model = KernelITML().fit(X[SEEN], SEEN_Y)
    assert np.mean(model.predict(X[UNSEEN]) == UNSEEN_Y) > 0.95
    assert np.mean(ITML().fit(X[SEEN], SEEN_Y).predict(X[UNSEEN]) == UNSEEN_Y) < 0.7
    knn = KNeighborsClassifier(metric="precomputed")
    knn.fit(model.pairwise_distances(X[:150]), RING[:150])
    assert knn.score(model.pairwise_distances(X[150:], X[:150]), RING[150:]) > 0.98


def test_the_ways_to_read_the_metric_agree():
    model = KernelITML().fit(X[SEEN], SEEN_Y)
    expected = model.pair_distance(X[UNSEEN[:9]])
    metric = pickle.loads(pickle.dumps(model.get_metric()))
    np.testing.assert_allclose(model.pairwise_distances(X)[*UNSEEN[:9].T], expected, rtol=1e-6)
    model.fit(X[SEEN], -SEEN_Y)
    np.testing.assert_allclose([metric(*pair) for pair in X[UNSEEN[:9]]], expected, rtol=1e-6)
    assert metric(X[0], X[0]) == 0


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-5), (np.float32, 1e-2)])
def test_a_precomputed_kernel_matches_rbf(dtype, tolerance):
    gram = rbf_kernel(X, gamma=2).astype(dtype)
    expected = KernelITML(kernel_gamma=2).fit(X[SEEN], SEEN_Y).pair_distance(X[UNSEEN])
    model = KernelITML(kernel="precomputed").fit(SEEN, SEEN_Y, gram=gram[:150, :150])
    np.testing.assert_allclose(model.pair_distance(UNSEEN, gram=gram), expected, atol=tolerance)
    with pytest.raises(ValueError, match="larger kernel matrix"):
        model.pair_distance(UNSEEN)
    with pytest.raises(ValueError, match="new points after the old"):
        model.pair_distance(UNSEEN, gram=gram[::-1, ::-1])


def test_a_precomputed_kernel_works_in_a_grid_search():
    search = GridSearchCV(KernelITML(kernel="precomputed"), {"gamma": [1e-6, 1]}, cv=2)
    assert search.fit(SEEN, SEEN_Y, gram=rbf_kernel(X)).best_params_ == {"gamma": 1}


@pytest.mark.parametrize("name", ["linear", "rbf"])
def test_all_points_identical(name):
    model = KernelITML(kernel=name).fit(np.ones((2, 2, 2)), [1, -1])
    assert np.isfinite(model.pair_distance(X[SEEN])).all()


@pytest.mark.parametrize(
    ("settings", "pairs", "gram", "message"),
    [
        ({"kernel": "poly"}, X[SEEN], None, "'rbf', 'linear'"),
        ({"max_rank": 0}, X[SEEN], None, "max_rank"),
        ({"kernel": "precomputed", "max_rank": 9}, SEEN, np.sign(X @ X.T), "semidefinite"),
        ({"kernel_gamma": 0}, X[SEEN], None, "kernel_gamma"),
        ({}, X[SEEN], X @ X.T, "go together"),
        ({"kernel": "precomputed"}, SEEN, None, "go together"),
        ({"kernel": "precomputed"}, X[SEEN], X @ X.T, "row numbers"),
        ({"kernel": "precomputed"}, SEEN, X, "square, symmetric"),
        ({"kernel": "precomputed"}, SEEN, euclidean_distances(X), "not distances"),
        ({"kernel": "precomputed"}, SEEN, np.sign(X @ X.T), "positive semidefinite"),
    ],
)
def test_bad_input_is_named(settings, pairs, gram, message):
    with pytest.raises(ValueError, match=message):
        KernelITML(**settings).fit(pairs, SEEN_Y, gram=gram)


def test_transform_gives_the_learned_distances_of_the_training_points():
    model, seen = KernelITML().fit(X[SEEN], SEEN_Y), X[np.unique(SEEN)]
    expected = model.pairwise_distances(seen)
    np.testing.assert_allclose(squareform(pdist(model.transform(seen))), expected, atol=1e-5)


def test_a_bounded_rank_is_itml_on_nystrom_features():
    model = KernelITML(kernel_gamma=2, max_rank=12).fit(X[SEEN], SEEN_Y)
    features = Nystroem(gamma=2, n_components=12).fit(model._landmarks).transform(X)
    expected = ITML().fit(features[SEEN], SEEN_Y).pair_distance(features[UNSEEN])
    mapped = model.transform(X)
    assert mapped.shape == (300, 12)
    np.testing.assert_allclose(model.pair_distance(X[UNSEEN]), expected, rtol=1e-5)
    np.testing.assert_allclose(squareform(pdist(mapped))[*UNSEEN.T], expected, rtol=1e-5)


def test_labels_choose_a_narrow_kernel_where_they_need_one_in_any_units():
    points = np.random.default_rng(0).uniform(0, 4, size=(900, 2))
    squares, side = points.astype(int).sum(axis=1) % 2, points[:, 0] > 2
    points *= [1000, 0.01]
    fine, coarse = (
        KernelITMLSupervised(max_rank=64, random_state=0).fit(points[:600], y[:600])
        for y in (squares, side)
    )
    assert fine.kernel_gamma_ > coarse.kernel_gamma_
    mapped = fine.transform(points)
    knn = KNeighborsClassifier().fit(mapped[:600], squares[:600])
    assert knn.score(mapped[600:], squares[600:]) > 0.85
