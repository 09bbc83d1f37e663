"""How far the served metric leaves the base."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
from oml.core.ranking.block import Comparisons
from oml.core.ranking.sources import MEMORY, Leads, Sources

DOUBT, PATIENCE, MOST_DOUBT = 1.5, 1000, 4.0
"""Trust begins at a score of DOUBT·√log(1 + rows/PATIENCE). A young candidate can do little harm,
while a long stream of useless feedback gives it many chances to be lucky."""
PAGE_DOUBT = 2.0
"""On pages it begins no lower, since few of them may be new while the candidate grows old."""
RAMP = 2.0
"""Trust is complete at a score this much higher."""
MOST_SPARE = 6.0
"""A score is kept within this of where trust begins, so that an old lead soon fades."""
TRIAL = 0.05
"""The candidate's direction is tried this far from the base."""


class PageLeads(NamedTuple):
    """The log likelihood of each page of a block, on the way from the base to the candidate."""

    new: np.ndarray
    """Which pages have a query that the candidate has not learned from."""
    slopes: Floats
    """At the base, for the new ones."""
    ends: Floats
    """At the candidate, for the new ones."""
    all_slopes: Floats
    span: float
    """How many pages the block is a sample of."""


class Trust(Leads):
    """Whether the way from the base to the candidate leads uphill, and how far, on unlearned rows.

    A short step shows the slope with the least noise, even where the candidate overshoots. The
    leads are those of the short step on new rows; of the same on all rows, which flatter the
    candidate and so can only lower trust; and of the whole way on new rows.
    """

    def __init__(self) -> None:
        super().__init__(3)
        self.rows = self.old_rows = 0
        self.share = 0.0
        """From 0, for the base, to 1, for the candidate."""

    def add(
        self,
        comparisons: Comparisons,
        short: Floats,
        whole: Floats,
        new: np.ndarray,
        sources: Sources,
    ) -> None:
        """Count a block's margins at `TRIAL` and at the candidate. `new` marks new pairs."""
        base, short, whole = map(comparisons.smooth, (comparisons.base, short, whole))
        for lead, (trial, among) in enumerate(((short, new), (short, new | True), (whole, new))):
            gains = comparisons.gains(trial - base, among)
            self.count(lead, gains.gains, gains.variances, comparisons.block.buckets[:, gains.rows])
        self._settle(new, sources, 0.0)

    def add_pages(self, leads: PageLeads, buckets: np.ndarray, sources: Sources, dim: int) -> None:
        """Count a block of pages."""
        new, short, every = leads.new, TRIAL * leads.slopes, TRIAL * leads.all_slopes
        self.count(0, short, short**2, buckets[:, new])
        self.count(1, every, every**2, buckets, leads.span)
        self.count(2, leads.ends, leads.ends**2, buckets[:, new])
        self._settle(new, sources, PAGE_DOUBT)
        # With fewer queries than features, the candidate is mostly what it has learned by heart.
        self.share = min(self.share, self.rows / dim)

    def _settle(self, new: np.ndarray, sources: Sources, least: float) -> None:
        # Old rows let it learn noise by heart, but must not wear a sound lead away.
        self.rows, self.old_rows = self.rows + int(new.sum()), self.old_rows + int((~new).sum())
        rows = self.rows + min(self.old_rows, MEMORY)
        needed = min(max(DOUBT * sqrt(log(1 + rows / PATIENCE)), least), MOST_DOUBT)
        score = float(self.scores(sources, needed + MOST_SPARE)[:2].min())
        self.share = min(max((score - needed) / RAMP, 0.0), self._reach())

    def _reach(self) -> float:
        """Where a parabola with the measured slope and end falls back to the base's level."""
        slope, end = max(float(self.sums[0, 0]), 0.0) / TRIAL, float(self.sums[2, 0])
        return 1.0 if end >= 0 else slope / (slope - end)
