"""Coordinates in a kernel's feature space, in which kernel ITML is plain ITML.

The learned A differs from I only in the span of the constrained points (section 4.3). A pivoted
Cholesky factorisation K₀ = ΦΦᵀ gives those points coordinates Φ in an orthonormal basis of that
span. By Theorem 1, ITML on the rows of Φ then solves problem 4.7, with K = ΦAΦᵀ. A new point has
coordinates in the span too, and what lies outside the span keeps the kernel's own distance.

Stopped at a lower rank, the factorisation is a Nyström approximation, which then takes the
kernel's place: nothing lies outside its span.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from oml.core.arrays import Floats
from oml.core.pairs.sampling import Indices

_SPOT_CHECKS = 4
_LEAST_PIVOT = 0.01  # of the largest: a smaller one would magnify rounding errors


@dataclass(frozen=True)
class Span:
    """An orthonormal basis of the span of some points in feature space."""

    landmarks: Indices
    """The points that are enough to span the rest."""
    lower: Floats
    """The Cholesky factor of the landmarks' kernel matrix."""
    is_exact: bool = True
    """Whether they do span the rest."""

    def outside(self, whole: Floats, inside: Floats) -> Floats:
        """What is left of the kernel's squared distances, beside their part within the span."""
        return np.maximum(whole - inside, 0) * self.is_exact

    def coordinates(self, to_landmarks: Floats) -> Floats:
        """The coordinates of points, from rows of their kernel values with the landmarks."""
        return solve_triangular(self.lower, to_landmarks.T, lower=True).T


def factorise(
    diagonal: Floats, column: Callable[[int], Floats], precision: float, max_rank: int
) -> tuple[Span, Floats]:
    """The span of the points and their coordinates Φ, reading only the columns of K₀ that it needs.

    A pivot is drawn in proportion to what is left of its diagonal, the same on every run. Always
    taking the largest would spend a bounded rank on outliers.

    Args:
        diagonal: κ(x, x) for each point.
        column: Gives κ(x, xⱼ) for each point, from j.
        precision: The relative rounding error of a kernel value.
        max_rank: The most landmarks.
    """
    count, largest = len(diagonal), float(np.abs(diagonal).max())
    residual, rounding = diagonal.astype(np.float64), 100 * precision * largest
    rows = np.zeros((1, count))  # Φᵀ, with room to grow
    rng = np.random.default_rng(0)
    landmarks: list[int] = []
    while residual.max() > rounding and (rank := len(landmarks)) < max_rank:
        if rank == len(rows):
            rows = np.pad(rows, ((0, min(rank, max_rank - rank)), (0, 0)))
        odds = residual * (residual > max(rounding, _LEAST_PIVOT * residual.max()))
        pivot = int(rng.choice(count, p=odds / odds.sum()))
        rows[rank] = (column(pivot) - rows[:rank, pivot] @ rows[:rank]) / np.sqrt(residual[pivot])
        rows[rank, landmarks] = 0
        residual -= rows[rank] ** 2
        residual[pivot] = 0
        landmarks.append(pivot)
    # What is left of a kernel is a kernel, so its entries obey the Cauchy-Schwarz inequality.
    coordinates, sizes = rows[: len(landmarks)].T.copy(), np.sqrt(np.maximum(residual, 0))
    excess = [
        np.abs(column(j) - coordinates @ coordinates[j]) - sizes * sizes[j]
        for j in range(0, count, 1 + count // _SPOT_CHECKS)
    ]
    if np.max([-residual, *excess]) > 1e-3 * largest:
        raise ValueError(
            "The kernel is not positive semidefinite, so it defines no distances. "
            "It must hold similarities such as inner products, not distances."
        )
    is_exact = bool(residual.max() <= rounding)
    return Span(np.array(landmarks, np.int64), coordinates[landmarks], is_exact), coordinates
