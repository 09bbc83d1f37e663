"""Priors: the coordinates u = Rz in which the starting matrix RᵀR is the identity."""

from statistics import median
from typing import Any

import numpy as np

from oml.core.metric import as_numbers
from oml.core.online.auto.screening import FEWEST, median_of_positive
from oml.core.online.auto.step import TINY

NAMES = ("diagonal", "identity", "covariance")
MIN_WEIGHT, MAX_WEIGHT = 1e-150, 1e80
"""The range of a given prior's diagonal."""
ASYMMETRY, SINGULAR = 1e-6, 1e-15  # what rounding leaves, in single and in double precision
LEAST_SHRINKAGE = 0.01  # keeps the correlations invertible where features are duplicates
KURTOSIS, REACH = 1.6, 2.0  # tails are heavy from these multiples of the median feature's,
LEAST_REACH = 7.0  # if the largest value is at least this many times the median
HEAVIEST, STEEPNESS = 1.5, 8  # such a feature's weight starts up to 1.5¹⁶ = 650 times lower
WIDE_GAP, MOST_DOUBT = 10.0, 1e12  # see `doubt_of`
OWN_GAP = 4.0  # outliers widen every feature's gap, so one must also pass the least by this factor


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
    if np.abs(unit - unit.T).max() > ASYMMETRY:
        raise ValueError("the prior must be symmetric")
    values, vectors = np.linalg.eigh((unit + unit.T) / 2)
    if values[0] <= SINGULAR:
        raise ValueError("the prior must be positive definite; add a little to its diagonal")
    return (vectors * np.sqrt(values)) @ vectors.T * scale


def diagonal_root(sizes: np.ndarray) -> np.ndarray:
    """One over each feature's root mean square where it differs; zero where it never does.

    A feature with much heavier tails than the others starts with far less weight. Too little
    weight costs a bounded loss and is soon revived; too much costs the square of a huge value.
    """
    count = (sizes > 0).sum(axis=0)
    top = np.where(count > 0, sizes.max(axis=0), 1.0)
    squares = (sizes / top) ** 2
    power = np.where(count > 0, squares.sum(axis=0) / np.maximum(count, 1), 1.0)
    root = (count > 0) / (top * np.sqrt(power))
    logs = np.log(squares, out=np.zeros_like(squares), where=squares > 0).sum(axis=0)
    gap = gap_of(power, logs / np.maximum(count, 1))
    root /= doubt_of(gap, max(WIDE_GAP, OWN_GAP * gap[count == count.max()].min()))
    known = count >= FEWEST
    if known.any():
        kurtosis = (squares**2).sum(axis=0) / np.maximum(count, 1) / power**2
        reach = top / np.where(count > 0, median_of_positive(sizes), 1.0)
        heaviness = np.minimum(
            kurtosis / (KURTOSIS * median(kurtosis[known].tolist())),
            reach / max(LEAST_REACH, REACH * median(reach[known].tolist())),
        )
        root /= np.clip(heaviness, 1.0, HEAVIEST) ** STEEPNESS
    return root


def gap_of(mean_square: np.ndarray, mean_log_square: np.ndarray) -> np.ndarray:
    """The root mean square over the geometric mean. For normal values it is 1.9."""
    return np.sqrt(mean_square) / np.exp(mean_log_square / 2)


def doubt_of(gap: np.ndarray, wide: float = WIDE_GAP) -> np.ndarray:
    """By what factor a feature may yet pass its root mean square.

    With a wide gap its values spread over orders of magnitude, as those of a feature that is nearly
    always zero do. The largest so far then says little, and as wide a gap is allowed for above it.
    """
    return np.clip(gap / wide, 1.0, MOST_DOUBT)


def whitener(z: np.ndarray) -> np.ndarray:
    """C^-½ for the correlations C of the differences, shrunk as Ledoit and Wolf (2004) do."""
    count, dim = z.shape
    x = z / np.sqrt((z**2).mean(axis=0))
    sample = x.T @ x / count
    variance = (((x**2).sum(axis=1) ** 2).mean() - (sample**2).sum()) / count
    distance = ((sample - np.eye(dim)) ** 2).sum()
    shrinkage = min(max(variance / (distance + TINY), LEAST_SHRINKAGE), 1.0)
    values, vectors = np.linalg.eigh(sample)
    return (vectors / np.sqrt((1 - shrinkage) * values + shrinkage)) @ vectors.T
