"""Counting a text column's values in bounded memory, to tell categories from ids and free text."""

from collections import Counter
from dataclasses import dataclass, field

LONGEST = 100
"""A longer value is never a category."""
_MOST_COUNTED = 256
_FEWEST_JUDGED = 50  # values; with fewer, a few dozen categories would look like ids
_MOSTLY_NEW = 0.8


@dataclass
class Tally:
    values: int = 0
    known: int = 0
    """How many of the values were categories that have a feature."""
    others: Counter[str] = field(default_factory=Counter)
    new: int = 0
    """How many were not among `others` when they came."""

    def add(self, value: str) -> bool:
        """Count a value that has no feature, and say whether it is now common enough for one.

        That takes a second sighting at first and 1% of the values later, so that rare categories
        do not use up the room; but no more than 30, so that a late one gets in.
        """
        self.values += 1
        if len(value) > LONGEST or value not in self.others:
            self.new += 1
        if len(value) > LONGEST:
            return False
        if len(self.others) >= _MOST_COUNTED and value not in self.others:
            self.others -= Counter(self.others.keys())  # as Misra and Gries find common values
        self.others[value] += 1
        return self.others[value] >= min(max(self.values / 100, 2), 30)

    def add_known(self) -> None:
        self.values += 1
        self.known += 1

    @property
    def is_hopeless(self) -> bool:
        """Whether nearly every value is new, or there are very many and few of them are common."""
        if self.new > _MOST_COUNTED:
            return 4 * self.known < self.values
        return self.values >= _FEWEST_JUDGED and self.new > _MOSTLY_NEW * self.values
