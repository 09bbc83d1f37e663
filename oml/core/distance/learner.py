"""The learner for feedback about how far apart points are."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.distance.conversion import Converter
from oml.core.distance.ordering import REVERSED, Ordering
from oml.core.distance.past import Past
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, SIMILAR
from oml.core.metric import Metric
from oml.core.online.logdet import LogDet
from oml.core.online.scores import PREDICTED
from oml.core.options import LearnerOptions
from oml.core.protocol import PairScores, Stats
from oml.core.refit.distances import DistanceRefit, Winner
from oml.core.regret.distances import DistanceRegret
from oml.core.verdict import Verdict

_RARE = 100  # d is rare if fewer than one event in so many has carried one
_BASES = {"identity": "euclidean", "covariance": "whitened"}  # by the prior
_UNUSED = (
    "the metric follows d, so triplets, clicks, scores and labels are counted but will not move "
    "it. To learn from both, use two models, or set the objective of a new model to ranking."
)


class DistanceLearner:
    """Fits squared distances to d, and to the bounds of similar and dissimilar pairs.

    Where d is rare, other feedback is converted to such pairs. Otherwise it is only counted: as
    pairs, even true ones, it made the error on d up to six times as large.

    Only under `base="cosine"` does it normalise, since d may well depend on the points' lengths.
    """

    objective = "distances"
    advice: str | None = None
    _served: tuple[Metric, Metric] | None = None  # the update's metric, and the same normalising

    def __init__(self, dim: int, options: LearnerOptions) -> None:
        self._normalises, prior = options.base == "cosine", options.prior
        start = "identity" if self._normalises and prior is None else prior
        self._update = LogDet(dim, options.rule, start, options.bounds)
        if not options.skip_repeats:
            self._update.repeats = None
        is_named = prior is None or isinstance(prior, str)
        self._ordering = Ordering(dim, _BASES.get(prior, options.base) if is_named else "prior")
        self._converter: Converter | None = None
        self._past = Past(dim, options) if options.keeps_history else None
        self._events = self._events_with_d = self._unused = 0
        self._take_sizes(options)

    @property
    def rule(self) -> str:
        return self._update.rule

    @property
    def dim(self) -> int:
        return self._update.dim

    def learn(self, feedback: Feedback, predicted: Floats | None = None) -> PairScores:
        if feedback.dim != self.dim:
            self.grow(feedback.dim - self.dim)
        pairs, owners = self._pairs_of(feedback)
        pairs = _normalised(pairs) if self._normalises else pairs
        z = pairs.x - pairs.others
        scores = self._update.learn_scored(z, pairs.value, pairs.kind)
        self._ordering.add(pairs, scores)
        if self._ordering.is_reversed:
            self.advice = REVERSED
        if self._past:
            self._past.add(z, pairs.kind, scores)
        if predicted is not None and owners is None:
            predicted[:] = scores[PREDICTED]
        elif predicted is not None and owners is not None:
            predicted[:] = self._predict(feedback)
            predicted[owners] = scores[PREDICTED]
        return PairScores(feedback, pairs, scores, owners)

    def grow(self, count: int) -> None:
        for part in (self._update, self._ordering, self._past):
            if part is not None:
                part.grow(count)

    def calibrate(self, points: np.ndarray) -> None:
        self._ordering.calibrate(points)

    def metric(self) -> Metric:
        metric = self._update.metric()
        if not self._normalises:
            return metric
        if not self._served or self._served[0] is not metric:
            self._served = metric, Metric.from_state(metric.state() | {"normalises": True})
        return self._served[1]

    def base(self) -> Metric:
        return self._ordering.base(self.metric())

    def verdict(self) -> Verdict:
        return self._ordering.verdict()

    def stats(self) -> Stats:
        is_reversed = self._ordering.is_reversed
        return replace(self._update.stats(), unused=self._unused, d_is_reversed=is_reversed)

    def refit(self) -> DistanceRefit | None:
        return self._past.refit(self._update) if self._past else None

    def adopt(self, winner: Winner) -> str | None:
        assert self._past
        return self._past.adopt(winner, self._update)

    def regret(self) -> DistanceRegret | None:
        stats = self.stats()
        eta_min = stats.eta_min if stats.theorem_2_holds else None
        return self._past.regret(self._update, eta_min) if self._past else None

    def state(self) -> dict[str, Any]:
        return {
            "objective": self.objective,
            "sizes": self._options.sizes(),
            "normalises": self._normalises,
            "events": self._events,
            "events_with_d": self._events_with_d,
            "unused": self._unused,
            "update": self._update.state(),
            "ordering": self._ordering.state(),
            "converter": self._converter and self._converter.state(),
            "past": self._past and self._past.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], options: LearnerOptions | None = None) -> Self:
        """The learner that gave this state, in the sizes of `options` if they are given."""
        learner = cls.__new__(cls)
        learner.__setstate__(state | {"sizes": options.sizes()} if options else state)
        return learner

    def __getstate__(self) -> dict[str, Any]:
        return self.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        options = LearnerOptions(**state["sizes"])
        self._update, self._normalises = LogDet.from_state(state["update"]), state["normalises"]
        self._events, self._events_with_d = state["events"], state["events_with_d"]
        self._unused, self._ordering = state["unused"], Ordering.from_state(state["ordering"])
        self._converter = state["converter"] and Converter.from_state(state["converter"])
        self._past = state["past"] and Past.from_state(state["past"], self.dim, options)
        self._take_sizes(options)

    def _take_sizes(self, options: LearnerOptions) -> None:
        self._options = options
        if self._update.repeats:
            self._update.repeats.limit(options.buffer_bytes)

    def _pairs_of(self, events: Feedback) -> tuple[Feedback, np.ndarray | None]:
        """Count the events. Give their pairs, and each pair's event unless each is one pair."""
        kind, before, with_d = events.kind, self._events, self._events_with_d
        count = kind.tobytes().count(EXACT)
        self._events, self._events_with_d = before + len(kind), with_d + count
        if count == len(kind) or kind.max() <= SIMILAR:
            return _packed(events), None
        seen = np.arange(before + 1, self._events + 1)
        is_rare = _RARE * (with_d + np.cumsum(kind == EXACT)) < seen
        used = np.flatnonzero((kind <= SIMILAR) | is_rare)
        if len(used) < len(kind):
            self._unused += len(kind) - len(used)
            self.advice, events = _UNUSED, events[used]
        if not (events.kind > SIMILAR).any():
            return _packed(events), used
        self._converter = self._converter or Converter(self.dim, self._options.buffer_bytes)
        pairs, owners = self._converter.pairs(events)
        return _packed(pairs), used[owners]

    def _predict(self, events: Feedback) -> Floats:
        """From each x to its last other point; 0 if it has none."""
        others = events.x.copy()
        others[events.owners] = events.others
        return self.metric().squared_distance(events.x, others)


def _packed(pairs: Feedback) -> Feedback:
    """In the one type and layout that the kernels are compiled for. Usually nothing is copied."""
    x, y = pairs.x.astype(np.float64, copy=False), pairs.others.astype(np.float64, copy=False)
    return Feedback(x, y, pairs.kind, pairs.value).packed()


def _normalised(pairs: Feedback) -> Feedback:
    """A pair with a zero vector becomes two of them, from which nothing is learned."""
    lengths = np.linalg.norm([pairs.x, pairs.others], axis=2, keepdims=True)
    x, y = [pairs.x, pairs.others] / np.where(lengths.all(axis=0), lengths, np.inf)
    return Feedback(x, y, pairs.kind, pairs.value)
