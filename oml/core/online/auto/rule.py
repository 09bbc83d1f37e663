"""The order of the mechanisms: for each event, for each block, and when a chore is due."""

from typing import Any

import numpy as np

from oml.core.native.simd import kernel
from oml.core.online import ceiling
from oml.core.online.auto import (
    averaging,
    drift,
    inequalities,
    revival,
    scales,
    spikes,
    step,
    units,
)
from oml.core.online.scalars import CHECK, DRIFT, JOIN, RESCALE, REVIVE, SHRINK, SUSPICION, TAME
from oml.core.online.targets import violation
from oml.core.online.workspace import Workspace

BELIEVED = 0.5  # an event of less weight is no sign of drift


@kernel
def choose_step(
    s: Any, e: step.Event, q: float, features: np.ndarray, u: np.ndarray, row: int, fresh: bool
) -> float:
    """The c of one event, whose difference is u[row] and whose q is uᵀBu."""
    weight = 0.0 if units.watch(s, e) else step.weigh(s, e)
    if fresh:
        spikes.watch(s, e, features, u, row)
        held = scales.watch(s, e, features, u, row)
        if not inequalities.admit(s, e) or held:
            return 0.0
    if not weight > 0:
        return 0.0
    error = violation(e.p, e.target, e.kind)
    c = ceiling.cap(s, step.step(s, e, error, weight), e.p, q, e.norm)
    if c != 0:
        s.eta = c / (2 * error)
        s.eta_min = min(s.eta_min, s.eta) if s.eta_min else s.eta
    residual = -step.clipped(s, e.miss, e.usual)
    lead = step.clipped(s, e.p - e.served, e.usual)
    step.observe(s, e, residual, weight)
    say = weight / averaging.leverage(s, e)
    averaging.observe(s, e, residual, lead, say)
    if not spikes.is_spike(e):  # its clipped residual would speak for the weight that caused it
        revival.observe(s, features, u, row, e.served, residual, say)
    if fresh and weight > BELIEVED:
        drift.watch(s, e)
    return c


@kernel
def end_block(s: Any, matrices: np.ndarray, features: np.ndarray, block: int, wide: bool) -> None:
    averaging.refresh(s, matrices[2], matrices[0], block, wide)
    ceiling.watch(s, matrices[0], matrices[1])
    revival.watch(s, features, matrices[2])
    spikes.remind(s, features)


def do_chores(space: Workspace, due: int) -> None:
    """Those that cost O(n³) come at most once in about n events, so an event still costs O(n²)."""
    if due & JOIN:
        scales.join(space)
    if due & TAME:
        spikes.tame(space)
    if due & RESCALE:
        units.rescale(space)
        _start_again(space)
    elif (due & SHRINK and scales.shrink(space)) or due & DRIFT:
        drift.forget(space)
        _start_again(space)
    elif due & REVIVE:
        revival.revive(space)
    if due & ~(JOIN | CHECK | TAME):
        ceiling.rebuild(space)


def _start_again(space: Workspace) -> None:
    space.s["drift_resets"] += 1
    space.features[SUSPICION] = 0
    drift.restart(space)
