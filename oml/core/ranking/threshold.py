"""The distance that separates similar pairs from dissimilar ones."""

from math import exp

import numpy as np

from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.core.ranking.block import Block
from oml.core.ranking.saved import Saved

MEMORY = 500
"""How many similar pairs it follows, and how many dissimilar."""


class Threshold(Saved):
    """As many standard deviations above the similar pairs' distances as below the dissimilar."""

    def __init__(self) -> None:
        self.sums = np.zeros((2, 3))  # for each kind: Σ 1, Σ distance and Σ distance²

    def add(self, block: Block, mapped: np.ndarray) -> None:
        """Follow a block's similar and dissimilar pairs."""
        k = len(block)
        for sums, kind in zip(self.sums, (SIMILAR, DISSIMILAR), strict=True):
            if len(rows := np.flatnonzero(block.kind == kind)):
                distances = np.linalg.norm(mapped[rows] - mapped[k + rows], axis=1).astype(float)
                sums *= exp(-len(rows) / MEMORY)
                sums += len(rows), distances.sum(), distances @ distances

    def distance(self) -> float | None:
        """The threshold, if there are such pairs. One kind alone gets squares of ½ or 2."""
        seen = self.sums[:, 0] > 0
        means, squares = (self.sums[seen, 1:] / self.sums[seen, :1]).T
        if not (means > 1e-6).any():
            return None
        if not seen.all():
            return float(means[0] * 2 ** (0.5 if seen[0] else -0.5))
        spreads = np.sqrt(np.maximum(squares - means**2, 0)) + 0.05 * means.max()
        return float(means @ spreads[::-1] / spreads.sum())
