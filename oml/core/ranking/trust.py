"""How far the served metric leaves the base."""

from math import exp, log, sqrt

import numpy as np

from oml.core.arrays import Floats
from oml.core.ranking.block import Comparisons
from oml.core.ranking.saved import Saved

MEMORY = 4000
"""Evidence fades by a factor of e over this many rows."""
DOUBT, PATIENCE, MOST_DOUBT = 1.5, 1000, 4.0
"""Trust begins at a score of DOUBT·√log(1 + rows/PATIENCE). A young candidate can do little harm,
while a long stream of useless feedback gives it many chances to be lucky."""
RAMP = 2.0
"""Trust is complete at a score this much higher."""
MOST_SPARE = 6.0
"""A score is kept within this of where trust begins, so that an old lead soon fades."""
TRIAL = 0.05
"""The candidate's direction is tried this far from the base."""


class Trust(Saved):
    """Whether the way from the base to the candidate leads uphill, and how far, on unlearned rows.

    A short step shows the slope with the least noise, even where the candidate overshoots.
    """

    def __init__(self) -> None:
        # Σ lead and its variance: of the short step on rows of new pairs, and on all rows, which
        # flatter the candidate and so can only lower trust; and of the whole way on new pairs.
        self.sums = np.zeros((3, 2))
        self.rows = self.old_rows = 0
        self.share = 0.0
        """From 0, for the base, to 1, for the candidate."""

    @property
    def score(self) -> float:
        """The short step's lead, in standard errors."""
        return float((self.sums[:2, 0] / np.sqrt(self.sums[:2, 1] + 1e-12)).min())

    def add(self, comparisons: Comparisons, short: Floats, whole: Floats, new: np.ndarray) -> None:
        """Count a block's margins at `TRIAL` and at the candidate. `new` marks new pairs."""
        base, short, whole = map(comparisons.smooth, (comparisons.base, short, whole))
        trials = (short, new), (short, np.ones_like(new)), (whole, new)
        for sums, (trial, among) in zip(self.sums, trials, strict=True):
            gains, _, variances = comparisons.gains(trial - base, among)
            kept = exp(-len(gains) / MEMORY)
            sums[:] = kept * sums[0] + gains.sum(), kept**2 * sums[1] + variances.sum()
        # Rows of old pairs let it learn noise by heart, but must not wear a sound lead away.
        self.rows, self.old_rows = self.rows + int(new.sum()), self.old_rows + int((~new).sum())
        rows = self.rows + min(self.old_rows, MEMORY)
        needed = min(DOUBT * sqrt(log(1 + rows / PATIENCE)), MOST_DOUBT)
        most = (needed + MOST_SPARE) * np.sqrt(self.sums[:, 1])
        np.minimum(self.sums[:, 0], most, out=self.sums[:, 0])
        self.share = min(max((self.score - needed) / RAMP, 0.0), self._reach())

    def _reach(self) -> float:
        """Where a parabola with the measured slope and end falls back to the base's level."""
        slope, end = max(float(self.sums[0, 0]), 0.0) / TRIAL, float(self.sums[2, 0])
        return 1.0 if end >= 0 else slope / (slope - end)
