"""Counting, in bounded memory, the values of a column that no feature stands for."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from oml.records.values import Category, category_of, is_time, real_number

LONGEST = 100
"""A longer value is never a category."""
_MOST_COUNTED = 256
_RECENT = 1000  # events
_FEWEST_JUDGED = 50  # events; with fewer, a few dozen categories would look like ids
_MOSTLY_NEW, _MOSTLY_OLD = 0.8, 0.5
_STRAYS = 2  # so few different words, such as "unknown", do not make a column text


class EventValues(NamedTuple):
    """What one event has in one column. A value counts once: points are alike for a reason."""

    texts: dict[str, bool]
    """Each value that is no time, and whether it is a number."""
    number: float | None
    """One of those numbers."""
    typed: bool
    """Whether one came as a number, and not in quotes."""
    declared: bool
    has_time: bool

    @classmethod
    def of(cls, cells: list[Any], column: str, chosen: bool) -> Self:
        """In a `chosen` column, a time is a value like any other."""
        texts, number, typed, declared, has_time = {}, None, False, False, False
        for cell in cells:
            if not chosen and is_time(cell, column):
                has_time = True
                continue
            found = real_number(cell)
            texts[category_of(cell) or ""] = found is not None
            declared |= isinstance(cell, Category)
            if found is not None:
                number, typed = found, typed or not isinstance(cell, str)
        return cls(texts, number, typed, declared, has_time)


@dataclass
class Tally:
    last: int
    """The number of the last event that was counted."""
    events: float = 0.0
    """Recent ones, with or without such a value."""
    new: float = 0.0
    """How many of those brought a value that was not among `others`."""
    words: int = 0
    numbers: int = 0
    """How many different ones there have been of each, as far as `others` could tell."""
    declared: bool = False
    """Whether a value has been declared a category."""
    others: Counter[str] = field(default_factory=Counter)

    def add(self, event: int, seen: EventValues, weight: int = 1) -> None:
        """Count the values of an event that stands for `weight` events. A time is always new."""
        is_new, self.declared = seen.has_time, self.declared or seen.declared
        for value, is_number in seen.texts.items():
            if value not in self.others:
                is_new = True
                self.numbers, self.words = self.numbers + is_number, self.words + (not is_number)
                if len(value) > LONGEST:
                    continue
                if len(self.others) >= _MOST_COUNTED:
                    self.others -= Counter(self.others.keys())  # as Misra and Gries do
            self.others[value] += 1
        self.events, self.new = self.events + event - self.last, self.new + weight * is_new
        self.last = event
        if self.events > _RECENT:
            self.events, self.new = _RECENT, self.new * _RECENT / self.events

    def is_common(self, value: str) -> bool:
        """Whether it earns a feature.

        That takes a second sighting at first and 1% of the events later, so that rare categories
        do not use up the room; but never more than 30, so that a late one gets in.
        """
        return self.others[value] >= min(max(self.last / 100, 2), 30)

    def looks_like_ids(self, did: bool) -> bool:
        """Whether nearly every value is new. If they `did` look so, most must now be repeats."""
        if self.events < _FEWEST_JUDGED:
            return did
        return self.new > (_MOSTLY_OLD if did else _MOSTLY_NEW) * self.events

    def looks_like_numbers(self, surely: bool) -> bool:
        """`surely`, if a number has just come that nothing casts doubt on."""
        if self.declared:
            return False
        if self.words <= _STRAYS:
            return surely or self.numbers > _STRAYS
        return self.numbers > 20 * self.words

    def looks_like_categories(self, valid: int) -> bool:
        """For words that were refused among numbers: several recur, and outnumber the rest."""
        return self.words > _STRAYS and self.others.total() > max(valid, 2 * self.words)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"others": [*self.others.items()]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        tally = cls(**state)
        tally.others = Counter(dict(state["others"]))
        return tally
