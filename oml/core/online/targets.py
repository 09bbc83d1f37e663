"""What is known of an event before the matrix is consulted: its target and its baseline."""

from math import sqrt
from typing import Any

from oml.core.kinds import EXACT, SIMILAR
from oml.core.limits import MAX_TARGET, MIN_DIFFERENCE, MIN_TARGET
from oml.core.native.simd import kernel

WARM_UP = 64
"""Events from which the scales and the default bounds are first set."""
TYPICAL_WINDOW = 1024  # events behind the mean target, so that default bounds follow a drift
BASELINE_WINDOW = 4096  # and behind the baseline's scale, whose noise would flatter the learner
CLIP = 31.6  # no event counts in a running mean as more than this multiple of it
BASELINE_MISS, BASELINE_PATIENCE = 316.2, 32  # so far off, so often in a row, the scale is wrong
NO_SCALE = 1e-200  # a baseline that has seen only d = 0 starts again too


@kernel
def target_of(s: Any, d: float, kind: int) -> float:
    """d, or the bound that is in force for an inequality."""
    if kind == EXACT:
        return d
    bound = s.near if kind == SIMILAR else s.far
    return bound if s.fixed_bounds else min(bound * s.typical, MAX_TARGET)


@kernel
def violation(predicted: float, target: float, kind: int) -> float:
    """p − d, or zero where an inequality holds."""
    error = predicted - target
    return error if error * kind >= 0 else 0.0


@kernel
def track_typical(s: Any, d: float, kind: int, norm: float) -> None:
    """Keep default bounds on the scale of d, so that both kinds of event ask for one matrix.

    The paper's rule has no warm-up, so until a d arrives it follows the first distances under
    its prior, which are share · norm for norm = ‖u‖².
    """
    if kind != EXACT:
        s.inequalities += 1
        if s.paper and s.target_count == 0 and s.events <= WARM_UP and norm > MIN_TARGET:
            s.typical += (min(s.share * norm, MAX_TARGET) - s.typical) / s.events
    elif d > MIN_TARGET:
        s.target_count += 1
        if s.target_count == 1:
            s.typical = d
        else:
            s.typical += (min(d, CLIP * s.typical) - s.typical) / min(
                s.target_count, TYPICAL_WINDOW
            )


@kernel
def baseline_scale(s: Any) -> float:
    """The c of the baseline c·‖z‖²."""
    return s.baseline_product / s.baseline_power if s.baseline_count else 0.0


@kernel
def baseline(s: Any, norm: float, target: float, kind: int) -> float:
    """Predict c·‖z‖², then refit c by least squares over a window, with outliers clipped.

    An outlier at the start leaves nothing to clip against, so the fit starts again when it misses
    many events in a row by a large factor.
    """
    predicted = norm * baseline_scale(s)
    if norm < MIN_DIFFERENCE**2:
        return predicted
    goal = target if violation(predicted, target, kind) else predicted
    usual = sqrt(s.baseline_power)
    far_off = goal > BASELINE_MISS * predicted or predicted > BASELINE_MISS * goal > 0
    if far_off or usual > BASELINE_MISS * norm:
        s.baseline_misses += 1
    elif goal > 0 and goal != predicted:
        s.baseline_misses = 0
    if s.baseline_misses >= BASELINE_PATIENCE or s.baseline_product < NO_SCALE:
        s.baseline_count = s.baseline_misses = 0
    if s.baseline_count == 0:
        s.baseline_count, s.baseline_product, s.baseline_power = 1, norm * goal, norm * norm
        return predicted
    if s.baseline_count >= BASELINE_PATIENCE:
        goal = min(goal, CLIP * max(predicted, CLIP * s.baseline_product / usual))
        if norm > CLIP * usual:
            # Beyond the clip an event's weight falls, so that an outlier moves nothing.
            shrink = (CLIP * usual / norm) ** 2
            norm, goal = norm * shrink, goal * shrink
    s.baseline_count += 1
    weight = 1 / min(s.baseline_count, BASELINE_WINDOW)
    s.baseline_product += weight * (norm * goal - s.baseline_product)
    s.baseline_power += weight * (norm * norm - s.baseline_power)
    return predicted
