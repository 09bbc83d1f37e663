"""Fingerprints of points, and a bounded memory of the pairs that have been learned."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
from oml.core.ranking.saved import Saved

Prints = NDArray[np.uint64]
_BITS_PER_PAIR = 8


def scrambled(numbers: np.ndarray) -> Prints:
    """Each 64-bit number hashed, as the SplitMix64 generator does."""
    bits: np.ndarray = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31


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


class SeenPairs(Saved):
    """Two Bloom filters: the one that is filling, and the last that filled.

    A wider matrix can learn more pairs by heart, so more are remembered. Up to one new pair in ten
    is taken for an old one, which only costs a little evidence.
    """

    def __init__(self, dim: int) -> None:
        self.bits = np.zeros((2, self.max_bytes(dim) // 2), np.uint8)
        self.count = 0

    @staticmethod
    def max_bytes(dim: int) -> int:
        """The size of both filters."""
        return 2 * min(max(4 * dim * dim, 1 << 13), 1 << 18) * _BITS_PER_PAIR // 8

    def add(self, pairs: Prints) -> NDArray[np.bool_]:
        """Remember the pairs, and say which are new."""
        size = 8 * self.bits.shape[1]
        places = scrambled(pairs + np.arange(4, dtype=np.uint64)[:, None]) % size
        cells, masks = (places >> 3).astype(np.intp), (1 << (places & 7)).astype(np.uint8)
        known = np.logical_and.reduce(self.bits[:, cells] & masks, axis=1)
        np.bitwise_or.at(self.bits[0], cells, masks)
        first = first_sightings(pairs)
        self.count += int((first & ~known[0]).sum())
        if self.count * _BITS_PER_PAIR >= size:
            self.bits[1], self.count = self.bits[0], 0
            self.bits[0] = 0
        return first & ~known.any(axis=0)


@lru_cache(maxsize=8)
def _multipliers(dim: int) -> Prints:
    return scrambled(np.arange(dim)) | np.uint64(1)
