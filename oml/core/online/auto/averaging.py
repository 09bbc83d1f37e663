"""What is served: an average of the iterates A, which has less noise, times a fitted gain."""

from math import sqrt
from typing import Any

import numpy as np

from oml.core.native.simd import LANES, fma, kernel, load, store
from oml.core.online.auto.step import TINY, Event

LEVERAGE = 15.0  # an event this many times the usual p has half its weight in the regressions
GAIN_MEMORY = 800  # events behind the gain, to which half the age is added
MAX_GAIN = 1e3  # a larger error of scale is a change of units
LEAD_MEMORY = 512  # events behind the iterate's lead
LEAD_DOUBT = 1.5  # standard errors that are taken off that lead
ROUNDING = 1e-12  # in mean p²: a smaller squared lead is none
SLOW, SLOW_AGE = 2, 1200  # an event moves the average by SLOW / (age + SLOW_AGE),
FAST, FAST_AGE = 30, 300  # and by up to this much more while the iterate leads
AGE_FALL, AGE_FALL_TIME = 20, 50  # with a full lead, the age falls by 20 + age/50 an event
HEAD_START = 8  # after a restart, what was known counts as this many events


@kernel
def leverage(s: Any, e: Event) -> float:
    return 1 + e.served * e.served / (LEVERAGE**2 * s.power)


@kernel
def observe(s: Any, e: Event, residual: float, lead: float, weight: float) -> None:
    """Regress the target on the average, and the served error on the iterate's lead."""
    keep = 1 - 1 / (GAIN_MEMORY + s.age / 2)
    s.gain_product = keep * s.gain_product + weight * e.average * (e.served + residual)
    s.gain_power = keep * s.gain_power + weight * e.average * e.average
    keep = 1 - 1 / LEAD_MEMORY
    s.lead_product = keep * s.lead_product + weight * lead * residual
    s.lead_power = keep * s.lead_power + weight * lead * lead
    s.lead_spread = keep * keep * s.lead_spread + (weight * lead * residual) ** 2


@kernel
def lead_of(s: Any) -> float:
    """A lower confidence bound on the share of A in the best blend of A and its average."""
    sure = s.lead_product - LEAD_DOUBT * sqrt(s.lead_spread)
    return min(max(sure / (s.lead_power + ROUNDING * s.power), 0.0), 1.0)


@kernel
def hasten(s: Any, lead: float, events: int) -> None:
    """While A leads there is more to learn, as under a slow drift, so steps lengthen."""
    s.age = max(s.age - events * lead * lead * (AGE_FALL + s.age / AGE_FALL_TIME), 0.0)


@kernel
def pace(s: Any, lead: float, events: int) -> float:
    """A's share in the next average: small, unless A clearly leads."""
    return min(events * (SLOW / (s.age + SLOW_AGE) + FAST * lead * lead / (s.age + FAST_AGE)), 1.0)


@kernel
def fit_gain(s: Any) -> None:
    s.gain = min(max((s.gain_product + TINY) / (s.gain_power + TINY), 1 / MAX_GAIN), MAX_GAIN)


@kernel
def refresh(s: Any, average: np.ndarray, a: np.ndarray, block: int, wide: bool) -> None:
    """Move the average towards A, at the end of a block."""
    lead = lead_of(s)
    events, s.skipped = block - s.skipped, 0
    hasten(s, lead, events)
    weight = pace(s, lead, events) * (1 - s.passed_share)
    for i in range(s.dim):
        for j in range(i - i % block if wide else 0, a.shape[1], LANES):
            kept = fma(1 - weight, load(average, i, j), 0.0)
            store(average, i, j, fma(weight, load(a, i, j), kept))
    fit_gain(s)


def restart(s: Any) -> None:
    """Start the regressions again, from the gain as it is."""
    s["lead_product"] = s["lead_power"] = s["lead_spread"] = 0
    s["gain_power"] = HEAD_START * s["power"] / s["gain"] ** 2
    s["gain_product"] = s["gain"] * s["gain_power"]
