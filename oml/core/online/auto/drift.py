"""Noticing a sudden drift, and learning quickly again."""

from math import sqrt
from typing import Any

import numpy as np

from oml.core.native.simd import kernel
from oml.core.online.auto import averaging, revival
from oml.core.online.auto.step import TINY, Event
from oml.core.online.scalars import DRIFT
from oml.core.online.workspace import Workspace

SMALL = 0.1  # errors are relative to p + d and this share of the usual p, which quiets tiny events
MEMORY = 512  # events behind the relative error's mean and variance
SETTLING = 32  # events before those are used; n more are added, since a reset costs O(n³)
LEAST_SPREAD = 1e-3  # on a stream without noise, a smaller change is no drift
MOST, ALLOWANCE, ALARM = 3.0, 1.0, 18.0  # in standard deviations: an alarm takes ten bad events
PRIOR_SHARE = 0.7  # in the iterate after a drift
MAX_LEVEL = 1e8  # the most that a ceiling can hold


@kernel
def watch(s: Any, e: Event) -> None:
    """Page's cumulative sum on the relative error."""
    miss = abs(e.miss) / (e.served + e.target + SMALL * e.usual) - s.drift_mean
    s.drift_count += 1
    if s.drift_count > SETTLING + s.dim:
        score = min(miss / (sqrt(s.drift_variance) + LEAST_SPREAD), MOST)
        s.drift_sum = max(s.drift_sum + score - ALLOWANCE, 0.0)
        if s.drift_sum > ALARM:
            s.due |= DRIFT
    rate = 1 / min(s.drift_count, MEMORY)
    s.drift_mean += rate * miss
    s.drift_variance += rate * ((1 - rate) * miss * miss - s.drift_variance)


def forget(space: Workspace) -> None:
    """Mix the prior into the iterate, so that every direction can grow again.

    The served average follows only as the iterate proves better, so a false alarm costs little.
    """
    level = min(sqrt(space.s["power"] / (space.s["norm_power"] + TINY)), MAX_LEVEL)
    space.a *= 1 - PRIOR_SHARE
    space.a += PRIOR_SHARE * level * np.eye(space.dim)


def restart(space: Workspace) -> None:
    """Take long steps again, and drop the evidence that was gathered on the served matrix."""
    for name in ("age", "drift_count", "drift_sum", "drift_mean", "drift_variance"):
        space.s[name] = 0
    space.s["window"] = averaging.HEAD_START
    averaging.restart(space.s)
    revival.restart(space)
