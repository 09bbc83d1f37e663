import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from oml.core.pairs.sampling import inverse_covariance_root, labelled_pairs, percentile_bounds


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 3), min_size=1, max_size=20), st.integers(1, 200))
def test_pairs_are_distinct_rightly_labelled_and_balanced(labels, count):
    labels = np.array(labels)
    pairs, similar = labelled_pairs(labels, count, np.random.default_rng(0))
    every = [a == b for a, b in itertools.combinations(labels, 2)]
    assert len({frozenset(p) for p in pairs if p[0] != p[1]}) == len(pairs)
    assert len(pairs) == min(count, len(every))
    assert np.array_equal(similar, labels[pairs[:, 0]] == labels[pairs[:, 1]])
    assert similar.sum() >= min(count // 2, every.count(True))
    assert (~similar).sum() >= min(count // 2, every.count(False))


def test_the_default_is_twenty_c_squared():
    assert len(labelled_pairs(np.arange(300) % 3, None, np.random.default_rng(0))[0]) == 180


@pytest.mark.parametrize(("count", "tolerance"), [(200, 1e-12), (1500, 0.03)])
def test_u_is_the_low_percentile_of_squared_distances(count, tolerance):
    points = np.random.default_rng(0).normal(size=(count, 3))
    expected = np.percentile(pdist(points) ** 2, [5, 95])
    assert percentile_bounds(points) == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("points", [np.eye(4), np.ones((3, 2)), np.ones((1, 2))])
def test_bounds_stay_apart_without_a_spread_of_distances(points):
    upper, lower = percentile_bounds(points)
    assert 0 < upper < lower


def test_the_covariance_prior_is_the_inverse_covariance():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(50, 3)) @ rng.normal(size=(3, 3)) * [1e-6, 1, 1e6]
    root = inverse_covariance_root(points)
    np.testing.assert_allclose(np.cov((points @ root).T), np.eye(3), atol=1e-9)


def test_copied_and_constant_columns_change_no_distance():
    points = np.random.default_rng(0).normal(size=(50, 3))
    padded = np.column_stack([points, 3 * points[:, 0], np.full(50, 0.1)])
    root = inverse_covariance_root(padded)
    assert np.linalg.cond(root) < 100
    np.testing.assert_allclose(
        pdist(padded @ root), pdist(points @ inverse_covariance_root(points))
    )
