"""Telling embeddings, whose direction is all that counts, from raw features."""

from math import log, sqrt

import numpy as np

from oml.core.arrays import Floats
from oml.core.ranking.saved import Saved

UNIT_TOLERANCE = 0.01
"""How far from 1 the squared length of a unit vector may be. float16 moves it by 0.001."""
UNIT_SHARE = 0.95
"""Points are embeddings if this share of them have length one. Zero vectors do not count."""
FEWEST_FEATURES, FEWEST_POINTS = 16, 24
"""With fewer, only their lengths can show that points are embeddings."""
MEMORY = 200_000
"""Means and variances follow about this many points."""
_SETTLED, _STRIDE = 8192, 8  # after so many points, one in so many is followed
_STICKY = 1.25  # once points are embeddings, each limit is so much wider


class Directions(Saved):
    """The moments of the points at length one, and of their lengths.

    The features of an embedding take both signs, and are alike in spread and bell-shaped, at any
    length and when rounded to int8. Raw features differ in their units, or are skewed, discrete or
    heavy-tailed; or else they have been standardised, which shows too.
    """

    def __init__(self, dim: int) -> None:
        self.count = 0
        self.powers = np.zeros((4, dim))  # the means of each feature's first four powers
        self.unit = self.negative = 0.0  # the shares of points of length one, and of values below 0
        self.logs = np.zeros(2)  # the means of the log length and of its square
        self.embedded = False

    @property
    def mean(self) -> Floats:
        return self.powers[0]

    @property
    def variance(self) -> Floats:
        return np.maximum(self.powers[1] - self.mean**2, 0)

    def add(self, points: Floats) -> None:
        """Follow points that were not seen before."""
        points = points[:: _STRIDE if self.count > _SETTLED else 1]
        squares = np.vecdot(points, points)
        if not len(points := points[squares > 0]):
            return
        squares = squares[squares > 0]
        self.count = min(self.count + len(points), MEMORY)
        share, first = len(points) / self.count, points / np.sqrt(squares)[:, None]
        second, logs = first * first, np.log(squares) / 2
        factors = (first, first), (second, first), (second, second)
        sums = [first.sum(axis=0), *(np.einsum("ij,ij->j", *pair) for pair in factors)]
        self.powers += share * (np.array(sums) / len(points) - self.powers)
        self.logs += share * (np.array([logs.mean(), (logs**2).mean()]) - self.logs)
        self.unit += share * (float(np.mean(np.abs(squares - 1) < UNIT_TOLERANCE)) - self.unit)
        self.negative += share * (float(np.mean(points < 0)) - self.negative)
        self.embedded = bool(self.unit > UNIT_SHARE or self._looks_embedded())

    def grow(self, count: int) -> None:
        self.powers = np.pad(self.powers, ((0, 0), (0, count)))

    def _looks_embedded(self) -> bool:
        dim, slack = len(self.mean), _STICKY if self.embedded else 1.0
        shared = float(self.mean @ self.mean)  # the typical cosine of two points
        if self.count < FEWEST_POINTS or self.negative * slack < 0.3 or shared > 0.95:
            return False
        length, unevenness = self.logs[0], sqrt(max(self.logs[1] - self.logs[0] ** 2, 0))
        if unevenness < UNIT_TOLERANCE * slack:
            return dim > 2
        if dim < FEWEST_FEATURES:
            return False
        noise = 1 / sqrt(self.count)
        is_centred = shared < 0.01 + 4 * noise**2 and unevenness < 0.4
        if is_centred and abs(length - log(dim - 1) / 2) * slack < 0.06 + noise / 2:
            return False
        low, middle, high, top = np.quantile(np.sqrt(self.variance), [0.1, 0.5, 0.9, 1])
        if high >= slack * (1.6 + 3 * noise) * low or top > slack * sqrt(dim) / 2 * middle:
            return False
        mean, second, third, fourth = self.powers
        central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        kurtosis = float(np.median(central / (self.variance**2 + 1e-300)))
        bell = 3 * dim / (dim + 2)  # that of a direction which is drawn evenly
        return 0.75 / slack < kurtosis / bell < 1.15 * slack
