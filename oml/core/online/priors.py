"""Priors: the coordinates u = Rz in which the starting matrix RᵀR is the identity.

The thresholds are powers of e, so that whole-number data never lands exactly on one, where
rounding would decide and a change of units could change the outcome.
"""

from math import e
from typing import Any

import numpy as np

from oml.core.limits import MIN_DIFFERENCE, MIN_TARGET
from oml.core.metric import as_numbers

NAMES = ("diagonal", "identity", "covariance")
MIN_WEIGHT, MAX_WEIGHT = 1e-150, 1e80
"""The range of a given prior's diagonal."""


def root_of(prior: Any, dim: int) -> np.ndarray:
    """R with RᵀR = `prior`, which is a matrix or has `get_mahalanobis_matrix`.

    The matrix is factored with a unit diagonal, since its features may have any units.
    """
    if hasattr(prior, "get_mahalanobis_matrix"):
        prior = prior.get_mahalanobis_matrix()
    matrix = as_numbers(prior, "the prior")
    if matrix.shape != (dim, dim):
        raise ValueError(f"the prior must have shape ({dim}, {dim}), not {matrix.shape}")
    weights = matrix.diagonal()
    if not np.isfinite(matrix).all() or weights.min() <= 0:
        raise ValueError("the prior must be finite and positive definite")
    if weights.min() < MIN_WEIGHT or weights.max() > MAX_WEIGHT:
        raise ValueError(f"the prior's diagonal must be from {MIN_WEIGHT:g} to {MAX_WEIGHT:g}")
    scale = np.sqrt(weights)
    if (np.abs(matrix) > 2 * np.outer(scale, scale)).any():
        raise ValueError("the prior must be positive definite")
    unit = matrix / np.outer(scale, scale)
    if np.abs(unit - unit.T).max() > 1e-6:
        raise ValueError("the prior must be symmetric")
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    if values[0] <= 1e-15:
        raise ValueError("the prior must be positive definite; add a little to its diagonal")
    return (vectors * np.sqrt(values)) @ vectors.T * scale


def sizes_of(z: np.ndarray) -> np.ndarray:
    """|z|, with zero for what is too small to carry a scale."""
    sizes = np.abs(z)
    return np.where(sizes > MIN_DIFFERENCE, sizes, 0.0)


def ordinary(sizes: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Which of the first events have no wild point, single wild value or wild target."""
    medians = _median_of_positive(sizes)
    overall = _median_of_positive((sizes / np.where(medians > 0, medians, 1.0)).T)
    keep = overall <= max(e**3, e * _high(overall))
    d = np.where(d > MIN_TARGET, d, 0.0)
    if d.any():
        keep &= d <= max(e**5 * _median_of_positive(d[:, None])[0], e**2 * _high(d))
    if keep.sum() >= 8:
        ordered = np.sort(sizes[keep], axis=0)
        # A lone spike is dirt only in a feature whose other values have light tails.
        light = (ordered[-8] > 0) & (ordered[-2] < e**1.8 * medians)
        keep &= ~((sizes > e**2 * ordered[-2]) & light).any(axis=1)
    return keep if keep.any() else ~keep


def diagonal_root(sizes: np.ndarray) -> np.ndarray:
    """One over each feature's root mean square where it differs; zero where it never does.

    A feature with much heavier tails than the others starts with far less weight. Too little
    weight costs a bounded loss and is soon revived; too much costs the square of a huge value.
    """
    count = np.count_nonzero(sizes, axis=0)
    top = np.where(count > 0, sizes.max(axis=0), 1.0)
    squares = (sizes / top) ** 2
    power = np.where(count > 0, squares.sum(axis=0) / np.maximum(count, 1), 1.0)
    root = (count > 0) / (top * np.sqrt(power))
    known = count >= 8
    if known.any():
        kurtosis = (squares**2).sum(axis=0) / np.maximum(count, 1) / power**2
        reach = top / np.where(count > 0, _median_of_positive(sizes), 1.0)
        heaviness = np.minimum(
            kurtosis / (1.6 * np.median(kurtosis[known])),
            reach / max(7.0, 2 * np.median(reach[known])),
        )
        root /= np.clip(heaviness, 1.0, 1.5) ** 8
    return root


def whitener(z: np.ndarray) -> np.ndarray:
    """C^-½ for the correlations C of the differences, shrunk as Ledoit and Wolf (2004) do."""
    count, dim = z.shape
    x = z / np.sqrt((z**2).mean(axis=0))
    sample = x.T @ x / count
    variance = (((x**2).sum(axis=1) ** 2).mean() - (sample**2).sum()) / count
    distance = ((sample - np.eye(dim)) ** 2).sum()
    shrinkage = min(max(variance / (distance + 1e-12), 0.01), 1.0)
    values, vectors = np.linalg.eigh(sample)
    return (vectors / np.sqrt((1 - shrinkage) * values + shrinkage)) @ vectors.T


def _median_of_positive(values: np.ndarray) -> np.ndarray:
    """Each column's lower median, leaving out zeros; zero if there is nothing else."""
    place = len(values) - 1 - np.count_nonzero(values, axis=0) // 2
    return np.sort(values, axis=0)[place, np.arange(values.shape[1])]


def _high(values: np.ndarray) -> float:
    """The value with an eighth of the others above it: more than that many are not wild."""
    return float(np.sort(values)[(len(values) - 1) * 7 // 8])
