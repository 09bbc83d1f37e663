"""The limit on what any one query or item can do, as a bot that clicks one item would.

Each event has two sources: its query, and the item that it favours. Sources are counted in buckets
by their hash, which takes the same memory however many there are.
"""

from math import exp

import numpy as np

from oml.core.arrays import Floats
from oml.core.prints import Prints
from oml.core.ranking.saved import Saved

BUCKETS = 256
MEMORY = 4000
"""Counts and evidence fade by a factor of e over this many events."""
SUSPECTS = 0.01
"""The busiest source, and this share of the others, count as at most twice the next."""
FORCED = 4.0
"""An item with so many times its limit is taken to be pushed, and loses its own terms."""
FREE = 4.0
"""So many events of one source always have their full weight."""


def buckets_of(queries: Prints, items: Prints) -> np.ndarray:
    """(2, events)"""
    return (np.array([queries, items]) % BUCKETS).astype(np.intp)


class Sources(Saved):
    """How often each source has come lately."""

    def __init__(self) -> None:
        self.counts = np.zeros((2, BUCKETS), np.float32)
        self.met = np.zeros((2, BUCKETS), bool)

    def weigh(self, buckets: np.ndarray, shown: Prints) -> Floats:
        """Count these events and the items that they showed, and give each event's weight."""
        self.met[0, buckets[0]] = self.met[1, (shown % BUCKETS).astype(np.intp)] = True
        self.counts *= exp(-buckets.shape[1] / MEMORY)
        self.counts += _by_source(buckets, None)
        return np.take_along_axis(self.weights(), buckets, 1).min(axis=0)

    def weights(self) -> Floats:
        """(2, BUCKETS). The further a source goes past its limit, the less it counts in all."""
        limits = FREE + self.most(self.counts).astype(np.float64)
        return (limits / np.maximum(self.counts, limits)) ** 2

    def is_forced(self, items: Prints) -> np.ndarray:
        """Which of these items have had many times the clicks that one may have."""
        return self.weights()[1, (items % BUCKETS).astype(np.intp)] < FORCED**-2

    def most(self, amounts: np.ndarray) -> np.ndarray:
        """What one source may have of these (..., 2, BUCKETS) amounts."""
        suspects = 1 + (SUSPECTS * self.met.sum(axis=1)).astype(np.intp)
        return 2 * np.maximum(np.sort(amounts)[..., (0, 1), -1 - suspects], 0)[..., None]


class Leads(Saved):
    """Fading sums of some leads over the base, with their variances and each source's part."""

    def __init__(self, count: int) -> None:
        self.sums = np.zeros((count, 2))
        self.by_source = np.zeros((count, 2, BUCKETS), np.float32)

    def count(
        self, lead: int, gains: Floats, variances: Floats, buckets: np.ndarray, span: float = 0
    ) -> None:
        """Add events to one of the leads. They may be a sample of a `span` of more."""
        kept, (total, variance) = exp(-max(len(gains), span) / MEMORY), self.sums[lead]
        self.sums[lead] = kept * total + gains.sum(), kept**2 * variance + variances.sum()
        # Where events share comparisons, each of their sources answers for the whole of them.
        owed = np.copysign(np.sqrt(variances), gains)
        self.by_source[lead] = kept * self.by_source[lead] + _by_source(buckets, owed)

    def scores(self, sources: Sources, most: float) -> Floats:
        """Each lead in standard errors, without what one source has added beyond the others.

        Leads are first cut back to `most` standard errors, so that an old one soon fades.
        """
        excess = np.maximum(self.by_source - sources.most(self.by_source), 0).sum(axis=(1, 2))
        errors = np.sqrt(self.sums[:, 1] + 1e-12)
        scores = (self.sums[:, 0] - excess) / errors
        kept = most / np.maximum(scores, most)
        self.sums[:, 0] *= kept
        self.by_source *= kept[:, None, None]
        return scores * kept


def _by_source(buckets: np.ndarray, amounts: Floats | None) -> np.ndarray:
    return np.array([np.bincount(each, amounts, BUCKETS) for each in buckets])
