"""Figures over a model's last thousand or so events.

They are summed afresh from short blocks. A running average would carry an outlier for a very
long time; here it is gone when its block is reused.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

BLOCK, BLOCKS = 16, 64
OUTLIER, HIGH = 10, 0.8
"""A block is an outlier at this many times that quantile of the blocks."""


@dataclass(frozen=True, eq=False)
class Recent:
    """Each figure is worked out when it is first asked for."""

    _losses: np.ndarray = field(repr=False)
    """Each block's count, loss and baseline loss."""
    _points: np.ndarray = field(repr=False)
    """Each block's count, Σ x and Σ z², with NaN for features that joined later."""
    _variance: np.ndarray | None = field(repr=False)
    """Of all the points, if they come alone: in a table sorted by class, recent ones are alike."""

    @property
    def dim(self) -> int:
        """The number of features."""
        return self._points.shape[1] // 2

    @cached_property
    def recent_loss(self) -> float:
        """The mean loss."""
        return float(self._losses[:, 1].sum() / max(self._losses[:, 0].sum(), 1))

    @cached_property
    def recent_baseline_loss(self) -> float:
        """The same for the baseline."""
        return float(self._losses[:, 2].sum() / max(self._losses[:, 0].sum(), 1))

    @cached_property
    def recent_loss_ratio(self) -> float | None:
        """Loss over the baseline's, outliers aside. None if the baseline has none."""
        losses = _means(self._losses)
        both = losses.sum(axis=1)
        return ratio(*losses[both <= _high(both)].sum(axis=0).tolist())

    @cached_property
    def centre(self) -> np.ndarray:
        """The median of the blocks' mean x. Read-only."""
        return _frozen(np.median(_means(self._points)[:, : self.dim], axis=0))

    @cached_property
    def spread(self) -> np.ndarray:
        """Each feature's root mean square difference, with extreme blocks clipped. Read-only."""
        if self._variance is not None:
            return _frozen(np.sqrt(2 * self._variance))
        squares = _means(self._points)[:, self.dim :]
        clipped = np.minimum(squares, _high(squares)).mean(axis=0)
        return _frozen(np.sqrt(np.where(clipped > 0, clipped, squares.mean(axis=0))))


def ratio(loss: float, baseline_loss: float) -> float | None:
    return min(loss / baseline_loss, 1e300) if baseline_loss > 0 else None


def _means(blocks: np.ndarray) -> np.ndarray:
    """The means in each block that has events. What a block lacks is the mean of the others'."""
    used = blocks[blocks[:, 0] > 0]
    if not len(used):
        return np.zeros((1, blocks.shape[1] - 1))
    means = used[:, 1:] / used[:, :1]
    known = ~np.isnan(means)
    return np.where(known, means, np.nansum(means, axis=0) / np.maximum(known.sum(axis=0), 1))


def _high(values: np.ndarray) -> np.ndarray:
    """The level above which a block is taken to hold an outlier."""
    return OUTLIER * np.quantile(values, HIGH, axis=0, method="lower")


def _frozen(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
