"""The learner behind the service and the library. It gives each event to the rule that suits it.

The pair learner fits squared distances to targets and bounds. The ranker fits their order. One of
them leads, and its metric is served:

- With bounds or the paper's rule the pair learner always leads, and takes other feedback as flags.
- Otherwise the ranker leads until a d arrives. The pair learner takes flags from the start, so a
  stream of flags and d is learned as if there were no ranker.
- While d is common, triplets, clicks, scores and labels are kept from the pair learner: as flags,
  even true ones, they made its error up to six times as large. They go to the ranker, which takes
  the lead if d becomes rare.
"""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, LABEL, SIMILAR
from oml.core.metric import Metric
from oml.core.online.learner import Learner, Stats
from oml.core.online.scores import PREDICTED
from oml.core.ordering import REVERSED, Ordering
from oml.core.pairs.flags import Flags
from oml.core.pairs.pool import Pool
from oml.core.ranking import Ranker
from oml.core.verdict import Verdict

log = logging.getLogger(__name__)

BUDGET = 8 * 2**20
# A d adds to a balance, and a ranking event takes 1 from it. d becomes common when the balance is
# full, and rare when it is empty: so the line is at one event in a hundred.
_CREDIT, _FULL = 100, 6400
_SET_ASIDE = (
    "d is common, so the metric follows it. Triplets, clicks, scores and labels are counted, but "
    "will not move the metric until d is rare. To learn from both, use two models."
)
_TAKEN_UP = "d is now rare, so the metric follows the other feedback, and is not on the scale of d."
_IDLE = Learner(1).stats()
_SETTINGS = ("dim", "rule", "budget", "pairs_per_point")
_STANDING = ("prior", "has_prior", "fixed", "d_is_common", "balance", "mixed")
_PARTS: dict[str, Any] = {"pairs": Learner, "ordering": Ordering, "flags": Flags, "ranker": Ranker}


class Fit(NamedTuple):
    """Pairs that the pair learner took, and what it said of each before it learned it."""

    pairs: Feedback
    z: np.ndarray
    scores: np.ndarray
    """With the rows of `oml.core.online.scores`."""
    owners: np.ndarray | None
    """The event of each pair, unless each event is one pair."""


class Run(NamedTuple):
    """Events that were learned under one leader."""

    events: Feedback
    fit: Fit | None
    losses: tuple[np.ndarray, ...] | None
    """If the ranker led: its losses, the base's, and their events' places, counted from the run's
    first. Losses come a block at a time, so a place can be negative."""


class FeedbackLearner:
    """It checks its settings but trusts its events. How the stream is cut leaves no trace.

    `budget` is the bytes for past events. With `pairs_per_point`, a stream that begins with a
    labelled point is learned as pairs. The other parameters are those of `OnlineMetric`.
    """

    advice: str | None = None
    """The latest thing that its user should be told about the feedback. It is not saved."""

    def __init__(
        self,
        dim: int,
        rule: str = "auto",
        prior: Any = None,
        bounds: tuple[float, float] | None = None,
        *,
        budget: int = BUDGET,
        pairs_per_point: int | None = None,
    ) -> None:
        self.pairs: Learner | None = Learner(dim, rule, prior, bounds)
        self.limit(budget)
        self.ordering: Ordering | None = None
        self.flags: Flags | None = None
        self.ranker: Ranker | None = None
        self.dim, self.rule = int(dim), rule
        self.pairs_per_point = pairs_per_point
        self.fixed = bounds is not None or rule == "paper"  # the pair learner always leads
        self.balance, self.d_is_common = 0, False
        self.mixed = False  # there have been events of the ranking kinds
        if hasattr(prior, "get_mahalanobis_matrix"):
            prior = prior.get_mahalanobis_matrix()
        named = prior is None or isinstance(prior, str)
        self.has_prior = not named or prior not in (None, "diagonal")
        self.prior = None if self.fixed else prior if named else np.array(prior, np.float64)

    @staticmethod
    def max_bytes(dim: int, budget: int, *, ranks: bool) -> int:
        """About the most that it holds, with or without a ranker."""
        pairs = Learner.max_bytes(dim, budget) + Ordering.max_bytes(dim)
        return pairs + ranks * max(Ranker.max_bytes(dim, budget), Pool.max_bytes(dim, budget))

    @property
    def pairs_lead(self) -> bool:
        return self.fixed or self.d_is_common

    @property
    def leading_ranker(self) -> Ranker | None:
        """The ranker, if it is its metric that is served."""
        return None if self.pairs_lead else self.ranker

    def learn(self, feedback: Feedback, predicted: np.ndarray | None = None) -> list[Run]:
        """Score, then learn, each event. It grows to the width of the events.

        For pairs of one kind, `predicted` can take the served squared distances.
        """
        if feedback.dim != self.dim:
            self.grow(feedback.dim - self.dim)
        feedback, count = feedback.packed(), len(feedback)
        all_d = feedback.starts is None and feedback.kind.tobytes().count(EXACT) == count
        if all_d and self.d_is_common:  # the commonest case, at the least cost
            self.balance = min(self.balance + _CREDIT * count, _FULL)
            fit = self._fit(feedback)
            if predicted is not None:
                predicted[:] = fit.scores[PREDICTED]
            return [Run(feedback, fit, None)]
        return [
            self._run(feedback[part], None if predicted is None else predicted[part])
            for part in self._leads(feedback.kind)
        ]

    def learn_and_advise(self, feedback: Feedback, predicted: np.ndarray | None = None) -> None:
        """`learn`, with any new advice logged."""
        before = self.advice
        self.learn(feedback, predicted)
        if self.advice != before:
            log.warning("%s", self.advice)

    def grow(self, count: int) -> None:
        """Add `count` features after the others."""
        for part in (self.pairs, self.ordering, self.ranker):
            if part is not None:
                part.grow(count)
        self.dim += count

    def limit(self, budget: int) -> None:
        """Change the bytes for past events. A ranker that exists keeps what it has."""
        self.budget = budget
        if self.pairs and self.pairs.repeats:
            self.pairs.repeats.limit(budget)

    def metric(self) -> Metric:
        """What is served."""
        return (self.leading_ranker or self._pair_learner()).metric()

    def base(self) -> Metric:
        """The distance that a user would have without learning."""
        if ranker := self.leading_ranker:
            return ranker.base()
        return (
            self.ordering.base() if self.ordering and not self.has_prior else self.metric().prior()
        )

    def verdict(self) -> Verdict:
        """How the served metric compares with the base."""
        return (self.leading_ranker or self.ordering or Ordering(1)).verdict()

    def stats(self) -> Stats:
        """Those of the pair learner, unless the ranker has always led."""
        is_idle = not (self.pairs_lead or self.ordering or self.ranker is None)
        return _IDLE if is_idle else self._pair_learner().stats()

    def d_is_reversed(self) -> bool:
        """Whether d falls as points move apart, and so is probably a similarity."""
        return self.ordering is not None and self.ordering.is_reversed

    def state(self) -> dict[str, Any]:
        """What `from_state` takes. It shares only the prior, which never changes."""
        parts = {name: (part := getattr(self, name)) and part.state() for name in _PARTS}
        return {name: getattr(self, name) for name in (*_SETTINGS, *_STANDING)} | parts

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        learner = cls.__new__(cls)
        learner.__setstate__(state)
        return learner

    def __getstate__(self) -> dict[str, Any]:
        return self.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name in (*_SETTINGS, *_STANDING):
            setattr(self, name, state[name])
        for name, part in _PARTS.items():
            setattr(self, name, state[name] and part.from_state(state[name]))

    def _leads(self, kinds: np.ndarray) -> Iterator[slice]:
        """The runs of events in which d is common or rare. That holds until the next is taken."""
        is_new = not self.pairs_lead and self.ranker is None
        if is_new and self.pairs_per_point and len(kinds) and kinds[0] == LABEL:
            self.fixed = True
        start = 0
        for at, kind in enumerate(kinds.tolist()):
            if kind == EXACT:
                self.balance = min(self.balance + _CREDIT, _FULL)
                is_common = self.d_is_common or self.balance == _FULL or not self.mixed
            elif kind > SIMILAR:
                if self.d_is_common and not (self.mixed and self.advice):
                    self.advice = _SET_ASIDE
                self.balance, self.mixed = max(self.balance - 1, 0), True
                is_common = self.d_is_common and self.balance > 0
            else:
                continue
            if is_common != self.d_is_common:
                if at > start:
                    yield slice(start, at)
                start, self.d_is_common = at, is_common
                if self.mixed:
                    self.advice = _SET_ASIDE if is_common else _TAKEN_UP
                else:
                    self.ranker = None
        if start < len(kinds):
            yield slice(start, None)

    def _run(self, events: Feedback, predicted: np.ndarray | None) -> Run:
        ranking = events.kind > SIMILAR
        if not self.pairs_lead:
            fit = None if ranking.all() else self._fit(_as_pairs(events, ranking))
            before = self._ranker().events
            loss, base_loss, at = self._ranker().learn(events, predicted)
            return Run(events, fit, (loss, base_loss, at - before))
        if not ranking.any():
            fit = self._fit(_as_pairs(events, ranking))
        elif self.d_is_common:
            fit = self._fit(_as_pairs(events, ranking), np.flatnonzero(~ranking))
            if not self.fixed:
                self._ranker().learn(events[ranking])
        else:
            self.flags = self.flags or Flags(self.dim, self.budget)
            fit = self._fit(*self.flags.pairs(events, self.pairs_per_point))
        if predicted is not None and len(fit.z):
            predicted[:] = fit.scores[PREDICTED]
        elif predicted is not None:
            predicted[:] = self.metric().squared_distance(events.x, events.others)
        return Run(events, fit, None)

    def _fit(self, pairs: Feedback, owners: np.ndarray | None = None) -> Fit:
        z = pairs.x - pairs.others
        scores = self._pair_learner().learn_scored(z, pairs.value, pairs.kind)
        if self.pairs_lead:
            self.ordering = self.ordering or Ordering(self.dim)
            self.ordering.add(pairs, scores, self.has_prior)
            if self.ordering.is_reversed:
                self.advice = REVERSED
        return Fit(pairs, z, scores, owners)

    def _pair_learner(self) -> Learner:
        if self.pairs is None:
            self.pairs = Learner(self._first_dim(), self.rule, self.prior)
            self.limit(self.budget)
            self.pairs.grow(self.dim - self.pairs.dim)
        return self.pairs

    def _ranker(self) -> Ranker:
        if self.ranker is None:
            self.ranker = Ranker(self._first_dim(), self.prior, self.budget)
            if self.ranker.dim < self.dim:
                self.ranker.grow(self.dim - self.ranker.dim)
            if self.pairs and not self.pairs.stats().events:
                self.pairs = None  # most streams of ranking feedback never need it
        return self.ranker

    def _first_dim(self) -> int:
        return len(self.prior) if isinstance(self.prior, np.ndarray) else self.dim


def _as_pairs(events: Feedback, ranking: np.ndarray) -> Feedback:
    """The events with a d or a flag."""
    some = events[~ranking] if ranking.any() else events
    return Feedback(some.x, some.others, some.kind, some.value)
