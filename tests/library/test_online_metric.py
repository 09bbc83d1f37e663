"""`OnlineMetric` as users meet it, the priors, and the frozen `Metric`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

from oml import OnlineMetric
from oml.core.limits import MAX_DIM, MAX_TARGET, MAX_VALUE
from oml.core.metric import Metric
from oml.core.online import priors
from tests.model.streams import of_kind, share_in_order
from tests.online_oracle import excess
from tools.bench import quality_streams as streams
from tools.bench.quality_rivals import lego

X, Y = np.random.default_rng(0).normal(size=(2, 500, 3))
D = (X - Y) ** 2 @ [1.0, 4.0, 0.25]


def learned(**options):
    metric = OnlineMetric(3, **options)
    metric.learn_pairs(X, Y, D)
    return metric


def predictions(stream, **options):
    return OnlineMetric(stream.z.shape[1], **options).learn_pairs(stream.z, 0 * stream.z, stream.d)


def test_the_read_methods_agree_in_units_far_apart():
    units = np.array([1e-9, 1.0, 1e9])
    x, y, metric = X * units, Y * units, OnlineMetric(3)
    metric.learn_pairs(x, y, D)
    matrix, squared = metric.get_mahalanobis_matrix(), metric.squared_distance(x, y)
    np.testing.assert_allclose(squared, np.einsum("ij,jk,ik->i", x - y, matrix, x - y))
    np.testing.assert_allclose(squared, np.square(metric.transform(x - y)).sum(axis=1))
    np.testing.assert_allclose(metric.distance(x, y) ** 2, squared)
    np.testing.assert_allclose(metric.components_.T @ metric.components_, matrix)
    assert metric.squared_distance(x[0], y[0]) == pytest.approx(squared[0])
    assert metric.squared_distance(x[0], y)[0] == pytest.approx(squared[0])


def test_before_any_event_the_matrix_and_the_prediction_are_zero():
    metric = OnlineMetric(3)
    assert not metric.get_mahalanobis_matrix().any()
    assert metric.learn_pair(X[0], Y[0], D[0]) == 0
    assert np.linalg.eigvalsh(metric.get_mahalanobis_matrix())[0] > 0


def test_single_pairs_lists_and_pickles_give_the_same_model():
    metric = OnlineMetric(3)
    for x, y, d in zip(X.tolist(), Y.tolist(), D.tolist(), strict=True):
        metric.learn_pair(x, y, d)
    metric = pickle.loads(pickle.dumps(metric))
    assert np.array_equal(metric.get_mahalanobis_matrix(), learned().get_mahalanobis_matrix())


def test_any_layout_or_number_type_is_read_as_float64_and_left_alone():
    x, y = np.random.default_rng(0).integers(0, 256, (2, 200, 3), dtype=np.uint8)
    d = np.arange(400)[::2]
    expected = OnlineMetric(3).learn_pairs(x.astype(float), y.astype(float), d.astype(float))
    x.flags.writeable = False
    assert np.array_equal(OnlineMetric(3).learn_pairs(x, np.asfortranarray(y), d), expected)
    assert OnlineMetric(3).learn_pairs(x[:0], y[:0], d[:0]).shape == (0,)


def test_similar_takes_booleans_or_signs():
    flags = np.median(D) > D
    first, second = OnlineMetric(3), OnlineMetric(3)
    predicted = first.learn_pairs(X, Y, similar=flags)
    assert np.array_equal(second.learn_pairs(X, Y, similar=2 * flags - 1), predicted)
    assert first.learn_pair(X[0], Y[0], similar=True) == second.learn_pair(X[0], Y[0], similar=1)


def spoiled(values, value):
    values = values.copy()
    values[-1] = value
    return values


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": spoiled(X, np.nan)}, "feature 0 of x in pair 499 is nan"),
        ({"Y": spoiled(Y, -np.inf)}, "of y in pair 499"),
        ({"X": spoiled(X, 2 * MAX_VALUE)}, "within ±1e\\+20"),
        ({"X": X[:, :2]}, "shape"),
        ({"Y": Y[:-1]}, "shape"),
        ({"X": X.astype(str)}, "real numbers"),
        ({"X": X * 1j}, "real numbers"),
        ({"X": [[1, 2, 3], [1]]}, "real numbers"),
        ({"d": spoiled(D, -1)}, "d of pair 499"),
        ({"d": spoiled(D, np.nan)}, "d of pair 499"),
        ({"d": spoiled(D, 2 * MAX_TARGET)}, "from 0 to 1e\\+40"),
        ({"d": D[:-1]}, "one value a pair"),
        ({"d": D > 1}, "similar="),
        ({"d": None}, "either d"),
        ({"d": spoiled(D, -0.3)}, "d of pair 499 is -0.3.*as score"),
        ({"d": None, "score": spoiled(D, np.inf)}, "score of pair 499"),
        ({"similar": D > 1}, "not both"),
        ({"d": None, "similar": D}, "similar must be"),
    ],
)
def test_bad_events_are_refused_before_anything_is_learned(change, message):
    metric = learned()
    before = pickle.dumps(metric)
    with pytest.raises(ValueError, match=message):
        metric.learn_pairs(**{"X": X, "Y": Y, "d": D} | change)
    assert pickle.dumps(metric) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dim": 0}, "dim"),
        ({"dim": 2.5}, "dim"),
        ({"dim": MAX_DIM + 1}, "dim"),
        ({"rule": "fast"}, "rule"),
        ({"prior": "flat"}, "prior"),
        ({"rule": "paper", "prior": "covariance"}, "no warm-up"),
        ({"prior": np.eye(3)}, "shape"),
        ({"prior": np.ones((2, 2))}, "positive definite"),
        ({"prior": [[1, 2], [2, 1]]}, "positive definite"),
        ({"prior": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"prior": np.eye(2) * np.nan}, "finite"),
        ({"prior": np.eye(2) * 1e200}, "diagonal"),
        ({"bounds": (2, 1)}, "bounds"),
        ({"bounds": (0, 1)}, "bounds"),
        ({"bounds": 3}, "bounds"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        OnlineMetric(**{"dim": 2} | options)


def test_reading_refuses_bad_points():
    for x, y in [(X[0, :2], Y[0, :2]), (X, Y[:5]), (spoiled(X, np.nan), Y)]:
        with pytest.raises(ValueError, match="x "):
            learned().squared_distance(x, y)


def test_an_earlier_metric_is_a_head_start():
    stream = streams.planted(np.random.default_rng(0), 12, 24_000)
    z = stream.z * np.logspace(-8, 8, 12)
    earlier = OnlineMetric(12)
    earlier.learn_pairs(z[2000:], 0 * z[2000:], stream.d[2000:])
    fresh = streams.Stream(z[:2000], stream.d[:2000], stream.clean[:2000])
    predicted = predictions(fresh, prior=earlier)
    np.testing.assert_allclose(predicted[:64], earlier.squared_distance(z[:64], 0 * z[:64]))
    assert excess(fresh, predicted) - 1 < (excess(fresh, predictions(fresh)) - 1) / 4


def test_an_earlier_metric_that_never_saw_a_feature_can_learn_it():
    stream = streams.planted(np.random.default_rng(0), 4, 20_000)
    earlier = OnlineMetric(4)
    earlier.learn_pairs(stream.z * [1, 1, 0, 1], 0 * stream.z, stream.d)
    assert excess(stream, predictions(stream, prior=earlier), 10_000) < 1.1


def test_the_identity_prior_starts_euclidean():
    metric = OnlineMetric(3, prior="identity")
    assert metric.squared_distance([3, 4, 0], [0, 0, 0]) == 25
    metric.learn_pairs(X[:40], Y[:40], D[:40])
    matrix = metric.get_mahalanobis_matrix()
    np.testing.assert_allclose(matrix, matrix[0, 0] * np.eye(3))


def test_the_covariance_prior_helps_on_correlated_features():
    stream = streams.correlated(np.random.default_rng(0))
    rival = min(excess(stream, predictions(stream)), excess(stream, lego(stream)))
    assert excess(stream, predictions(stream, prior="covariance")) - 1 < (rival - 1) / 2


def test_the_covariance_prior_shrinks_as_scikit_learn_does():
    from sklearn.covariance import ledoit_wolf

    z = streams.correlated(np.random.default_rng(0)).z[:64]
    shrunk = ledoit_wolf(z / np.sqrt(np.square(z).mean(axis=0)), assume_centered=True)[0]
    root = priors.whitener(z)
    np.testing.assert_allclose(root @ shrunk @ root, np.eye(10), atol=1e-9)


def test_a_heavy_tailed_feature_starts_with_little_weight():
    z = np.random.default_rng(0).normal(size=(64, 6))
    z[:, 0] = z[:, 0] ** 5
    scaled = priors.diagonal_root(np.abs(z)) * np.sqrt(np.square(z).mean(axis=0))
    assert scaled[0] < 0.1
    np.testing.assert_allclose(scaled[1:], 1)


def test_a_metric_is_judged_in_the_priors_coordinates():
    root = np.array([[1e8, 0.0], [1e8, 1e-8]])
    metric = Metric(**Metric(np.diag([4.0, 1.0]), root).state())
    assert metric.condition_number() == pytest.approx(4)
    assert metric.divergence_from_prior() == pytest.approx(4 - np.log(4) - 1)
    assert metric.squared_distance([1e-8, -1e8], [0, 0]) == pytest.approx(4)
    np.testing.assert_allclose(metric.components_, np.diag([2.0, 1.0]) @ root)


def test_reading_a_metric_needs_no_numba():
    script = "import sys, oml.core.metric; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def ranking_calls(count=1500):
    """For each kind, a call that teaches it, with the arrays that `of_kind` gives."""
    triplets, pages, points, scores = (
        of_kind(kind, count) for kind in ("triplet", "clicks", "label", "score")
    )
    near, far = triplets.others[::2], triplets.others[1::2]
    shown, clicked = pages.others.reshape(count, 4, 6), pages.chosen.reshape(count, 4)
    return {
        "triplets": lambda m: m.learn_triplets(triplets.x, near, far),
        "triplet": lambda m: list(map(m.learn_triplet, triplets.x, near, far)),
        "clicks": lambda m: list(map(m.learn_clicks, pages.x, shown, map(np.flatnonzero, clicked))),
        "points": lambda m: m.learn_points(points.x, [f"class {c}" for c in points.value]),
        "scores": lambda m: m.learn_pairs(scores.x, scores.others, score=scores.value),
    }


@pytest.mark.parametrize("call", ["triplets", "triplet", "clicks", "points", "scores"])
def test_each_kind_of_feedback_improves_the_order(call):
    metric = OnlineMetric(6)
    assert metric.verdict().name == "too_early"
    ranking_calls()[call](metric)
    metric = pickle.loads(pickle.dumps(metric))
    assert metric.verdict().name == "better"
    assert share_in_order(metric) > 0.8


@pytest.mark.parametrize("before", ["nothing", "d", "bounds"])
@pytest.mark.parametrize("kind", ["similar", "score"])
def test_a_pair_returns_its_distance_before_the_update(before, kind):
    metric, pairs = (
        OnlineMetric(6, bounds=(1, 9) if before == "bounds" else None),
        of_kind(kind, 400),
    )
    if before == "d":
        metric.learn_pairs(pairs.others, -pairs.x, pairs.x[:, 0] ** 2)
    for at, (x, y) in enumerate(zip(pairs.x, pairs.others, strict=True)):
        expected = metric.squared_distance(x, y)
        value = pairs.value[at] if kind == "score" else pairs.kind[at]
        assert metric.learn_pair(x, y, **{kind: value}) == pytest.approx(expected) or at == 0


def test_without_bounds_a_distance_of_one_tells_similar_from_dissimilar():
    metric, pairs, new = OnlineMetric(6), of_kind("similar", 4000), of_kind("similar", 1000, seed=1)
    metric.learn_pairs(pairs.x, pairs.others, similar=pairs.kind)
    assert ((metric.squared_distance(new.x, new.others) < 1) == (new.kind == 1)).mean() > 0.85


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("learn_triplets", (X, Y, spoiled(X, np.nan)), "of far in triplet 499"),
        ("learn_triplets", (X, Y, X[:-1]), "anchor and near and far must have shape"),
        ("learn_triplet", (X, Y, X), "shape \\(3,\\)"),
        ("learn_clicks", (X[0], Y[:4], [4]), "from 0 to 3"),
        ("learn_clicks", (X[0], Y[:4], [-1]), "from 0 to 3"),
        ("learn_clicks", (X[0], Y[:2], [True, False]), "flatnonzero"),
        ("learn_clicks", (X[0], Y[:0], []), "at least one"),
        ("learn_points", (X[:2], ["a", None]), "label of point 1"),
        ("learn_points", (X[:2], [1, np.nan]), "label of point 1"),
        ("learn_points", (X[:2], "ab"), "one label for each"),
        ("learn_points", (X[:2], [1]), "one label for each"),
    ],
)
def test_bad_feedback_is_refused_before_anything_is_learned(call, arguments, message):
    metric = learned()
    before = pickle.dumps(metric)
    with pytest.raises(ValueError, match=message):
        getattr(metric, call)(*arguments)
    assert pickle.dumps(metric) == before
