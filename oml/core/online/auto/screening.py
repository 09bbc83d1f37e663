"""Dirt among the first events, which would spoil the scales.

Thresholds are powers of e, so that whole-number data never lands exactly on one, where rounding
would decide and a change of units could change the outcome.
"""

from math import e

import numpy as np

from oml.core.limits import MIN_DIFFERENCE, MIN_TARGET

FEWEST = 8  # values from which a feature's tails are judged; an eighth of events may be outliers
OUTLIER_POINT, ABOVE_POINTS = (
    e**3,
    e,
)  # an outlier is this far above the median, and the rest
OUTLIER_TARGET, ABOVE_TARGETS = e**5, e**2  # likewise; targets are squares, so they spread further
SPIKE, LIGHT = e**2, e**1.8  # a spike is this far above the next value, which is near the median


def sizes_of(z: np.ndarray) -> np.ndarray:
    """|z|, with zero for what is too small to carry a scale."""
    sizes = np.abs(z)
    return np.where(sizes > MIN_DIFFERENCE, sizes, 0.0)


def ordinary(sizes: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Which events have no outlying point or target, and no spike."""
    medians = median_of_positive(sizes)
    keep = tame_points(sizes, medians) & tame_targets(np.where(d > MIN_TARGET, d, 0.0))
    if keep.sum() >= FEWEST:
        keep &= no_spikes(sizes, np.sort(sizes[keep], axis=0), medians)
    return keep if keep.any() else ~keep


def tame_points(sizes: np.ndarray, medians: np.ndarray) -> np.ndarray:
    overall = median_of_positive((sizes / np.where(medians > 0, medians, 1.0)).T)
    return overall <= max(OUTLIER_POINT, ABOVE_POINTS * _high(overall))


def tame_targets(d: np.ndarray) -> np.ndarray:
    return d <= max(OUTLIER_TARGET * median_of_positive(d[:, None])[0], ABOVE_TARGETS * _high(d))


def no_spikes(sizes: np.ndarray, ordered: np.ndarray, medians: np.ndarray) -> np.ndarray:
    """A lone spike is dirt only in a feature whose other values have light tails."""
    light = (ordered[-FEWEST] > 0) & (ordered[-2] < LIGHT * medians)
    return ~((sizes > SPIKE * ordered[-2]) & light).any(axis=1)


def median_of_positive(values: np.ndarray) -> np.ndarray:
    """Each column's lower median, leaving out zeros; zero if there is nothing else."""
    place = len(values) - 1 - (values > 0).sum(axis=0) // 2
    return np.sort(values, axis=0)[place, np.arange(values.shape[1])]


def _high(values: np.ndarray) -> float:
    """The value with an eighth of the others above it: more than that many are no outliers."""
    return float(np.sort(values)[(len(values) - 1) * (FEWEST - 1) // FEWEST])
