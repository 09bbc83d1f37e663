"""Fingerprints of points, and a bounded memory of the fingerprints that have been seen."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
from oml.core.native.jit import OPTIONS, cached_jit
from oml.core.prints import Prints, scrambled

_FIRST_BYTES = 2048


def fingerprints(points: Floats) -> Prints:
    """A hash of each point, in whole numbers so that it is exact. Added zeros do not change it."""
    bits = np.ascontiguousarray(points).view(np.uint64)
    folded = bits >> 32  # round numbers differ only in their high bits
    folded ^= bits
    return scrambled(np.einsum("...j,j->...", folded, _multipliers(points.shape[-1])))


def first_sightings(prints: Prints) -> NDArray[np.bool_]:
    """Which entries equal no earlier one."""
    first = np.zeros(len(prints), bool)
    first[np.unique(prints, return_index=True)[1]] = True
    return first


class Seen:
    """Bloom filters with a byte for each entry. When one is full, a larger one takes over.

    The oldest are dropped to stay within `most` bytes. Up to one new entry in ten is taken for an
    old one, which only costs a little evidence.
    """

    def __init__(self, most: int, first: int = _FIRST_BYTES) -> None:
        self._most, self._count = most, 0
        self._bits, self._ends = np.zeros(first, np.uint8), np.array([first])  # filter after filter

    def add(self, prints: Prints) -> NDArray[np.bool_]:
        """Remember the fingerprints, and say which are new."""
        hashes = scrambled(prints + np.arange(4, dtype=np.uint64)[:, None])
        self._count += _add(self._bits, self._ends, hashes, new := np.empty(len(prints), bool))
        latest = self._ends[-1] - (self._ends[-2] if len(self._ends) > 1 else 0)
        if self._count >= latest:
            size = min(4 * latest, self._most // 2)
            edges = np.concatenate([[0], self._ends, [len(self._bits) + size]])
            start = edges[edges.searchsorted(edges[-1] - self._most)]
            self._bits, self._count = np.pad(self._bits[start:], (0, size)), 0
            self._ends = edges[edges > start] - start
        return new

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        bits, ends = self._bits.copy(), self._ends.copy()
        return {"most": self._most, "count": self._count, "bits": bits, "ends": ends}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The memory that gave this state."""
        seen = cls(state["most"])
        seen._count = state["count"]
        seen._bits, seen._ends = np.array(state["bits"]), np.array(state["ends"])
        return seen


@cached_jit(**OPTIONS)
def _add(bits: np.ndarray, ends: np.ndarray, hashes: Prints, new: np.ndarray) -> int:
    """Look for each column of hashes in every filter. Gives how many the last one has gained."""
    gained = 0
    for entry in range(len(new)):
        new[entry], start = True, 0
        for end in ends:
            is_known = True
            for way in range(len(hashes)):
                each = hashes[way, entry]
                cell = start + np.int64((each >> np.uint64(3)) % np.uint64(end - start))
                mask = 1 << np.int64(each & np.uint64(7))
                is_known &= bits[cell] & mask != 0
                if end == len(bits):
                    bits[cell] |= mask
                elif not is_known:
                    break
            new[entry], start = new[entry] and not is_known, end
        gained += not is_known
    return gained


@lru_cache(maxsize=8)
def _multipliers(dim: int) -> Prints:
    return scrambled(np.arange(dim)) | np.uint64(1)
