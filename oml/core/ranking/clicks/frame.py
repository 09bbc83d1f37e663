"""The served metric, held still for a while, so that a page costs one product with its matrix."""

import numpy as np

from oml.core.arrays import Floats
from oml.core.ranking.base import Base
from oml.core.ranking.block import floor_of
from oml.core.ranking.clicks.pages import Pages
from oml.core.ranking.clicks.table import FadingTable
from oml.core.ranking.saved import Saved

LASTS, LONGEST = 1 / 8, 16_384
"""It is renewed after this share of the pages so far, and after so many at the latest."""
_TRUST_STEP = 0.2  # or when trust has moved so far
_CACHE_BYTES = 1 << 21


class Frame(Saved):
    """With W fixed, xᵀWx is worked out once for each item, which leaves Wq for each page."""

    PARTS = {"base": Base, "squares": FadingTable}  # noqa: RUF012

    def __init__(self, base: Base, factor: Floats | None, trust: float, clock: int) -> None:
        self.base, self.trust = Base.from_state(base.state()), trust
        self.ends = clock + min(int(LASTS * clock), LONGEST)
        self.matrix = None
        if factor is not None:
            factor = factor.astype(np.float32)
            self.matrix = factor @ factor.T
        self.squares = FadingTable(_CACHE_BYTES, value=np.zeros(0, np.float32))
        self.floors: Floats | None = None  # for the base, and for the served metric

    def holds(self, base: Base, trust: float, clock: int) -> bool:
        """Whether it still stands for what is served."""
        is_near = abs(trust - self.trust) < _TRUST_STEP and bool(trust) == bool(self.trust)
        return clock < self.ends and is_near and base.normalises == self.base.normalises

    def measure(self, pages: Pages, clock: int) -> tuple[Floats, np.ndarray]:
        """Each result's closeness by the base and by the served metric; each query's direction.

        Closeness is −log of the squared distance with the floor, and near 0 for a typical result.
        """
        queries, owners = self.base.coordinates(pages.queries), pages.owners
        sides = queries[None] if self.matrix is None else np.array([queries, queries @ self.matrix])
        own, with_query, with_pulled = self.base.products(pages.results, sides, owners)
        lengths = np.vecdot(queries, queries)
        served = base = lengths[owners] + own - 2 * with_query
        if self.matrix is not None:
            found = self.squares.find(pages.prints, clock)
            new = self.base.coordinates(pages.results[found.first[found.is_new]])
            self.squares["value"][found.rows[found.is_new]] = np.vecdot(new @ self.matrix, new)
            served = self.squares["value"][found.rows][found.inverse].astype(float)
            served += np.vecdot(*sides)[owners] - 2 * with_pulled
        squares = np.maximum(np.c_[base, served], 0)
        if self.floors is None:
            self.floors = np.array([floor_of(each) for each in squares.T])
        directions = queries / (np.sqrt(lengths) + np.float32(1e-20))[:, None]
        return -np.log((squares / self.floors + 1) / 11), directions
