"""The distance that a user has without learning, found from the points as they arrive."""

from typing import Any

import numpy as np

from oml.core.arrays import Floats, is_unset
from oml.core.limits import MIN_DIFFERENCE
from oml.core.online import priors
from oml.core.ranking.directions import MEMORY, Directions
from oml.core.ranking.kernels import FURTHEST, Placing, placed, placed_dots
from oml.core.ranking.saved import Saved

OUTLIER = 100.0
"""A value counts as at most this many standard deviations from its feature's mean."""
FEWEST_ITEMS = 30
"""A catalogue with fewer gives no deviations."""
LAPSE = 512
"""A feature keeps its mean and variance once it has had one value for so many points."""
_OBSERVED = 1024  # of a catalogue's sample, so many points tell embeddings from raw features


class Base(Saved):
    """Coordinates u = Rx in which the base is Euclidean distance. R is basis · diag(scale).

    The scale is 1 for embeddings, which are first brought to length one so that Euclidean distance
    ranks as cosine does, and for the features of a given prior. Otherwise it is one over the
    standard deviation: in the catalogue, or else among the points, of which each counts once.
    """

    PARTS = {"directions": Directions}  # noqa: RUF012

    def __init__(self, dim: int, prior: Any, asked: str = "auto") -> None:
        self.asked = asked
        if isinstance(prior, str) and prior not in priors.NAMES:
            raise ValueError(f"prior must be one of {priors.NAMES} or a matrix, not {prior!r}")
        is_matrix = not (prior is None or isinstance(prior, str))
        self.prior = "matrix" if is_matrix else prior or "diagonal"
        self.basis = priors.root_of(prior, dim) if is_matrix else None
        self.fixed = dim if is_matrix else 0  # how many features the given prior covers
        self.scale = np.ones(dim)
        self.moments = np.zeros((2, 3, dim))  # count, mean and variance: of all points, and of x
        self.binary = np.ones(dim, bool)
        self.still = np.zeros(dim, np.int64)  # the latest points in which it had one value
        self.last = np.zeros(dim)
        self.directions = Directions(dim)
        self.catalogue = np.zeros(dim)  # each feature's variance there, or 0
        self.scatter = np.zeros((dim, dim)) if self.prior == "covariance" else None
        self.blocks = 0
        self.radius = 1.0  # a typical point's distance from the mean

    @property
    def normalises(self) -> bool:
        """Whether points are brought to length one."""
        if self.asked == "auto":
            return self.prior == "diagonal" and self.directions.embedded
        return self.asked == "cosine"

    @property
    def name(self) -> str:
        """One of `oml.core.verdict.BASES`."""
        if self.prior in ("matrix", "covariance"):
            return "prior" if self.prior == "matrix" else "whitened"
        if self.normalises:
            return "cosine"
        return "euclidean" if self.prior == "identity" else "standardised"

    @property
    def mean(self) -> Floats:
        """Of each feature."""
        return self.directions.mean if self.normalises else self.moments[0, 1]

    @property
    def variance(self) -> Floats:
        """Without a catalogue it is that of all points or of the queries, whichever is more, since
        results come from crowded places."""
        if self.normalises:
            return self.directions.variance
        return np.where(self.catalogue > 0, self.catalogue, self.moments[:, 2].max(axis=0))

    def calibrate(self, points: np.ndarray) -> None:
        """Take a sample of the catalogue."""
        some = points[:: len(points) // _OBSERVED + 1].astype(np.float64)
        self.observe(some, some[:0])
        if len(points) >= FEWEST_ITEMS and not self.normalises:
            self.catalogue = points.var(axis=0, dtype=np.float64) * (points != points[0]).any(
                axis=0
            )
            self.binary &= ((points == 0) | (points == 1)).all(axis=0)
            self._rescale()

    def observe(self, points: Floats, queries: Floats) -> None:
        """Follow a block's new points, and those that are an event's x for the first time."""
        if not len(points):
            return
        self.directions.add(points)
        if self.asked == "cosine":
            points, queries = (
                points / (np.linalg.norm(points, axis=1)[:, None] + 1e-300),
                points[:0],
            )
        if self.binary.any():
            self.binary &= ((points == 0) | (points == 1)).all(axis=0)
        flat = (points == self.last).all(axis=0) & (self.variance > 0)
        self.still = (self.still + len(points)) * flat
        self.last = points[-1].copy()
        kept = self.moments[..., lapsed := self.still >= LAPSE]
        deviations = _follow(self.moments[0], points)
        if len(queries):
            _follow(self.moments[1], queries.astype(np.float64))
        self.moments[..., lapsed] = kept
        if self.scatter is not None:
            deviations -= deviations.mean(axis=0)
            self.scatter += deviations.T @ deviations
        self.blocks += 1
        if self.scatter is not None and self.blocks.bit_count() == 1:
            self.basis = _whitener(self.scatter, self.moments[0, 0].max())
        self._rescale()

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """R(x − mean) / radius, as float32. Outliers are drawn in."""
        if self.basis is None:
            return placed(points, self._placing())
        u, scale = points.astype(np.float64), self.scale / self.radius
        if self.normalises:
            u /= np.linalg.norm(u, axis=1)[:, None] + 1e-300
        u = ((u - self.mean) * scale) @ self.basis.T
        return u.clip(-FURTHEST, FURTHEST).astype(np.float32)

    def products(self, points: np.ndarray, others: np.ndarray, owners: np.ndarray) -> Floats:
        """`placed_dots`, in these coordinates."""
        if self.basis is None:
            return placed_dots(points, self._placing(), others, owners)
        as_they_are = Placing(False, np.zeros(len(self.scale)), np.ones(len(self.scale)))
        return placed_dots(self.coordinates(points), as_they_are, others, owners)

    def root(self) -> Floats:
        """R, or its diagonal alone."""
        return self.scale.copy() if self.basis is None else self.basis * self.scale

    def grow(self, count: int) -> None:
        """Add features. They count for nothing until they have varied."""
        old = len(self.scale)
        self.moments = np.pad(self.moments, ((0, 0), (0, 0), (0, count)))
        self.scale, self.catalogue = np.pad([self.scale, self.catalogue], ((0, 0), (0, count)))
        self.directions.grow(count)
        self.still, self.last = np.pad(self.still, (0, count)), np.pad(self.last, (0, count))
        self.binary = np.pad(self.binary, (0, count), constant_values=True)
        if self.scatter is not None:
            self.scatter = np.pad(self.scatter, (0, count))
        if self.basis is not None:
            self.basis = np.pad(self.basis, (0, count))
            self.basis[old:, old:] = np.eye(count)

    def _placing(self) -> Placing:
        return Placing(self.normalises, self.mean, self.scale / self.radius)

    def _rescale(self) -> None:
        variance = self.variance
        if self.prior == "identity" or (self.prior == "diagonal" and self.normalises):
            self.scale = np.ones(len(self.scale))
        else:
            deviation = np.sqrt(variance)
            varies = deviation > np.maximum(MIN_DIFFERENCE, 1e-14 * np.abs(self.mean))
            # A 0/1 feature counts as evenly split, or a rare category would outweigh all the rest.
            self.scale = varies / np.where(self.binary | ~varies, 0.5, deviation)
        weights = 1.0 if self.basis is None else (self.basis**2).sum(axis=0)
        if self.fixed:
            self.scale *= np.sqrt((weights * variance)[: self.fixed].mean())
            self.scale[: self.fixed] = 1
        variance = np.maximum(variance, MIN_DIFFERENCE**2)
        self.radius = float(np.sqrt((weights * self.scale**2 * variance).sum())) or 1.0


def _whitener(scatter: Floats, count: float) -> Floats:
    """C^-½ for the correlations C, shrunk while there are few points."""
    sizes = np.sqrt(scatter.diagonal()) + MIN_DIFFERENCE
    values, vectors = np.linalg.eigh(scatter / np.outer(sizes, sizes))
    doubt = max(len(sizes) / (len(sizes) + count), 0.01)
    return (vectors / np.sqrt((1 - doubt) * values + doubt)) @ vectors.T


def _follow(moments: Floats, points: Floats) -> Floats:
    """Update each feature's count, mean and variance, and return the points' deviations."""
    count, mean, variance = moments
    unset = None
    if not count.all():  # until a feature's first value, the points count as having that value
        unset = is_unset(points) & is_unset(points[0]) & (count == 0)
        points = np.where(unset, points[unset.argmin(axis=0), np.arange(len(count))], points)
    reach = OUTLIER * np.sqrt(variance)
    if (flat := variance == 0).any():
        if (new := count == 0).any():
            mean[new] = np.quantile(points[:, new], 0.5, axis=0, method="lower")
        reach[flat] = OUTLIER * _typical(np.abs(points[:, flat] - mean[flat]))
    deviations = points - mean
    squares = np.einsum("ij,ij->j", deviations, deviations)
    if (squares > reach**2).any():
        deviations = deviations.clip(-reach, reach)
        squares = np.einsum("ij,ij->j", deviations, deviations)
    np.minimum(count + len(points), MEMORY, out=count)
    shift = deviations.sum(axis=0) / count
    variance *= 1 - len(points) / count
    variance += np.maximum(squares / count - shift**2, 0)
    mean += shift
    if unset is not None:
        count[unset.all(axis=0)] = 0
    return deviations


def _typical(sizes: Floats) -> Floats:
    """Each column's lower median, leaving out zeros; zero if there is nothing else."""
    place = len(sizes) - 1 - np.count_nonzero(sizes, axis=0) // 2
    return np.sort(sizes, axis=0)[place, np.arange(sizes.shape[1])]
