"""How far the served metric leaves the base."""

from math import exp, log, sqrt

import numpy as np

from oml.core.arrays import Floats
from oml.core.ranking.block import Comparisons
from oml.core.ranking.saved import Saved

MEMORY = 4000
"""Evidence fades by a factor of e over this many rows."""
DOUBT, PATIENCE = 1.5, 1000
"""Trust begins at a score of DOUBT·√log(1 + rows/PATIENCE). A young candidate can do little harm,
while a long stream of useless feedback gives it many chances to be lucky."""
MOST_DOUBT = 4.0
RAMP = 2.0
"""Trust is complete at a score this much higher."""
MOST_SPARE = 6.0
"""A score is kept within this of where trust begins, so that an old lead soon fades."""
TRIAL = 0.25
"""The candidate is tried this far from the base, where even one that overshoots shows a gain."""


class Trust(Saved):
    """The standard score of the candidate's lead over the base, on rows not yet learned.

    Only rows of new pairs can raise it. The others flatter the candidate, and can only lower it.
    """

    def __init__(self) -> None:
        self.sums = np.zeros((2, 2))  # Σ gain and its variance, of rows of new pairs and of all
        self.rows = 0
        self.share = 0.0
        """From 0, for the base, to 1, for the candidate."""

    @property
    def score(self) -> float:
        """The lead in standard errors."""
        return float((self.sums[:, 0] / np.sqrt(self.sums[:, 1] + 1e-12)).min())

    def add(self, comparisons: Comparisons, leads: Floats, new_pairs: np.ndarray) -> None:
        """Count a block's `smooth_leads`."""
        for sums, among in zip(self.sums, (new_pairs, np.ones_like(new_pairs)), strict=True):
            gains, _, variances = comparisons.gains(leads, among)
            kept = exp(-len(gains) / MEMORY)
            sums[:] = kept * sums[0] + gains.sum(), kept**2 * sums[1] + variances.sum()
        self.rows += len(new_pairs)
        needed = min(DOUBT * sqrt(log(1 + self.rows / PATIENCE)), MOST_DOUBT)
        most = (needed + MOST_SPARE) * np.sqrt(self.sums[:, 1])
        np.minimum(self.sums[:, 0], most, out=self.sums[:, 0])
        self.share = min(max((self.score - needed) / RAMP, 0.0), 1.0)


def smooth_leads(
    comparisons: Comparisons, base: Floats, points: np.ndarray, change: np.ndarray
) -> Floats:
    """The lead over the `base` margins of a candidate that moves the points by `change`."""
    trial = comparisons.margins(points + TRIAL * change)
    return comparisons.smooth(trial) - comparisons.smooth(base)
