"""A model's running totals, and sums over its last thousand or so events."""

from itertools import accumulate
from math import sqrt
from typing import Any, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, LABEL, NAMES
from oml.core.native.jit import cached_jit
from oml.core.native.simd import kernel
from oml.core.online.scores import BASELINE, PREDICTED, TARGET
from oml.core.online.targets import WARM_UP, violation
from oml.core.protocol import PairScores
from oml.model.recent import BLOCK, BLOCKS, HIGH, OUTLIER, ratio

ERROR_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
"""The upper edges of the buckets of relative error, |p − d| / (p + d), which is at most 1."""

_SUMS = ("target_sum", "relative_error_sum", "loss", "baseline_loss")
# The figures. Each sum takes two places: its value, and what that lost to rounding.
_TARGET, _RELATIVE, _LOSS, _BASELINE, _TAME = range(0, 10, 2)
_SCORED, _POINTS, _UNTAKEN = range(10, 13)
_BUCKETS = _UNTAKEN + 2
_FURTHEST, _SETTLING, _MEMORY = 10.0, 16, 200_000  # standard deviations; points; points
_ONE_EACH = np.zeros(0, np.int64)


@kernel
def _accumulate(f: np.ndarray, at: int, value: float) -> None:
    """Neumaier's compensated sum."""
    before = f[at]
    f[at] += value
    f[at + 1] += (max(before, value) - f[at]) + min(before, value)


@cached_jit(_nrt=False)
def _add_tame(f: np.ndarray, losses: np.ndarray, first: int) -> None:
    """Add the losses of the blocks from `first` on that are no outliers."""
    for row in range(first, BLOCKS):
        far_below = 0
        for other in range(first, BLOCKS):
            both = losses[other, 1] + losses[other, 2]
            far_below += OUTLIER * both < losses[row, 1] + losses[row, 2]
        if far_below <= HIGH * (BLOCKS - first - 1):
            f[_TAME] += losses[row, 1]
            f[_TAME + 1] += losses[row, 2]


@kernel
def _next_row(f: np.ndarray, counter: int, blocks: np.ndarray) -> int:
    """Count one more in the block that is filling, and return its row."""
    count = int(f[counter])
    row = count // BLOCK % BLOCKS
    if count % BLOCK == 0:
        for column in range(blocks.shape[1]):
            blocks[row, column] = 0
    f[counter] += 1
    blocks[row, 0] += 1
    return row


@kernel
def _add_loss(f: np.ndarray, losses: np.ndarray, loss: float, baseline_loss: float) -> None:
    _accumulate(f, _LOSS, loss)
    _accumulate(f, _BASELINE, baseline_loss)
    f[_UNTAKEN] += loss
    f[_UNTAKEN + 1] += baseline_loss
    row = _next_row(f, _SCORED, losses)
    losses[row, 1] += loss
    losses[row, 2] += baseline_loss
    if int(f[_SCORED]) % (BLOCK * BLOCKS) == 0:
        _add_tame(f, losses, WARM_UP // BLOCK if f[_SCORED] == BLOCK * BLOCKS else 0)


@kernel
def _add_point(f: np.ndarray, points: np.ndarray, x: np.ndarray, other: np.ndarray) -> None:
    row, dim = _next_row(f, _POINTS, points), len(x)
    for i in range(dim):
        points[row, 1 + i] += x[i]
        points[row, 1 + dim + i] += (np.float64(x[i]) - other[i]) ** 2


@kernel
def _add_to_moments(moments: np.ndarray, x: np.ndarray) -> None:
    """Welford's update of each feature's count, mean and variance, with outliers drawn in."""
    for i in range(len(x)):
        count, offset, variance = (
            min(moments[0, i] + 1, _MEMORY),
            x[i] - moments[1, i],
            moments[2, i],
        )
        if count > _SETTLING and variance > 0:
            reach = _FURTHEST * sqrt(variance)
            offset = min(max(offset, -reach), reach)
        moments[0, i] = count
        moments[1, i] += offset / count
        moments[2, i] = (1 - 1 / count) * (variance + offset * offset / count)


@cached_jit(error_model="numpy", _nrt=False)
def _add_pairs(
    f: np.ndarray,
    losses: np.ndarray,
    points: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    kind: np.ndarray,
    scores: np.ndarray,
) -> None:
    predicted, target, baseline = scores[PREDICTED], scores[TARGET], scores[BASELINE]
    for t in range(len(kind)):
        if kind[t] == EXACT:
            _accumulate(f, _TARGET, target[t])
        error = violation(predicted[t], target[t], kind[t])
        relative = abs(error) / (abs(predicted[t]) + target[t]) if error else 0.0
        _accumulate(f, _RELATIVE, relative)
        bucket = _BUCKETS
        for edge in ERROR_BUCKETS[:-1]:
            bucket += relative > edge
        f[bucket] += 1
        _add_loss(f, losses, error**2, violation(baseline[t], target[t], kind[t]) ** 2)
        _add_point(f, points, x[t], y[t])


@cached_jit(_nrt=False)
def _add_ranking(
    f: np.ndarray,
    losses: np.ndarray,
    points: np.ndarray,
    x: np.ndarray,
    others: np.ndarray,
    kind: np.ndarray,
    value: np.ndarray,
    starts: np.ndarray,
    moments: np.ndarray,
    loss: np.ndarray,
    base_loss: np.ndarray,
) -> None:
    """A point that comes alone is set against the mean of such points."""
    for t in range(len(kind)):
        if kind[t] == EXACT:
            _accumulate(f, _TARGET, value[t])
        if len(starts) and starts[t] == starts[t + 1]:
            _add_to_moments(moments, x[t])
            _add_point(f, points, x[t], moments[1])
        else:
            _add_point(f, points, x[t], others[starts[t] if len(starts) else t])
    for t in range(len(loss)):
        _add_loss(f, losses, loss[t], base_loss[t])


class Totals:
    """Sums that do not depend on how the events were cut into batches."""

    def __init__(self, dim: int) -> None:
        self.events = self._taken = 0
        self._kinds = [0] * len(NAMES)
        self._figures = np.zeros(_BUCKETS + len(ERROR_BUCKETS))
        self._losses = np.zeros((BLOCKS, 3))  # each block's count, loss and baseline loss
        self._points = np.zeros((0, 1 + 2 * dim))  # its count, Σ x and Σ z², once it is reached
        self._moments = np.zeros((3, dim))  # of the points that came alone

    def add_pairs(self, scored: PairScores) -> None:
        """Count events that were learned as these pairs. An inequality that holds has no loss."""
        events, pairs, scores, _ = scored
        self._count(events, len(pairs))
        books = self._figures, self._losses, self._points
        _add_pairs(*books, pairs.x, pairs.others, pairs.kind, scores)

    def add_ranking(self, events: Feedback, loss: np.ndarray, base_loss: np.ndarray) -> None:
        """Count one or more events, and the next losses, which may be those of earlier events."""
        self._count(events, len(events))
        x, starts = events.x, _ONE_EACH if events.starts is None else events.starts
        books = self._figures, self._losses, self._points
        arrays = x, events.others, events.kind, events.value, starts, self._moments
        _add_ranking(*books, *arrays, loss, base_loss)

    def start_again(self) -> None:
        """Forget all the events, which are about to be counted again."""
        self.events, self._kinds = 0, [0] * len(NAMES)
        self._figures[:] = self._losses[:] = self._moments[:] = 0
        self._points = self._points[:0]

    def grow(self, count: int) -> None:
        """Add features, whose means start from the next block."""
        dim = self._points.shape[1] // 2
        self._points = np.insert(self._points, [1 + dim] * count + [1 + 2 * dim] * count, np.nan, 1)
        self._moments = np.pad(self._moments, [(0, 0), (0, count)])

    def figures(self) -> dict[str, Any]:
        """Its fields of a `ModelView`."""
        f = self._figures.tolist()
        are_alone = 2 * self._kinds[LABEL] > self.events and self._moments[2].any()
        return {
            **{name: f[2 * at] + f[2 * at + 1] for at, name in enumerate(_SUMS)},
            "events": self.events,
            "kinds": dict(zip(NAMES, self._kinds, strict=True)),
            "loss_ratio": ratio(f[_TAME], f[_TAME + 1]),
            "relative_error_counts": tuple(accumulate(map(int, f[_BUCKETS:]))),
            "_losses": self._losses.copy(),
            "_points": self._points.copy(),
            "_variance": self._moments[2].copy() if are_alone else None,
        }

    def take(self) -> tuple[int, float, float]:
        """Events, loss and baseline loss since the last call. They are not saved."""
        events, self._taken = self.events - self._taken, self.events
        loss, baseline_loss = self._figures[_UNTAKEN:_BUCKETS].tolist()
        self._figures[_UNTAKEN:_BUCKETS] = 0
        return events, loss, baseline_loss

    def state(self) -> dict[str, Any]:
        f = self._figures
        return {
            "kinds": dict(zip(NAMES, self._kinds, strict=True)),
            "sums": f[:_UNTAKEN].copy(),
            "relative_error_counts": f[_BUCKETS:].astype(np.int64),
            "losses": self._losses[: _rows(f[_SCORED])].copy(),
            "points": self._points[: _rows(f[_POINTS])].copy(),
            "moments": self._moments.copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        totals = cls(0)
        totals._kinds = [state["kinds"][name] for name in NAMES]
        totals.events = totals._taken = sum(totals._kinds)
        totals._figures[:_UNTAKEN] = state["sums"]
        totals._figures[_BUCKETS:] = state["relative_error_counts"]
        totals._losses[: len(state["losses"])] = state["losses"]
        totals._points, totals._moments = np.array(state["points"]), np.array(state["moments"])
        return totals

    def _count(self, events: Feedback, points: int) -> None:
        """Count the events by kind, and make room for so many more points."""
        kinds = events.kind.tobytes()
        self.events += len(kinds)
        if kinds.count(EXACT) == len(kinds):
            self._kinds[EXACT] += len(kinds)
        else:
            for kind, count in enumerate(np.bincount(np.abs(events.kind)).tolist()):
                self._kinds[kind] += count
        held = len(self._points)
        if held < BLOCKS and (rows := _rows(self._figures[_POINTS] + points)) > held:
            more = np.zeros((min(2 * rows, BLOCKS) - held, self._points.shape[1]))
            self._points = np.concatenate([self._points, more])


def _rows(count: float) -> int:
    """The blocks that so many entries have reached."""
    return min(-(-int(count) // BLOCK), BLOCKS)
