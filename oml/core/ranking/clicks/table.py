"""Rows by key, which fade with time and stay within a budget."""

from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.prints import Prints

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
        used = np.flatnonzero(self["key"])
        self._rows: np.ndarray = used[self["key"][used].argsort()]
        self._keys: Prints = self["key"][self._rows]

    def __getitem__(self, name: str) -> np.ndarray:
        return self._columns[name][: self._size]

    @property
    def order(self) -> np.ndarray:
        """The rows that are in use, by key."""
        return self._rows

    def faded(self, rows: np.ndarray, clock: int) -> np.ndarray:
        """What is left of these rows."""
        return np.exp((self["stamp"][rows] - clock) / LIFE)

    def find(self, keys: Prints, clock: int) -> Found:
        """The rows of these keys, which are all zero for a key that is new."""
        keys, first, inverse = _unique(keys)
        at = self._keys.searchsorted(keys)
        is_new = np.ones(len(keys), bool)
        if len(self._keys):
            is_new = self._keys.take(at, mode="clip") != keys
        rows = np.zeros(len(keys), np.intp)
        rows[~is_new] = self._rows[at[~is_new]]
        if is_new.any():
            rows[is_new] = added = self._free(int(is_new.sum()), rows[~is_new], clock)
            self["key"][added], at = keys[is_new], self._keys.searchsorted(keys[is_new])
            self._keys = np.insert(self._keys, at, keys[is_new])
            self._rows = np.insert(self._rows, at, added)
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

    def _free(self, count: int, kept: np.ndarray, clock: int) -> np.ndarray:
        """Rows of zeros. The budget gives way only to a block that would not fit in it."""
        row_bytes = 16 + sum(c.itemsize * np.prod(c.shape[1:]) for c in self._columns.values())
        most = max(int(self.budget // row_bytes), count + len(kept), self._size)
        if (excess := len(self._rows) + count - most) > 0:
            worth = np.abs(next(iter(self._columns.values()))[self._rows])
            worth = worth * self.faded(self._rows, clock)
            worth[np.isin(self._rows, kept, kind="table")] = np.inf
            dropped = min(max(excess, int(DROPPED * most)), len(self._rows) - len(kept))
            stays = np.ones(len(worth), bool)
            stays[worth.argsort(kind="stable")[:dropped]] = False
            self["key"][self._rows[~stays]] = 0
            self._rows, self._keys = self._rows[stays], self._keys[stays]
        rows = np.zeros(0, np.intp)
        if len(self._rows) < self._size:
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


def _unique(keys: Prints) -> tuple[Prints, np.ndarray, np.ndarray]:
    """As `np.unique` with indices and inverse, whose stable sort takes several times as long."""
    different, inverse = np.unique(keys, return_inverse=True)
    first = np.full(len(different), len(keys))
    np.minimum.at(first, inverse, np.arange(len(keys)))
    return different, first, inverse
