"""Whether a metric is better than the base, by a test that stays valid however often one looks."""

from dataclasses import dataclass
from math import log, sqrt
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats

NAMES = ("better", "no_better", "worse", "too_early", "cannot_tell")
MEASURES = {
    "ranking": "it puts {ours} of compared results in the right order, against {theirs}",
    "distances": "it puts {ours} of compared pairs in the right order, against {theirs}",
    "interleaving": "its results win {ours} of the clicks on interleaved pages, against {theirs}",
}
"""What a gain is measured on, and how that is said."""
BASES = {
    "cosine": "cosine",
    "standardised": "standardised Euclidean distance",
    "euclidean": "Euclidean distance",
    "whitened": "whitened Euclidean distance",
    "prior": "the given prior",
    "unnamed": "the base distance",
}
"""The distances that a user has without learning, and what they are called in a sentence."""
RISK = 0.05
"""The chance that a metric no different from the base is ever called better or worse."""
PERIOD = 4096
"""A verdict covers the events of the present period and of the one before. Periods start with this
many and grow slowly, so that the smaller risk that later ones are allowed costs no precision."""
FEWEST_EVENTS = 300
"""Fewer than these may show a difference, but cannot show that there is none."""
SLIGHT = 0.02
"""A gain that is surely below this is not worth waiting for."""
_MIXING = 4.0  # ρ: the bound is tightest when the variance of the sum is some tens of times this


GAIN, VARIANCE, WEIGHT, EVENTS, BASE_RIGHT, BASE_WEIGHT = range(SUMS := 6)
"""What is summed over events. The last two cover those for which the base's figure is known."""


@dataclass(frozen=True, slots=True)
class QueryGain:
    """The gain on the pages of some of the queries, in the verdict's own measure."""

    gain: float
    events: int


@dataclass(frozen=True, slots=True)
class MovedItem:
    """An item that its own terms move."""

    id: str
    odds: float
    """By what factor they multiply its odds of a click, on the queries that it is shown for."""


@dataclass(frozen=True, slots=True)
class Breakdown:
    """Where the gain on pages comes from."""

    repeated_queries: QueryGain
    new_queries: QueryGain
    shares: dict[str, float]
    """Of `matrix`, `item_terms` and `pair_memory`. They add up to 1, or are all 0."""
    risen: tuple[MovedItem, ...]
    fallen: tuple[MovedItem, ...]
    """Up to five of each, the furthest first."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """How a metric compares with the base, on events that it had not learned."""

    name: str
    """One of `NAMES`."""
    gain: float
    """The metric's share of comparisons in the right order, or of clicks, less the base's share."""
    low: float
    high: float
    """The gain lies between `low` and `high`, with a confidence of 95%."""
    measure: str
    """One of `MEASURES`."""
    events: int
    """How many events it rests on. Repeats are not among them."""
    base: str = "unnamed"
    """One of `BASES`."""
    base_share: float | None = None
    """The figure that the gain starts from, if it is known."""
    share: float | None = None
    """The figure that it leads to."""
    breakdown: Breakdown | None = None
    """For a model that learns from pages."""

    def sentence(self) -> str:
        """What is better than what, from which figure to which, and how surely."""
        base, events = BASES[self.base], f"{self.events:,} event{'' if self.events == 1 else 's'}"
        if self.name == "too_early":
            return f"Too early to compare with {base}: {events} scored."
        if self.name == "cannot_tell":
            return (
                f"Cannot tell whether it is better than {base}, because the pages follow its own "
                "order: interleave some of them, and send their `teams` with the clicks."
            )
        if self.low == self.high == 0:
            return f"No better than {base}, which is kept: {events} scored."
        points = f"{100 * self.gain:+.1f} points"
        range_ = f"95% sure of {100 * self.low:+.1f} to {100 * self.high:+.1f}, over {events}"
        start = f"{self.name.replace('_', ' ').capitalize()} than {base}"
        if self.share is None or self.base_share is None:
            return f"{start}: {points} in the share of comparisons in the right order ({range_})."
        said = MEASURES[self.measure].format(
            ours=f"{self.share:.1%}", theirs=f"{self.base_share:.1%}"
        )
        return f"{start}: {said} ({points}; {range_})."


def judge(sums: Floats, margin: float, measure: str, base: str, *, final: bool) -> Verdict:
    """The verdict on the `SUMS` of some events, if chance moves the sum of gains by `margin`.

    Unless it is `final`, an open question is too early to answer.
    """
    total, _, weight, events, base_right, base_weight = map(float, sums)
    if not weight:
        return Verdict("too_early", 0.0, -1.0, 1.0, measure, int(events), base)
    gain = total / weight
    low, high = max(gain - margin / weight, -1.0), min(gain + margin / weight, 1.0)
    if low > 0:
        name = "better"
    elif high < 0:
        name = "worse"
    elif events >= FEWEST_EVENTS and (final or gain <= 0 or high < SLIGHT):
        name = "no_better"
    else:
        name = "too_early"
    theirs = base_right / base_weight if base_weight else None
    ours = None if theirs is None else min(max(theirs + gain, 0.0), 1.0)
    return Verdict(name, gain, low, high, measure, int(events), base, theirs, ours)


class Evidence:
    """Each event's gain over the base, summed over the latest two periods.

    Let S be the sum and V the sum of squares. If the gains are symmetric about zero, then
    exp(λS − λ²V/2) is a supermartingale for every λ. Mixing λ over a normal law and applying
    Ville's inequality, |S| ever passes √((V + ρ)·log((V + ρ)/(ρα²))) with a chance of at most α.
    The sums that begin with period j get α = RISK/(j(j + 1)), which adds up to RISK.
    """

    def __init__(self, measure: str = "ranking") -> None:
        self.measure = measure
        self._periods = 0  # how many are complete
        self._sums = np.zeros((2, SUMS))  # of the period before and the present one

    @property
    def events(self) -> int:
        """How many the verdict rests on."""
        return int(self._sums[:, EVENTS].sum())

    def add(
        self,
        gains: Floats,
        weights: Floats | float = 1.0,
        variances: Floats | None = None,
        base_right: Floats | None = None,
        events: int = 1,
    ) -> None:
        """Count events in order. The sums do not depend on how they are cut into calls.

        A gain is within ± its weight, and what the base got right is from 0 to that weight. Events
        that share comparisons state their `variances`. Each entry may be the sum of some `events`.
        """
        terms = np.zeros((SUMS, len(gains)))
        terms[GAIN], terms[WEIGHT], terms[EVENTS] = gains, weights, events
        terms[VARIANCE] = terms[GAIN] ** 2 if variances is None else variances
        if base_right is not None:
            terms[BASE_RIGHT], terms[BASE_WEIGHT] = base_right, weights
        while terms.size:
            room = PERIOD * max(self._periods.bit_length() // 2, 1) - int(self._sums[1, EVENTS])
            room = -(-room // events)
            part, terms = terms[:, :room], terms[:, room:]
            part[:, 0] += self._sums[1]
            self._sums[1] = part.cumsum(axis=1)[:, -1]  # unlike `sum`, it adds strictly in order
            if part.shape[1] == room:
                self._sums = np.array([self._sums[1], np.zeros(SUMS)])
                self._periods += 1

    def verdict(self, base: str = "unnamed") -> Verdict:
        """What the events so far show, against the base of this name."""
        sums, first = self._sums.sum(axis=0), max(self._periods, 1)
        risk, spread = RISK / (first * (first + 1)), sums[VARIANCE] + _MIXING
        margin = sqrt(spread * log(spread / (_MIXING * risk**2)))
        return judge(sums, margin, self.measure, base, final=self._periods > 0)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        return {"measure": self.measure, "periods": self._periods, "sums": self._sums.copy()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The evidence that gave this state."""
        evidence = cls(state["measure"])
        evidence._periods, evidence._sums = int(state["periods"]), np.array(state["sums"], float)
        return evidence
