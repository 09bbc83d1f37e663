"""Inequalities among events with a d, under default bounds.

Default bounds are a guess, and a guess that contradicts the targets would bend the matrix. So the
targets lead, as far as they are common.
"""

from math import exp
from typing import Any

from oml.core.kinds import EXACT, SIMILAR
from oml.core.native.simd import kernel
from oml.core.online.auto import step

COMMON = 0.002  # from this share of events with a d, they lead entirely
SHARE_MEMORY, TARGET_MEMORY = 4096, 64  # events behind that share, and behind the targets' noise
YIELD = 0.05  # the most that one violation moves its bound, in logarithms
REACH = 1e6  # no bound moves further than this from the typical target
INEQUALITIES_PER_TARGET = 4.0  # at most this many inequalities are learned for each d
NOISE_PER_TARGET = 0.25  # and their squared errors add up to at most this share of a d's


@kernel
def admit(s: Any, e: step.Event) -> bool:
    """Whether to learn the event."""
    if s.fixed_bounds or not s.inequalities or not s.target_count:
        s.exact_share = 0.0 if s.inequalities else 1.0
        return True
    s.exact_share += ((e.kind == EXACT) - s.exact_share) / min(s.window + 1, SHARE_MEMORY)
    error = step.clipped(s, e.miss, e.usual)
    lead = min(s.exact_share / COMMON, 1.0)
    passed = lead * surplus(s)
    s.passed_share = passed * (1 - s.exact_share)
    if e.kind == EXACT:
        s.exact_noise += (error * error - s.exact_noise) / min(s.target_count, TARGET_MEMORY)
        return True
    s.flag_noise += (error * error - s.flag_noise) / min(s.inequalities, step.WINDOW)
    if error != 0:
        move_bound(s, e.kind, exp(lead * YIELD * error / (abs(error) + e.target)))
    s.flag_credit += 1 - passed
    if s.flag_credit < 1:
        return False
    s.flag_credit -= 1
    return True


@kernel
def surplus(s: Any) -> float:
    """The share of inequalities that would outweigh the targets."""
    noise = s.flag_noise * (1 - s.exact_share) + step.TINY
    allowed = min(INEQUALITIES_PER_TARGET, NOISE_PER_TARGET * s.exact_noise / noise)
    return max(1 - s.exact_share * allowed, 0.0)


@kernel
def move_bound(s: Any, kind: int, factor: float) -> None:
    if kind == SIMILAR:
        s.near = min(s.near * factor, REACH)
        s.far = max(s.far, s.near)
    else:
        s.far = max(s.far * factor, 1 / REACH)
        s.near = min(s.far, s.near)
