"""A scale for a feature that starts to differ late, and a new one for a feature that outgrew it."""

from math import log, sqrt
from typing import Any

import numpy as np

from oml.core.limits import MIN_DIFFERENCE
from oml.core.native.simd import item, kernel
from oml.core.online.auto.step import TINY, WINDOW, Event
from oml.core.online.priors import doubt_of, gap_of
from oml.core.online.scalars import EXCESS, JOIN, JOIN_COUNT, JOIN_LOG, JOIN_POWER, ROOT, SHRINK
from oml.core.online.workspace import Workspace

JOIN_VALUES = 6  # differences that give a feature a scale; with fewer, one small value decides
LONG, TOO_FAR = 9, 2  # an event is outsized with this times the usual ‖u‖⁴, and p − d this times d
DECAY, HOLD, ALARM = 0.25, 2, 24.0  # each outsized event adds 1 to a sum, and others take DECAY off
OUTGROWN = 12.0  # times the usual uᵢ², in the geometric mean: a new unit, or a feature that woke up
MARGIN = 2  # the new scale errs on the side of too little weight, which costs less


@kernel
def note_unjoined(s: Any, features: np.ndarray, z: np.ndarray, t: int) -> None:
    for i in range(s.dim):
        if features[ROOT, i] == 0 and abs(z[t, i]) > MIN_DIFFERENCE:
            features[JOIN_COUNT, i] += 1
            features[JOIN_POWER, i] += z[t, i] * z[t, i]
            features[JOIN_LOG, i] += log(z[t, i] * z[t, i])
            if features[JOIN_COUNT, i] >= JOIN_VALUES:
                s.due |= JOIN


def join(space: Workspace) -> None:
    joining = (space.root == 0) & (space.features[JOIN_COUNT] >= JOIN_VALUES)
    count, power, logs = space.features[[JOIN_COUNT, JOIN_POWER, JOIN_LOG]][:, joining]
    size = np.sqrt(power / count) * doubt_of(gap_of(power / count, logs / count))
    space.root[joining] = space.s["share"] / size
    space.set_root(space.root)
    space.s["unjoined"] = np.count_nonzero(space.root == 0)


@kernel
def watch(s: Any, e: Event, features: np.ndarray, u: np.ndarray, row: int) -> bool:
    """Count outsized events, and the features that make them so. Return whether to hold it back."""
    if s.outsized_sum < 0:
        s.outsized_sum += 1
        return False
    if not (e.miss > TOO_FAR * e.target and e.norm * e.norm > LONG * s.norm_power):
        s.outsized_sum = max(s.outsized_sum - DECAY, 0.0)
        return False
    if s.outsized_sum == 0 and not s.due & SHRINK:
        s.outsized = 0
        for i in range(s.dim):
            features[EXCESS, i] = 0.0
    usual = sqrt(s.norm_power) / s.dim + TINY
    for i in range(s.dim):
        features[EXCESS, i] += log(max(item(u, row, i) ** 2 / usual, 1.0))
    s.outsized += 1
    s.outsized_sum += 1
    if s.outsized_sum >= ALARM:
        s.due |= SHRINK
    return bool(s.outsized_sum > HOLD)


def shrink(space: Workspace) -> bool:
    """Return whether any feature got a new scale. If most need one, that is for `units`."""
    excess = np.exp(space.features[EXCESS] / space.s["outsized"])
    outgrown = excess > OUTGROWN
    few = 0 < 2 * np.count_nonzero(outgrown) <= np.count_nonzero(space.root)
    space.s["outsized_sum"] = -space.dim - (0 if few else WINDOW)
    if few:
        space.set_root(space.root / np.sqrt(np.where(outgrown, MARGIN * excess, 1.0)))
    return bool(few)
