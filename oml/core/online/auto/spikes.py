"""A feature that is nearly always zero, and whose scale was taken from its small values.

Its first large value is predicted far too high, and looks like an outlier, from which nothing is
learned. So the feature takes its scale from that value, unless its small values help to predict:
then the large one is dirt.
"""

from math import sqrt
from typing import Any

import numpy as np

from oml.core.native.simd import item, kernel
from oml.core.online.auto.revival import PERIOD
from oml.core.online.auto.scales import HOLD
from oml.core.online.auto.step import Event
from oml.core.online.scalars import CURVATURE, EVIDENCE, SPIKE, SPREAD, SUSPICION, TAME
from oml.core.online.workspace import Workspace

TOO_HIGH = 10.0  # times both the target and the usual prediction
FEWEST, HELPS = 512, 2.0  # events in which small values can show that they help; standard errors


@kernel
def is_spike(e: Event) -> bool:
    return e.miss > TOO_HIGH * max(e.target, e.usual)


@kernel
def watch(s: Any, e: Event, features: np.ndarray, u: np.ndarray, row: int) -> None:
    """Keep the first event of a block that is predicted far too high."""
    if is_spike(e) and not s.due & TAME:
        s.due |= TAME
        s.spike_target = e.target
        for i in range(s.dim):
            features[SPIKE, i] = item(u, row, i) ** 2


@kernel
def remind(s: Any, features: np.ndarray) -> None:
    """At the end of a block: now and then, ask for a decision on suspects."""
    if s.clock % PERIOD == 0:
        for i in range(s.dim):
            if features[SUSPICION, i]:
                s.due |= TAME


def tame(space: Workspace) -> None:
    """Suspect the few features, if any, without which the event was right. Decide on suspects."""
    s, features = space.s, space.features
    weights = s["gain"] * space.average.diagonal()
    alone, enough = weights * features[SPIKE], max(s["spike_target"], sqrt(s["power"]))
    high, features[SPIKE] = alone > TOO_HIGH / 2 * enough, 0
    few = 2 * high.sum() <= np.count_nonzero(space.root)
    if few and alone[~high].sum() <= TOO_HIGH * s["spike_target"]:
        features[SUSPICION] = np.maximum(features[SUSPICION], high * alone / enough)
    is_lone = s["outsized_sum"] <= HOLD  # a run of them is a change of unit, and is for `scales`
    if is_lone and s["evidence_count"] >= FEWEST and s["clock"] % PERIOD == 0:
        missed = weights * features[CURVATURE] + features[EVIDENCE]  # the evidence at no weight
        useless = (features[SUSPICION] > 0) & (missed <= HELPS * np.sqrt(features[SPREAD]))
        space.root[useless] /= np.sqrt(features[SUSPICION, useless])
        features[EVIDENCE:, useless] = features[SUSPICION] = 0
