"""Solve problem 4.5 to its optimum, by projections where they are quick and Newton where not."""

import math

import numpy as np

from oml.core.arrays import Floats
from oml.core.itml import interior, schur
from oml.core.itml.constraints import Constraints
from oml.core.itml.interior import Outcome
from oml.core.itml.projections import project

NEARLY_HARD = 1e6
"""The γ that stands in for infinity when hard constraints cannot all be met."""

_NEWTON_RESERVE = 100  # iterations that the sweeps leave to it; an unfinished run is of no use
_MOST_NEWTON_STEPS = 200


def solve(constraints: Constraints, gamma: float, max_iter: int, tol: float) -> Outcome:
    """Minimise D(A, I) + γ·D(diag ξ, I) under the constraints.

    Pairs are swept with Algorithm 1 for about as long as Newton's method would take in all; if
    that is not enough, Newton's method takes over. Sweeps and steps together number at most
    `max_iter`. The factor returned is A's upper Cholesky factor, whichever method found A.
    """
    rows, n = constraints.vectors.shape
    if not rows:
        return Outcome(np.eye(n), 0, True)
    if rows < n:
        # A differs from I only in the span of the constraints.
        basis = np.linalg.qr(constraints.vectors.T).Q
        within, iterations, converged = _solve(constraints.mapped(basis), gamma, max_iter, tol)
        factor = np.eye(n) + basis @ (_symmetric_root(within) - np.eye(rows)) @ basis.T
    else:
        factor, iterations, converged = _solve(constraints, gamma, max_iter, tol)
    upper = np.linalg.qr(factor).R
    return Outcome(upper * np.where(np.diag(upper) < 0, -1, 1)[:, None], iterations, converged)


def _solve(constraints: Constraints, gamma: float, max_iter: int, tol: float) -> Outcome:
    candidates, used = [np.eye(constraints.vectors.shape[1])], 0
    if constraints.are_pairs:
        alone = max_iter <= _NEWTON_RESERVE or tol == 0
        most = max_iter if alone else _patience(constraints, gamma, max_iter - _NEWTON_RESERVE)
        swept = _sweep(constraints, gamma, most, tol)
        if swept.converged or alone:
            return swept
        candidates.append(swept.factor)
        used = swept.iterations
    for weight in [gamma] if np.isfinite(gamma) else [gamma, NEARLY_HARD]:
        newton = interior.minimise(
            constraints, weight, min(max_iter - used, _MOST_NEWTON_STEPS), tol
        )
        used += newton.iterations
        if newton.converged:
            return Outcome(newton.factor, used, weight == gamma)
        candidates.append(newton.factor)
    best = min(candidates, key=lambda factor: _objective(constraints, factor, weight))
    return Outcome(best, used, False)


def _sweep(constraints: Constraints, gamma: float, most: int, tol: float) -> Outcome:
    count, n = constraints.vectors.shape
    result = project(
        constraints.vectors,
        np.ones(count),
        constraints.side.astype(np.int8),
        np.eye(n),
        gamma=gamma,
        max_projections=most * count,
        tol=tol,
    )
    return Outcome(result.components, result.projections // count, result.converged)


def _patience(constraints: Constraints, gamma: float, most: int) -> int:
    """How many sweeps to try: as many as take the time of some 25 Newton steps."""
    count, n = constraints.vectors.shape
    # In multiplications. Large matrix products run at three times the rate of a sweep, and the
    # constants are overheads.
    step = schur.cost(constraints) / 3 + 8 * count * n * n + 5000 * count + 1e7
    sweeps = min(25 * step / (count * (3 * n * n + 500)), most)
    # Constraints that pull against each other take about 20(1 + γ) sweeps. Where that is out of
    # reach, only a problem without such a struggle converges, and it does so early.
    return math.ceil(sweeps if sweeps > 20 * (1 + gamma) else min(sweeps, 50))


def _objective(constraints: Constraints, factor: Floats, gamma: float) -> float:
    """Problem 4.5's objective at A = WᵀW, with the least slack that A needs."""
    with np.errstate(all="ignore"):
        excess = np.maximum(constraints.measure(factor.T @ factor) - constraints.bound, 0)
        slack = 1 + constraints.side * excess
        divergence = (factor**2).sum() - 2 * np.linalg.slogdet(factor).logabsdet - len(factor)
        value = divergence + gamma * (slack - np.log(slack) - 1).sum()
    return float(value) if np.isfinite(value) else np.inf


def _symmetric_root(factor: Floats) -> Floats:
    _, values, right = np.linalg.svd(factor)
    return (right.T * values) @ right
