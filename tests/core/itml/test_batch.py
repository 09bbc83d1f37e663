"""The two solvers of problem 4.5 against each other, and the three ways to take a Newton step."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.itml import constraints, interior, schur
from oml.core.itml import solve as batch
from oml.core.itml.projections import project
from tests.itml_oracle import as_differences, assert_same_metric, planted_pairs


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    seed=st.integers(0, 999),
    width=st.integers(1, 7),
    count=st.integers(2, 80),
    log_gamma=st.floats(-4, 1.5),
    log_scale=st.integers(-9, 4),
)
def test_newton_and_projections_agree(seed, width, count, log_gamma, log_scale):
    pairs, y, bounds = planted_pairs(seed, count, width, noise=1.0)
    bounds = tuple(np.multiply(bounds, 10.0**log_scale))
    z, bound, kind = as_differences(pairs, y, bounds)
    gamma = 10**log_gamma
    swept = project(z, bound, kind, np.eye(width), gamma=gamma, max_projections=10**7, tol=1e-9)
    newton = interior.minimise(constraints.from_pairs(z, y == 1, bounds), gamma, 200, 1e-8)
    assert swept.converged
    assert newton.converged
    assert_same_metric(newton.factor.T @ newton.factor, swept.matrix, 1e-5)


def mixture(seed):
    rng = np.random.default_rng(seed)
    return constraints.join(
        [
            constraints.from_pairs(rng.normal(size=(30, 4)), rng.random(30) < 0.5, (1, 9)),
            constraints.from_triplets(*rng.normal(size=(2, 20, 4)), 1.0),
            constraints.from_matrices(rng.normal(size=(9, 4, 4)), rng.normal(size=9)),
        ]
    )


@pytest.mark.parametrize("method", [schur._by_constraints, schur._by_entries, schur._by_gradients])
def test_each_method_solves_the_newton_system(method, monkeypatch):
    monkeypatch.setattr(schur, "_CHUNK", 280)
    mixed = mixture(0)
    flat = np.array([mixed.combine(row).ravel() for row in np.eye(len(mixed))])
    diagonal, right = np.random.default_rng(1).uniform(0.1, 2, size=(2, len(mixed)))
    expected = np.linalg.solve(flat @ flat.T + np.diag(diagonal), right)
    np.testing.assert_allclose(method(mixed, diagonal)(right), expected, atol=1e-4)


@pytest.mark.parametrize("gamma", [1, 1000])
def test_problems_too_large_to_factor_reach_the_same_optimum(gamma, monkeypatch):
    factored = batch.solve(mixture(2), gamma, 1000, 1e-8)
    monkeypatch.setattr(schur, "_LARGEST_FACTORED", 0)
    iterative = batch.solve(mixture(2), gamma, 1000, 1e-8)
    assert factored.converged
    assert iterative.converged
    np.testing.assert_allclose(iterative.factor, factored.factor, atol=1e-6)


@pytest.mark.parametrize("gamma", [1e4, 1e6, 1e9])
def test_converges_at_a_huge_gamma_on_constraints_that_conflict(gamma):
    assert batch.solve(mixture(3), gamma, 1000, 1e-8).converged


def test_contradiction_is_proved_early():
    z = np.ones((2, 1))
    outcome = interior.minimise(
        constraints.from_pairs(z, np.array([True, False]), (1, 9)), np.inf, 200, 1e-8
    )
    assert not outcome.converged
    assert outcome.iterations < 20
