"""The matrices that a refit tries. Each is returned as a factor L of A = LLᵀ.

The events here are scaled so that each feature's differences, and the targets, are of size 1.
"""

from dataclasses import dataclass

import numpy as np

from oml.core.history import Scored
from oml.core.itml.projections import project
from oml.core.kinds import EXACT
from oml.core.regret.comparator import factor_squared

GAMMAS = (0.01, 0.1, 1.0, 10.0)
"""The paper's values of γ."""
LEAST_EFFORT, FULL_EFFORT = 5, 28
"""The range of the most sweeps that ITML gets."""
_SWEEPS = dict(zip(GAMMAS, (2, 3, 6, FULL_EFFORT), strict=True))  # a large γ converges slowly
_POLISH_PASSES = 24
_FLOOR = 0.02  # ITML's slack is relative, so a d near zero would outweigh every other event
_STIFFNESS = 5.0  # the weight of D(A, ITML's matrix) in a polish, in mean losses


@dataclass(frozen=True, slots=True)
class Recipe:
    """ITML at one γ, rescaled, and then perhaps polished."""

    gamma: float
    effort: int
    polished: bool = False

    @property
    def sweeps(self) -> int:
        """ITML's passes over the events."""
        return min(_SWEEPS[self.gamma], self.effort)

    @property
    def polish_passes(self) -> int:
        """A polish's passes over the events."""
        return min(_POLISH_PASSES, 2 * self.effort)

    def fit(self, events: Scored) -> np.ndarray:
        """Follow the recipe on these events."""
        factor = itml(events, self.gamma, self.sweeps)
        return polish(events, factor, self.polish_passes) if self.polished else factor

    def __str__(self) -> str:
        return f"ITML with gamma {self.gamma:g}" + (", polished," if self.polished else "")


def itml(events: Scored, gamma: float, sweeps: int) -> np.ndarray:
    """Algorithm 1 from the identity, times the scalar with the least loss.

    Its slack minimises Stein's loss, which predicts too low for squared loss. The scalar removes
    most of that bias.
    """
    dim = events.z.shape[1]
    bound = np.maximum(events.target, np.where(events.kind == EXACT, _FLOOR, 1e-9))
    prior = np.eye(dim) * len(events) / max(np.vdot(events.z, events.z), 1.0)
    work = sweeps * len(events)
    found = project(events.z, bound, events.kind, prior, gamma=gamma, max_projections=work, tol=0)
    factor = found.components.T
    return factor * np.sqrt(_best_scalar(events, factor_squared(events.z, factor)))


def _best_scalar(events: Scored, predicted: np.ndarray) -> float:
    """Least squares on the events that have a loss, repeated as inequalities come and go."""
    scalar = 1.0
    for _ in range(8 if events.kind.any() else 1):
        broken = (scalar * predicted - events.target) * events.kind >= 0
        p = predicted[broken]
        if not p @ p > 0:
            break
        scalar = max(float(p @ events.target[broken] / (p @ p)), 1e-6)
    return scalar


def polish(events: Scored, factor: np.ndarray, passes: int) -> np.ndarray:
    """Move from A₁ = LLᵀ towards the least log(loss) + λ/events · D(A, A₁), by L-BFGS.

    This is the online objective, equation 5.1, on all the events at once. It helps where no matrix
    fits the targets well, since Stein's loss and squared loss then want different matrices.
    """
    from scipy.optimize import minimize

    u, dim = events.z @ factor, len(factor)
    stiffness = _STIFFNESS / len(events)
    step = 0.1  # the size of L-BFGS's first move

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(dim, dim) * step
        mapped = u @ change
        error = events.errors(np.einsum("ij,ij->i", mapped, mapped))
        loss = error @ error + 1e-12
        divergence = np.vdot(change, change) - 2 * np.linalg.slogdet(change)[1] - dim
        mapped *= error[:, None]
        gradient = 4 / loss * (u.T @ mapped) + 2 * stiffness * (change - np.linalg.inv(change).T)
        return np.log(loss) + stiffness * divergence, gradient.ravel() * step

    limits = {"maxfun": passes, "maxls": 5, "ftol": 1e-5, "gtol": 0}
    start = np.eye(dim).ravel() / step
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options=limits)
    return factor @ found.x.reshape(dim, dim) * step
