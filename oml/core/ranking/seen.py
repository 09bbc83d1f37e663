"""Fingerprints of points, and a bounded memory of the fingerprints that have been seen."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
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
        self._filters = [np.zeros(first, np.uint8)]

    def add(self, prints: Prints) -> NDArray[np.bool_]:
        """Remember the fingerprints, and say which are new."""
        hashes = scrambled(prints + np.arange(4, dtype=np.uint64)[:, None])
        masks, new = (1 << (hashes & 7)).astype(np.uint8), first_sightings(prints)
        known = []
        for bits in self._filters:
            cells = ((hashes >> 3) % len(bits)).astype(np.intp)
            known.append(np.logical_and.reduce(bits[cells] & masks))
        np.bitwise_or.at(bits, cells, masks)
        self._count += int((new & ~known[-1]).sum())
        if self._count >= len(bits):
            self._count = 0
            self._filters.append(np.zeros(min(4 * len(bits), self._most // 2), np.uint8))
            while sum(map(len, self._filters)) > self._most:
                del self._filters[0]
        return new & ~np.any(known, axis=0)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        bits, ends = np.concatenate(self._filters), np.cumsum([len(f) for f in self._filters])
        return {"most": self._most, "count": self._count, "bits": bits, "ends": ends}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The memory that gave this state."""
        seen = cls(state["most"])
        seen._count = state["count"]
        seen._filters = [bits.copy() for bits in np.split(state["bits"], state["ends"][:-1])]
        return seen


@lru_cache(maxsize=8)
def _multipliers(dim: int) -> Prints:
    return scrambled(np.arange(dim)) | np.uint64(1)
