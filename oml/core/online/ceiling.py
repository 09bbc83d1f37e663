"""Keeping 0 ≺ A ≺ κI, and B = (A⁻¹ − I/κ)⁻¹ true to its definition."""

from typing import Any

import numpy as np

from oml.core.native.simd import kernel
from oml.core.online.auto import revival
from oml.core.online.scalars import REBUILD
from oml.core.online.workspace import Workspace

MAX_ROOM = 1e5  # the paper rule's guard keeps B below about this: A stays 1e-5 under its ceiling
MAX_PUSH = 1e6  # no step adds more to the trace of A⁻¹, so A cannot round to a singular matrix
HEADROOM, MAX_CEILING = 16.0, 1e8  # under `auto`, a rebuild sets κ this far above the matrix
MOST_TAKEN = 0.8  # and one step takes at most this share of the room that is left
FLOOR = 1e-10  # a repair lifts eigenvalues to this share of the ceiling
SLACK = 10  # a fault is this far past what a repair leaves, so that one repair is enough
PERIOD, PERIOD_PER_FEATURE = 8192, 64  # a check costs O(n³), and this keeps it a small share
TOLERANCE = 2e-9  # B is rebuilt when it is further than this from its definition


@kernel
def cap(s: Any, c: float, p: float, q: float, norm: float) -> float:
    """Shorten a step of the `auto` rule that would take A near zero or near the ceiling."""
    c = min(c, MAX_PUSH * HEADROOM / (s.ceiling * norm))
    if c < 0 and (c * q < -MOST_TAKEN or q > HEADROOM * p):
        c = 0.0 if q > HEADROOM * p else -MOST_TAKEN / q
        s.capped_steps += 1
    return c


@kernel
def watch(s: Any, a: np.ndarray, b: np.ndarray) -> None:
    """Ask for a higher ceiling once A nears it in some direction, which makes B outgrow A."""
    excess = 0.0
    for i in range(s.dim):
        excess += b[i, i] - a[i, i]
    # Each eigenvalue λ adds λ²/(κ − λ), which reaches κ/2 at λ = κ/2. The second term allows
    # for what all of them add just after a rebuild.
    if excess > s.ceiling * (0.5 + 2 * s.dim / HEADROOM**2) and s.ceiling < MAX_CEILING:
        s.due |= REBUILD


def rebuild(space: Workspace) -> None:
    """Set B = (A⁻¹ − I/κ)⁻¹ = (I − A/κ)⁻¹A, under `auto` with a fresh ceiling κ."""
    s, a = space.s, space.a
    if not s["paper"]:
        revival.rebalance(space)
        top = HEADROOM * np.abs(a).sum(axis=1).max()
        s["ceiling"] = min(max(top, HEADROOM), MAX_CEILING)
        if top > MAX_CEILING or not _is_above(a, FLOOR * s["ceiling"] / SLACK**2):
            a[:] = clip_spectrum(a, s["ceiling"])
    b = np.linalg.solve(np.eye(space.dim) - a / s["ceiling"], a)
    space.b[:] = (b + b.T) / 2


def clip_spectrum(matrix: np.ndarray, ceiling: float) -> np.ndarray:
    """The nearest matrix that is clear of both zero and the ceiling."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    values = np.clip(values, FLOOR * ceiling, (1 - 1 / MAX_ROOM) * ceiling)
    clipped = (vectors * values) @ vectors.T
    return (clipped + clipped.T) / 2


def check_period(dim: int) -> int:
    """Events between two checks."""
    return PERIOD + PERIOD_PER_FEATURE * dim


def check(space: Workspace) -> None:
    """Verify that 0 ≺ A ≺ κI and that B matches it. Repair and count what has drifted."""
    s, a, b = space.s, space.a, space.b
    s["next_check"] = s["clock"] + check_period(space.dim)
    room = np.eye(space.dim) - a / s["ceiling"]
    sound = (
        np.array_equal(a, a.T)
        and _is_above(a, FLOOR * s["ceiling"] / SLACK)
        and _is_above(room, 1 / (SLACK**2 * MAX_ROOM))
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
