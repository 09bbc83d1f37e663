"""The `auto` rule's warm-up: scales, bounds and running means from the first events."""

from math import sqrt

import numpy as np

from oml.core.kinds import EXACT, SIMILAR
from oml.core.limits import MAX_TARGET, MIN_TARGET
from oml.core.online import priors, upkeep
from oml.core.online.scalars import JOIN_COUNT, JOIN_POWER
from oml.core.online.update import JOIN_VALUES
from oml.core.online.workspace import Workspace


def set_prior(space: Workspace, root: np.ndarray) -> None:
    """Take R, split into the rows' sizes and a basis whose rows have an absolute sum of 1."""
    assert space.basis is not None
    sizes = np.abs(root).sum(axis=1)
    space.basis[:] = root.T / np.where(sizes > 0, sizes, 1.0) + np.diag(sizes == 0)
    upkeep.set_root(space, sizes)


def estimate(
    space: Workspace, prior: str, z: np.ndarray, d: np.ndarray, kind: np.ndarray, final: bool
) -> np.ndarray:
    """Fit the prior to the events held so far. Return which of them are fit to learn from."""
    s = space.s
    sizes = priors.sizes_of(z)
    keep = priors.ordinary(sizes, d)
    z, d, kind, sizes = z[keep], d[keep], kind[keep], sizes[keep]
    count = np.count_nonzero(sizes, axis=0)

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
        set_prior(space, mixing * root)
        root = space.root.copy()
    p = (((z if space.basis is None else z @ space.basis) * root) ** 2).sum(axis=1)
    p = np.maximum(p, 1e-250)
    mean = p.mean()
    p /= mean

    # A given matrix is served as it is until the warm-up ends.
    unit, size = _scale(space, prior, p, mean, d, kind)
    if prior == "matrix" and not (final and mean > 1e-200):
        size = mean
    s["unit"] = unit
    factor = sqrt(size / unit) / sqrt(mean)
    root = root * factor
    if not final and prior in ("diagonal", "covariance"):
        # One small value would make a huge weight, so a scale is believed by degrees.
        root *= np.sqrt(np.interp(count, (1, 2, 4, JOIN_VALUES), (1e-6, 0.01, 0.3, 1.0)))
    upkeep.set_root(space, root)
    if not s["fixed_bounds"]:
        ordered = np.sort(p)
        s["near"] = min(max(ordered[len(p) // 20], 1e-3), 0.5)
        s["far"] = max(ordered[-1 - len(p) // 20], 2.0)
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
        s["unjoined"] = np.count_nonzero(space.root == 0)
        _start_means(space, np.minimum(p * (size / unit), 1e12), d, kind)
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
    return unit, max(float(p @ goal / (p @ p + 1e-30)), 1e-3 * unit)


def _start_means(space: Workspace, p: np.ndarray, d: np.ndarray, kind: np.ndarray) -> None:
    s = space.s
    bounds = np.where(kind == SIMILAR, s["near"], s["far"])
    target = np.where(kind == EXACT, d, bounds * (1 if s["fixed_bounds"] else s["typical"]))
    error = p - np.minimum(target / s["unit"], 1e12)
    error *= error * kind >= 0
    s["power"] = s["norm_power"] = max((p**2).mean(), 1e-24)
    s["error"] = np.abs(error).mean()
    s["noise"] = 2 * s["error"] ** 2
    upkeep.restart_rate(space)
