"""The warm-up: scales, bounds and running means from the first events."""

from math import sqrt

import numpy as np

from oml.core.kinds import EXACT, SIMILAR
from oml.core.limits import MAX_TARGET, MIN_DIFFERENCE, MIN_TARGET
from oml.core.native.jit import cached_jit
from oml.core.native.simd import OPTIONS
from oml.core.online import priors
from oml.core.online.auto import drift, screening
from oml.core.online.auto.scales import JOIN_VALUES
from oml.core.online.auto.step import LEAST_POWER
from oml.core.online.scalars import JOIN_COUNT, JOIN_LOG, JOIN_POWER
from oml.core.online.scores import REPEAT, SKIPPED
from oml.core.online.workspace import Workspace

REHEARSALS = 2  # passes over the warm-up's events once it ends, which make up for the wait
BELIEF_AT = (1, 2, 4, JOIN_VALUES)  # a scale from so few values is believed only so far,
BELIEF = (1e-6, 0.01, 0.3, 1.0)  # since a small value gives its feature a huge weight
TAIL = 20  # default bounds leave one distance in 20 outside, as the paper's percentiles do
LEAST_NEAR, NEAR, FAR = 1e-3, 0.5, 2.0  # in mean distances: the bounds stay apart, and above zero
LEAST_SIZE = 1e-3  # in mean targets: the prior stays positive where it fits them badly
MAX_RATIO = 1e12  # to the typical target, which keeps the running means finite
NO_DISTANCE, LEAST_MEAN = 1e-250, 1e-200  # zero is divided by, and a mean near it gives no scale
LEAST_SQUARES = 1e-30  # bounds the fitted scale where no event with a d has a distance


@cached_jit(**OPTIONS)
def hold(
    z: np.ndarray,
    d: np.ndarray,
    kind: np.ndarray,
    scores: np.ndarray,
    t: int,
    rows: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Fill `rows` from `count` on with (z, d, kind), from event t on. Return where both ended.

    Repeats and events with z = 0 tell nothing, and neither does d = 0 before any other target.
    """
    while t < len(d) and count < len(rows):
        largest = 0.0
        for i in range(z.shape[1]):
            rows[count, i], largest = z[t, i], max(largest, abs(z[t, i]))
        rows[count, -2], rows[count, -1] = d[t] if kind[t] == EXACT else 0.0, kind[t]
        has_target = count > 0 or kind[t] != EXACT or d[t] > MIN_TARGET
        count += largest > MIN_DIFFERENCE and has_target and scores[REPEAT, t] != SKIPPED
        t += 1
    return t, count


def fit_prior(
    space: Workspace, prior: str, z: np.ndarray, d: np.ndarray, kind: np.ndarray, final: bool
) -> np.ndarray:
    """Fit the prior to the events held so far. Return which of them are fit to learn from."""
    s = space.s
    sizes = screening.sizes_of(z)
    keep = screening.ordinary(sizes, d)
    z, d, kind, sizes = z[keep], d[keep], kind[keep], sizes[keep]
    count = (sizes > 0).sum(axis=0)

    if prior == "matrix":
        root = space.root * sqrt(s["unit"])
    else:
        root = np.ones(space.dim) if prior == "identity" else priors.diagonal_root(sizes)
    if final and prior == "covariance":
        known = np.ix_(count >= JOIN_VALUES, count >= JOIN_VALUES)
        mixing = np.eye(space.dim)
        if known[0].size:
            mixing[known] = priors.whitener(z[:, count >= JOIN_VALUES])
        s["unit"] = 1
        space.set_prior(mixing * root)
        root = space.root.copy()
    p = (((z if space.basis is None else z @ space.basis) * root) ** 2).sum(axis=1)
    p = np.maximum(p, NO_DISTANCE)
    mean = p.mean()
    p /= mean

    # A given matrix is served as it is until the warm-up ends.
    unit, size = _scale(space, prior, p, mean, d, kind)
    if prior == "matrix" and not (final and mean > LEAST_MEAN):
        size = mean
    s["unit"] = unit
    factor = sqrt(size / unit) / sqrt(mean)
    root = root * factor
    if not final and prior in ("diagonal", "covariance"):
        root *= np.sqrt(np.interp(count, BELIEF_AT, BELIEF))
    space.set_root(root)
    if not s["fixed_bounds"]:
        ordered = np.sort(p)
        s["near"] = min(max(ordered[len(p) // TAIL], LEAST_NEAR), NEAR)
        s["far"] = max(ordered[-1 - len(p) // TAIL], FAR)
        positive = d[d > MIN_TARGET]
        s["typical"] = positive.mean() if len(positive) else unit
        s["target_count"] = len(positive)
    if final:
        s["share"] = 1 / sqrt(space.dim) if prior in ("matrix", "identity") else factor
        if prior in ("diagonal", "covariance"):
            waiting = count < JOIN_VALUES
            space.root[waiting] = 0
            space.features[JOIN_COUNT] = waiting * count
            space.features[JOIN_POWER] = waiting * (sizes**2).sum(axis=0)
            space.features[JOIN_LOG] = waiting * np.log(sizes**2 + (sizes == 0)).sum(axis=0)
        s["unjoined"] = np.count_nonzero(space.root == 0)
        _start_means(space, np.minimum(p * (size / unit), MAX_RATIO), d, kind)
    return keep


def _scale(
    space: Workspace, prior: str, p: np.ndarray, mean: float, d: np.ndarray, kind: np.ndarray
) -> tuple[float, float]:
    """The typical target, and the mean prediction that fits the targets best.

    `p` holds the distances under the unscaled prior, divided by their mean, `mean`.
    """
    s, exact = space.s, kind == EXACT
    if (d > MIN_TARGET).any():
        p, goal = p[exact], d[exact]
    elif s["fixed_bounds"] and prior != "matrix":
        goal = np.where(kind == SIMILAR, s["near"], s["far"])
    else:
        size = mean if prior in ("matrix", "identity") else 1.0
        return min(max(size, MIN_TARGET), MAX_TARGET), size
    unit = float(goal.mean())
    return unit, max(float(p @ goal / (p @ p + LEAST_SQUARES)), LEAST_SIZE * unit)


def _start_means(space: Workspace, p: np.ndarray, d: np.ndarray, kind: np.ndarray) -> None:
    s = space.s
    bounds = np.where(kind == SIMILAR, s["near"], s["far"])
    target = np.where(kind == EXACT, d, bounds * (1 if s["fixed_bounds"] else s["typical"]))
    error = p - np.minimum(target / s["unit"], MAX_RATIO)
    error *= error * kind >= 0
    s["power"] = s["norm_power"] = max((p**2).mean(), LEAST_POWER)
    s["error"] = np.abs(error).mean()
    s["noise"] = 2 * s["error"] ** 2
    drift.restart(space)
