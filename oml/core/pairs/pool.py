"""Triplets from labelled points that arrive in any order."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import UNSET, Floats, is_unset
from oml.core.feedback import Feedback
from oml.core.pairs.sampling import partners

FEWEST_POINTS, MOST_POINTS = 128, 2048
_LATER = 1 << 48  # more than any number of points


class Pool:
    """The latest points of each label, in equal shares, so that sorted input loses no label.

    It holds what fits in `budget` bytes at its first width, within `FEWEST_POINTS` and
    `MOST_POINTS`. When a feature is added, or stops being `UNSET`, the kept points take the next
    point's value for it; unless that is 1, which is a category that they did not have.
    """

    def __init__(self, dim: int, budget: int) -> None:
        self._size = _size_for(dim, budget)
        self.added = 0
        """How many points it has been given."""
        self._draws = 0  # random numbers used: two for each triplet, and one for a kept anchor
        self._points, self._labels = np.empty((0, dim)), np.empty(0)
        # The next to go has the most later points of its label; among those, it is the oldest.
        self._staleness = np.empty(0, np.int64)

    @staticmethod
    def max_bytes(dim: int, budget: int) -> int:
        """The most that a pool holds."""
        return _size_for(dim, budget) * 8 * (dim + 2)

    def triplets(
        self, points: Floats, labels: Floats, count: int
    ) -> tuple[Feedback, NDArray[np.int64]]:
        """Keep the points, and give up to `count` triplets for each, with the place of its point.

        A point's first triplet sets it against one of its label and one of another. The rest do
        so for kept points. A triplet's value is its anchor's label. The draws do not depend on
        how the points are cut into calls.
        """
        if len(points) and points.shape[1] > (known := self._points.shape[1]):
            added = (0, 0), (0, points.shape[1] - known)
            self._points = np.pad(self._points, added, constant_values=UNSET)
        drawn, values = [points[:0]], []
        owners: list[int] = []
        rng = np.random.Generator(np.random.PCG64(0).advance(self._draws))
        for place, (point, label) in enumerate(zip(points, labels, strict=True)):
            held = self._labels[: self.added]
            if self.added and is_unset(self._points[0]).any():
                kept = self._points[: self.added]
                np.copyto(kept, np.where(point == 1, 0, point), where=is_unset(kept).all(axis=0))
            if len(rows := partners(held == label, 1, rng)):
                drawn += [point[None], self._points[rows]]
                values.append(label)
                self._draws += 3 * count - 1
                for _ in range(count - 1):
                    anchor = int(rng.random() * len(held))
                    rows = partners(held == held[anchor], 1, rng)
                    if rows[0] != anchor:
                        drawn.append(self._points[[anchor, *rows]])
                        values.append(held[anchor])
                owners += [place] * (len(values) - len(owners))
            self._keep(point, label)
        rows = np.concatenate(drawn)
        feedback = Feedback.triplets(rows[::3], rows[1::3], rows[2::3])
        feedback.value[:] = values
        return feedback, np.array(owners, np.int64)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        return {
            "size": self._size,
            "added": self.added,
            "draws": self._draws,
            "points": self._points[: self.added].copy(),
            "labels": self._labels[: self.added].copy(),
            "staleness": self._staleness[: self.added].copy(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The pool that gave this state."""
        pool = cls(0, 0)
        pool._size, pool.added = int(state["size"]), int(state["added"])
        pool._points, pool._labels = np.array(state["points"]), np.array(state["labels"])
        pool._staleness, pool._draws = np.array(state["staleness"]), int(state["draws"])
        return pool

    def _keep(self, point: Floats, label: float) -> None:
        row = self.added
        self._staleness[np.flatnonzero(self._labels[:row] == label)] += _LATER
        if row >= self._size:
            row = int(self._staleness.argmax())
        elif row == len(self._labels):
            more = min(row + 1, self._size - row)
            self._points = np.pad(self._points, ((0, more), (0, 0)))
            self._labels = np.pad(self._labels, (0, more))
            self._staleness = np.pad(self._staleness, (0, more))
        self._points[row], self._labels[row], self._staleness[row] = point, label, -self.added
        self.added += 1


def _size_for(dim: int, budget: int) -> int:
    return min(max(budget // (8 * (dim + 2)), FEWEST_POINTS), MOST_POINTS)
