"""Item terms and pair memory as they are served, frozen. Reading them needs NumPy only."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from oml.core.prints import Prints, paired

FURTHEST = 3.0
"""All terms together multiply or divide a squared distance by at most e to this power."""
_PREFIX = "terms_"
_TABLES = {
    "item_keys": ("item_biases", "item_scales", "item_offsets"),
    "pair_keys": ("pair_values",),
    "query_prints": ("query_keys", "query_counts"),
}


@dataclass(frozen=True, slots=True, eq=False)
class Terms:
    """They turn a squared distance D into (D + floor)·e^−t − floor, where

        t = w₀·bias[item] + w₁·offset[item]·direction(query) + memory[query, item].

    Each table is sorted by its first column. An item's key is made from its id and its vector, so
    one whose vector has changed finds no terms.
    """

    centre: np.ndarray
    """A query's direction is that of R(query − centre)."""
    floor: np.ndarray
    """(1,)"""
    weights: np.ndarray
    """(2, 2): w for a new query, and for one that has been asked before."""
    item_keys: Prints
    item_biases: np.ndarray
    item_scales: np.ndarray
    item_offsets: np.ndarray
    """int8, in units of the item's scale. It has no columns while offsets have no weight."""
    pair_keys: Prints
    pair_values: np.ndarray
    query_prints: Prints
    query_keys: Prints
    """What the query's pairs are kept under: its id, or its print if it came without one."""
    query_counts: np.ndarray

    def moved(
        self, squares: np.ndarray, away: np.ndarray, query: Prints, query_id: int, items: Prints
    ) -> np.ndarray:
        """The scores of the items with these keys, for the query with this one print.

        `away` is R(query − centre).
        """
        known, at = _found(self.query_prints, query)
        key = np.array([query_id], np.uint64) if query_id else query
        if len(at) and (not query_id or self.query_keys[at[0]] == query[0]):
            key = self.query_keys[at]
        total, (bias, offset) = np.zeros(len(items)), self.weights[int(known[0])]
        if bias or offset:
            has, rows = _found(self.item_keys, items)
            terms = bias * self.item_biases[rows]
            if offset and (length := np.sqrt(away @ away)):
                direction = (away * (offset / length)).astype(np.float32)
                terms += self.item_scales[rows] * (self.item_offsets[rows] @ direction)
            total[has] = terms
        has, rows = _found(self.pair_keys, paired(key, items))
        total[has] += self.pair_values[rows]
        return squares + (squares + self.floor) * np.expm1(-total.clip(-FURTHEST, FURTHEST))

    def within(self, max_bytes: int) -> Self:
        """With the most useful rows that fit. The tables share the room equally."""
        worth = {
            "item_keys": np.abs(self.item_biases) + 64 * self.item_scales,
            "pair_keys": np.abs(self.pair_values),
            "query_prints": self.query_counts,
        }
        tables = [{name: getattr(self, name) for name in (key, *_TABLES[key])} for key in _TABLES]
        tables.sort(key=_nbytes)
        room = max_bytes - _nbytes(self.state()) + sum(map(_nbytes, tables))
        kept: dict[str, Any] = {}
        for left, table in zip((3, 2, 1), tables, strict=True):
            if _nbytes(table) > (share := max(room, 0) // left):
                best = np.argsort(-worth[next(iter(table))], kind="stable")
                rows = np.sort(best[: len(best) * share // _nbytes(table)])
                table = {name: column[rows] for name, column in table.items()}
            room, kept = room - _nbytes(table), kept | table
        return replace(self, **kept)

    def state(self) -> dict[str, np.ndarray]:
        """Its part of a metric's state."""
        return {_PREFIX + each.name: getattr(self, each.name) for each in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self | None:
        """The terms in a metric's state, if it has any."""
        if f"{_PREFIX}weights" not in state:
            return None
        return cls(*(state[_PREFIX + each.name] for each in fields(cls)))


def _found(keys: Prints, wanted: Prints) -> tuple[np.ndarray, np.ndarray]:
    """Which of the wanted are among the sorted keys, and where those are."""
    at = keys.searchsorted(wanted)
    has = keys.take(at, mode="clip") == wanted if len(keys) else np.zeros(len(wanted), bool)
    return has, at[has]


def _nbytes(arrays: Mapping[str, np.ndarray]) -> int:
    return sum(array.nbytes for array in arrays.values())
