"""A model's running totals, and sums over its last thousand or so events."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from oml.core.native.jit import cached_jit
from oml.core.online.targets import WARM_UP

ERROR_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
"""The upper edges of the buckets of relative error, |p − d| / (p + d), which is at most 1."""

# Recent figures are summed afresh from short blocks. A running average would carry a wild event
# for a very long time; here it is gone when its block is reused.
_BLOCK, _BLOCKS = 16, 64
_WARM_UP_BLOCKS = WARM_UP // _BLOCK
_WILD, _HIGH = 10, 0.8  # a block is wild at this many times that quantile of the blocks
_SUMS = ("target_sum", "loss", "baseline_loss", "relative_error_sum")
_TARGET, _LOSS, _BASELINE, _RELATIVE = range(len(_SUMS))
_COUNT, _BLOCK_LOSS, _BLOCK_BASELINE, _FEATURES = range(4)


@cached_jit()
def _accumulate(sums: np.ndarray, which: int, value: float) -> None:
    """Neumaier's compensated sum: column 1 holds what column 0 lost to rounding."""
    before = sums[which, 0]
    after = before + value
    sums[which, 1] += (max(before, value) - after) + min(before, value)
    sums[which, 0] = after


@cached_jit()
def _add_tame(tame: np.ndarray, blocks: np.ndarray) -> None:
    """Add the losses of the blocks that are not wild."""
    both = blocks[:, _BLOCK_LOSS] + blocks[:, _BLOCK_BASELINE]
    for row in range(len(blocks)):
        far_below = 0
        for other in both:
            far_below += _WILD * other < both[row]
        if far_below <= _HIGH * (len(blocks) - 1):
            tame[0] += blocks[row, _BLOCK_LOSS]
            tame[1] += blocks[row, _BLOCK_BASELINE]


@cached_jit(error_model="numpy")
def _record(
    x: np.ndarray,
    z: np.ndarray,
    kind: np.ndarray,
    predicted: np.ndarray,
    target: np.ndarray,
    baseline: np.ndarray,
    events: int,
    sums: np.ndarray,
    buckets: np.ndarray,
    blocks: np.ndarray,
    untaken: np.ndarray,
    tame: np.ndarray,
) -> int:
    """Add events to every total, one at a time, and return how many carried a d."""
    dim, with_d = z.shape[1], 0
    for t in range(len(target)):
        error, baseline_error = predicted[t] - target[t], baseline[t] - target[t]
        if error * kind[t] < 0:
            error = 0.0
        if baseline_error * kind[t] < 0:
            baseline_error = 0.0
        if kind[t] == 0:
            with_d += 1
            _accumulate(sums, _TARGET, target[t])
        loss, baseline_loss = error * error, baseline_error * baseline_error
        relative = abs(error) / (abs(predicted[t]) + target[t]) if error else 0.0
        _accumulate(sums, _LOSS, loss)
        _accumulate(sums, _BASELINE, baseline_loss)
        _accumulate(sums, _RELATIVE, relative)
        bucket = 0
        for edge in ERROR_BUCKETS[:-1]:
            bucket += relative > edge
        buckets[bucket] += 1

        row = (events + t) // _BLOCK % _BLOCKS
        if (events + t) % _BLOCK == 0:
            blocks[row] = 0.0
        blocks[row, _COUNT] += 1
        blocks[row, _BLOCK_LOSS] += loss
        blocks[row, _BLOCK_BASELINE] += baseline_loss
        for i in range(dim):
            blocks[row, _FEATURES + i] += x[t, i]
            blocks[row, _FEATURES + dim + i] += z[t, i] * z[t, i]
        untaken[0] += 1
        untaken[1] += loss
        untaken[2] += baseline_loss
        if (events + t + 1) % (_BLOCK * _BLOCKS) == 0:
            _add_tame(tame, blocks[_WARM_UP_BLOCKS if events + t < _BLOCK * _BLOCKS else 0 :])
    return with_d


@dataclass(frozen=True, eq=False)
class Recent:
    """Figures over the last 1,024 or so events, each worked out when it is first asked for."""

    _blocks: np.ndarray = field(repr=False)

    @property
    def dim(self) -> int:
        """The number of features."""
        return (self._blocks.shape[1] - _FEATURES) // 2

    @cached_property
    def recent_loss(self) -> float:
        """The mean loss."""
        return self._mean(_BLOCK_LOSS)

    @cached_property
    def recent_baseline_loss(self) -> float:
        """The same for the baseline."""
        return self._mean(_BLOCK_BASELINE)

    @cached_property
    def recent_loss_ratio(self) -> float | None:
        """Loss over the baseline's, wild events aside. None if the baseline has none."""
        losses = self._means(slice(_BLOCK_LOSS, _FEATURES))
        both = losses.sum(axis=1)
        return _ratio(losses[both <= _high(both)].sum(axis=0))

    @cached_property
    def centre(self) -> np.ndarray:
        """The median of the blocks' mean x. Read-only."""
        return _frozen(np.median(self._means(slice(_FEATURES, _FEATURES + self.dim)), axis=0))

    @cached_property
    def spread(self) -> np.ndarray:
        """Each feature's root mean square difference, with extreme blocks clipped. Read-only."""
        squares = self._means(slice(_FEATURES + self.dim, None))
        clipped = np.minimum(squares, _high(squares)).mean(axis=0)
        return _frozen(np.sqrt(np.where(clipped > 0, clipped, squares.mean(axis=0))))

    def _means(self, columns: slice) -> np.ndarray:
        """Each block's means, in the blocks that have events."""
        blocks = self._blocks[self._blocks[:, _COUNT] > 0]
        if not len(blocks):
            return np.zeros_like(self._blocks[:1, columns])
        return blocks[:, columns] / blocks[:, _COUNT, None]

    def _mean(self, column: int) -> float:
        return float(self._blocks[:, column].sum() / max(self._blocks[:, _COUNT].sum(), 1))


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array


def _ratio(losses: np.ndarray) -> float | None:
    loss, baseline = losses.tolist()
    return min(loss / baseline, 1e300) if baseline > 0 else None


def _high(values: np.ndarray) -> np.ndarray:
    """The level above which a block is taken to hold a wild event."""
    return _WILD * np.quantile(values, _HIGH, axis=0, method="lower")


class Totals:
    """Sums that do not depend on how the events were cut into batches."""

    def __init__(self, dim: int) -> None:
        self.events = 0
        self.events_with_d = 0
        self._sums = np.zeros((len(_SUMS), 2))
        self._buckets = np.zeros(len(ERROR_BUCKETS), np.int64)
        self._blocks = np.zeros((_BLOCKS, _FEATURES + 2 * dim))
        self._untaken = np.zeros(3)
        self._tame = np.zeros(2)

    @staticmethod
    def max_bytes(dim: int) -> int:
        """The memory that it takes."""
        return 8 * _BLOCKS * (_FEATURES + 2 * dim)

    def add(
        self,
        x: np.ndarray,
        z: np.ndarray,
        kind: np.ndarray,
        predicted: np.ndarray,
        target: np.ndarray,
        baseline: np.ndarray,
    ) -> None:
        """Count scored events. An inequality that holds has no loss."""
        self.events_with_d += _record(
            *(x, z, kind, predicted, target, baseline),
            *(self.events, self._sums, self._buckets, self._blocks, self._untaken, self._tame),
        )
        self.events += len(target)

    def figures(self) -> dict[str, Any]:
        """Its fields of a `ModelView`."""
        return {
            **{name: a + b for name, (a, b) in zip(_SUMS, self._sums.tolist(), strict=True)},
            "events": self.events,
            "events_with_d": self.events_with_d,
            "loss_ratio": _ratio(self._tame),
            "relative_error_counts": tuple(self._buckets.cumsum().tolist()),
            "_blocks": self._blocks.copy(),
        }

    def take(self) -> tuple[int, float, float]:
        """Events, loss and baseline loss since the last call. They are not saved."""
        events, loss, baseline_loss = self._untaken.tolist()
        self._untaken[:] = 0
        return int(events), loss, baseline_loss

    def state(self) -> dict[str, Any]:
        """What `from_state` takes. Each sum is a pair: its value and its rounding error."""
        x_sum, z_squared_sum = np.hsplit(self._blocks[:, _FEATURES:].copy(), 2)
        return {
            "events": self.events,
            "events_with_d": self.events_with_d,
            **dict(zip(_SUMS, self._sums.copy(), strict=True)),
            "relative_error_counts": self._buckets.copy(),
            "tame_loss_and_baseline_loss": self._tame.copy(),
            "recent_blocks": {
                "events": self._blocks[:, _COUNT].copy(),
                "loss": self._blocks[:, _BLOCK_LOSS].copy(),
                "baseline_loss": self._blocks[:, _BLOCK_BASELINE].copy(),
                "x_sum": x_sum,
                "z_squared_sum": z_squared_sum,
            },
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], dim: int) -> Self:
        """The totals that gave this state."""
        totals = cls(dim)
        totals.events, totals.events_with_d = state["events"], state["events_with_d"]
        totals._sums[:] = [state[name] for name in _SUMS]
        totals._buckets[:] = state["relative_error_counts"]
        totals._tame[:] = state["tame_loss_and_baseline_loss"]
        columns = ("events", "loss", "baseline_loss", "x_sum", "z_squared_sum")
        totals._blocks[:] = np.column_stack([state["recent_blocks"][name] for name in columns])
        return totals
