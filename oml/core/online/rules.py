"""The two rules for the step c = 2η(p − d), which adds c·uuᵀ to A⁻¹.

Throughout, u is the difference in the prior's coordinates, p = uᵀAu, q = uᵀBu and norm = ‖u‖².
`s` is the learner's record of scalars, and `usual` the root mean square of recent predictions.
The docs' page on the algorithms explains each part.
"""

from math import log, sqrt
from typing import Any

import numpy as np

from oml.core.kinds import SIMILAR
from oml.core.limits import MIN_TARGET
from oml.core.native.simd import LANES, fma, item, kernel, load, store
from oml.core.online.scalars import (
    CURVATURE,
    DRIFT,
    EVIDENCE,
    EXCESS,
    OVERLAP,
    REBUILD,
    RESCALE,
    REVIVE,
    SHRINK,
    SLOPE,
    SPREAD,
)
from oml.core.online.targets import CLIP

ETA_0 = 0.125
MAX_ROOM = 1e5
"""The paper rule's guard keeps B below about this: A stays 1e-5 under its ceiling."""
MAX_PUSH = 1e6
"""No step adds more than this to the trace of A⁻¹, so A cannot round to a singular matrix."""
MAX_CEILING = 1e8
HEADROOM = 16.0
"""Under `auto`, a rebuild sets the ceiling this far above the matrix."""

# The `auto` rule. Its constants were fitted together, on planted and real streams.
TRUST = 4.0  # one step changes p by at most this factor
CAUTION = 0.005  # the share of mean p² that damps steps even when there is no noise
MAX_AGE = 200.0  # in horizons; the rate stops falling there
ERROR_CLIP = 25.0  # in mean absolute errors
WILD = 1000.0  # an event this many times the usual p has half its weight
LEVERAGE = 15.0  # likewise, in the regressions that set the served matrix
WINDOW = 256  # events in the running means
DRIFT_ALARM = 18.0
STRANGE = 100.0  # an event this many times above or below the usual p is strange
RUN_PAUSE, RUN_RESCALE = 16, 128  # strange events in a row that pause learning, and that rescale
OUTSIZED_ALARM = 24.0  # outsized events, less a quarter of the others among them
REVIVAL_SCORE = 5.0  # in standard errors
REVIVAL_WINDOW = 4096  # events


@kernel
def paper_step(s: Any, error: float, p: float, q: float, norm: float, stretch: float) -> float:
    """Algorithm 2: η = η₀, or at most 1 / (2(d − p)·uᵀ(I + B)u) when d > p; then the guard.

    `stretch` is ‖Bu‖². A step adds |c|·stretch / (1 + cq) to the trace of B, and Algorithm 2
    lets that overflow near the ceiling.
    """
    eta = ETA_0
    if error < 0 and -2 * error * (norm + q) * ETA_0 > 1:
        eta = -1 / (2 * error * (norm + q))
        s.capped_steps += 1
    c = printed = 2 * eta * error
    if error < 0 and stretch > MAX_ROOM * q * (1 + c * q):
        c = (min(stretch / (MAX_ROOM * q), 1.0) - 1) / q
    elif c * max(norm, q) > MAX_PUSH:
        c = MAX_PUSH / max(norm, q)
    if c != printed:
        s.held_steps += 1
        # At these extremes B loses digits quickly, so it is verified sooner. The clock is
        # rounded up because within a block it depends on where batches end.
        s.next_check = min(s.next_check, (s.clock | 31) + 256 + 8 * s.dim)
        eta = abs(c / (2 * error))
    s.eta, s.eta_min = eta, min(s.eta_min, eta)
    return c


@kernel
def _horizon(s: Any) -> float:
    """H: the age at which a step has about the length that the noise calls for."""
    return 200.0 + 10.0 * s.dim


@kernel
def auto_step(
    s: Any, error: float, p: float, q: float, norm: float, weight: float, usual: float
) -> float:
    """Move p towards d by the Kalman gain p² / (p² + noise·(0.15 + age/H) + CAUTION·mean p²).

    Clean streams so keep long steps, and noisy ones shorten theirs early.
    """
    doubt = s.noise * (0.15 + s.age / _horizon(s)) + CAUTION * s.power
    shrink = weight * clipped(s, error, usual) * p / (p * p + doubt)
    shrink = min(max(shrink, 1 - TRUST), 1 - 1 / TRUST)
    c = min(shrink / ((1 - shrink) * p), MAX_PUSH * HEADROOM / (s.ceiling * norm))
    if c < 0 and (c * q < -0.8 or q > HEADROOM * p):
        c = 0.0 if q > HEADROOM * p else -0.8 / q
        s.capped_steps += 1
    if c != 0:
        s.eta = c / (2 * error)
        s.eta_min = min(s.eta_min, s.eta) if s.eta_min else s.eta
    return c


@kernel
def clipped(s: Any, error: float, usual: float) -> float:
    """An error, held within what is usual."""
    limit = ERROR_CLIP * s.error + 0.05 * usual
    return min(max(error, -limit), limit)


@kernel
def weigh(s: Any, p: float, served: float, target: float, kind: int, usual: float) -> float:
    """How far to believe an event: 1 if it is ordinary, near 0 if it is wild.

    A long run of events on another scale is a change of units rather than dirt. It is measured
    with learning paused, and then the matrix is rescaled.
    """
    high, low = max(served, target) > STRANGE * usual, min(served, target) * STRANGE < usual
    missed = (served - target) * kind >= 0
    if not (high or low or s.due & RESCALE):
        s.run, s.run_log_target, s.run_log_predicted = 0, 0.0, 0.0
    # A zero, a satisfied inequality and a similar pair that is close say nothing about scale.
    elif (high or kind != SIMILAR) and missed and target * s.unit > MIN_TARGET and served > 0:
        s.run += 1
        if s.run > RUN_PAUSE:
            s.run_log_target += log(target)
            s.run_log_predicted += log(served)
        if s.run == RUN_RESCALE:
            s.due |= RESCALE
    if s.run > RUN_PAUSE:
        return 0.0
    size = min(max(p, target) / (WILD * usual), 1e30)
    weight = 1 / (1 + size * size)
    # Wild events raise the usual size a little: if over a quarter are wild, they become usual.
    s.window += 1
    seen = weight * min(served, sqrt(CLIP) * usual) ** 2 + (1 - weight) * 4 * s.power
    s.power = min(max(s.power + (seen - s.power) / min(s.window, WINDOW), 1e-24), 1e24)
    return weight if size < 1e6 else 0.0


@kernel
def watch_features(
    s: Any, features: np.ndarray, u: np.ndarray, row: int, norm: float, too_far: bool
) -> bool:
    """Look for features that have outgrown their scale. Return whether to hold this event back.

    They show as many events whose u is unusually long and whose prediction is `too_far`.
    """
    if s.outsized_sum < 0:
        s.outsized_sum += 1
        return False
    if not (too_far and norm * norm > 9 * s.norm_power):
        s.outsized_sum = max(s.outsized_sum - 0.25, 0.0)
        return False
    if s.outsized_sum == 0 and not s.due & SHRINK:
        s.outsized = 0
        for i in range(s.dim):
            features[EXCESS, i] = 0.0
    usual = sqrt(s.norm_power) / s.dim + 1e-100
    for i in range(s.dim):
        features[EXCESS, i] += log(max(item(u, row, i) ** 2 / usual, 1.0))
    s.outsized += 1
    s.outsized_sum += 1
    if s.outsized_sum >= OUTSIZED_ALARM:
        s.due |= SHRINK
    return s.outsized_sum > 2


@kernel
def observe(
    s: Any,
    features: np.ndarray,
    u: np.ndarray,
    row: int,
    p: float,
    average: float,
    norm: float,
    error: float,
    weight: float,
    usual: float,
) -> None:
    """Add one event to the running means. `error` is the served matrix's."""
    served = s.gain * average
    residual = -clipped(s, error, usual)
    lead = clipped(s, p - served, usual)
    rate = weight / min(s.window, WINDOW)
    s.age = min(s.age + 1, MAX_AGE * _horizon(s))
    s.error += rate * (abs(residual) - s.error)
    s.noise += rate * (residual * residual - s.noise)
    s.norm_power += rate * (min(norm * norm, CLIP * s.norm_power) - s.norm_power)

    weight /= 1 + served * served / (LEVERAGE**2 * s.power)
    keep = 1 - 1 / (800 + s.age / 2)
    s.gain_product = keep * s.gain_product + weight * average * (served + residual)
    s.gain_power = keep * s.gain_power + weight * average * average
    keep = 1 - 1 / (2 * WINDOW)
    s.lead_product = keep * s.lead_product + weight * lead * residual
    s.lead_power = keep * s.lead_power + weight * lead * lead
    s.lead_spread = keep * keep * s.lead_spread + (weight * lead * residual) ** 2

    # For each feature, regress the residual on the part of uᵢ² that p does not explain.
    s.overlap_power += weight * served * served
    pull, push = weight * residual, weight * served
    for j in range(0, u.shape[1], LANES):
        square = fma(load(u, row, j), load(u, row, j), 0.0)
        own = fma(-served, load(features, SLOPE, j), square)
        score = fma(pull, own, 0.0)
        store(features, EVIDENCE, j, fma(1.0, score, load(features, EVIDENCE, j)))
        store(features, SPREAD, j, fma(score, score, load(features, SPREAD, j)))
        store(features, CURVATURE, j, fma(fma(weight, own, 0.0), own, load(features, CURVATURE, j)))
        store(features, OVERLAP, j, fma(push, square, load(features, OVERLAP, j)))


@kernel
def watch_for_drift(s: Any, error: float, served: float, target: float, usual: float) -> None:
    """Page's cumulative sum on the relative error, which no single event can trip."""
    miss = abs(error) / (served + target + 0.1 * usual) - s.drift_mean
    s.drift_count += 1
    # A reset costs O(n³), so there are at least n events between two.
    if s.drift_count > 32 + s.dim:
        s.drift_sum = max(s.drift_sum + min(miss / (sqrt(s.drift_variance) + 1e-3), 3.0) - 1, 0.0)
        if s.drift_sum > DRIFT_ALARM:
            s.due |= DRIFT
    rate = 1 / min(s.drift_count, 2 * WINDOW)
    s.drift_mean += rate * miss
    s.drift_variance += rate * ((1 - rate) * miss * miss - s.drift_variance)


@kernel
def refresh(s: Any, average: np.ndarray, a: np.ndarray, block: int, wide: bool) -> None:
    """Move the served average towards the iterate A: slowly, unless A is clearly ahead.

    `ahead` is a lower confidence bound on the share of A in the best blend of the two. While it
    is above zero there is more to learn, as under a slow drift, so the age falls too.
    """
    ahead = (s.lead_product - 1.5 * sqrt(s.lead_spread)) / (s.lead_power + 1e-12 * s.power)
    ahead = min(max(ahead, 0.0), 1.0)
    s.age = max(s.age - block * ahead * ahead * (20 + s.age / 50), 0.0)
    weight = min(block * (2 / (s.age + 1200) + 30 * ahead * ahead / (s.age + 300)), 1.0)
    weight *= 1 - s.passed_share
    for i in range(s.dim):
        for j in range(i - i % block if wide else 0, a.shape[1], LANES):
            kept = fma(1 - weight, load(average, i, j), 0.0)
            store(average, i, j, fma(weight, load(a, i, j), kept))
    s.gain = min(max((s.gain_product + 1e-60) / (s.gain_power + 1e-60), 1e-3), 1e3)


@kernel
def watch_ceiling(s: Any, a: np.ndarray, b: np.ndarray) -> None:
    """Ask for a higher ceiling once A nears it in some direction, which makes B outgrow A."""
    excess = 0.0
    for i in range(s.dim):
        excess += b[i, i] - a[i, i]
    # Each eigenvalue λ adds λ²/(κ − λ), which reaches κ/2 at λ = κ/2. The second term allows
    # for what all of them add just after a rebuild.
    if excess > s.ceiling * (0.5 + 2 * s.dim / HEADROOM**2) and s.ceiling < MAX_CEILING:
        s.due |= REBUILD


@kernel
def look_for_revival(s: Any, features: np.ndarray, average: np.ndarray, period: int) -> None:
    """Find the feature that most clearly needs more weight, if one does.

    LogDet steps are multiplicative, so a weight near zero would take too long to come back.
    """
    best = REVIVAL_SCORE
    for i in range(s.dim):
        evidence, spread = features[EVIDENCE, i], sqrt(features[SPREAD, i])
        worthwhile = evidence > 0.05 * s.gain * average[i, i] * features[CURVATURE, i] > 0
        if worthwhile and evidence > best * spread > 0:
            best, s.revive = evidence / spread, i
            s.due |= REVIVE
        features[SLOPE, i] = features[OVERLAP, i] / (s.overlap_power + 1e-60)
    # The sums start afresh instead of fading, or one wild value would mask its feature for long.
    if s.clock // period % max(REVIVAL_WINDOW // period, 4) == 0 and not s.due & REVIVE:
        s.overlap_power = 0.0
        for row in range(EVIDENCE, len(features)):
            for i in range(s.dim):
                features[row, i] = 0.0
