"""A long run of events on another scale: a change of units, which is measured and then followed."""

from math import exp, log, sqrt
from typing import Any

import numpy as np

from oml.core.kinds import SIMILAR
from oml.core.limits import MIN_TARGET
from oml.core.native.simd import kernel
from oml.core.online.auto.step import Event
from oml.core.online.scalars import RESCALE
from oml.core.online.workspace import Workspace

STRANGE = 100.0  # times above or below the usual p; steps and the gain follow a smaller change
PAUSE = 16  # strange events in a row that stop learning, so that a burst of garbage does no harm
RUN = 128  # and that are no burst
FIRST_POWER, FIRST_ERROR = 2.0, 0.5  # the running means of a matrix that is roughly right


@kernel
def watch(s: Any, e: Event) -> bool:
    """Return whether learning is paused."""
    high = max(e.served, e.target) > STRANGE * e.usual
    low = min(e.served, e.target) * STRANGE < e.usual
    # A zero, a satisfied inequality and a similar pair that is close say nothing about scale.
    telling = (e.served - e.target) * e.kind >= 0 and (high or e.kind != SIMILAR)
    if not (high or low or s.due & RESCALE):
        s.run, s.run_log_target, s.run_log_predicted = 0, 0.0, 0.0
    elif telling and e.target * s.unit > MIN_TARGET and e.served > 0:
        s.run += 1
        if s.run > PAUSE:
            s.run_log_target += log(e.target)
            s.run_log_predicted += log(e.served)
        if s.run == RUN:
            s.due |= RESCALE
    return bool(s.run > PAUSE)


def rescale(space: Workspace) -> None:
    """Make the run's typical p equal its typical d, and both 1."""
    s = space.s
    count = s["run"] - PAUSE
    log_target, log_p = s["run_log_target"] / count, s["run_log_predicted"] / count
    size = space.average.diagonal()[space.root > 0].mean()
    space.average /= size
    waiting = np.flatnonzero(space.root == 0)  # features that have not joined stay at the prior
    space.average[waiting, waiting] = 1
    space.a[:] = space.average
    s["unit"] *= exp(log_target)
    space.set_root(space.root * exp((log(size * s["gain"]) - log_p) / 2))
    s["share"], s["gain"] = sqrt(1 / space.dim), 1
    s["power"] = s["norm_power"] = FIRST_POWER
    s["error"] = s["noise"] = FIRST_ERROR
    s["run"] = s["run_log_target"] = s["run_log_predicted"] = s["target_count"] = 0
