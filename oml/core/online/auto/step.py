"""The length of a step, and how far an event is believed."""

from math import sqrt
from typing import Any, NamedTuple

from oml.core.native.simd import kernel
from oml.core.online.targets import CLIP

WINDOW = 256  # events in the running means
HORIZON, HORIZON_PER_FEATURE = 200.0, 10.0  # H: the age at which a step suits the noise
FIRST_AGE, MAX_AGE = 0.15, 200.0  # in horizons; the rate stops falling, so that it can still track
LEAST_DOUBT = 0.005  # in mean p²: the gain stays defined where p and the noise vanish
TRUST = 4.0  # one step changes p by at most this factor
ERROR_CLIP, LEAST_CLIP = 25.0, 0.05  # in mean errors; and in usual p, for streams without noise
OUTLIER = 1000.0  # an event this many times the usual p has half its weight
OUTLIER_GROWTH = 4.0  # it counts as this many times mean p², so outliers in bulk become usual
LEAST_POWER, MOST_POWER = 1e-24, 1e24  # the range of mean p², in which its products stay finite
TINY = 1e-60  # far below any such mean: it keeps a quotient defined


class Event(NamedTuple):
    """An event in the learner's units, where u is its difference in the prior's coordinates."""

    p: float  # uᵀAu
    average: float  # the same under the average of the iterates
    served: float  # the prediction: that, times the gain
    target: float
    miss: float  # served − target, or 0 where an inequality holds
    kind: int
    norm: float  # ‖u‖²
    usual: float  # the root mean square of recent predictions


@kernel
def horizon(s: Any) -> float:
    return HORIZON + HORIZON_PER_FEATURE * s.dim


@kernel
def step(s: Any, e: Event, error: float, weight: float) -> float:
    """The c that moves p towards d by the Kalman gain p² / (p² + doubt)."""
    shrink = trusted(weight * clipped(s, error, e.usual) * e.p / (e.p * e.p + doubt(s)))
    return shrink / ((1 - shrink) * e.p)


@kernel
def doubt(s: Any) -> float:
    """Clean streams keep long steps, and noisy ones shorten theirs early."""
    return s.noise * (FIRST_AGE + s.age / horizon(s)) + LEAST_DOUBT * s.power


@kernel
def trusted(shrink: float) -> float:
    return min(max(shrink, 1 - TRUST), 1 - 1 / TRUST)


@kernel
def clipped(s: Any, error: float, usual: float) -> float:
    limit = ERROR_CLIP * s.error + LEAST_CLIP * usual
    return min(max(error, -limit), limit)


@kernel
def outlyingness(e: Event) -> float:
    return min(max(e.p, e.target) / (OUTLIER * e.usual), MOST_POWER)


@kernel
def weigh(s: Any, e: Event) -> float:
    """1 for an ordinary event, and near 0 for an outlier. Either moves the usual size of p."""
    size = outlyingness(e)
    weight = 1 / (1 + size * size)
    s.window += 1
    seen = (
        weight * min(e.served, sqrt(CLIP) * e.usual) ** 2 + (1 - weight) * OUTLIER_GROWTH * s.power
    )
    power = s.power + (seen - s.power) / min(s.window, WINDOW)
    s.power = min(max(power, LEAST_POWER), MOST_POWER)
    return weight if size < OUTLIER**2 else 0.0


@kernel
def observe(s: Any, e: Event, residual: float, weight: float) -> None:
    """Add an event to the age and the running means."""
    rate = weight / min(s.window, WINDOW)
    s.age = min(s.age + 1, MAX_AGE * horizon(s))
    s.error += rate * (abs(residual) - s.error)
    s.noise += rate * (residual * residual - s.noise)
    s.norm_power += rate * (min(e.norm * e.norm, CLIP * s.norm_power) - s.norm_power)
