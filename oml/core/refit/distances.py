"""A refit on distances: batch ITML on the buffered pairs.

The oldest events fit the candidates, the next choose among them, and the newest judge the chosen
one against the predictions that the live model made for them.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from oml.core.history import Scored
from oml.core.limits import MIN_DIFFERENCE, MIN_TARGET
from oml.core.metric import Metric
from oml.core.refit.candidates import FULL_EFFORT, GAMMAS, LEAST_EFFORT, Recipe, polish
from oml.core.refit.job import Declined, TooFewEvents, Trial
from oml.core.regret.comparator import factor_squared

FEWEST_EVENTS = 200
"""A refit needs this many events to fit on, choose with and be judged by."""
SHARE = 2 / 3
"""The fitted matrix's share in a candidate. The rest is the live matrix."""
_FIT, _CHOOSE = 0.65, 0.8  # where the first two parts of the events end
_OUTLIER = 100.0  # times the 95th percentile of the targets
_HIGH, _SMALL = 0.95, 0.05  # errors are relative to p + d and this share of that percentile
_ALLOWANCE, _DRIFTED = 0.03, 10  # a stretch is old once the sum of what it is worse by passes this
_UNDER = 0.995  # a candidate's factor stays this far under the ceiling, which leaves room to learn
_FAINT = 1e-4  # of the mean feature's share in the live distances: a feature below is not fitted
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


class Winner(NamedTuple):
    """A matrix in the user's units, and where the learner stood when its refit began."""

    matrix: np.ndarray
    at_pairs: int
    epoch: int


@dataclass(frozen=True, slots=True)
class DistanceRefit:
    at_pairs: int
    epoch: int
    events: Scored
    new_events: int
    """How many have arrived since the last refit."""
    live: Metric
    under_ceiling: bool
    """Whether the learner could only adopt a matrix under Algorithm 2's ceiling."""
    max_projections: int

    def trial(self) -> Trial:
        now = self.live.squared_distance(self.events.z, np.zeros(self.live.dim))
        usable = _usable(self.events, now)
        if usable.sum() < FEWEST_EVENTS:
            raise TooFewEvents(
                f"Only {usable.sum()} buffered events are usable: the rest are repeats, "
                "outliers, older than a drift, or without a difference or a target."
            )
        scaled = _Scaled(self.events[usable], self.live, self.under_ceiling)
        events, now = scaled.events, now[usable] / scaled.unit
        first, second = int(_FIT * len(events)), int(_CHOOSE * len(events))
        recipe = scaled.choose(events[:first], events[first:second], self._effort(len(events)))
        held_out = events[second:]
        blend = scaled.blend(held_out, recipe.fit(events[:second]), held_out.predicted)

        def winner() -> Winner:
            factor = recipe.fit(events)
            if not events.loss(scaled.blend(events, factor, now)) < events.loss(now):
                raise Declined("the live matrix has since caught up")
            return Winner(scaled.matrix(factor), self.at_pairs, self.epoch)

        live, candidate = (held_out.errors(p) ** 2 for p in (held_out.predicted, blend))
        fresh = min(self.new_events / len(held_out), 1.0)
        return Trial(str(recipe), live, candidate, winner, fresh=fresh, gamma=recipe.gamma)

    def _effort(self, count: int) -> int:
        """The most sweeps that the work allows on this many events."""
        for effort in range(FULL_EFFORT, LEAST_EFFORT, -1):
            if events_within(self.max_projections, self.live.dim, effort) >= count:
                return effort
        return LEAST_EFFORT


class _Scaled:
    """Events in units of their own size, and the way from a fit on them to a candidate."""

    def __init__(self, events: Scored, live: Metric, under_ceiling: bool) -> None:
        differing = (np.abs(events.z) > MIN_DIFFERENCE).sum(axis=0)
        self._live = live.get_mahalanobis_matrix()
        # A faint feature may be one that is nearly always zero, whose large values are not among
        # these events. A weight that suited its small ones would make those explode.
        share = self._live.diagonal() * (events.z**2).sum(axis=0) / np.maximum(differing, 1)
        self._active = (differing > 0) & (under_ceiling | (share >= _FAINT * share.mean()))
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
        if under_ceiling:
            # The ceiling is n times the prior RᵀR; this is its factor, in the units above.
            root = live.state()["root"]
            root = (np.diag(root) if root.ndim == 1 else root)[:, self._active] * self._spread
            self._ceiling = np.linalg.qr(root, "r") * np.sqrt(max(live.dim, 2) / self.unit)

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

    def matrix(self, factor: np.ndarray) -> np.ndarray:
        """The candidate in the user's units. Features that were not fitted keep their weights."""
        factor = self._allowed(factor) * (np.sqrt(self.unit) / self._spread[:, None])
        fitted = self._live * np.outer(~self._active, ~self._active)
        fitted[np.ix_(self._active, self._active)] = factor @ factor.T
        return SHARE * fitted + (1 - SHARE) * self._live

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
    usable = np.maximum(now, events.target) < _OUTLIER * high
    usable &= (np.abs(events.z) > MIN_DIFFERENCE).any(axis=1)
    if worse.max() > _DRIFTED:
        usable[: worse.argmax() + 1] = False
    return usable & (events.target[usable] > MIN_TARGET).any()
