"""The most recent events, in bounded memory, each with the prediction that was made for it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oml.core.kinds import EXACT
from oml.core.native.jit import cached_jit
from oml.core.native.simd import OPTIONS
from oml.core.online.scores import FRESH, PREDICTED, REPEAT, TARGET

# They follow z in each row, and are saved with these types.
_COLUMNS = {"target": np.float64, "predicted": np.float64, "kind": np.int8, "repeat": np.int8}


@dataclass(frozen=True, slots=True)
class Scored:
    """Events, oldest first. `target` is d, or the bound that was in force."""

    z: np.ndarray
    target: np.ndarray
    predicted: np.ndarray
    kind: np.ndarray

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: slice | np.ndarray) -> "Scored":
        return Scored(self.z[rows], self.target[rows], self.predicted[rows], self.kind[rows])

    def with_d(self) -> "Scored":
        """The events that carry a d."""
        return self[self.kind == EXACT] if self.kind.any() else self

    def errors(self, predicted: np.ndarray) -> np.ndarray:
        """p − target for these predictions, and zero where an inequality holds."""
        error = predicted - self.target
        return np.where(error * self.kind < 0, 0.0, error)

    def loss(self, predicted: np.ndarray) -> float:
        """The sum of the squared `errors`."""
        error = self.errors(predicted)
        return float(error @ error)


@cached_jit(**OPTIONS)
def _write(rows: np.ndarray, at: int, z: np.ndarray, kind: np.ndarray, scores: np.ndarray) -> None:
    dim = z.shape[1]
    for t in range(len(z)):
        for i in range(dim):
            rows[at, i] = z[t, i]
        rows[at, dim], rows[at, dim + 1] = scores[TARGET, t], scores[PREDICTED, t]
        rows[at, dim + 2], rows[at, dim + 3] = kind[t], scores[REPEAT, t]
        at = at + 1 if at + 1 < len(rows) else 0


def _scored(rows: np.ndarray) -> Scored:
    return Scored(rows[:, :-4], rows[:, -4], rows[:, -3], rows[:, -2].astype(np.int8))


class History:
    """A ring of the last `capacity` events, which takes its memory as they arrive."""

    def __init__(self, dim: int, capacity: int) -> None:
        self.capacity = capacity
        self._rows = np.empty((0, dim + len(_COLUMNS)))
        self._written = 0

    @staticmethod
    def row_bytes(dim: int) -> int:
        """The memory that one event takes."""
        return 8 * (dim + len(_COLUMNS))

    def __len__(self) -> int:
        return min(self._written, self.capacity)

    def append(self, z: np.ndarray, kind: np.ndarray, scores: np.ndarray) -> None:
        """Add events with the learner's scores, in place of the oldest once the ring is full."""
        start, held = self._written, len(self._rows)
        self._written = end = start + len(z)
        if held < end and held < self.capacity:
            rows = np.empty((min(max(2 * end, 16), self.capacity), self._rows.shape[1]))
            rows[:held] = self._rows
            self._rows = rows
        _write(self._rows, start % self.capacity, z, kind, scores)

    def last(self, count: int) -> Scored:
        """A copy of the last `count` events, or of all if there are fewer."""
        return _scored(self._last_rows(count).copy())

    def lent(self, count: int) -> Scored:
        """The same without the copy, for use before the next `append`."""
        return _scored(self._last_rows(count))

    def fresh(self, count: int) -> Scored:
        """A copy of the last `count` events that were no repeats."""
        rows = self._last_rows(count if self.fresh_among(count) == count else self.capacity)
        rows = rows[rows[:, -1] == FRESH]
        return _scored(rows[max(len(rows) - count, 0) :])

    def fresh_among(self, count: int) -> int:
        """How many of the last `count` events were no repeats."""
        return int(np.count_nonzero(self._last_rows(count)[:, -1] == FRESH))

    def _last_rows(self, count: int) -> np.ndarray:
        count, end = min(count, len(self)), (self._written - 1) % self.capacity + 1
        if count <= end:
            return self._rows[end - count : end]
        return np.concatenate([self._rows[end - count :], self._rows[:end]])

    def state(self) -> dict[str, Any]:
        """The events, oldest first."""
        rows = self._last_rows(self.capacity)
        columns = zip(_COLUMNS.items(), rows[:, -4:].T, strict=True)
        return {"z": rows[:, :-4].copy()} | {name: c.astype(kind) for (name, kind), c in columns}

    @classmethod
    def from_state(cls, state: dict[str, Any], capacity: int) -> Self:
        """The newest `capacity` events of a saved history."""
        history = cls(state["z"].shape[1], capacity)
        history._rows = np.column_stack([state[name][-capacity:] for name in ("z", *_COLUMNS)])
        history._written = len(history._rows)
        return history
