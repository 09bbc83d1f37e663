"""Coordinates in a kernel's feature space, in which kernel ITML is plain ITML.

The learned A differs from I only in the span of the constrained points (section 4.3). A pivoted
Cholesky factorisation K₀ = ΦΦᵀ gives those points coordinates Φ in an orthonormal basis of that
span. By Theorem 1, ITML on the rows of Φ then solves problem 4.7, with K = ΦAΦᵀ. A new point has
coordinates in the span too, and what lies outside the span keeps the kernel's own distance.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from oml.core.arrays import Floats
from oml.core.itml.constraints import squared_norms
from oml.core.pairs.sampling import Indices

MOST_COORDINATES = 1 << 26
"""The largest points × rank that `factorise` holds: 512 MiB."""

_SPOT_CHECKS = 4


@dataclass(frozen=True)
class Span:
    """An orthonormal basis of the span of some points in feature space."""

    landmarks: Indices
    """The points that are enough to span the rest."""
    lower: Floats
    """The Cholesky factor of the landmarks' kernel matrix."""

    def coordinates(self, to_landmarks: Floats) -> Floats:
        """The coordinates of points, from rows of their kernel values with the landmarks."""
        return solve_triangular(self.lower, to_landmarks.T, lower=True).T


def factorise(
    diagonal: Floats, column: Callable[[int], Floats], precision: float
) -> tuple[Span, Floats]:
    """The span of the points and their coordinates Φ, reading only the columns of K₀ that it needs.

    Args:
        diagonal: κ(x, x) for each point.
        column: Gives κ(x, xⱼ) for each point, from j.
        precision: The relative rounding error of a kernel value.
    """
    count, largest = len(diagonal), float(np.abs(diagonal).max())
    residual = diagonal.astype(np.float64)
    most = max(MOST_COORDINATES // count, 1)
    rows = np.zeros((1, count))  # Φᵀ, with room to grow
    landmarks: list[int] = []
    while residual.max() > 100 * precision * largest:
        rank, pivot = len(landmarks), int(residual.argmax())
        if rank == most:
            raise ValueError(
                f"The kernel matrix of these {count:,} points has a rank above {rank:,}, which is "
                "too large to factor. Use fewer distinct points or a wider kernel, or pass "
                "sklearn.kernel_approximation.Nystroem features to ITML."
            )
        if rank == len(rows):
            rows = np.pad(rows, ((0, min(rank, most - rank)), (0, 0)))
        rows[rank] = (column(pivot) - rows[:rank, pivot] @ rows[:rank]) / np.sqrt(residual[pivot])
        rows[rank, landmarks] = 0
        residual -= rows[rank] ** 2
        residual[pivot] = 0
        landmarks.append(pivot)
    # A matrix that is no kernel shows in the diagonal, or in the columns that were not read.
    errors = [column(j) - rows[:, j] @ rows for j in range(0, count, 1 + count // _SPOT_CHECKS)]
    if np.abs([residual, *errors]).max() > 1e-3 * largest:
        raise ValueError(
            "The kernel is not positive semidefinite, so it defines no distances. "
            "It must hold similarities such as inner products, not distances."
        )
    coordinates = rows[: len(landmarks)].T.copy()
    return Span(np.array(landmarks, dtype=np.int64), coordinates[landmarks]), coordinates


def squared_distances(before: Floats, differences: Floats, factor: Floats) -> Floats:
    """Learned squared distances, from the kernel's own and the differences of the coordinates."""
    outside = np.maximum(before - squared_norms(differences), 0)
    return outside + squared_norms(differences @ factor.T)


def all_squared_distances(before: Floats, rows: Floats, columns: Floats, factor: Floats) -> Floats:
    """`squared_distances` from each of one set of coordinates to each of another."""
    outside = np.maximum(before - cdist(rows, columns, "sqeuclidean"), 0)
    return outside + cdist(rows @ factor.T, columns @ factor.T, "sqeuclidean")
