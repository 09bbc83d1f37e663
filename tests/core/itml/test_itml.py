"""Algorithm 1 against a convex solver, and against the step as the paper prints it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.itml import sweeps
from oml.core.itml.projections import project
from tests.itml_oracle import assert_same_metric, objective, optimum


def problem(seed, count=50, width=4, kinds=(-1, 1)):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(width, width))
    return (
        rng.normal(size=(count, width)),
        rng.uniform(1, 8, count),
        rng.choice(kinds, count).astype(np.int8),
        root @ root.T / width + np.eye(width),
    )


@pytest.mark.parametrize("gamma", [0.01, 0.1, 1, 10])
@pytest.mark.parametrize("kinds", [(-1, 1), (0,), (-1, 0, 1)])
def test_reaches_the_optimum(gamma, kinds):
    *pairs, prior = problem(0, kinds=kinds)
    result = project(*pairs, prior, gamma=gamma, max_projections=10**6)
    best = optimum(prior, gamma, pairs=pairs)
    assert result.converged
    assert_same_metric(result.matrix, best)
    reached, least = (objective(a, prior, gamma, *pairs) for a in (result.matrix, best))
    assert reached <= least * (1 + 1e-9)


def as_printed(z, bound, kind, a, gamma):
    xi, lam = bound.copy(), np.zeros(len(z))
    for i in list(range(len(z))) * 200:
        p, delta = z[i] @ a @ z[i], kind[i]
        alpha = min(lam[i], delta / 2 * (1 / p - gamma / xi[i]))
        beta = delta * alpha / (1 - delta * alpha * p)
        xi[i] = gamma * xi[i] / (gamma + delta * alpha * xi[i])
        lam[i] -= alpha
        a = a + beta * np.outer(a @ z[i], a @ z[i])
    return a


def test_the_printed_step_is_right_only_at_gamma_one():
    *pairs, prior = problem(1)

    def excess(gamma):
        ours = project(*pairs, prior, gamma=gamma, max_projections=10**6).matrix
        printed = as_printed(*pairs, prior, gamma)
        return objective(printed, prior, gamma, *pairs) / objective(ours, prior, gamma, *pairs)

    assert excess(1) == pytest.approx(1, abs=1e-6)
    assert excess(10) > 2
    assert excess(0.1) > 2


def test_work_is_bounded_and_repeatable():
    first, second = (project(*problem(2), gamma=10, max_projections=75) for _ in range(2))
    assert (first.projections, first.converged) == (75, False)
    assert np.array_equal(first.matrix, second.matrix)


def test_rows_of_zeros_are_skipped():
    z, bound, kind, prior = problem(3)
    z[:10] = 0
    with_zeros = project(z, bound, kind, prior, gamma=1, max_projections=999)
    without = project(z[10:], bound[10:], kind[10:], prior, gamma=1, max_projections=999)
    assert np.array_equal(with_zeros.matrix, without.matrix)
    nothing = project(z[:10], bound[:10], kind[:10], prior, gamma=1, max_projections=999)
    assert nothing.converged
    assert np.allclose(nothing.matrix, prior)


def single_steps(factor, z, order, *slack):
    largest = 0.0
    for i in order:
        v = factor @ z[i]
        s, gap = sweeps._step(v @ v, i, *slack)
        factor += np.outer(s * v, v @ factor)
        largest = max(largest, gap)
    return largest


@pytest.mark.parametrize("gamma", [0.1, 10.0, np.inf])
@pytest.mark.parametrize("width", [3, 34, 200])
def test_blocks_match_single_steps(gamma, width):
    z, bound, kind, _ = problem(4, count=150, width=width, kinds=(-1, 0, 1))
    z /= np.sqrt(20 * bound)[:, None]
    ends = []
    for sweep in (single_steps, sweeps.sweep):
        factor, dual, inverse_slack = np.eye(width), np.zeros(150), np.ones(150)
        gaps = [sweep(factor, z, np.arange(150), kind, dual, inverse_slack, gamma) for _ in "abc"]
        ends.append(np.concatenate([factor.ravel(), dual, inverse_slack, gaps]))
    np.testing.assert_allclose(*ends, rtol=1e-9, atol=1e-12)


def test_blocks_survive_repeated_rows_that_shrink_enormously():
    z = np.repeat(1e6 * problem(7, count=20, width=40)[0], 3, axis=0)
    kind, factors = np.ones(60, dtype=np.int8), [np.eye(40), np.eye(40)]
    for sweep, factor in zip((single_steps, sweeps.sweep), factors, strict=True):
        sweep(factor, z, np.arange(60), kind, np.zeros(60), np.ones(60), np.inf)
    np.testing.assert_allclose(*(np.linalg.norm(z @ w.T, axis=1) for w in factors), rtol=1e-6)


def test_a_shuffle_is_a_permutation():
    order = np.arange(100)
    sweeps.shuffle(order, 0)
    assert sorted(order) == list(range(100)) != list(order)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(-20, 20), st.integers(-3, 1))
def test_the_optimum_does_not_depend_on_units(seed, width, decades, log_gamma):
    z, bound, kind, prior = problem(seed, count=20, width=width, kinds=(-1, 0, 1))
    units = 10.0 ** np.linspace(-decades, decades, width)
    options = {"gamma": 10.0**log_gamma, "max_projections": 10**6, "tol": 1e-10}
    plain = project(z, bound, kind, prior, **options)
    scaled = project(z * units, bound, kind, prior / np.outer(units, units), **options)
    assert_same_metric(scaled.matrix * np.outer(units, units), plain.matrix, 1e-7)


@pytest.mark.parametrize("scale", [1e-40, 1e-12, 1e12])
@pytest.mark.parametrize("width", [4, 30])
def test_bounds_far_from_the_prior_leave_a_sound_matrix(scale, width):
    z, bound, kind, prior = problem(5, count=100, width=width, kinds=(0,))
    result = project(z, bound * scale, kind, prior, gamma=1, max_projections=10**6)
    assert result.converged
    assert np.linalg.eigvalsh(result.matrix)[0] > 0


def test_refuses_a_bad_gamma_or_bound():
    z, bound, kind, prior = problem(6)
    with pytest.raises(ValueError, match="gamma"):
        project(z, bound, kind, prior, gamma=0, max_projections=1)
    with pytest.raises(ValueError, match="bound"):
        project(z, bound * 0, kind, prior, gamma=1, max_projections=1)
