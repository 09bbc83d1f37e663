"""Inequalities among events with a d, under the `auto` rule and default bounds.

Default bounds are a guess, and a guess that contradicts the targets would bend the matrix. So the
targets lead, as far as they are common.
"""

from math import exp
from typing import Any

from oml.core.kinds import EXACT, SIMILAR
from oml.core.native.simd import kernel
from oml.core.online.rules import clipped

COMMON = 0.002  # from this share of events with a d, they lead entirely
YIELD = 0.05  # the most that one violation moves its bound, in logarithms
FLAGS_PER_TARGET = 4.0  # at most this many inequalities are learned for each d
NOISE_PER_TARGET = 0.25  # and their squared errors add up to at most this share of a d's


@kernel
def admit(s: Any, error: float, target: float, kind: int, usual: float) -> bool:
    """Move a violated bound towards its event, and say whether to learn the event."""
    if s.fixed_bounds or not s.inequalities or not s.target_count:
        s.exact_share = 0.0 if s.inequalities else 1.0
        return True
    exact = kind == EXACT
    s.exact_share += (exact - s.exact_share) / min(s.window + 1, 4096)
    error = clipped(s, error, usual)
    lead = min(s.exact_share / COMMON, 1.0)
    noise = s.flag_noise * (1 - s.exact_share) + 1e-100
    allowed = s.exact_share * min(FLAGS_PER_TARGET, NOISE_PER_TARGET * s.exact_noise / noise)
    passed = lead * max(1 - allowed, 0.0)
    s.passed_share = passed * (1 - s.exact_share)
    if exact:
        s.exact_noise += (error * error - s.exact_noise) / min(s.target_count, 64)
        return True

    s.flag_noise += (error * error - s.flag_noise) / min(s.inequalities, 256)
    if error != 0:
        give = exp(lead * YIELD * error / (abs(error) + target))
        if kind == SIMILAR:
            s.near = min(s.near * give, 1e6)
            s.far = max(s.far, s.near)
        else:
            s.far = max(s.far * give, 1e-6)
            s.near = min(s.far, s.near)
    s.flag_credit += 1 - passed
    if s.flag_credit < 1:
        return False
    s.flag_credit -= 1
    return True
