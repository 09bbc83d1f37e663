"""`rule="paper"` is Algorithm 2, guarded where the printed algorithm breaks down."""

import logging

import numpy as np
import pytest

from oml.core.online.logdet import LogDet
from tests.online_oracle import (
    algorithm_2,
    assert_positive_definite,
    b_error,
    exact,
    matrix_of,
    taught,
)


def unit_events(dim, count, top, seed=0):
    """‖z‖ = 1, and a hidden matrix whose largest eigenvalue is `top`."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(count, dim))
    z /= np.linalg.norm(z, axis=1, keepdims=True)
    return z, z**2 @ np.linspace(top, top / 5, dim) * rng.uniform(0.8, 1.2, count)


@pytest.mark.parametrize("dim", [1, 2, 7, 8, 33, 49, 70])
def test_matches_a_transcription_of_algorithm_2(dim):
    z, d = unit_events(dim, 501, 0.6)
    expected, matrix, _ = algorithm_2(z, d)
    learner, predicted = taught(z, d, rule="paper")
    np.testing.assert_allclose(predicted, expected, rtol=1e-10)
    np.testing.assert_allclose(matrix_of(learner), matrix, atol=1e-11)
    assert b_error(learner) < 1e-11
    assert learner.stats().as_printed


@pytest.mark.parametrize("dim", [4, 50])
def test_caps_eta_as_algorithm_2_does(dim):
    z, d = unit_events(dim, 200, 0.3)
    d[[5, 90]] = 6.0
    expected, _, eta_min = algorithm_2(z, d)
    learner, predicted = taught(z, d, rule="paper")
    np.testing.assert_allclose(predicted, expected, rtol=1e-10)
    stats = learner.stats()
    assert stats.eta_min == pytest.approx(eta_min)
    assert (stats.capped_steps, stats.held_steps, stats.eta) == (2, 0, 1 / 8)
    assert stats.max_squared_norm == pytest.approx(1)


def test_as_printed_eta_collapses_at_the_ceiling_and_the_guard_holds(caplog):
    z, d = unit_events(3, 2000, 3.0)
    a, b, etas = np.eye(3) / 3, np.eye(3) / 2, []
    with np.errstate(all="ignore"):
        for u, target in zip(z, d, strict=True):
            p, q = u @ a @ u, u @ b @ u
            etas.append(1 / 8 if p >= target else min(1 / 8, 0.5 / ((target - p) * (u @ u + q))))
            c = 2 * etas[-1] * (p - target)
            a = a - c / (1 + c * p) * np.outer(a @ u, a @ u)
            b = b - c / (1 + c * q) * np.outer(b @ u, b @ u)
    assert not min(etas) > 1e-15

    with caplog.at_level(logging.WARNING):
        learner, _ = taught(z, d, rule="paper")
        learner.learn(z, d, exact(len(d)))
    assert len(caplog.records) == 1
    assert "rescale" in caplog.text
    assert 'rule="auto"' in caplog.text
    assert learner.stats().held_steps > 0
    assert not learner.stats().as_printed
    assert_positive_definite(matrix_of(learner))
    assert np.linalg.eigvalsh(matrix_of(learner))[-1] < 1
    assert b_error(learner) < 1e-8


def test_long_differences_cannot_make_the_matrix_singular():
    z, d = unit_events(5, 3000, 0.5)
    learner, predicted = taught(z * 1e12, d, rule="paper")
    assert np.isfinite(predicted).all()
    assert learner.stats().held_steps > 0
    assert_positive_definite(matrix_of(learner))


def test_one_feature_starts_at_a_half_since_the_identity_has_no_b():
    assert matrix_of(LogDet(1, "paper")) == pytest.approx(0.5)
    learner, _ = taught(np.ones((300, 1)), np.full(300, 0.8), rule="paper")
    assert matrix_of(learner) == pytest.approx(0.8)


def test_theorem_2_holds_with_the_starting_matrix_and_fails_with_the_identity():
    z, _ = unit_events(2, 5000, 1.0)
    learner, predicted = taught(z, np.full(len(z), 0.9), rule="paper")
    loss, eta_min = np.square(predicted - 0.9).sum(), learner.stats().eta_min
    printed, corrected = (2 * (r - np.log(r) - 1) / eta_min for r in (0.9, 0.9 / 0.5))
    assert printed < loss < corrected


def test_a_given_prior_is_the_starting_matrix():
    prior = np.array([[4.0, 1.0], [1.0, 9.0]])
    learner = LogDet(2, "paper", prior)
    np.testing.assert_allclose(matrix_of(learner), prior)
    assert learner.metric().divergence_from_prior() == pytest.approx(0)
    assert not learner.stats().as_printed
