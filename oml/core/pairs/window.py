"""Recent labelled points, to pair each new point with and to search."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.core.metric import Metric
from oml.core.pairs.sampling import partners

# However small the window, a classifier reports on this many recent classes.
_LEAST_CLASSES = 100


class Window:
    """The latest points and their labels. NaN marks a feature that a point does not have.

    A feature that has only ever been 1 is an indicator, as from one-hot encoding: where it is
    missing it counts as 0. Memory is bounded by `size`, however many classes there are.
    """

    def __init__(self, size: int, dim: int) -> None:
        self.size = size
        self.labels: list[Hashable] = []
        self.classes: dict[Hashable, int] = {}
        """A number for each recent label, oldest first."""
        self._points = np.empty((0, dim))
        self._codes = np.empty(0, dtype=np.int64)
        self._added = 0
        self._seen, self._always_one = np.zeros(dim, bool), np.ones(dim, bool)

    def add(self, point: Floats, label: Hashable) -> None:
        """Keep a point, in place of the oldest if the window is full."""
        code = self.classes[label] = self.classes.pop(label, self._added)
        if len(self.classes) > max(self.size, _LEAST_CLASSES):
            del self.classes[next(iter(self.classes))]
        row = self._added % self.size
        if row == len(self._codes):
            more = min(row + 1, self.size - row)
            self._points = np.pad(self._points, ((0, more), (0, 0)))
            self._codes = np.pad(self._codes, (0, more))
        self._points[row], self._codes[row] = point, code
        self.labels[row : row + 1] = [label]
        self._added += 1
        present = ~np.isnan(point)
        self._seen |= present
        self._always_one &= ~present | (point == 1)

    def grow(self, count: int) -> None:
        """Add features that the points so far do not have."""
        self._points = np.pad(self._points, ((0, 0), (0, count)), constant_values=np.nan)
        self._seen = np.pad(self._seen, (0, count))
        self._always_one = np.pad(self._always_one, (0, count), constant_values=True)

    def has_label(self, label: Hashable) -> NDArray[np.bool_]:
        """Which rows have this label."""
        return self._codes[: len(self.labels)] == self.classes.get(label, -1)

    def completed(self, points: Floats) -> Floats:
        """Points with 0 for each missing indicator."""
        indicator = self._seen & self._always_one
        return np.where(np.isnan(points) & indicator, 0.0, points) if indicator.any() else points

    def differences(self, point: Floats, rows: NDArray[np.int64]) -> Floats:
        """`point` less each of the rows. A missing feature makes no difference."""
        z = self.completed(point) - self.completed(self._points[rows])
        z[np.isnan(z)] = 0
        return z

    def pairs(
        self, point: Floats, label: Hashable, count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats, NDArray[np.int8]]:
        """z, d and kind of `count` similar and as many dissimilar pairs of `point` with rows."""
        rows = partners(self.has_label(label), count, rng)
        kind = np.array([SIMILAR, DISSIMILAR] * (len(rows) // 2), np.int8)
        return self.differences(point, rows), np.zeros(len(rows)), kind

    def squared_distances(self, point: Floats, metric: Metric) -> Floats:
        """From `point` to every row. What the point lacks makes no difference.

        What a row lacks is like the other rows' values, and costs the expected distance to those.
        If it cost nothing, an incomplete row would be every point's nearest.
        """
        z = self.completed(point) - self.completed(self._points[: len(self.labels)])
        missing, doubt = np.isnan(z), 0.0
        if missing.any():
            z[missing] = 0
            count = np.maximum(len(z) - missing.sum(axis=0), 1)
            mean = z.sum(axis=0) / count
            variance = np.maximum((z * z).sum(axis=0) / count - mean * mean, 0)
            z += missing * mean
            doubt = missing @ (variance * metric.get_mahalanobis_matrix().diagonal())
        return metric.squared_distance(z, np.zeros(len(point))) + doubt

    def median(self) -> Floats:
        """Of each feature, or NaN if no row has it."""
        points = np.ma.masked_invalid(self.completed(self._points[: len(self.labels)]))
        return np.ma.median(points, axis=0).filled(np.nan)
