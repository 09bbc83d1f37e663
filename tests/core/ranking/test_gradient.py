"""A step against the formulas that it stands for."""

import numpy as np
import pytest

from oml.core.kinds import TRIPLET
from oml.core.ranking import block as blocks
from oml.core.ranking import candidate
from oml.core.ranking.block import Block


def loss(points, matrix):
    """Each of six anchors picks its near point from all twelve others."""
    z = points[:6, None] - points[6:]
    distances = np.einsum("ijk,kl,ijl->ij", z, matrix, z)
    odds = distances**-candidate.SHARPNESS
    odds[range(6), range(6, 12)] *= candidate.FAR_ODDS
    chance = odds.diagonal() / odds.sum(axis=1)
    picking = -np.log(chance + candidate.HOPELESS).sum() / candidate.SHARPNESS
    lengths = np.log(np.einsum("ij,jk,ik->i", points, matrix, points))
    evenness = candidate.EVENNESS * 4 / candidate.WIDE * 6 * lengths.var() / 2
    return picking + candidate.PULL * np.log(distances.diagonal()).sum() + evenness


def test_a_short_step_is_the_logdet_step_on_the_loss(monkeypatch):
    for name, value in {"RATE": 0.01, "RETURN": 0, "FLOOR": 0, "CLOSE": (0, 0.1)}.items():
        monkeypatch.setattr(candidate, name, value)
    monkeypatch.setattr(blocks, "FLOOR", 0)
    rng, learner = np.random.default_rng(0), candidate.Candidate(4)
    points = rng.normal(size=(18, 4)).astype("f4")
    points[6:] = np.tile(points[:6], (2, 1)) + 0.4 * points[6:]
    learner.latest += 0.2 * rng.normal(size=(4, 4)).astype("f4")
    before = learner.latest.astype(float) @ learner.latest.T
    nudges = 1e-6 * np.eye(16).reshape(16, 4, 4)
    slope = np.array([loss(points, before + h) - loss(points, before - h) for h in nudges]) / 2e-6
    rate = 2 * 0.01 * np.sqrt(4 / 64 / (1 + 6 / candidate.SETTLING))
    expected = np.linalg.inv(np.linalg.inv(before) + rate * slope.reshape(4, 4))

    learner.step(
        Block(points, np.full(6, TRIPLET, np.int8), np.zeros(6), np.ones(6), np.zeros((2, 6), int))
    )
    after = learner.latest.astype(float) @ learner.latest.T
    assert np.trace(after) == pytest.approx(4)
    moved = np.abs(after - 4 * before / np.trace(before)).max()
    assert np.abs(after - 4 * expected / np.trace(expected)).max() < 0.02 * moved
