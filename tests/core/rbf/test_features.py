import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import rbf_kernel

from oml.core.metric import Metric
from oml.core.rbf.features import LANDMARKS, Nystrom

POINTS = np.random.default_rng(0).normal(size=(400, 2)) * [1000, 0.01] + [1e6, 5]
ROOT = np.array([1e-3, 100])


def fitted(points):
    return Nystrom.fit(points, np.diag(ROOT), np.random.default_rng(0))


def test_distances_between_features_are_those_of_the_rbf_kernel():
    features = fitted(POINTS)
    gram = rbf_kernel((POINTS - features.centre) @ features.root.T, gamma=1)
    ratios = pdist(features.lift(POINTS)[:, :LANDMARKS], "sqeuclidean") / (
        2 - 2 * gram[np.triu_indices(len(gram), 1)]
    )
    errors = np.abs(ratios / np.median(ratios) - 1)
    assert np.quantile(errors, 0.95) < 0.02  # the rest have a point beyond the landmarks


def test_few_different_points_give_as_many_features_and_one_gives_none():
    assert len(fitted(np.tile(POINTS[:7], (30, 1)))) == 7
    assert fitted(np.tile(POINTS[0], (30, 1))) is None


@pytest.mark.parametrize("normalises", [False, True])
def test_every_way_to_read_a_metric_with_a_kernel_agrees(normalises):
    linear = Metric(np.eye(2), ROOT, normalises=normalises)
    features = fitted(linear.placed(POINTS))
    mixing = np.random.default_rng(1).normal(size=(len(features) + 2,) * 2)
    lifted = Metric(mixing.T @ mixing, np.append(np.ones(len(features)), ROOT))
    metric = Metric.from_state(linear.with_kernel(features, lifted).state())
    x, y = POINTS[:5], POINTS[5:20]
    expected = cdist(metric.transform(x), metric.transform(y), "sqeuclidean")
    assert metric.pairwise(x, y) == pytest.approx(expected, rel=1e-5)
    assert metric.squared_distance(x[0], y) == pytest.approx(expected[0], rel=1e-5)
    assert metric.scores(x[1], y) == pytest.approx(expected[1], rel=1e-5)
    assert linear.kernel is None
    assert not np.allclose(linear.pairwise(x, y), expected, rtol=0.1, atol=0)
