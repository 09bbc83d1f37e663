"""Linear constraints on A, of every kind in the paper, in one form for the solvers.

Constraint i reads tr(A·Cᵢ) ≤ boundᵢ + sideᵢ·(ξᵢ − 1), and its slack ξᵢ costs γ·(ξᵢ − log ξᵢ − 1).
That is problem 4.5 in the prior's coordinates (A₀ = I), with each constraint divided by its ξ₀.
Cᵢ is kept as a signed sum of outer products vvᵀ: one for a pair and two for a triplet.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats


@dataclass(frozen=True)
class Constraints:
    """Built by the functions below, which leave out any constraint that A cannot influence."""

    vectors: Floats
    """The v of every constraint, in rows, one constraint after another."""
    signs: Floats
    """±1 for each vector."""
    ranks: NDArray[np.int64]
    """How many vectors each constraint has, at least one."""
    bound: Floats
    side: Floats
    """The paper's δ: +1 where slack loosens the constraint by growing, −1 where by shrinking."""

    def __len__(self) -> int:
        return len(self.bound)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """The row at which each constraint's vectors start."""
        return np.cumsum(self.ranks) - self.ranks

    @property
    def are_pairs(self) -> bool:
        """Whether each is a plain similar or dissimilar pair, which Algorithm 1 can project on."""
        return np.array_equal(self.signs, self.side) and np.array_equal(self.bound, self.side)

    def total(self, values: Floats) -> Floats:
        """Add up a value for each vector into one for each constraint."""
        return values if len(values) == len(self) else np.add.reduceat(values, self.starts)

    def measure(self, matrix: Floats) -> Floats:
        """tr(matrix·Cᵢ) for each constraint."""
        return self.total(self.signs * np.einsum("ij,ij->i", self.vectors @ matrix, self.vectors))

    def combine(self, weights: Floats) -> Floats:
        """Σ weightsᵢ·Cᵢ."""
        return (self.vectors.T * (self.signs * np.repeat(weights, self.ranks))) @ self.vectors

    def sizes(self) -> Floats:
        """Σ ‖v‖² for each constraint: tr(Cᵢ) as it would be if no sign cancelled."""
        return self.total(squared_norms(self.vectors))

    def mapped(self, matrix: Floats) -> "Constraints":
        """The same constraints in other coordinates, with each v replaced by matrixᵀv."""
        return Constraints(self.vectors @ matrix, self.signs, self.ranks, self.bound, self.side)


def squared_norms(rows: Floats) -> Floats:
    """‖row‖² for each row."""
    return np.einsum("ij,ij->i", rows, rows)


def from_pairs(z: Floats, similar: NDArray[np.bool_], bounds: tuple[float, float]) -> Constraints:
    """zᵀAz ≤ u where `similar`, and zᵀAz ≥ ℓ elsewhere, with the paper's slack."""
    moving = z.any(axis=1)
    vectors, similar = z[moving], similar[moving]
    vectors /= np.sqrt(np.where(similar, *bounds))[:, None]
    side = np.where(similar, 1.0, -1.0)
    return Constraints(vectors, side, np.ones(len(side), dtype=np.int64), side, side)


def from_triplets(near: Floats, far: Floats, margin: float) -> Constraints:
    """nearᵀA·near + margin ≤ farᵀA·far, which slack loosens by ξ − ξ₀.

    ξ₀ is the margin, or where that is zero, the sum of the two squared distances under the prior.
    """
    differ = (near != far).any(axis=1) & (near != -far).any(axis=1)
    near, far = near[differ], far[differ]
    count, width = near.shape
    unit = np.full(count, margin) if margin else squared_norms(near) + squared_norms(far)
    vectors = np.stack([near, far], axis=1) / np.sqrt(unit)[:, None, None]
    return Constraints(
        vectors.reshape(2 * count, width),
        np.tile([1.0, -1.0], count),
        np.full(count, 2, dtype=np.int64),
        -margin / unit,
        np.ones(count),
    )


def from_matrices(matrices: Floats, bounds: Floats) -> Constraints:
    """tr(AC) ≤ b for each C and b.

    The slack is the paper's wherever there is a positive bound for it to replace: where b > 0,
    and where the constraint is the lower bound tr(A·(−C)) ≥ −b > 0 with −C positive semidefinite.
    Elsewhere it loosens b by ξ − ξ₀, with ξ₀ = |b|, or for b = 0 the sum of C's |eigenvalues|.
    """
    values, vectors = np.linalg.eigh((matrices + matrices.transpose(0, 2, 1)) / 2)
    sizes = np.abs(values)
    kept = sizes > sizes.max(axis=1, keepdims=True) * values.shape[1] * np.finfo(float).eps
    some = kept.any(axis=1)
    values, vectors, sizes, kept, bounds = (a[some] for a in (values, vectors, sizes, kept, bounds))
    unit = np.where(bounds != 0, np.abs(bounds), sizes.sum(axis=1))
    rows = vectors.transpose(0, 2, 1) * np.sqrt(sizes / unit[:, None])[:, :, None]
    is_lower_bound = (bounds < 0) & ~(kept & (values > 0)).any(axis=1)
    side = np.where(is_lower_bound, -1.0, 1.0)
    return Constraints(rows[kept], np.sign(values[kept]), kept.sum(axis=1), bounds / unit, side)


def join(parts: Sequence[Constraints]) -> Constraints:
    """All the constraints of `parts`, in order."""
    names = [field.name for field in fields(Constraints)]
    return Constraints(*(np.concatenate([getattr(p, name) for p in parts]) for name in names))
