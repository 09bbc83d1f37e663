import numpy as np
import pytest
import scipy.linalg
from scipy.spatial.distance import cdist

from oml.errors import InputError
from tests.export.metrics import of_matrix, saved

_ROOT, _CHANGE = np.random.default_rng(0).normal(size=(2, 4, 4))
OLD = _ROOT.T @ _ROOT + np.eye(4)
NEW = OLD + 0.5 * _CHANGE.T @ _CHANGE


def test_the_figures_match_brute_force():
    rows = 1e6 + np.random.default_rng(1).normal(size=(200, 4))
    moved = of_matrix(NEW).moved_since(of_matrix(OLD), rows)
    ratios = np.sqrt(scipy.linalg.eigvalsh(NEW, OLD))
    assert [moved.least_ratio, moved.greatest_ratio] == pytest.approx(ratios[[0, -1]])
    assert moved.distortion == pytest.approx(ratios[-1] / ratios[0])

    before, after = (cdist(rows, rows, "mahalanobis", VI=matrix) for matrix in (OLD, NEW))
    found, wanted = before.argsort()[:, 1:11], after.argsort()[:, 1:11]
    shared = [len({*a} & {*b}) for a, b in zip(found, wanted, strict=True)]
    assert moved.neighbours_kept == pytest.approx(np.mean(shared) / 10)
    assert 0.5 < moved.neighbours_kept < 0.95
    too_far = np.take_along_axis(after, found, 1) / np.take_along_axis(after, wanted, 1)
    assert 1 < too_far.max() <= moved.distortion


def test_a_common_factor_moves_no_neighbour():
    moved = of_matrix(9 * OLD).moved_since(of_matrix(OLD))
    assert (moved.neighbours_kept, moved.distortion, moved.least_ratio) == pytest.approx((1, 1, 3))


def test_units_and_the_order_of_names_do_not_matter():
    plain = of_matrix(NEW).moved_since(of_matrix(OLD))
    units = np.outer(*[np.array([1e-9, 1, 1e3, 1e9])] * 2)
    order = [2, 0, 3, 1]
    old = of_matrix((OLD * units)[np.ix_(order, order)], tuple("cadb"))
    moved = of_matrix(NEW * units, tuple("abcd")).moved_since(old)
    assert vars(moved) == pytest.approx(vars(plain), rel=1e-9)


def test_a_feature_that_never_varies_is_left_out():
    units = np.array([1.0, 0.0, 1.0])
    old, new = saved(units=units), saved(units=units, seed=1)
    matrices = [metric.get_mahalanobis_matrix()[::2, ::2] for metric in (new, old)]
    least, greatest = np.sqrt(scipy.linalg.eigvalsh(*matrices))
    assert new.moved_since(old).distortion == pytest.approx(greatest / least)
    assert saved(units=0 * units).moved_since(saved(units=0 * units)).distortion == 1


def test_what_cannot_be_compared_is_refused():
    with pytest.raises(InputError, match="has 3 features and this one has 4"):
        of_matrix(NEW).moved_since(saved())
    with pytest.raises(InputError, match="the feature 'd'"):
        of_matrix(NEW, tuple("abcd")).moved_since(of_matrix(OLD, tuple("abce")))
    with pytest.raises(ValueError, match="more than 11 rows"):
        of_matrix(NEW).moved_since(of_matrix(OLD), np.ones((5, 4)))
    with pytest.raises(ValueError, match="NaN"):
        of_matrix(NEW).moved_since(of_matrix(OLD), np.full((50, 4), np.nan))
