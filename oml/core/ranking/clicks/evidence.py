"""The evidence on pages: who orders their results better, or wins the interleaved ones."""

from math import exp
from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
from oml.core.native.jit import cached_jit
from oml.core.ranking.block import TIE
from oml.core.ranking.clicks.pages import Pages
from oml.core.ranking.saved import Saved
from oml.core.ranking.sources import MEMORY
from oml.core.verdict import Evidence, QueryGain, Verdict

PARTS = ("matrix", "item_terms", "pair_memory")
LEANS, FOLLOWS = 0.55, 0.7
"""Of the pairs of results that the learned order and the base put differently, pages that put
these shares the learned way may follow it, and do follow it. An unrelated order has a half."""
ORDER_MEMORY = 500
"""That share is of about so many pages."""
INTERLEAVING_LASTS = 2000
"""Interleaving gives the verdict until so many pages of evidence have come without any."""
_TOP = 20  # the results whose order is looked at


class Compared(NamedTuple):
    """For each page. A click is compared with each other result, with a weight at which clicks by
    position alone favour neither order of the two: min(1, their ratio of pulls)."""

    right: Floats
    """(k, j): for each order, the weight of the comparisons that it gets right."""
    weights: Floats
    disputed: Floats
    """How many pairs of results the first and the last order put differently."""
    followed: Floats
    """How many of those the page puts as the last order does."""


@cached_jit(error_model="numpy", _nrt=False)
def _compare(
    closeness: np.ndarray,
    odds: np.ndarray,
    clicked: np.ndarray,
    starts: np.ndarray,
    out: np.ndarray,
) -> None:
    orders = closeness.shape[1]
    for page in range(len(starts) - 1):
        start, stop = starts[page], starts[page + 1]
        for i in range(start, stop):
            for j in range(start, stop if clicked[i] else start):
                weight = min(odds[j] / odds[i], 1.0) / (stop - start - 1)
                out[page, orders] += 0 if clicked[j] else weight
                for order in range(orders):
                    margin = closeness[i, order] - closeness[j, order]
                    out[page, order] += weight / 2 * (int(margin > TIE) - int(margin < -TIE))
            for j in range(i + 1, min(stop, start + _TOP)):
                first = closeness[i, 0] - closeness[j, 0]
                last = closeness[i, orders - 1] - closeness[j, orders - 1]
                disputed = (first * last < 0) & (min(abs(first), abs(last)) > TIE)
                out[page, orders + 1] += disputed
                out[page, orders + 2] += disputed & (last > 0)


def compare(pages: Pages, closeness: Floats, pulls: Floats) -> Compared:
    """How well each column of `closeness` orders pages with contrasts. The base's comes first.

    Two clicks say nothing of their order, but are compared all the same. Whether the other result
    was clicked depends on its position too, so to leave those out would favour the top ones.
    """
    out = np.zeros((len(pages), closeness.shape[1] + 3))
    _compare(closeness, np.exp(pulls), pages.clicked, pages.starts, out)
    weights, disputed, followed = out[:, -3:].T
    ordered = (pages.positions[pages.starts[:-1]] >= 0) & ~is_interleaved(pages)
    right = out[:, :-3] + weights[:, None] / 2
    return Compared(right, weights, disputed * ordered, followed * ordered)


def is_interleaved(pages: Pages) -> np.ndarray:
    return np.logical_or.reduceat(pages.teams != 0, pages.starts[:-1])


def told(verdict: Verdict, disputed: float, followed: float) -> Verdict:
    """The verdict on pages that are not interleaved, unless their order rules one out.

    Where position and the learned order agree, the clicks cannot show which of them they follow.
    """
    share = followed / (disputed + 20)
    if share > FOLLOWS or (share > LEANS and verdict.name in ("no_better", "worse")):
        return Verdict("cannot_tell", 0.0, -1.0, 1.0, "ranking", verdict.events, verdict.base)
    return verdict


class PageEvidence(Saved):
    """What the verdict needs beyond the comparisons that every kind of feedback gives."""

    PARTS = {"interleaved": Evidence}  # noqa: RUF012

    def __init__(self) -> None:
        self.interleaved = Evidence("interleaving")
        self.since_interleaved = INTERLEAVING_LASTS
        self.order = np.zeros(2)  # the pairs that are disputed, and those that are followed
        # For comparisons and interleaving, on new and repeated queries: Σ gain, Σ weight and pages.
        self.gains = np.zeros((2, 2, 3))
        self.part_gains = np.zeros(len(PARTS))

    def add(
        self,
        pages: Pages,
        compared: Compared,
        repeated: np.ndarray,
        weights: Floats,
        evidence: Evidence,
    ) -> None:
        """Count pages that were compared by the base, by the matrix, by that with item terms, with
        pair memory, and with both. What either of those two would gain is shared between them."""
        mixed, right = is_interleaved(pages), compared.right * weights[:, None]
        self.order *= exp(-np.count_nonzero(~mixed) / ORDER_MEMORY)
        self.order += compared.disputed.sum(), compared.followed.sum()
        self.part_gains *= exp(-len(pages) / MEMORY)
        base, matrix, items, memory, both = right.sum(axis=0)
        shared, lead = (both - matrix) / 2, (items - memory) / 2
        self.part_gains += matrix - base, shared + lead, shared - lead
        if self.order[1] <= FOLLOWS * self.order[0]:
            gains, sizes = right[:, -1] - right[:, 0], compared.weights * weights
            evidence.add(gains[~mixed], sizes[~mixed], base_right=right[~mixed, 0])
            self._tally(0, gains[~mixed], sizes[~mixed], repeated[~mixed])

        self.since_interleaved += len(pages)
        won, lost = (pages.sums(1.0 * pages.clicked * (pages.teams == team)) for team in (1, -1))
        if (mixed := won + lost > 0).any():
            weights, theirs = weights[mixed], lost[mixed] / (won + lost)[mixed]
            gains = weights * (1 - 2 * theirs)
            self.interleaved.add(gains, weights, base_right=weights * theirs)
            self._tally(1, gains, weights, repeated[mixed])
            self.since_interleaved = 0

    def verdict(self, compared: Verdict) -> Verdict:
        """By interleaving where that has an answer or is the only way to one."""
        verdict = told(compared, *self.order)
        if self.since_interleaved >= INTERLEAVING_LASTS:
            return verdict
        mixed = self.interleaved.verdict(compared.base)
        if mixed.name == "no_better" and mixed.gain > 0 and verdict.name != "cannot_tell":
            return verdict if verdict.name == "better" else mixed
        return verdict if mixed.name == "too_early" and verdict.name == "better" else mixed

    def by_query(self, measure: str) -> tuple[QueryGain, ...]:
        """The gain on repeated queries, and on new ones."""
        rows = self.gains[int(measure == "interleaving"), ::-1].tolist()
        return tuple(QueryGain(gain / (weight or 1), round(pages)) for gain, weight, pages in rows)

    def shares(self, served: list[bool]) -> dict[str, float]:
        """Of the gain, for those of `PARTS` that are served."""
        gains = np.maximum(self.part_gains, 0) * served
        return dict(zip(PARTS, (gains / (gains.sum() or 1)).tolist(), strict=True))

    def _tally(self, measure: int, gains: Floats, weights: Floats, repeated: np.ndarray) -> None:
        self.gains[measure] *= exp(-len(gains) / MEMORY)
        for sums, among in zip(self.gains[measure], (~repeated, repeated), strict=True):
            sums += gains[among].sum(), weights[among].sum(), among.sum()
