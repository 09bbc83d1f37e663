"""A metric against the base, on feedback that it has not learned."""

from collections.abc import Iterable
from math import sqrt

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, SIMILAR
from oml.core.metric import Metric
from oml.core.ranking.block import Block, Comparisons, floor_of, right
from oml.core.ranking.clicks.evidence import compare, is_interleaved, told
from oml.core.ranking.clicks.model import ClickModel
from oml.core.ranking.clicks.pages import PageQueue, Pages
from oml.core.ranking.clicks.queries import AskedQueries
from oml.core.ranking.intake import Arrival, Intake
from oml.core.ranking.seen import Seen
from oml.core.ranking.sources import Sources
from oml.core.verdict import SUMS, VARIANCE, Verdict, judge

_POOL_BYTES = 8 << 20
_SEEN_BYTES = 16 << 20
"""Of a million triplets, about ten are then mistaken for repeats."""


def evaluate(
    metric: Metric, base: Metric, feedback: Feedback | Iterable[Feedback], name: str | None = None
) -> Verdict:
    """Compare them as a live model does, but over all the events, and with one look at the end.

    `name` is the base's. The teams of interleaved pages are not used, since they tell of the
    version that was served then.
    """
    trial, kinds = _Evaluation(metric, base), set[int]()
    intake = Intake(metric.dim, _POOL_BYTES, Seen(2 * _SEEN_BYTES, first=_SEEN_BYTES))
    queue = PageQueue(1 / 4, 256)
    for run in [feedback] if isinstance(feedback, Feedback) else feedback:
        kinds.update(run.kind.tolist())
        for pages in queue.take(Pages.of(run, intake.events)):
            trial.add_pages(pages)
        for _, arrival in intake.take(run):
            trial.add_rows(arrival)
    for pages in queue.flush():
        trial.add_pages(pages)
    for arrival in intake.flush():
        trial.add_rows(arrival)
    measure = "distances" if EXACT in kinds and max(kinds) <= SIMILAR else "ranking"
    sums, name = trial.sums, name or ("cosine" if base.normalises else "unnamed")
    verdict = judge(sums, 1.96 * sqrt(sums[VARIANCE]), measure, name, final=True)
    return verdict if trial.has_teams else told(verdict, *trial.order)


class _Evaluation:
    def __init__(self, metric: Metric, base: Metric) -> None:
        self.sums, self.order = np.zeros(SUMS), np.zeros(2)
        self.has_teams = False
        self._metrics, self._model = (base, metric), ClickModel(1)
        self._queries, self._clock = AskedQueries(_SEEN_BYTES), 0
        self._row_sources, self._page_sources = Sources(), Sources()

    def add_rows(self, arrival: Arrival) -> None:
        normalises = self._metrics[0].normalises
        if not len((arrival := arrival.without_zeros() if normalises else arrival).rows):
            return
        comparisons = Comparisons(block := Block.of(arrival.rows, self._row_sources))
        is_linear = not (normalises or self._metrics[1].kernel)
        points = block.points - np.median(block.points, axis=0) * is_linear
        theirs, ours = (right(comparisons.margins(m.transform(points))) for m in self._metrics)
        among = arrival.new_rows & ~arrival.rows.paged
        gains, weights, variances, *_ = comparisons.gains(ours - theirs, among)
        self._add(gains, weights, variances, comparisons.gains(theirs, among).gains)

    def add_pages(self, pages: Pages) -> None:
        if not len(pages := pages.without_zeros() if self._metrics[0].normalises else pages):
            return
        counted = self._queries.add(pages, self._clock).counted
        self._clock += len(pages)
        if not len(pages := pages[counted]):
            return
        closeness = np.column_stack([_closeness(metric, pages) for metric in self._metrics])
        weights = self._page_sources.weigh(pages.buckets, pages.prints)
        self._model.fit(pages, closeness[:, 0], np.diff(closeness), weights)
        compared = compare(pages, closeness, self._model.pulls(pages))
        theirs, ours = compared.right.T * weights
        # The error in the positions' pulls about doubles the variance.
        self._add(ours - theirs, compared.weights * weights, 2 * (ours - theirs) ** 2, theirs)
        self.order += compared.disputed.sum(), compared.followed.sum()
        self.has_teams |= bool(is_interleaved(pages).any())

    def _add(self, gains: Floats, weights: Floats, variances: Floats, base_right: Floats) -> None:
        weight = weights.sum()
        self.sums += (
            gains.sum(),
            variances.sum(),
            weight,
            len(gains),
            base_right.sum(),
            weight,
        )


def _closeness(metric: Metric, pages: Pages) -> Floats:
    if metric.terms is None:
        scores = metric.squares(pages.queries[pages.owners], pages.results)
    else:
        spans = map(slice, pages.starts[:-1], pages.starts[1:])
        scores = np.concatenate(
            [
                metric.scores(query, pages.results[span], pages.ids[span], int(query_id))
                for query, query_id, span in zip(pages.queries, pages.query_ids, spans, strict=True)
            ]
        )
        return -np.log(scores + metric.terms.floor + 1e-300)
    return -np.log(scores + floor_of(scores))
