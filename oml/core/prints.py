"""Hashes by which a vector, or a pair of things, is known again. Stored states hold them."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Prints = NDArray[np.uint64]


def scrambled(numbers: np.ndarray) -> Prints:
    """Each 64-bit number hashed, as the SplitMix64 generator does."""
    bits: np.ndarray = numbers.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31


def paired(first: Prints, second: Prints) -> Prints:
    """A hash of two hashes, in this order."""
    return first * np.uint64(0xD1342543DE82EF95) + second


def vector_prints(points: np.ndarray) -> Prints:
    """A hash of each row's values as float32, in the 53 bits that a float64 holds exactly.

    Added zeros do not change it.
    """
    bits = np.add(points, np.float32(0), dtype=np.float32).view(np.uint32)  # −0 becomes 0
    return print_of(np.einsum("ij,j->i", bits, multipliers(points.shape[1]), dtype=np.uint64))


def print_of(sums: Prints) -> Prints:
    """The last step of `vector_prints`, from each row's bits times the `multipliers`."""
    return scrambled(sums) >> np.uint64(11)


@lru_cache(maxsize=8)
def multipliers(dim: int) -> NDArray[np.uint32]:
    return (scrambled(np.arange(dim)) >> 32 | 1).astype(np.uint32)


ZERO_PRINT = vector_prints(np.zeros((1, 1)))[0]
"""That of a vector of zeros, of any width."""
