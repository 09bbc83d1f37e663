"""Where each key stands in an array of keys: a hash table with linear probing."""

import numpy as np

from oml.core.native.jit import OPTIONS, cached_jit
from oml.core.prints import Prints

_SPREAD = np.uint64(0x9E3779B97F4A7C15)


@cached_jit(**OPTIONS)
def _probe(
    slots: np.ndarray, keys: Prints, wanted: Prints, places: np.ndarray, enters: bool
) -> None:
    """Set `places` to where the wanted are. One that is not there keeps its own, and may enter."""
    mask = np.uint64(len(slots) - 1)
    for j in range(len(wanted)):
        slot = wanted[j] * _SPREAD >> np.uint64(32) & mask
        while slots[slot] >= 0 and keys[slots[slot]] != wanted[j]:
            slot = slot + np.uint64(1) & mask
        if slots[slot] >= 0:
            places[j] = slots[slot]
        elif enters:
            slots[slot] = places[j]


class Slots:
    """It holds places alone, so each call is given the `keys`. It takes at least `count`."""

    def __init__(self, count: int) -> None:
        self._slots = np.full(1 << (3 * count // 2).bit_length(), -1, np.int32)
        self.room = 2 * len(self._slots) // 3

    def find(self, keys: Prints, wanted: Prints) -> np.ndarray:
        """The place of each, or −1."""
        _probe(self._slots, keys, wanted, places := np.full(len(wanted), -1), False)
        return places

    def enter(self, keys: Prints, places: np.ndarray) -> np.ndarray:
        """Gives the place at which each of these keys was first entered."""
        _probe(self._slots, keys, keys[places], places := places.astype(np.intp), True)
        return places


def distinct(keys: Prints) -> tuple[np.ndarray, np.ndarray]:
    """Where each different key first stands, and which of those each entry has.

    >>> distinct(np.array([7, 3, 7], np.uint64))
    (array([0, 1]), array([0, 1, 0]))
    """
    places = np.arange(len(keys))
    firsts = Slots(2 * len(keys)).enter(keys, places)
    first = np.flatnonzero(firsts == places)
    places[first] = np.arange(len(first))
    return first, places[firsts]
