"""A frozen metric: cosine's normalising, scores, and its state."""

import numpy as np
import pytest

from oml.core.metric import Metric


@pytest.fixture
def metric():
    factor = np.eye(16) + 0.3 * np.random.default_rng(0).normal(size=(16, 16))
    return Metric(factor @ factor.T, normalises=True)


def test_a_metric_that_normalises_ignores_lengths(metric):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(50, 16))
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    z = unit - unit[0]
    expected = np.einsum("ij,jk,ik->i", z, metric.get_mahalanobis_matrix(), z)
    points *= rng.uniform(0.1, 100, (50, 1))
    mapped = metric.transform(points)
    np.testing.assert_allclose(metric.squared_distance(points[0], points), expected, atol=1e-12)
    np.testing.assert_allclose(((mapped - mapped[0]) ** 2).sum(axis=1), expected, atol=1e-12)
    np.testing.assert_allclose(metric.scores(points[0], points), expected, atol=1e-5)


def test_a_zero_vector_is_furthest_from_every_point(metric):
    points = np.r_[np.zeros((1, 16)), np.random.default_rng(1).normal(size=(200, 16))]
    mapped = metric.transform(points)
    for query, there in zip(points[1:], mapped[1:], strict=True):
        assert metric.scores(query, points).argmax() == 0
        assert metric.squared_distance(query, points).argmax() == 0
        assert ((mapped - there) ** 2).sum(axis=1).argmax() == 0


def test_a_state_holds_everything(metric):
    points = np.random.default_rng(1).normal(size=(5, 16))
    again = Metric.from_state(metric.state())
    np.testing.assert_array_equal(again.transform(points), metric.transform(points))
    assert Metric(np.eye(2)).state().keys() == {"matrix", "root"}
