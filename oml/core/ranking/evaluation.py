"""A metric against the base, on feedback that it has not learned."""

from collections.abc import Iterable, Iterator
from math import sqrt

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, SIMILAR
from oml.core.metric import Metric
from oml.core.ranking.block import Block, Comparisons, right
from oml.core.ranking.intake import Arrival, Intake
from oml.core.ranking.position import Position
from oml.core.ranking.seen import Seen
from oml.core.verdict import SUMS, Verdict, judge

_POOL_BYTES = 8 << 20
_SEEN_BYTES = 16 << 20
"""Of a million triplets, about ten are then mistaken for repeats."""


def evaluate(metric: Metric, base: Metric, feedback: Feedback | Iterable[Feedback]) -> Verdict:
    """Compare them as a live model does, but over all the events, and with one look at the end."""
    sums, position, kinds = np.zeros(SUMS), Position(), set[int]()
    runs = [feedback] if isinstance(feedback, Feedback) else feedback
    for arrival in _arrivals(runs, metric.dim, kinds):
        if len(arrival.rows):
            block = Block.of(arrival.rows, position)
            comparisons, points = Comparisons(block), block.points - np.median(block.points, axis=0)
            ours, theirs = (comparisons.margins(m.transform(points)) for m in (metric, base))
            position.add(arrival.rows.places, theirs.diagonal(), ours.diagonal())
            leads = right(ours) - right(theirs)
            gains, weights, variances = comparisons.gains(leads, arrival.new_rows, arrival.rows.at)
            if arrival.rows.places.any():  # the error in the places' pull about doubles it
                variances = 2 * variances
            sums[:4] += gains.sum(), variances.sum(), weights.sum(), len(gains)
    measure = "distances" if EXACT in kinds and max(kinds) <= SIMILAR else "ranking"
    return judge(sums, 1.96 * sqrt(sums[1]), measure, "unnamed", final=True)


def _arrivals(runs: Iterable[Feedback], dim: int, kinds: set[int]) -> Iterator[Arrival]:
    """The events' blocks. Their kinds are added to `kinds`."""
    intake = Intake(dim, _POOL_BYTES, Seen(2 * _SEEN_BYTES, first=_SEEN_BYTES))
    for run in runs:
        kinds.update(run.kind.tolist())
        yield from (arrival for _, arrival in intake.take(run))
    yield from intake.flush()
