"""A block of pages: scored by what is served, counted as evidence, and then learned."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oml.core.arrays import Floats
from oml.core.prints import scrambled
from oml.core.ranking.base import Base
from oml.core.ranking.block import Losses
from oml.core.ranking.clicks.evidence import PageEvidence, compare, is_interleaved
from oml.core.ranking.clicks.frame import Frame
from oml.core.ranking.clicks.matrix import MatrixLearner
from oml.core.ranking.clicks.model import ClickModel
from oml.core.ranking.clicks.pages import PageQueue, Pages
from oml.core.ranking.clicks.queries import AskedQueries
from oml.core.ranking.clicks.terms import TermLearner
from oml.core.ranking.saved import Saved
from oml.core.ranking.sources import Leads, Sources
from oml.core.ranking.trust import MOST_SPARE, RAMP
from oml.core.terms import FURTHEST, Terms
from oml.core.verdict import Breakdown, Evidence, Verdict

TERMS_BUDGET = 8
"""The tables of items, pairs and queries together get this many times a ranker's budget."""
QUERY_SHARE = 1 / 16
DOUBT = 3.0
"""A part's weight begins to count when its lead is so many standard errors."""
JUDGED, LEAST_JUDGED = 20_000, 1 / 4
"""After so many pages, a falling share of the blocks is evidence. Interleaved pages always are."""
HEAVIEST = 2.0
"""The most weight that a part can have."""
_GUARD_OF = np.array([0, 0, 1, 1, 2])
"""The parts are bias and offset for new queries, the same for repeated ones, and pair memory."""
_TESTED = np.array([[1, 1, 0, 0, 0], [1, 1, 1, 1, 0], [0, 0, 0, 0, 1]])
"""The guards test item terms on new queries, item terms on all, and pair memory."""
_ADDED = np.array([[1, 1, 1, 1, 0], [0, 0, 0, 0, 1], [1, 1, 1, 1, 1]])
"""To share out the gain, pages are also ordered with item terms alone, and memory alone."""


class PageLearner(Saved):
    """Each part has a guard of its own. It is served with the weight that the click model gives
    it, as far as it has shown that it adds to position and the served matrix on unlearned pages.
    """

    PARTS = {  # noqa: RUF012
        "queue": PageQueue,
        "matrix": MatrixLearner,
        "frame": Frame,
        "queries": AskedQueries,
        "terms": TermLearner,
        "model": ClickModel,
        "sources": Sources,
        "leads": Leads,
        "evidence": PageEvidence,
    }

    def __init__(self, dim: int, budget: int) -> None:
        self.queue, self.matrix = PageQueue(1 / 48, 512), MatrixLearner(dim, budget)
        self.frame: Frame | None = None
        self.queries = AskedQueries(int(QUERY_SHARE * TERMS_BUDGET * budget))
        self.terms = TermLearner(dim, int((1 - QUERY_SHARE) * TERMS_BUDGET * budget))
        self.model, self.sources, self.leads = ClickModel(len(_GUARD_OF)), Sources(), Leads(3)
        self.evidence = PageEvidence()
        self.weights = np.zeros(len(_GUARD_OF))
        """What each part is served with, in units of closeness."""
        self.floor = 0.0
        self.clock = 0
        """How many pages have been learned."""

    def learn(
        self,
        pages: Pages,
        base: Base,
        trust: float,
        factor: Callable[[], Floats],
        evidence: Evidence,
    ) -> Losses:
        """All but the matrix's step. `factor` gives the served map in the base's coordinates."""
        if self.frame is None or not self.frame.holds(base, trust, self.clock):
            self.frame = Frame(base, factor() if trust else None, trust, self.clock)
        closeness, directions = self.frame.measure(pages, self.clock)
        assert self.frame.floors is not None
        self.floor = float(self.frame.floors[1])
        asked = self.queries.add(pages, self.clock)
        weights, clicked = np.ones(len(pages)), pages.clicks > 0
        weights[clicked] = self.sources.weigh(pages.buckets[:, clicked], pages.prints)
        lookup = self.terms.look_up(pages, asked, directions, self.sources, self.clock)

        losses, counted = Losses.none(), asked.counted
        if scrambled(pages.at[:1])[0] > 2.0**64 * max(JUDGED / (self.clock + 1), LEAST_JUDGED):
            counted = counted & is_interleaved(pages)
        if counted.any():
            rows, some = counted[pages.owners], pages.outline(counted)
            figures = (
                closeness[rows],
                lookup.values[rows],
                asked.repeated[counted],
                weights[counted],
            )
            losses = self._judge(some, *figures, pages.buckets[:, counted], evidence)
        logits = self.model.pulls(pages) + self.model.sharpness * closeness[:, 1]
        self.terms.step(pages, asked, directions, lookup, logits, weights)
        self.clock += len(pages)
        return losses

    def served(self, centre: Floats, unit: float) -> Terms | None:
        """For a metric whose squared distances are `unit` times those in the base's coordinates."""
        if not self.weights.any():
            return None
        return self.terms.served(self.queries, self.weights, centre, unit * self.floor, self.clock)

    def explained(self, verdict: Verdict, trust: float) -> Verdict:
        """With what was learned."""
        by_item = self.model.sharpness * np.maximum(self.weights[:2], self.weights[2:4])
        shares = self.evidence.shares([trust > 0, bool(by_item.any()), self.weights[4] > 0])
        repeated, new = self.evidence.by_query(verdict.measure)
        risen, fallen = self.terms.moved(by_item, self.clock) if by_item.any() else ((), ())
        return replace(verdict, breakdown=Breakdown(repeated, new, shares, risen, fallen))

    def grow(self, count: int) -> None:
        """Add features, after both queues have been flushed."""
        self.terms.grow(count)
        self.frame = None

    def _judge(
        self,
        pages: Pages,
        closeness: Floats,
        values: Floats,
        repeated: np.ndarray,
        weights: Floats,
        buckets: np.ndarray,
        evidence: Evidence,
    ) -> Losses:
        old, served = repeated[pages.owners, None], closeness[:, 1]
        parts = np.c_[values[:, :2] * ~old, values[:, :2] * old, values[:, 2]]
        moved = (parts * self.weights) @ _ADDED.T
        orders = np.c_[closeness, served[:, None] + moved.clip(-FURTHEST, FURTHEST)]
        compared = compare(pages, orders, self.model.pulls(pages))
        self.evidence.add(pages, compared, repeated, weights, evidence)

        for guard, part in enumerate(_TESTED @ parts.T):
            among = np.logical_or.reduceat(part, pages.starts[:-1])
            slopes = self.model.test(pages, served, part, weights, among).slopes
            self.leads.count(guard, slopes, slopes**2, buckets[:, among])
        self.model.fit(pages, served, parts, weights)
        shares = ((self.leads.scores(self.sources, DOUBT + MOST_SPARE) - DOUBT) / RAMP).clip(0, 1)
        shares[0] = min(shares[:2])  # or it would stay as it is when new queries stop coming
        self.weights = shares[_GUARD_OF] * self.model.weights.clip(0, HEAVIEST)
        self.weights /= self.model.sharpness

        # What a comparison lacks in weight counts as a tie.
        made = pages.clicks * (pages.counts - pages.clicks) / (pages.counts - 1)
        lost = 0.5 - (compared.right[:, [-1, 0]].T - compared.weights / 2) / made
        ours, theirs = lost.clip(0, 1)
        return Losses(ours, theirs, pages.at)
