"""Deciding, from the cells that no feature stands for, when an encoding should change."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from oml.records import changes
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit
from oml.records.tally import EventValues, Tally
from oml.records.values import Code, is_unicode, real_number

MOST_CATEGORIES = 64
"""In one column. Further ones count as unseen."""
MOST_ADDED = 256
"""The most features that join a model after its first event, categories included."""
_WATCHED, _GLANCE = 1024, 17  # a left-out column is looked at in so many events, then in one of 17

Cells = dict[str, list[Any]]
"""One event's cells that no feature stands for, by column."""


@dataclass
class Watch:
    """Events are numbered from 1, and only valid ones have a number."""

    limit: int
    """The most features that there may be."""
    chosen: tuple[str, ...] = ()
    """The columns that the user has named. They are never left out."""
    tallies: dict[str, Tally] = field(default_factory=dict)

    def opened(self, encoding: Encoding, cells: Cells) -> Encoding:
        """With an event's new columns, and its values for those that were empty."""
        for name in filter(encoding.is_open, cells):
            encoding = changes.with_column(encoding, name, cells[name], chosen=name in self.chosen)
            if max(encoding.dim, len(encoding.known) - MOST_ADDED) > self.limit:
                text = f"would add the feature {name!r:.80}, but the limit is {self.limit}"
                raise Misfit("too_wide", name, text)
        return encoding

    def count(self, encoding: Encoding, cells: Cells, event: int) -> dict[str, EventValues]:
        """Count an event's cells, and return what was seen in each column that was looked at."""
        seen = {}
        for name, some in cells.items():
            # Such a column has a novel cell in every event, which would be slow for ever.
            is_glance = event > _WATCHED and name in encoding.left_out
            if is_glance and event % _GLANCE:
                continue
            is_first = name not in self.tallies and not encoding.categories.get(name)
            tally = self._tally(encoding, name, event)
            tally.declared |= is_first and all(isinstance(cell, Code) for cell in some)
            seen[name] = EventValues.of(some, name, name in self.chosen)
            tally.add(event, seen[name], _GLANCE if is_glance else 1)
        return seen

    def revised(self, encoding: Encoding, seen: dict[str, EventValues]) -> Encoding:
        """The encoding that the tallies call for, after an event that has been counted."""
        for name, values in seen.items():
            tally, is_out = self.tallies[name], name in encoding.left_out
            may_be_numbers = values.number is not None and encoding.dim < self.limit
            if may_be_numbers and tally.looks_like_numbers(surely=values.typed and not is_out):
                encoding = changes.with_numbers(encoding, name, values.number)
            elif is_out:
                if not tally.looks_like_ids(did=True):
                    encoding = changes.with_text(encoding, name)
            elif name not in self.chosen and tally.looks_like_ids(did=False):
                encoding = replace(encoding, left_out=(*encoding.left_out, name))
            else:
                for value in filter(tally.is_common, values.texts):
                    known = len(encoding.categories[name])
                    if known < MOST_CATEGORIES and encoding.dim < self.limit and is_unicode(value):
                        encoding = changes.with_category(encoding, name, value)
        return encoding

    def turns_to_text(self, encoding: Encoding, misfit: Misfit, valid: int) -> bool:
        """Count a word that was refused among numbers, in case the numbers were the accident."""
        if misfit.word is None:
            return False
        tally = self._tally(encoding, misfit.column, valid + 1)
        tally.add(valid, EventValues.of([misfit.word], misfit.column, chosen=False))
        return tally.looks_like_categories(valid)

    def copy(self) -> Self:
        tallies = {name: replace(t, others=t.others.copy()) for name, t in self.tallies.items()}
        return type(self)(self.limit, self.chosen, tallies)

    def _tally(self, encoding: Encoding, name: str, event: int) -> Tally:
        """A new one starts from what the encoding, which may be an earlier model's, implies."""
        if name not in self.tallies:
            known = encoding.categories.get(name, {})
            was_text = name in encoding.left_out and name not in encoding.times
            words = MOST_CATEGORIES if was_text else len(known)
            coded = any(real_number(value) is not None for value in known)
            self.tallies[name] = Tally(event - 1, words=words, declared=coded)
        return self.tallies[name]
