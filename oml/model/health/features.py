"""Features that stop varying, or leave their usual range, judged block by block.

The table has a column for each feature on each of two sides, x and the event's first other point,
since one producer can break while the other does not.
"""

from math import log, sqrt

import numpy as np

from oml.core.native.simd import kernel

BLOCK = 64
ROWS = (
    *("last", "sum", "squares", "changes"),  # of the block under way
    *("blocks", "varied", "change_rate", "still", "longest_still", "varied_at", "stuck"),
    *("age", "centre", "scale", "centre_wobble", "scale_wobble", "streak", "usual_at", "shifted"),
)
LAST, SUM, SQUARES, CHANGES = range(4)
BLOCKS, VARIED, CHANGE_RATE, STILL, LONGEST_STILL, VARIED_AT, STUCK = range(4, 11)
AGE, CENTRE, SCALE, CENTRE_WOBBLE, SCALE_WOBBLE, STREAK, USUAL_AT, SHIFTED = range(11, 19)

_PERSISTENCE = 8  # blocks: the least that a past needs, and that a fault must last
_MEMORY = 32  # blocks
_SURPRISE = 25.0  # −log of the chance of so long a still run, were blocks independent
_SETTLING = 3  # blocks that each replace the range, so that an outlier at the start leaves no trace
_REACH = 8.0  # values are clipped at this many standard deviations
_MOVED, _STRETCHED, _WOBBLES = 1.5, 2.5, 5.0
# By the share of events in which it changes, a feature may be too rare to have a range.
_RARE, _CONTINUOUS = 0.1, 0.75


@kernel
def is_repeat(table: np.ndarray, x: np.ndarray, other: np.ndarray, alone: bool) -> bool:
    """A retry or a hot pair is no evidence. A point at no distance from its partner is."""
    coincide = not alone
    for i in range(len(x)):
        if x[i] != table[0, LAST, i] or other[i] != table[1, LAST, i]:
            return False
        coincide &= x[i] == other[i]
    return not coincide


@kernel
def add_point(side: np.ndarray, point: np.ndarray) -> None:
    for i in range(len(point)):
        offset, reach = point[i] - side[CENTRE, i], _REACH * side[SCALE, i]
        if reach > 0:
            offset = min(max(offset, -reach), reach)
        side[SUM, i] += offset
        side[SQUARES, i] += offset * offset
        side[CHANGES, i] += point[i] != side[LAST, i]
        side[LAST, i] = point[i]


@kernel
def judge_block(table: np.ndarray, events: float, patience: float) -> bool:
    """Whether any feature's status changed. What outlasts `patience` events becomes normal."""
    changed = False
    for side in range(2):
        for i in range(table.shape[2]):
            f = table[side, :, i]
            before = f[STUCK], f[SHIFTED]
            _judge_stillness(f, events, patience)
            if f[CHANGES] > 1 and f[CHANGE_RATE] > _RARE:
                _judge_range(f, events, patience)
            elif f[STUCK] or f[CHANGES] > 1:
                f[STREAK] = f[SHIFTED] = 0
            f[SUM] = f[SQUARES] = f[CHANGES] = 0
            changed |= before != (f[STUCK], f[SHIFTED])
    return changed


@kernel
def _judge_stillness(f: np.ndarray, events: float, patience: float) -> None:
    continuous = f[CHANGE_RATE] > _CONTINUOUS
    if f[CHANGES]:
        # A flag may rest for a weekend, and that is learned. A measurement never rests.
        if f[VARIED] and not (f[STUCK] and continuous):
            f[LONGEST_STILL] = max(f[LONGEST_STILL], f[STILL])
            f[BLOCKS] += f[STILL]
        f[BLOCKS] += 1
        f[VARIED] += 1
        f[CHANGE_RATE] += (f[CHANGES] / BLOCK - f[CHANGE_RATE]) / min(f[VARIED], _MEMORY)
        f[STILL], f[STUCK], f[VARIED_AT] = 0, 0, events
        return
    f[STILL] += 1
    if f[STUCK] and not continuous and events - f[VARIED_AT] > patience:  # a retired category
        f[BLOCKS] = f[VARIED] = f[STUCK] = 0
    elif min(f[VARIED], f[STILL]) >= _PERSISTENCE and f[STILL] > 4 * f[LONGEST_STILL]:
        f[STUCK] = -f[STILL] * log(1 - f[VARIED] / (f[BLOCKS] + 1)) > _SURPRISE


@kernel
def _judge_range(f: np.ndarray, events: float, patience: float) -> None:
    moved = f[SUM] / BLOCK
    scale = sqrt(max(f[SQUARES] / BLOCK - moved * moved, 0.0))
    stretched = scale - f[SCALE]
    unusual = f[AGE] >= _PERSISTENCE and (
        abs(moved) > max(_MOVED * f[SCALE], _WOBBLES * f[CENTRE_WOBBLE])
        or (scale > _STRETCHED * f[SCALE] and stretched > _WOBBLES * f[SCALE_WOBBLE])
        or (_STRETCHED * scale < f[SCALE] and -stretched > _WOBBLES / 2 * f[SCALE_WOBBLE])
    )
    f[STREAK] = min(f[STREAK] + 1, _PERSISTENCE) if unusual else max(f[STREAK] - 2, 0)
    if f[STREAK] == 0:
        f[SHIFTED], f[USUAL_AT] = 0, events
    elif f[STREAK] == _PERSISTENCE:
        f[SHIFTED] = 1
    if f[SHIFTED] and events - f[USUAL_AT] > patience:
        f[AGE] = f[SCALE] = f[STREAK] = f[SHIFTED] = 0
    elif not (unusual and f[STREAK] > 1):
        f[AGE] += 1
        rate = 1 / min(max(f[AGE] - _SETTLING, 1), _MEMORY)
        f[CENTRE] += rate * moved
        f[SCALE] += rate * stretched
        f[CENTRE_WOBBLE] = (1 - rate) * f[CENTRE_WOBBLE] + rate * abs(moved)
        f[SCALE_WOBBLE] = (1 - rate) * f[SCALE_WOBBLE] + rate * abs(stretched)


def at_fault(table: np.ndarray, flag: int, since: int) -> tuple[int, tuple[int, ...]] | None:
    """When the first of the flagged features went wrong, and all of them, the earliest first."""
    began = np.where(table[:, flag] > 0, table[:, since], np.inf).min(axis=0)
    found = np.argsort(began, kind="stable")[: np.isfinite(began).sum()]
    return (int(began.min()), tuple(found.tolist())) if len(found) else None
