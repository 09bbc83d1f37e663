"""What the join knows of each record that waits, in columns."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True, eq=False)
class Waiting:
    """Clicks and the records of pages, in the order in which they came."""

    page: np.ndarray
    """The code of the page's id."""
    code: np.ndarray
    """For a click, that of its page and item. The records of one page share theirs."""
    number: np.ndarray
    """A record's on the shelf; −1 for a click."""
    deadline: np.ndarray
    size: np.ndarray
    lane: np.ndarray
    doubt: np.ndarray
    """If its time may be absurd, the number of the record of its lane that will tell; else −1."""

    @classmethod
    def concat(cls, parts: list["Waiting"]) -> "Waiting":
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(each.columns() for each in parts), strict=True)))

    @classmethod
    def none(cls) -> Self:
        return cls(*(np.zeros(0, kind) for kind in ("u8", "u8", "i8", "f8", "i8", "i4", "i8")))

    def columns(self) -> list[np.ndarray]:
        return [getattr(self, each.name) for each in fields(self)]

    def __len__(self) -> int:
        return len(self.page)

    def __getitem__(self, at: np.ndarray) -> "Waiting":
        return Waiting(*(column[at] for column in self.columns()))


def least(keys: np.ndarray, values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each wanted key, the least value that it has among `keys`, or `NEVER`.

    >>> least(np.array([7, 3, 7]), np.array([5, 1, 2]), np.array([7, 3])).tolist()
    [2, 1]
    """
    if not len(keys):
        return np.full(len(wanted), NEVER)
    order = np.lexsort((values, keys))
    at = order[np.minimum(keys[order].searchsorted(wanted), len(keys) - 1)]
    return np.where(keys[at] == wanted, values[at], NEVER)
