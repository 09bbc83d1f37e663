"""What is drawn from labelled points, a data set or a stream: pairs, bounds and a prior."""

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
from oml.core.itml.constraints import squared_norms

Indices = NDArray[np.int64]

MOST_PAIRS = 100_000
"""The default number of pairs, 20c² for c classes, stops growing here."""

ALL_PAIRS_UP_TO = 1000
"""Bounds come from all pairs of this many points, and from a sample of pairs of more."""


def labelled_pairs(
    labels: Indices, count: int | None, rng: np.random.Generator
) -> tuple[Indices, NDArray[np.bool_]]:
    """Distinct random pairs of rows, shaped (count, 2), and whether each shares its label.

    Half are similar and half dissimilar, as far as the labels allow. Fewer than `count` come back
    only if there are no more. Time and memory are linear in the rows and in `count`.
    """
    order = np.argsort(labels, kind="stable")
    # In sorted order a row's later partners are first of its own class, then of the others.
    following = np.arange(1, len(labels) + 1)
    class_end = np.searchsorted(labels[order], labels[order], side="right")
    if count is None:
        count = min(20 * len(np.unique(labels)) ** 2, MOST_PAIRS)
    same, other = class_end - following, len(labels) - class_end
    similar = min(int(same.sum()), max(count - count // 2, count - int(other.sum())))
    dissimilar = min(int(other.sum()), count - similar)
    pairs = np.vstack(
        [_draw(following, same, similar, rng), _draw(class_end, other, dissimilar, rng)]
    )
    mixed = rng.permutation(len(pairs))
    return order[pairs[mixed]], mixed < similar


def _draw(first: Indices, counts: Indices, size: int, rng: np.random.Generator) -> Indices:
    """`size` distinct pairs (i, j) with first[i] ≤ j < first[i] + counts[i], all equally likely."""
    ends = np.cumsum(counts)
    ranks = rng.choice(int(ends[-1]), size, replace=False)
    rows = np.searchsorted(ends, ranks, side="right")
    return np.column_stack([rows, first[rows] + ranks - (ends - counts)[rows]])


def partners(same: NDArray[np.bool_], count: int, rng: np.random.Generator) -> Indices:
    """For one point, `count` random rows of its class and as many of others, in turn.

    If either kind is lacking there are none: one kind alone would only scale the matrix.
    """
    sides = np.flatnonzero(same), np.flatnonzero(~same)
    if not all(map(len, sides)):
        return np.empty(0, np.int64)
    places = (rng.random((count, 2)) * [len(side) for side in sides]).astype(int)
    return np.column_stack([sides[0][places[:, 0]], sides[1][places[:, 1]]]).ravel()


def percentile_bounds(points: Floats) -> tuple[float, float]:
    """(u, ℓ): the 5th and 95th percentiles of the squared distances between points that differ.

    The paper prints them the other way round, but problem 3.3 needs u < ℓ.
    """
    from scipy.spatial.distance import pdist  # slow to import, and reading a model needs none

    if len(points) <= ALL_PAIRS_UP_TO:
        distances = pdist(points, "sqeuclidean")
    else:
        chunks = np.random.default_rng(0).integers(len(points), size=(100, 2, 1000))
        distances = np.concatenate([squared_norms(points[i] - points[j]) for i, j in chunks])
    distances = distances[distances > 0]
    upper, lower = np.percentile(distances, [5, 95]) if len(distances) else (1.0, 1.0)
    if upper > lower * (1 - 1e-9):  # equidistant points: such bounds would ask for nothing
        upper, lower = upper / 2, lower * 2
    return float(upper), float(lower)


def inverse_covariance_root(points: Floats) -> Floats:
    """L with LLᵀ the inverse of the sample covariance, made positive definite where it is singular.

    A direction in which the points do not vary, as with copied columns, gets unit variance among
    the standardised columns. A constant column gets the variance of the widest one.
    """
    centred = points - points[0]  # exactly zero in a constant column, which the mean may not be
    centred -= centred.mean(axis=0)
    freedom = max(len(points) - 1, 1)
    spread = np.sqrt(squared_norms(centred.T) / freedom)
    constant = spread <= 4 * np.finfo(float).eps * np.abs(points[0])
    centred[:, constant] = 0
    spread[constant] = 1.0 if constant.all() else spread[~constant].max()
    centred /= spread
    values, vectors = np.linalg.eigh(centred.T @ centred / freedom)
    values[values <= 1e-12 * values[-1]] = 1.0
    return (vectors / np.sqrt(values)) @ vectors.T / spread[:, None]
