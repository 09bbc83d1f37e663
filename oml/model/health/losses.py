"""A model's loss over its life, and whether its error has risen above its usual level.

Errors lie between 0 and 1, so no outlier can decide anything. All is kept in one array.
"""

from math import sqrt

import numpy as np

from oml.core.native.simd import kernel

_BLOCK = 64  # events, and more until enough of them have been scored
_LEAST_COMPARISONS = 12  # in a block of ranking feedback; not every event gives one
_THIRD = 6  # blocks; the window has three such parts
_WINDOW = 3 * _THIRD
_LEAST_PAST, _MEMORY = 8, 48  # blocks, of those that have left the window
_LEAST_RISE, _LEAST_SHARE, _STANDARD_ERRORS = 0.04, 0.25, 5.0
# A ranker's error wanders far more than its noise, as its metric leaves and rejoins the base. So a
# rise must cover this share of the way to a coin's error.
_TOWARDS_GUESSING = 0.6
_RECOVERING = 0.12  # the share of the rise that a recovering model sheds in a third of the window
_GRAVE = 0.2  # a rise that stays above this for the whole window is no recovery, even if it falls
_POINTS, _FIRST_STRIDE = 64, 16

_SEEN, _STRIDE, _BEGAN, _SCORED, _ERROR, _BASE_ERROR, _BLOCKS = range(7)
_PAST, _USUAL, _VARIANCE, _LEFT, DEGRADED, SINCE, _ERRORS = range(7, 14)
_STARTS = _ERRORS + _WINDOW
_CURVE = _STARTS + _WINDOW  # for each point: events scored, their loss and the base's
SIZE = _CURVE + 3 * _POINTS


def new_record() -> np.ndarray:
    record = np.zeros(SIZE)
    record[_STRIDE] = _FIRST_STRIDE
    return record


@kernel
def add_loss(r: np.ndarray, at: float, loss: float, base_loss: float) -> None:
    """Add the loss of event number `at` to the curve, whose points merge in twos as it fills."""
    while at >= _POINTS * r[_STRIDE]:
        for i in range(3 * _POINTS):
            twins = _CURVE + 2 * i - i % 3
            r[_CURVE + i] = r[twins] + r[twins + 3] if 2 * i < 3 * _POINTS else 0.0
        r[_STRIDE] *= 2
    point = _CURVE + 3 * int(at / r[_STRIDE])
    r[point] += 1
    r[point + 1] += loss
    r[point + 2] += base_loss
    r[_SEEN] = max(r[_SEEN], at + 1)


@kernel
def add_error(r: np.ndarray, error: float, base_error: float, ranks: bool, patience: float) -> bool:
    """Count the error of the event last added. Returns whether the model's status changed."""
    if not r[_SCORED]:
        r[_BEGAN] = r[_SEEN] - 1
    r[_SCORED] += 1
    r[_ERROR] += error
    r[_BASE_ERROR] += base_error
    if r[_SEEN] - r[_BEGAN] < _BLOCK or r[_SCORED] < (_LEAST_COMPARISONS if ranks else _BLOCK):
        return False
    before, leaving = r[DEGRADED], r[_ERRORS]
    for i in range(_ERRORS, _CURVE - 1):
        r[i] = r[i + 1]
    r[_STARTS - 1], r[_CURVE - 1] = r[_ERROR] / r[_SCORED], r[_BEGAN]
    r[_BLOCKS] += 1
    if r[_BLOCKS] > _WINDOW and not _judge(r, ranks):
        _learn_usual(r, leaving)
    # A lasting rise is the new normal only for a model that is still of clear use.
    outlasted = r[DEGRADED] and r[_SEEN] - r[SINCE] > patience
    if outlasted and 2 * _third(r, 2) < r[_BASE_ERROR] / r[_SCORED]:
        r[DEGRADED] = r[_PAST] = 0
    r[_SCORED] = r[_ERROR] = r[_BASE_ERROR] = 0
    return r[DEGRADED] != before


@kernel
def _third(r: np.ndarray, which: int) -> float:
    total = 0.0
    for i in range(_THIRD):
        total += r[_ERRORS + which * _THIRD + i]
    return total / _THIRD


@kernel
def _judge(r: np.ndarray, ranks: bool) -> bool:
    """Whether the whole window is high. It is a problem unless the model is on its way back."""
    if r[_PAST] < _LEAST_PAST:
        return False
    usual, noise = r[_USUAL], sqrt(r[_VARIANCE])
    chance = _STANDARD_ERRORS * noise * sqrt(1 / _WINDOW + 1 / min(r[_PAST], _MEMORY))
    limit = max(_LEAST_RISE, _LEAST_SHARE * usual, chance)
    if ranks:
        limit = max(limit, _TOWARDS_GUESSING * (0.5 - usual))
    first, second, last = _third(r, 0) - usual, _third(r, 1) - usual, _third(r, 2) - usual
    rise = (first + second + last) / 3
    grave = min(first, second, last) > max(limit, _GRAVE)
    high = grave or (rise > limit and min(first, second, last) > max(limit, rise) * 0.7)
    falling = second - last >= max(_RECOVERING * second, 2 * noise / sqrt(_THIRD / 2))
    if r[DEGRADED]:
        r[DEGRADED] = max(last, (second + last) / 2) > limit / 2 and last > limit / 4
        if not r[DEGRADED]:
            r[_BLOCKS] = 0  # what is still in the window is not usual
    elif grave or (high and not falling):
        onset = 0
        while r[_ERRORS + onset] - usual < rise / 2:
            onset += 1
        r[DEGRADED], r[SINCE] = 1, r[_STARTS + onset]
    return high or r[DEGRADED] > 0


@kernel
def _learn_usual(r: np.ndarray, error: float) -> None:
    """Later blocks weigh more, and steps between blocks give the noise, for a model improves."""
    r[_PAST] += 1
    rate = 2 / (min(r[_PAST], _MEMORY) + 1)
    step = error - r[_LEFT] if r[_PAST] > 2 else 0.0
    r[_USUAL] += rate * (error - r[_USUAL])
    r[_VARIANCE] += rate * (step * step / 2 - r[_VARIANCE])
    r[_LEFT] = error


def curve(record: np.ndarray) -> list[tuple[int, float, float]]:
    """Events so far, with the mean loss of the model and of its base since the point before."""
    seen, stride = record[[_SEEN, _STRIDE]].tolist()
    points = record[_CURVE:SIZE].reshape(-1, 3).tolist()
    return [
        (int(min(stride * place, seen)), loss / scored, base_loss / scored)
        for place, (scored, loss, base_loss) in enumerate(points, 1)
        if scored
    ]
