"""The learner for feedback about how far apart points are."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.distance.conversion import Converter
from oml.core.distance.past import Past
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, SIMILAR
from oml.core.metric import Metric
from oml.core.online.logdet import LogDet
from oml.core.online.scores import PREDICTED
from oml.core.options import LearnerOptions
from oml.core.ordering import REVERSED, Ordering
from oml.core.protocol import PairScores, Stats
from oml.core.refit.distances import DistanceRefit, Winner
from oml.core.regret.distances import DistanceRegret
from oml.core.verdict import Verdict

_RARE = 100  # d is rare if fewer than one event in so many has carried one
_UNUSED = (
    "the metric follows d, so triplets, clicks, scores and labels are counted but will not move "
    "it. To learn from both, use two models, or set the objective of a new model to ranking."
)


class DistanceLearner:
    """Fits squared distances to d, and to the bounds of similar and dissimilar pairs.

    Where d is rare, other feedback is converted to such pairs. Otherwise it is only counted: as
    pairs, even true ones, it made the error on d up to six times as large.
    """

    objective = "distances"
    advice: str | None = None

    def __init__(self, dim: int, options: LearnerOptions) -> None:
        self._update = LogDet(dim, options.rule, options.prior, options.bounds)
        if not options.skip_repeats:
            self._update.repeats = None
        named = options.prior is None or isinstance(options.prior, str)
        self._has_prior = not named or options.prior not in (None, "diagonal")
        self._ordering = Ordering(dim)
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
        z = pairs.x - pairs.others
        scores = self._update.learn_scored(z, pairs.value, pairs.kind)
        self._ordering.add(pairs, scores, self._has_prior)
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
        """Its base comes from the differences of its pairs."""

    def metric(self) -> Metric:
        return self._update.metric()

    def base(self) -> Metric:
        return self.metric().prior() if self._has_prior else self._ordering.base()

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
            "has_prior": self._has_prior,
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
        self._update, self._has_prior = LogDet.from_state(state["update"]), state["has_prior"]
        self._events, self._events_with_d = state["events"], state["events_with_d"]
        self._unused, ordering = state["unused"], state["ordering"]
        self._ordering = Ordering.from_state(ordering) if ordering else Ordering(self.dim)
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
        z = np.zeros(events.x.shape)
        z[events.owners] = events.z
        return self.metric().squared_distance(z, np.zeros(self.dim))


def _packed(pairs: Feedback) -> Feedback:
    """In the one type and layout that the kernels are compiled for. Usually nothing is copied."""
    x, y = pairs.x.astype(np.float64, copy=False), pairs.others.astype(np.float64, copy=False)
    x, y, kind, value = (a if a.flags.carray else a.copy() for a in (x, y, pairs.kind, pairs.value))
    return Feedback(x, y, kind, value)
