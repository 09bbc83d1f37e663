"""Regret's comparator: the positive semidefinite A with the least Σ (zᵀAz − d)².

Both solvers work on whitened differences w, for which Σ wwᵀ = I. There the answer is bounded,
since tr A = Σ wᵀAw, and neither the features' units nor their correlations matter.
"""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from oml.core.limits import MIN_DIFFERENCE
from oml.core.native.quartic import quartic_sums

_THINNEST = 1e-10  # a direction with less than this share of the widest one's spread is rounding
_NEWTON_STEPS = 200
_NEWTON_DIM = 28  # up to here Newton steps, at O(n⁶), are cheaper than passes over the events
_CHUNK = 1024


def unknowns(dim: int) -> int:
    """The free entries of a symmetric matrix."""
    return dim * (dim + 1) // 2


def squared(z: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """zᵀAz for each row."""
    return np.einsum("ij,ij->i", z @ matrix, z)


def factor_squared(z: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """zᵀLLᵀz for each row, where L is `factor`."""
    mapped = z @ factor
    return np.einsum("ij,ij->i", mapped, mapped)


@dataclass(frozen=True, slots=True)
class Whitening:
    """Coordinates w = z @ forward, with z = w @ back. Directions without data stay near zero."""

    forward: np.ndarray
    back: np.ndarray
    rank: int
    """The first `rank` coordinates hold the data."""

    @classmethod
    def of(cls, z: np.ndarray) -> Self:
        """Whiten these rows, by QR and SVD: forming zᵀz would lose half the digits."""
        dim = z.shape[1]
        root = np.zeros((dim, dim))
        for start in range(0, len(z), _CHUNK):
            root = np.asarray(np.linalg.qr(np.vstack([root, z[start : start + _CHUNK]]), "r"))
        scale = np.linalg.norm(root, axis=0)
        scale[scale < MIN_DIFFERENCE] = 0
        inverse = np.divide(1, scale, out=np.zeros(dim), where=scale > 0)
        _, spread, axes = np.linalg.svd(root * inverse)
        rank = int((spread > _THINNEST).sum())
        spread = np.maximum(spread, _THINNEST)
        return cls(inverse[:, None] * axes.T / spread, spread[:, None] * axes * scale, rank)


@cache
def triangle_of(dim: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and weights that pack a symmetric matrix and keep inner products."""
    i, j = np.triu_indices(dim)
    return i, j, np.where(i == j, 1.0, np.sqrt(2.0))


def pack(matrix: np.ndarray) -> np.ndarray:
    """The upper triangle by rows, with √2 on the entries off the diagonal."""
    i, j, weight = triangle_of(len(matrix))
    return matrix[i, j] * weight


def unpack(packed: np.ndarray, dim: int) -> np.ndarray:
    """The symmetric matrix that `pack` was given."""
    i, j, weight = triangle_of(dim)
    matrix = np.empty((dim, dim))
    matrix[i, j] = matrix[j, i] = packed / weight
    return matrix


def congruence(change: np.ndarray) -> np.ndarray:
    """The K for which pack(M A Mᵀ) = K @ pack(A), where M is `change`."""
    i, j, outer = triangle_of(change.shape[0])
    k, m, inner = triangle_of(change.shape[1])
    first, second = change[i], change[j]
    return (first[:, k] * second[:, m] + first[:, m] * second[:, k]) * np.outer(outer, inner / 2)


def gram_of(w: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Σ ffᵀ for f = (pack(wwᵀ), d). The loss of A is vᵀ·gram·v for v = (pack(A), −1)."""
    weight = np.append(triangle_of(w.shape[1])[2], 1.0)
    return quartic_sums(w, d) * np.outer(weight, weight)


def gram_loss(gram: np.ndarray, matrix: np.ndarray) -> float:
    """Σ (wᵀAw − d)² over the events in `gram`."""
    v = np.append(pack(matrix), -1.0)
    return max(float(v @ gram @ v), 0.0)


def solve_gram(gram: np.ndarray, dim: int) -> np.ndarray:
    """The best A, by Newton's method on loss − μ·log det A as μ falls.

    At the minimum for a given μ the loss is within nμ of the least, so that decides when to stop.
    """
    total = gram[-1, -1]
    if not (dim and total > 0):
        return np.zeros((dim, dim))
    curvature, pull = 2 * gram[:-1, :-1], 2 * gram[:-1, -1] / np.sqrt(total)
    identity = pack(np.eye(dim))
    a = identity / np.sqrt(identity @ curvature @ identity)
    mu = 0.1 / dim
    lengths = np.geomspace(1e-3, 1, 40)
    for _ in range(_NEWTON_STEPS):
        values, axes = np.linalg.eigh(unpack(a, dim))
        if values[0] < 1e-15 * values[-1]:
            break
        inverse_root = axes / np.sqrt(values)
        inverse = inverse_root @ inverse_root.T
        slope = curvature @ a - pull
        gradient = slope - mu * pack(inverse)
        try:
            step = -np.linalg.solve(curvature + mu * congruence(inverse), gradient)
        except np.linalg.LinAlgError:
            break
        growth = np.linalg.eigvalsh(inverse_root.T @ unpack(step, dim) @ inverse_root)
        t = lengths * min(1.0, 0.99 / max(-growth[0], 1e-9))
        change = t * (slope @ step) + t**2 * (step @ curvature @ step) / 2
        change -= mu * np.log1p(np.outer(t, growth)).sum(axis=1)
        a = a + t[change.argmin()] * step
        if -change.min() < 0.25 * mu:
            loss = 1 + a @ (curvature @ a / 2 - pull)
            if dim * mu < 1e-6 * loss + 1e-13:
                break
            mu /= 20
    return unpack(a, dim) * np.sqrt(total)


def solve_events(
    w: np.ndarray, d: np.ndarray, passes: int, start: np.ndarray | None = None
) -> tuple[np.ndarray, bool]:
    """The best A for whitened events, and whether the search ended within `passes` over them.

    Above a small dimension this is L-BFGS on a square factor L of A = LLᵀ, which has no false
    local minimum (Burer and Monteiro).
    """
    dim, size = w.shape[1], float(np.linalg.norm(d))
    if dim <= _NEWTON_DIM or size == 0:
        return solve_gram(gram_of(w, d), dim) if size else np.zeros((dim, dim)), True
    from scipy.optimize import minimize

    goal = d / size

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        factor = flat.reshape(dim, dim)
        total, gradient = 1e-9, np.zeros((dim, dim))
        for at in range(0, len(d), _CHUNK):
            rows = w[at : at + _CHUNK]
            mapped = rows @ factor
            error = np.einsum("ij,ij->i", mapped, mapped) - goal[at : at + _CHUNK]
            mapped *= error[:, None]
            total += error @ error
            gradient += rows.T @ mapped
        # The logarithm makes the stopping rule relative to the loss that is left.
        return np.log(total), gradient.ravel() * (4 / total)

    if start is None:
        factor = np.eye(dim) / np.sqrt(np.linalg.norm(np.einsum("ij,ij->i", w, w)))
    else:
        values, axes = np.linalg.eigh(start / size)
        factor = axes * np.sqrt(np.maximum(values, 1e-4 * values[-1]))
    unit = float(np.linalg.norm(factor)) or 1.0

    def scaled(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(flat * unit)
        return value, gradient * unit

    limits = {"maxfun": passes, "maxiter": passes, "ftol": 5e-7, "gtol": 0, "maxcor": 20}
    fit = minimize(scaled, factor.ravel() / unit, jac=True, method="L-BFGS-B", options=limits)
    factor = fit.x.reshape(dim, dim) * unit
    return factor @ factor.T * size, fit.status != 1
