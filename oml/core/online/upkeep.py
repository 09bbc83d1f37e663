"""The rare chores that the compiled loop leaves to NumPy, always between two blocks.

Those that cost O(n³) come at most once in about n events, so an event still costs O(n²).
"""

from math import exp, log, sqrt

import numpy as np

from oml.core.limits import MAX_TARGET, MIN_DIFFERENCE
from oml.core.online import rules, scalars
from oml.core.online.scalars import CURVATURE, EVIDENCE, EXCESS, JOIN_COUNT, JOIN_POWER
from oml.core.online.update import JOIN_VALUES
from oml.core.online.workspace import Workspace

MAX_ROOT = sqrt(MAX_TARGET) / MIN_DIFFERENCE
"""The largest entry of R in the user's units, which keeps squared losses finite."""
FLOOR = 1e-10
"""A repair lifts eigenvalues to this share of the ceiling."""
TOLERANCE = 2e-9
"""B is rebuilt when it is further than this from its definition."""
MAX_WEIGHT = 1e3
"""A feature that needs this many times its prior weight was given the wrong scale."""
OUTGROWN = 12.0
"""A feature whose uᵢ² stays this many times the usual has changed its unit, or woken up."""
DRIFT_MIX = 0.7
"""The share of the prior in the iterate after a drift."""


def do_chores(space: Workspace) -> None:
    """Do what the loop has asked for."""
    s = space.s
    due, s["due"] = int(s["due"]), 0
    if due & scalars.JOIN:
        _join(space)
    if due & scalars.RESCALE:
        _rescale(space)
    elif (due & scalars.SHRINK and _shrink(space)) or due & scalars.DRIFT:
        _forget(space)
    elif due & scalars.REVIVE and _revive(space):
        due &= ~scalars.REVIVE
    if due & ~(scalars.JOIN | scalars.CHECK):
        rebuild(space)
    if due & scalars.CHECK:
        _check(space)


def set_root(space: Workspace, root: np.ndarray) -> None:
    """Set the features' scales, within the limit."""
    space.root[:] = np.minimum(root, MAX_ROOT / sqrt(space.s["unit"]))


def restart_rate(space: Workspace) -> None:
    """Take long steps again, and drop the evidence that was gathered on the served matrix."""
    s = space.s
    for name in ("age", "drift_count", "drift_sum", "drift_mean", "drift_variance"):
        s[name] = 0
    s["window"] = 8
    reset_evidence(space)


def reset_evidence(space: Workspace) -> None:
    """Start the regressions on the served matrix again, from the gain as it is."""
    s = space.s
    s["lead_product"] = s["lead_power"] = s["lead_spread"] = 0
    s["gain_power"] = 8 * s["power"] / s["gain"] ** 2
    s["gain_product"] = s["gain"] * s["gain_power"]
    clear_revivals(space)


def clear_revivals(space: Workspace) -> None:
    """Drop the evidence that any feature needs more weight."""
    space.features[EVIDENCE:] = space.s["overlap_power"] = 0


def rebuild(space: Workspace) -> None:
    """Set B = (A⁻¹ − I/κ)⁻¹ = (I − A/κ)⁻¹A, under `auto` with a fresh ceiling κ."""
    s, a = space.s, space.a
    if not s["paper"]:
        _rebalance(space)
        top = rules.HEADROOM * np.abs(a).sum(axis=1).max()
        s["ceiling"] = min(max(top, rules.HEADROOM), rules.MAX_CEILING)
        if top > rules.MAX_CEILING or not _is_above(a, FLOOR * s["ceiling"] / 100):
            a[:] = clip_spectrum(a, s["ceiling"])
    b = np.linalg.solve(np.eye(space.dim) - a / s["ceiling"], a)
    space.b[:] = (b + b.T) / 2


def adopt(space: Workspace, matrix: np.ndarray) -> None:
    """Replace the iterate and the average by a matrix in the user's units."""
    s = space.s
    space.settle()
    joined = np.flatnonzero(space.root > 0)
    block = np.ix_(joined, joined)
    root = space.full_root() * sqrt(s["unit"])
    scale = root[joined] if root.ndim == 1 else np.abs(root[block]).max(axis=0, initial=0)
    inner = matrix[block] / np.outer(scale, scale)
    if root.ndim == 2:
        mixing = (root[block] / scale).T
        inner = np.linalg.solve(mixing, np.linalg.solve(mixing, inner).T)
    space.a[block] = (inner + inner.T) / 2
    if s["paper"]:
        space.a[:] = clip_spectrum(space.a, s["ceiling"])
    rebuild(space)
    space.average[:] = space.a
    s["gain"] = 1
    reset_evidence(space)


def clip_spectrum(matrix: np.ndarray, ceiling: float) -> np.ndarray:
    """The nearest matrix that is clear of both zero and the ceiling."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    values = np.clip(values, FLOOR * ceiling, (1 - 1 / rules.MAX_ROOM) * ceiling)
    clipped = (vectors * values) @ vectors.T
    return (clipped + clipped.T) / 2


def check_period(dim: int) -> int:
    """Events between two checks."""
    return 8192 + 64 * dim


def _check(space: Workspace) -> None:
    """Verify that 0 ≺ A ≺ κI and that B matches it. Repair and count what has drifted."""
    s, a, b = space.s, space.a, space.b
    s["next_check"] = s["clock"] + check_period(space.dim)
    room = np.eye(space.dim) - a / s["ceiling"]
    sound = (
        np.array_equal(a, a.T)
        and _is_above(a, FLOOR * s["ceiling"] / 10)
        and _is_above(room, 0.01 / rules.MAX_ROOM)
    )
    if sound and np.abs(room @ b - a).max() <= TOLERANCE * a.diagonal().max():
        return
    s["repairs"] += 1
    if not sound:
        a[:] = clip_spectrum(a, s["ceiling"])
    rebuild(space)


def _is_above(matrix: np.ndarray, floor: float) -> bool:
    try:
        np.linalg.cholesky(matrix - floor * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        return False
    return True


def _join(space: Workspace) -> None:
    """Give a scale of its own to each feature that has now differed often enough."""
    count, power = space.features[JOIN_COUNT], space.features[JOIN_POWER]
    joining = (space.root == 0) & (count >= JOIN_VALUES)
    root = space.root.copy()
    root[joining] = space.s["share"] * np.sqrt(count[joining] / power[joining])
    set_root(space, root)
    space.s["unjoined"] = np.count_nonzero(root == 0)


def _shrink(space: Workspace) -> bool:
    """Give a new scale to the features that have outgrown theirs. Return whether any had.

    If most have, that is a burst of garbage or a change for `_rescale`.
    """
    s = space.s
    excess = np.exp(space.features[EXCESS] / s["outsized"])
    outgrown = excess > OUTGROWN
    few = 0 < 2 * np.count_nonzero(outgrown) <= np.count_nonzero(space.root)
    s["outsized_sum"] = -space.dim - (0 if few else rules.WINDOW)
    if few:
        set_root(space, space.root / np.sqrt(np.where(outgrown, 2 * excess, 1.0)))
    return bool(few)


def _forget(space: Workspace) -> None:
    """After a drift, mix the prior into the iterate, so that every direction can grow again.

    The served average follows only as the iterate proves better, so a false alarm costs little.
    """
    s = space.s
    space.a *= 1 - DRIFT_MIX
    level = min(sqrt(s["power"] / (s["norm_power"] + 1e-60)), rules.MAX_CEILING)
    space.a += DRIFT_MIX * level * np.eye(space.dim)
    s["drift_resets"] += 1
    restart_rate(space)


def _rescale(space: Workspace) -> None:
    """After a change of units, make the run's typical p equal its typical d, and both 1."""
    s = space.s
    count = s["run"] - rules.RUN_PAUSE
    log_target, log_predicted = s["run_log_target"] / count, s["run_log_predicted"] / count
    size = space.average.diagonal()[space.root > 0].mean()
    space.average /= size
    # Features that have not joined stay at the prior.
    waiting = np.flatnonzero(space.root == 0)
    space.average[waiting, waiting] = 1
    space.a[:] = space.average
    factor = exp((log(size * s["gain"]) - log_predicted) / 2)
    s["unit"] *= exp(log_target)
    set_root(space, space.root * factor)
    s["share"] = sqrt(1 / space.dim)
    s["gain"], s["power"], s["norm_power"], s["error"], s["noise"] = 1, 2, 2, 0.5, 0.5
    s["run"] = s["run_log_target"] = s["run_log_predicted"] = s["target_count"] = 0
    s["drift_resets"] += 1
    restart_rate(space)


def _revive(space: Workspace) -> bool:
    """Add the least-squares amount to one feature's weight. Return whether B still matches.

    B + κI = κ²(κI − A)⁻¹, so B follows by Sherman–Morrison, if there is room under the ceiling.
    """
    s, i = space.s, space.s["revive"]
    amount = min(space.features[EVIDENCE, i] / space.features[CURVATURE, i] / s["gain"], 1e100)
    space.a[i, i] += amount
    space.average[i, i] += amount
    clear_revivals(space)
    column = space.b[i] / s["ceiling"]
    column[i] += 1
    room = 1 - amount * column[i] / s["ceiling"]
    if not (amount > 0 and room > 0.9 and space.a[i, i] <= MAX_WEIGHT):
        return False
    column *= sqrt(amount / room)
    space.b += np.outer(column, column)
    return True


def _rebalance(space: Workspace) -> None:
    """Move a weight that has far outgrown the prior into its feature's scale."""
    weights = space.a.diagonal()
    heavy = (weights > MAX_WEIGHT) & (space.root > 0)
    if heavy.any():
        factors = np.sqrt(np.where(heavy, weights, 1.0))
        set_root(space, space.root * factors)
        for matrix in (space.a, space.average):
            matrix /= np.outer(factors, factors)
        clear_revivals(space)
