"""A refit: batch ITML on the buffered events, offered only if it beats the live model.

The oldest events fit the candidates, the next choose among them, and the newest judge the chosen
one against the predictions that the live model made for them.
"""

from dataclasses import dataclass, replace

import numpy as np

from oml.core.history import Scored
from oml.core.limits import MIN_DIFFERENCE, MIN_TARGET
from oml.core.metric import Metric
from oml.core.refit.candidates import FULL_EFFORT, GAMMAS, LEAST_EFFORT, Recipe, polish
from oml.core.refit.evidence import NEEDED, TrackRecord, compare
from oml.core.regret.comparator import factor_squared

REASONS = ("adopted", "not_better", "too_few_events", "stale", "failed")
"""Every way in which a refit can end."""
FEWEST_EVENTS = 200
"""A refit needs this many events to fit on, choose with and be judged by."""
SHARE = 2 / 3
"""The fitted matrix's share in a candidate. The rest is the live matrix."""
_FIT, _CHOOSE = 0.65, 0.8  # where the first two parts of the events end
_WILD = 100.0  # times the 95th percentile of the targets
_HIGH, _SMALL = 0.95, 0.05  # errors are relative to p + d and this share of that percentile
_ALLOWANCE, _DRIFTED = 0.03, 10  # a stretch is old once the sum of what it is worse by passes this
_UNDER = 0.995  # a candidate's factor stays this far under the ceiling, which leaves room to learn
_NARROW = 40  # above this dimension a projection counts as (n / _NARROW)² of them


def events_within(max_projections: int, dim: int, effort: int = LEAST_EFFORT) -> int:
    """How many events a refit can use for this much work, whichever recipe it chooses.

    One event in one pass of a polish counts as a projection.
    """
    recipes = [Recipe(gamma, effort) for gamma in GAMMAS]
    longest = recipes[-1]
    passes = _FIT * (sum(recipe.sweeps for recipe in recipes) + longest.polish_passes)
    passes += (_CHOOSE + 1) * (longest.sweeps + longest.polish_passes)
    return int(max_projections / passes / max(dim / _NARROW, 1) ** 2)


@dataclass(frozen=True, slots=True)
class RefitOutcome:
    """How a refit ended."""

    adopted: bool
    reason: str
    """One of `REASONS`."""
    detail: str
    """A sentence with the evidence."""
    gamma: float | None


@dataclass(frozen=True, slots=True)
class RefitResult:
    """A verdict, with the matrix to adopt if there is one."""

    at_events: int
    epoch: int
    outcome: RefitOutcome
    record: TrackRecord
    matrix: np.ndarray | None


@dataclass(frozen=True, slots=True)
class RefitJob:
    """A refit that needs nothing more from its model. It can be pickled."""

    at_events: int
    epoch: int
    events: Scored
    new_events: int
    """How many have arrived since the last refit."""
    live: Metric
    under_ceiling: bool
    """Whether the learner could only adopt a matrix under Algorithm 2's ceiling."""
    record: TrackRecord
    max_projections: int

    def run(self) -> RefitResult:
        """Fit, choose and judge, with bounded work."""
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                return self._run()
        except (np.linalg.LinAlgError, FloatingPointError) as error:
            return self._dropped("failed", f"The fit broke down on these events: {error}.")

    def _run(self) -> RefitResult:
        now = self.live.squared_distance(self.events.z, np.zeros(self.live.dim))
        usable = _usable(self.events, now)
        if usable.sum() < FEWEST_EVENTS:
            return self._dropped(
                "too_few_events",
                f"Only {usable.sum()} buffered events are usable: the rest are repeats, "
                "wild, older than a drift, or without a difference or a target.",
            )
        trial = _Trial(self.events[usable], self.live if self.under_ceiling else None)
        events, now = trial.events, now[usable] / trial.unit
        first, second = int(_FIT * len(events)), int(_CHOOSE * len(events))
        recipe = trial.choose(events[:first], events[first:second], self._effort(len(events)))

        judge = events[second:]
        blend = trial.blend(judge, recipe.fit(events[:second]), judge.predicted)
        saved, score = compare(judge, judge.predicted, blend)
        record = self.record.after(score, min(self.new_events / len(judge), 1.0))
        detail = (
            f"{recipe} had {abs(saved):.1%} {'less' if saved > 0 else 'more'} loss than the live "
            f"model on {len(judge):,} held-out events (score {score:.1f}, or {record.score:.1f} "
            f"with earlier refits; adoption needs {NEEDED:g})"
        )
        matrix = None
        if record.convinces(score):
            # The recipe has earned its place, so now it may learn from the held-out events too.
            factor = recipe.fit(events)
            if events.loss(trial.blend(events, factor, now)) < events.loss(now):
                matrix = trial.matrix(factor, self.live.get_mahalanobis_matrix())
            else:
                detail += ", but the live matrix has since caught up"
        reason = "not_better" if matrix is None else "adopted"
        outcome = RefitOutcome(matrix is not None, reason, detail + ".", recipe.gamma)
        return RefitResult(self.at_events, self.epoch, outcome, record, matrix)

    def _effort(self, count: int) -> int:
        """The most sweeps that the work allows on this many events."""
        for effort in range(FULL_EFFORT, LEAST_EFFORT, -1):
            if events_within(self.max_projections, self.live.dim, effort) >= count:
                return effort
        return LEAST_EFFORT

    def _dropped(self, reason: str, detail: str) -> RefitResult:
        outcome = RefitOutcome(False, reason, detail, None)
        return RefitResult(self.at_events, self.epoch, outcome, self.record, None)


class _Trial:
    """Events in units of their own size, and the way from a fit on them to a candidate."""

    def __init__(self, events: Scored, ceiling: Metric | None) -> None:
        differing = (np.abs(events.z) > MIN_DIFFERENCE).sum(axis=0)
        self._active = differing > 0
        z = events.z[:, self._active]
        self._spread = np.linalg.norm(z, axis=0) / np.sqrt(differing[self._active])
        self.unit = float(events.target.mean())
        self.events = Scored(
            np.ascontiguousarray(z / self._spread),
            events.target / self.unit,
            events.predicted / self.unit,
            events.kind,
        )
        self._ceiling = None
        if ceiling is not None:
            # The ceiling is n times the prior RᵀR; this is its factor, in the units above.
            root = ceiling.state()["root"]
            root = (np.diag(root) if root.ndim == 1 else root)[:, self._active] * self._spread
            self._ceiling = np.linalg.qr(root, "r") * np.sqrt(max(ceiling.dim, 2) / self.unit)

    def choose(self, fit: Scored, check: Scored, effort: int) -> Recipe:
        """The recipe whose candidate does best on `check`. Only the best γ is polished."""
        recipes = [Recipe(gamma, effort) for gamma in GAMMAS]
        factors = {recipe: recipe.fit(fit) for recipe in recipes}

        def loss(recipe: Recipe) -> float:
            return check.loss(self.blend(check, factors[recipe], check.predicted))

        best = min(factors, key=loss)
        factors[replace(best, polished=True)] = polish(fit, factors[best], best.polish_passes)
        return min(factors, key=loss)

    def blend(self, events: Scored, factor: np.ndarray, live: np.ndarray) -> np.ndarray:
        """A candidate's predictions, given the live model's."""
        return SHARE * factor_squared(events.z, self._allowed(factor)) + (1 - SHARE) * live

    def matrix(self, factor: np.ndarray, live: np.ndarray) -> np.ndarray:
        """The candidate in the user's units. Features that never differed keep their weights."""
        factor = self._allowed(factor) * (np.sqrt(self.unit) / self._spread[:, None])
        fitted = live * np.outer(~self._active, ~self._active)
        fitted[np.ix_(self._active, self._active)] = factor @ factor.T
        return SHARE * fitted + (1 - SHARE) * live

    def _allowed(self, factor: np.ndarray) -> np.ndarray:
        if self._ceiling is None:
            return factor
        axes, sizes, _ = np.linalg.svd(np.linalg.solve(self._ceiling.T, factor))
        return self._ceiling.T @ (axes * np.minimum(sizes, _UNDER))


def _usable(events: Scored, now: np.ndarray) -> np.ndarray:
    """Which events to use, given the live matrix's predictions `now`.

    Events from before a drift show as a first stretch that the live matrix predicts worse now than
    it did at the time.
    """
    positive = events.target[events.target > MIN_TARGET]
    if not len(positive):
        return np.zeros(len(events), bool)
    high = np.quantile(positive, _HIGH, method="lower")

    def miss(predicted: np.ndarray) -> np.ndarray:
        return np.abs(events.errors(predicted)) / (predicted + events.target + _SMALL * high)

    worse = np.cumsum(miss(now) - miss(events.predicted) - _ALLOWANCE)
    usable = np.maximum(now, events.target) < _WILD * high
    usable &= (np.abs(events.z) > MIN_DIFFERENCE).any(axis=1)
    if worse.max() > _DRIFTED:
        usable[: worse.argmax() + 1] = False
    return usable & (events.target[usable] > MIN_TARGET).any()
