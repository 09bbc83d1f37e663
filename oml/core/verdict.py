"""Whether a metric is better than the base, by a test that stays valid however often one looks."""

from dataclasses import dataclass
from math import log, sqrt
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.native.jit import cached_jit

NAMES = ("better", "no_better", "worse", "too_early")
MEASURES = {"ranking": "results", "distances": "pairs"}
"""What a gain is measured on, and what is put in order there."""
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


@dataclass(frozen=True, slots=True)
class Verdict:
    """How a metric compares with the base, on events that it had not learned."""

    name: str
    """One of `NAMES`."""
    gain: float
    """The share of comparisons that it puts in the right order, less the base's share."""
    low: float
    high: float
    """The gain lies between `low` and `high`, with a confidence of 95%."""
    measure: str
    """One of `MEASURES`."""
    events: int
    """How many events it rests on. Repeats are not among them."""

    def sentence(self) -> str:
        """The verdict and its figures, in words."""
        events = f"{self.events:,} event{'' if self.events == 1 else 's'}"
        if self.name == "too_early":
            return f"Too early to compare with the base distance: {events} scored."
        if self.low == self.high == 0:
            return f"No better than the base distance, which is kept: {events} scored."
        return (
            f"{self.name.replace('_', ' ').capitalize()} than the base distance: "
            f"{MEASURES[self.measure]} are in the right order {abs(100 * self.gain):.1f} points "
            f"{'less' if self.gain < 0 else 'more'} often "
            f"({100 * self.low:+.1f} to {100 * self.high:+.1f}, over {events})."
        )


def judge(sums: Floats, margin: float, measure: str, *, final: bool) -> Verdict:
    """The verdict on (Σ gain, its variance, Σ weight, events), if chance moves Σ gain by `margin`.

    Unless it is `final`, an open question is too early to answer.
    """
    total, _, weight, events = map(float, sums)
    if not weight:
        return Verdict("too_early", 0.0, -1.0, 1.0, measure, int(events))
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
    return Verdict(name, gain, low, high, measure, int(events))


@cached_jit()
def _add_in_order(terms: Floats, sums: Floats) -> None:
    for event in range(terms.shape[1]):
        for row in range(4):
            sums[row] += terms[row, event]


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
        self._sums = np.zeros((2, 4))  # of the period before and the present one, as `judge` takes

    def add(
        self, gains: Floats, weights: Floats | float = 1.0, variances: Floats | None = None
    ) -> None:
        """Count events in order. The sums do not depend on how they are cut into calls.

        A gain is within ± its weight. Events that share comparisons state their `variances`.
        """
        terms = np.empty((4, len(gains)))
        terms[0], terms[2], terms[3] = gains, weights, 1
        terms[1] = terms[0] ** 2 if variances is None else variances
        while terms.size:
            room = PERIOD * max(self._periods.bit_length() // 2, 1) - int(self._sums[1, 3])
            part, terms = terms[:, :room], terms[:, room:]
            _add_in_order(np.ascontiguousarray(part), self._sums[1])
            if part.shape[1] == room:
                self._sums = np.array([self._sums[1], np.zeros(4)])
                self._periods += 1

    def verdict(self) -> Verdict:
        """What the events so far show."""
        sums, first = self._sums.sum(axis=0), max(self._periods, 1)
        risk, spread = RISK / (first * (first + 1)), sums[1] + _MIXING
        margin = sqrt(spread * log(spread / (_MIXING * risk**2)))
        return judge(sums, margin, self.measure, final=self._periods > 0)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        return {"measure": self.measure, "periods": self._periods, "sums": self._sums.copy()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The evidence that gave this state."""
        evidence = cls(state["measure"])
        evidence._periods, evidence._sums = int(state["periods"]), np.array(state["sums"], float)
        return evidence
