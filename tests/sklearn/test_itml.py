"""`ITML` as its users meet it."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestNeighbors

from oml.sklearn import ITML, KernelITML
from tests.itml_oracle import assert_same_metric, planted_pairs, squared

pytestmark = pytest.mark.filterwarnings("error")

PAIRS, Y, BOUNDS = planted_pairs(0, noise=0.5)


def test_the_ways_to_read_the_metric_agree():
    model = ITML().fit(PAIRS, Y)
    first, second = PAIRS[:, 0], PAIRS[:, 1]
    expected = np.sqrt(squared(first - second, model.get_mahalanobis_matrix()))
    metric = pickle.loads(pickle.dumps(model.get_metric()))
    mapped = model.transform(first) - model.transform(pd.DataFrame(second, columns=list("abcd")))
    np.testing.assert_allclose(model.pair_distance(PAIRS), expected)
    np.testing.assert_allclose(-model.pair_score(PAIRS), expected)
    np.testing.assert_allclose(np.linalg.norm(mapped, axis=1), expected)
    model.fit(PAIRS, -Y)
    np.testing.assert_allclose([metric(*pair) for pair in PAIRS], expected)
    assert metric(*PAIRS[0], squared=True) == pytest.approx(expected[0] ** 2)
    NearestNeighbors(metric=metric).fit(first).kneighbors(second)


def test_the_threshold_is_the_best_on_the_training_pairs():
    pairs, y, _ = planted_pairs(1, noise=3.0)
    model = ITML().fit(pairs, y)
    distances = model.pair_distance(pairs)
    best = max(np.mean(np.where(distances <= cut, 1, -1) == y) for cut in distances)
    assert np.mean(model.predict(pairs) == y) == best
    assert (model.set_threshold(1e9).predict(pairs) == 1).all()


@pytest.mark.parametrize("model", [ITML(), KernelITML(kernel="linear")])
@pytest.mark.parametrize("scoring", [None, "accuracy", "roc_auc"])
def test_works_in_a_grid_search(model, scoring):
    search = GridSearchCV(model, {"gamma": [1e-6, 1.0]}, scoring=scoring, error_score="raise")
    assert search.fit(*planted_pairs(1, 200, 8)[:2]).best_params_ == {"gamma": 1.0}
    assert search.best_score_ > 0.95
    assert not hasattr(clone(search.best_estimator_), "bounds_")


@pytest.mark.parametrize("model", [ITML([1e-6, 3]), KernelITML([1e-6, 3], "linear")])
def test_cross_validates_gamma(model):
    data = planted_pairs(1, 200, 8)
    assert model.fit(*data).gamma_ == 3
    assert model.threshold_ == clone(model).set_params(gamma=3).fit(*data).threshold_


def test_cross_validates_gamma_on_triplets():
    triplets = np.random.default_rng(0).normal(size=(90, 3, 3))
    triplets[:, 1, 0] = triplets[:, 0, 0]
    assert ITML([1e-6, 1e3]).fit(triplets=triplets).gamma_ == 1e3


def test_identical_points_are_ignored():
    same = np.repeat(PAIRS[:2, :1], 2, axis=1)
    model = ITML().fit(np.vstack([PAIRS, same]), [*Y, 1, -1])
    np.testing.assert_array_equal(model.components_, ITML().fit(PAIRS, Y).components_)
    np.testing.assert_array_equal(ITML().fit(same, [1, -1]).components_, np.eye(4))


def test_copied_and_constant_columns_under_the_covariance_prior():
    padded = np.concatenate([PAIRS, PAIRS[..., :1], np.full_like(PAIRS[..., :1], 0.1)], axis=2)
    model = ITML(prior="covariance").fit(padded, Y)
    plain = ITML(prior="covariance").fit(PAIRS, Y)
    assert np.linalg.eigvalsh(model.get_mahalanobis_matrix())[0] > 1e-3
    np.testing.assert_allclose(model.pair_distance(padded), plain.pair_distance(PAIRS), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32])
def test_other_number_types_do_not_wrap_round(dtype):
    pairs = np.random.default_rng(0).integers(256, size=PAIRS.shape).astype(dtype)
    model, plain = ITML().fit(pairs, Y), ITML().fit(pairs.astype(float), Y)
    np.testing.assert_array_equal(model.pair_distance(pairs), plain.pair_distance(pairs * 1.0))
    assert model.get_metric()(*pairs[0]) == pytest.approx(plain.pair_distance(pairs)[0])


@pytest.mark.parametrize("count", [1, 2, 3])
@pytest.mark.parametrize(
    "model", [ITML(), ITML("cv", "covariance"), ITML(np.inf), KernelITML(), KernelITML("cv")]
)
def test_very_few_pairs(model, count):
    y = [1, -1, 1][:count]
    assert model.fit(PAIRS[:count], y).predict(PAIRS[:count]).tolist() == y


@pytest.mark.parametrize("gamma", [1, 1e4])
def test_a_matrix_of_tiny_scale_keeps_its_shape(gamma):
    plain = ITML(gamma).fit(PAIRS, Y, BOUNDS).get_mahalanobis_matrix()
    tiny = ITML(gamma, 1e-9 * np.eye(4)).fit(PAIRS, Y, np.multiply(BOUNDS, 1e-9))
    assert_same_metric(tiny.get_mahalanobis_matrix(), 1e-9 * plain, 1e-6)


def test_tiny_data_gives_the_same_matrix():
    tiny, plain = ITML().fit(PAIRS * 1e-9, Y), ITML().fit(PAIRS, Y)
    assert_same_metric(tiny.get_mahalanobis_matrix(), plain.get_mahalanobis_matrix(), 1e-6)


@pytest.mark.parametrize("model", [ITML(), KernelITML(kernel="linear")])
def test_a_hundred_thousand_pairs_take_memory_in_proportion(model):
    pairs, y, _ = planted_pairs(0, count=100_000, noise=0.5)
    model.fit(pairs[:2000], y[:2000])  # loads the compiler, whose memory is not the fit's
    tracemalloc.start()
    model.fit(pairs, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * pairs.nbytes
    assert model.score(pairs, y) > 0.99


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({}, {"pairs": PAIRS[:, 0]}, r"shape \(n, 2, n_features\)"),
        ({}, {"pairs": PAIRS * np.nan}, "NaN"),
        ({}, {"pairs": PAIRS * 1e200}, "rescale"),
        ({}, {"pairs": None}, "no pairs"),
        ({}, {"pairs": None, "y": None}, "nothing to learn"),
        ({}, {"pairs": np.ones((4, 3, 2)), "y": None}, "triplets="),
        ({}, {"y": None}, "need labels"),
        ({}, {"y": Y[1:]}, "one label for each"),
        ({}, {"y": Y > 0}, r"np.where\(y, 1, -1\)"),
        ({}, {"bounds": BOUNDS[::-1]}, "u <= l"),
        ({}, {"bounds": (0, 1)}, "0 < u"),
        ({}, {"bounds": 3}, "bounds must be"),
        ({}, {"margin": -1}, "margin"),
        ({}, {"triplets": np.ones((4, 3, 2))}, "2 features, but 4"),
        ({}, {"linear": (np.eye(3), 1)}, "linear must be"),
        ({}, {"linear": 3}, "linear must be"),
        ({}, {"linear": (np.zeros((4, 4)), -1)}, "remove it"),
        ({"gamma": 0}, {}, "gamma"),
        ({"gamma": np.nan}, {}, "gamma"),
        ({"gamma": "auto"}, {}, "gamma"),
        ({"prior": "random"}, {}, "'covariance'"),
        ({"prior": np.eye(3)}, {}, "4 features"),
        ({"prior": np.ones((4, 4))}, {}, "positive definite"),
        ({"max_iter": 0}, {}, "max_iter"),
        ({"tol": -1}, {}, "tol"),
    ],
)
def test_bad_input_is_named(settings, arguments, message):
    with pytest.raises(ValueError, match=message):
        ITML(**settings).fit(**{"pairs": PAIRS, "y": Y, **arguments})


def test_sparse_input_is_refused():
    points = sparse.csr_array(PAIRS[:, 0])
    with pytest.raises(TypeError, match="toarray"):
        ITML().fit([points, points], Y)
    with pytest.raises(TypeError, match="toarray"):
        ITML().fit(PAIRS, Y).transform(points)


@pytest.mark.parametrize("model", [ITML(), KernelITML()])
def test_must_be_fitted_first(model):
    with pytest.raises(NotFittedError):
        model.predict(PAIRS)


@pytest.mark.parametrize("extra", ["sklearn", "river"])
def test_a_missing_extra_is_named(extra):
    code = f"import sys; sys.modules['{extra}'] = None; import oml.{extra}"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert f"ImportError: oml.{extra} needs" in run.stderr
    assert f"oml-stream[{extra}]" in run.stderr


@pytest.mark.parametrize("make", [ITML, KernelITML])
def test_the_conventional_score_is_positive_just_where_a_pair_is_called_similar(make):
    pairs = np.random.default_rng(0).normal(size=(60, 2, 3))
    model = make().fit(pairs, np.where(abs(pairs[:, 0, 0] - pairs[:, 1, 0]) < 1, 1, -1))
    distances = model.pair_distance(pairs)
    assert (model.decision_function(pairs) == -distances).all()
    model.set_params(decision="threshold").set_threshold(np.sort(distances)[30])
    assert ((model.decision_function(pairs) > 0) == (model.predict(pairs) == 1)).all()
    assert model.decision_function(pairs) == pytest.approx(model.threshold_ - distances)
    with pytest.raises(ValueError, match="decision must be"):
        model.set_params(decision="margin").decision_function(pairs)
