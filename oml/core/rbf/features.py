"""Nyström features of an RBF kernel. Using them needs NumPy only."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from oml.core.arrays import Floats

LANDMARKS = 96
"""How many features there are, if there are as many different points."""
_WIDTH = 3.0
_WEIGHT = 8.0
_RIDGE = 1e-3  # keeps directions that the landmarks hardly span from magnifying noise
_OUTLYING = 0.95  # a point beyond this share of the others is no likelier to become a landmark


@dataclass(frozen=True, eq=False)
class Nystrom:
    """φ(x) = K^-½ k(x), where kⱼ(x) = exp(−‖u − cⱼ‖²), u = R(x − centre), and K is k of the cⱼ.

    Distances between the φ(x) approximate those in the kernel's feature space.
    """

    centre: Floats
    root: Floats
    """R, which also sets the kernel's width."""
    landmarks: Floats
    """The cⱼ, in rows."""
    whitener: Floats
    """K^-½, times the features' scale."""

    @classmethod
    def fit(cls, points: Floats, components: Floats, rng: np.random.Generator) -> Self | None:
        """Features for points like these, under the linear metric ‖Lz‖. None if all are alike.

        The width lies midway, in ratio, between a typical distance and the spacing of the
        landmarks, so it narrows where the points fill few dimensions. The scale makes φ count for
        more than the linear metric in a typical distance: a weight falls sooner than it rises.
        """
        centre = np.median(points, axis=0)
        mapped = (points - centre) @ components.T
        chosen = _spread_out(mapped, rng)
        if len(chosen) < 2:
            return None
        between = squared_distances(mapped[chosen], mapped[chosen])
        apart = ~np.eye(len(chosen), dtype=bool)
        typical = np.median(between[apart])
        spacing = np.median(between.min(axis=1, where=apart, initial=np.inf))
        squared_width = _WIDTH * np.sqrt(typical) * np.sqrt(max(spacing, 1e-6 * typical))
        gram = np.exp(-between / squared_width)
        values, vectors = np.linalg.eigh(gram)
        scale = np.sqrt(_WEIGHT * typical / np.median(2 - 2 * gram[apart]))
        whitener = vectors * (scale / np.sqrt(np.abs(values) + _RIDGE))
        width = np.sqrt(squared_width)
        return cls(centre, components / width, mapped[chosen] / width, whitener)

    def __len__(self) -> int:
        return len(self.landmarks)

    def lift(self, points: Floats) -> Floats:
        """φ(x) and then x, along the last axis. Features that joined later are only in x."""
        u = (points[..., : len(self.centre)] - self.centre) @ self.root.T
        features = np.exp(-squared_distances(u, self.landmarks)) @ self.whitener
        return np.concatenate([features, points], axis=-1)


def squared_distances(points: Floats, rows: Floats) -> Floats:
    """The Euclidean ones, from each point to each row."""
    lengths = np.vecdot(points, points)[..., None] + np.vecdot(rows, rows)
    return np.maximum(lengths - 2 * points @ rows.T, 0)


def _spread_out(points: Floats, rng: np.random.Generator) -> list[int]:
    """Different rows, drawn as k-means++ draws its first centres."""
    chosen: list[int] = []
    gaps, odds = np.full(len(points), np.inf), np.ones(len(points))
    while len(chosen) < LANDMARKS and odds.any():
        chosen.append(int(rng.choice(len(points), p=odds / odds.sum())))
        z = points - points[chosen[-1]]
        gaps = np.minimum(gaps, np.vecdot(z, z))
        odds = np.minimum(gaps, np.quantile(gaps, _OUTLYING) or np.inf)
    return chosen
