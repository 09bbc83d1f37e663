"""Algorithm 1 of the paper, with its step corrected: problem 4.5 by Bregman projections."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
from oml.core.itml.sweeps import shuffle, sweep


@dataclass(frozen=True)
class Projected:
    """Where the projections ended."""

    components: Floats
    """L, with A = LᵀL."""
    projections: int
    """How many times a constraint was visited."""
    converged: bool
    """Whether a whole sweep found every constraint within the tolerance."""

    @property
    def matrix(self) -> Floats:
        """A, in the units of z."""
        return self.components.T @ self.components


def project(
    z: Floats,
    bound: Floats,
    kind: NDArray[np.int8],
    prior: Floats,
    *,
    gamma: float,
    max_projections: int,
    tol: float = 1e-6,
) -> Projected:
    """Minimise D(A, prior) + γ·D(diag ξ, diag bound), with each zᵀAz ≤, ≥ or = its ξ.

    Step 3.4 is α = min(λ, δ·γ/(γ+1)·(1/p − 1/ξ)); the printed step agrees with it only at γ = 1.
    Each sweep takes the constraints in a new order, the same on every run: with many constraints
    that needs far fewer sweeps than a fixed order.

    Args:
        z: Differences x − y, one in each row. Rows of zeros are skipped.
        bound: The positive ξ₀ of each row: u, ℓ or the target d.
        kind: `SIMILAR`, `DISSIMILAR` or `EXACT` for each row.
        prior: A₀, positive definite.
        gamma: The weight of the slack, positive. Infinity makes the constraints hard.
        max_projections: The work allowed, which may end in the middle of a sweep.
        tol: Stop after a sweep in which no constraint that binds was further than this from
            its ξ, in relative terms.

    >>> z, bound, kind = np.array([[2.0, 0.0]]), np.array([1.0]), np.array([1], dtype=np.int8)
    >>> project(z, bound, kind, np.eye(2), gamma=np.inf, max_projections=10).matrix
    array([[0.25, 0.  ],
           [0.  , 1.  ]])
    """
    if not gamma > 0:
        raise ValueError(f"gamma must be positive, not {gamma}.")
    if not (np.isfinite(bound) & (bound > 0)).all():
        raise ValueError("Every bound must be positive and finite.")
    root = np.linalg.cholesky(prior)
    moving = z.any(axis=1)
    if not moving.all():
        z, bound, kind = z[moving], bound[moving], kind[moving]
    white = np.ascontiguousarray(z @ root, dtype=np.float64)
    white /= np.sqrt(bound)[:, None]
    kind = np.array(kind, dtype=np.int8)

    count = len(white)
    factor, dual, inverse_slack = np.eye(len(root)), np.zeros(count), np.ones(count)
    order = np.arange(count, dtype=np.int64)
    done, converged = 0, count == 0
    while done < max_projections and not converged:
        shuffle(order, done)
        visit = order[: max_projections - done]
        gap = sweep(factor, white, visit, kind, dual, inverse_slack, float(gamma))
        done += len(visit)
        converged = len(visit) == count and gap <= tol
    return Projected(factor @ root.T, done, converged)
