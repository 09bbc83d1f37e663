"""Adding to a feature's weight. LogDet steps multiply, so one near zero is slow to come back."""

from math import sqrt
from typing import Any

import numpy as np

from oml.core.native.simd import LANES, fma, kernel, load, store
from oml.core.online.auto.step import TINY
from oml.core.online.scalars import CURVATURE, EVIDENCE, OVERLAP, REVIVE, SLOPE, SPREAD
from oml.core.online.workspace import Workspace

SCORE = 5.0  # standard errors; many features are tested many times
WORTHWHILE = 0.05  # a smaller rise in a weight is left to the steps
PERIOD = 64  # events between two looks, rounded up past n, since a revival costs O(n³)
WINDOW, FEWEST_LOOKS = 4096, 4  # then the sums start afresh, so an outlier masks nothing for long
MAX_WEIGHT = 1e3  # a feature that needs this many times its prior weight has the wrong scale
MAX_RISE = 1e100  # keeps the matrix finite until that scale is set right


@kernel
def observe(
    s: Any, sums: np.ndarray, u: np.ndarray, row: int, p: float, residual: float, weight: float
) -> None:
    """Regress the residual on the part of each uᵢ² that the prediction p does not explain."""
    s.evidence_count += 1
    s.overlap_power += weight * p * p
    for j in range(0, u.shape[1], LANES):
        square = fma(load(u, row, j), load(u, row, j), 0.0)
        own = fma(-p, load(sums, SLOPE, j), square)
        score = fma(weight * residual, own, 0.0)
        store(sums, EVIDENCE, j, fma(1.0, score, load(sums, EVIDENCE, j)))
        store(sums, SPREAD, j, fma(score, score, load(sums, SPREAD, j)))
        store(sums, CURVATURE, j, fma(fma(weight, own, 0.0), own, load(sums, CURVATURE, j)))
        store(sums, OVERLAP, j, fma(weight * p, square, load(sums, OVERLAP, j)))


@kernel
def watch(s: Any, sums: np.ndarray, average: np.ndarray) -> None:
    """Find the feature that most clearly needs more weight, if one does."""
    best, period = SCORE, PERIOD * (1 + s.dim // PERIOD)
    if s.clock % period:
        return
    for i in range(s.dim):
        evidence, spread = sums[EVIDENCE, i], sqrt(sums[SPREAD, i])
        worthwhile = evidence > WORTHWHILE * s.gain * average[i, i] * sums[CURVATURE, i] > 0
        if worthwhile and evidence > best * spread > 0:
            best, s.revive = evidence / spread, i
            s.due |= REVIVE
        sums[SLOPE, i] = sums[OVERLAP, i] / (s.overlap_power + TINY)
    if s.clock // period % max(WINDOW // period, FEWEST_LOOKS) == 0 and not s.due & REVIVE:
        s.overlap_power, s.evidence_count = 0.0, 0
        for row in range(EVIDENCE, len(sums)):
            for i in range(s.dim):
                sums[row, i] = 0.0


def revive(space: Workspace) -> None:
    """Add the least-squares amount to that feature's weight."""
    s, i = space.s, space.s["revive"]
    amount = min(space.features[EVIDENCE, i] / space.features[CURVATURE, i] / s["gain"], MAX_RISE)
    space.a[i, i] += amount
    space.average[i, i] += amount
    restart(space)


def rebalance(space: Workspace) -> None:
    """Move a weight that has far outgrown the prior into its feature's scale."""
    weights = space.a.diagonal()
    heavy = (weights > MAX_WEIGHT) & (space.root > 0)
    if heavy.any():
        factors = np.sqrt(np.where(heavy, weights, 1.0))
        space.set_root(space.root * factors)
        for matrix in (space.a, space.average):
            matrix /= np.outer(factors, factors)
        restart(space)


def restart(space: Workspace) -> None:
    space.features[EVIDENCE:] = space.s["overlap_power"] = space.s["evidence_count"] = 0
