"""Rows by key, which fade with time and stay within a budget."""

from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.prints import Prints
from oml.core.ranking.clicks.slots import Slots, distinct

LIFE = 100_000
"""What is not renewed fades by a factor of e over this many pages."""
DROPPED = 1 / 8
"""A full table drops this share of its rows at once."""


class Found(NamedTuple):
    """The different keys of a block."""

    rows: np.ndarray
    first: np.ndarray
    """Where each first stands in the block."""
    inverse: np.ndarray
    """For each entry of the block, which of them it has."""
    is_new: np.ndarray
    faded: np.ndarray
    """What is left of each row since it was last found. The caller applies it."""


class FadingTable:
    """Columns whose rows never move, and change only when their key comes, so that a snapshot
    can leave out all the others. When it is full, it drops the rows that are worth least: those
    whose first column, once faded, is nearest zero.
    """

    def __init__(self, budget: int, **columns: np.ndarray) -> None:
        self.budget = budget
        self._columns = columns | {"key": np.zeros(0, np.uint64), "stamp": np.zeros(0, np.int64)}
        self._size = len(next(iter(columns.values())))
        self._columns |= columns  # a saved table has its own keys and stamps
        self._order = np.zeros(0, np.int32)
        self._added = [np.flatnonzero(self["key"])]  # the rows in use that `_order` lacks
        self._used = len(self._added[0])
        self._slots: Slots | None = None  # made when first needed, since that loads the compiler

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name][: self._size]

    @property
    def order(self) -> np.ndarray:
        """The rows that are in use, by key."""
        if self._added:
            rows = np.concatenate([self._order, *self._added], dtype=np.int32)
            self._order = rows[self["key"][rows].argsort(kind="stable")]  # quick if nearly sorted
            self._added = []
        return self._order

    def faded(self, rows: np.ndarray, clock: int) -> np.ndarray:
        """What is left of these rows."""
        return np.exp((self["stamp"][rows] - clock) / LIFE)

    def find(self, keys: Prints, clock: int) -> Found:
        """The rows of these keys, which are all zero for a key that is new."""
        first, inverse = distinct(keys)
        rows = self._index().find(self["key"], keys[first])
        if (is_new := rows < 0).any():
            rows[is_new] = added = self._free(int(is_new.sum()), rows[~is_new], clock)
            self["key"][added] = keys[first[is_new]]
            self._added.append(added)
            self._used += len(added)
            self._index().enter(self["key"], added)
        faded = self.faded(rows, clock)
        self["stamp"][rows] = clock
        return Found(rows, first, inverse, is_new, faded)

    def widen(self, name: str, count: int) -> None:
        """Add zeros to each row of a column."""
        self._columns[name] = np.pad(self._columns[name], ((0, 0), (0, count)))

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        columns = {name: self[name].copy() for name in self._columns}
        return {"budget": self.budget, "order": list(columns), "columns": columns}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The table that gave this state."""
        return cls(state["budget"], **{n: state["columns"][n].copy() for n in state["order"]})

    def _index(self) -> Slots:
        if not self._slots or self._slots.room < self._used:
            self._slots = Slots(self._used)
            self._slots.enter(self["key"], np.flatnonzero(self["key"]))
        return self._slots

    def _drop(self, count: int, kept: np.ndarray, clock: int) -> None:
        rows = self.order
        worth = np.abs(next(iter(self._columns.values()))[rows]) * self.faded(rows, clock)
        worth[np.isin(rows, kept, kind="table")] = np.inf
        dropped = worth.argsort(kind="stable")[:count]
        self["key"][rows[dropped]] = 0
        self._order, self._used, self._slots = np.delete(rows, dropped), self._used - count, None

    def _free(self, count: int, kept: np.ndarray, clock: int) -> np.ndarray:
        """Rows of zeros. The budget gives way only to a block that would not fit in it."""
        row_bytes = 16 + sum(c.itemsize * prod(c.shape[1:]) for c in self._columns.values())
        most = max(int(self.budget // row_bytes), count + len(kept), self._size)
        if (excess := self._used + count - most) > 0:
            self._drop(min(max(excess, int(DROPPED * most)), self._used - len(kept)), kept, clock)
        rows = np.zeros(0, np.intp)
        if self._used < self._size:
            rows = np.flatnonzero(self["key"] == 0)[:count]
            for column in self._columns.values():
                column[rows] = 0
        start, self._size = self._size, self._size + count - len(rows)
        for name, column in self._columns.items():
            if len(column) < self._size:
                longer = np.zeros((min(2 * self._size, most), *column.shape[1:]), column.dtype)
                longer[: len(column)] = column
                self._columns[name] = longer
        return np.concatenate([rows, np.arange(start, self._size)])
