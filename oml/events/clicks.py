"""What `clicked` means. Logs write positions from 0 or from 1, ids, or a 0 or 1 for each result.

The decoder notes every reading that a page allows, which depends on that page alone. `Clicks` then
picks one, by `--clicked-as` or by what the pages before it have shown.
"""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oml.core.ids import id_codes
from oml.core.kinds import CLICKS
from oml.errors import InputError
from oml.events import values
from oml.events.batch import Batch
from oml.events.columns import are_ids, each_distinct, numbers
from oml.events.faults import Fault, Reject
from oml.events.groups import factorize, starts_of

POSITIONS, IDS, MASK, FROM_1 = 1, 2, 4, 8
"""The readings, as bits. Of several that a page allows, the lowest is taken."""
_NUMBERS = 16
"""No reading: `clicked` holds only numbers."""
_SETTLED = 32
"""No reading is needed: the page has its clicks in `chosen`."""
_NAMED = {"positions": POSITIONS, "ids": IDS, "mask": MASK, "positions-from-1": FROM_1}
_ANY = POSITIONS | IDS | MASK
"""Those that pages can show for themselves. A log from 1 only ever looks odd."""
_NO_WORD = re.compile(r"(?i)[\s\d.e+-]+|\s*[+-]?inf(inity)?\s*|t|f|true|false")
_MOST_GUESSES = 20
_MOST_DOUBT, _PAST_THE_END = 16, 4
"""Where the first result is clicked at least as often as the second, sixteen clicks on the second
come before any on the first in one log of 65,000. A click just past the end counts as four."""


class UnclearClicks(InputError):
    """Pages may have been read wrongly, so what was learned from them must not be saved."""


def with_readings(pages: Batch, cells: list[Any], counts: np.ndarray) -> Batch:
    """`cells` are the elements of `clicked`, page after page, and `counts` says how many."""
    owners, shown = np.arange(len(pages)).repeat(counts), pages.counts
    number, is_flag, ids = _elements(cells)
    first, size = pages.starts[owners], shown[owners]
    is_position = ~is_flag & (number == np.floor(number))
    whole = np.where(is_position, number.clip(-1, size + 1), -1).astype(np.int64)
    place = np.arange(len(cells)) - starts_of(counts)[owners]
    is_bit = ((number == 0) | (number == 1)) & (counts == shown)[owners]
    by_id = _find(pages, ids, owners)
    readings, marks = np.zeros(len(pages), np.uint8), np.zeros(len(pages.others), np.uint8)
    for reading, fits, result, is_click in (
        (POSITIONS, (whole >= 0) & (whole < size), first + whole, True),
        (FROM_1, (whole >= 1) & (whole <= size), first + whole - 1, True),
        (IDS, (by_id >= 0) & ~is_flag, by_id, True),
        (MASK, is_bit, first + place, number == 1),
        (_NUMBERS, ~is_flag & ~np.isnan(number), first, False),
    ):
        readings[np.bincount(owners[~fits], minlength=len(pages)) == 0] |= reading
        marks[result[fits & is_click]] |= reading
    return replace(pages, readings=readings, marks=marks)


def as_positions(pages: Batch) -> Batch:
    """For pages that oml wrote, whatever the other pages of their stream mean by `clicked`."""
    pages = Clicks().settle(pages, "positions")
    return replace(
        pages, readings=np.full(len(pages), _SETTLED, np.uint8), marks=pages.column("marks")
    )


def _elements(cells: list[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each as a number, whether it was true or false, and the code that it has as an id."""
    types, no_flags = set(map(type, cells)), np.zeros(len(cells), bool)
    if types == {int} and not np.isnan(found := numbers(cells)).any():
        codes, distinct = factorize(cells)
        return found, no_flags, id_codes(distinct)[codes]
    if types == {str} and are_ids(cells) and not any(map(_NO_WORD.fullmatch, cells)):
        return np.full(len(cells), np.nan), no_flags, id_codes(cells)
    read, codes = each_distinct(_click, {}, cells)
    number, is_flag, names = zip(*read, strict=True) if read else ((), (), ())
    return np.array(number)[codes], np.array(is_flag, bool)[codes], id_codes(names)[codes]


def _click(cell: Any) -> tuple[float, bool, str]:
    """An element as a number, whether it was true or false, and as an id."""
    word = str(cell).lower() if isinstance(cell, bool | str) else ""
    if word in ("true", "false", "t", "f"):
        return float(word[0] == "t"), True, ""
    number, name = math.nan, ""
    with suppress(Reject):
        number = values.number(cell, "")
    with suppress(Reject):
        name = values.id_of(cell, "")
    return number, False, name


def _find(pages: Batch, ids: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Where among all the results each id first is on its own page, or −1."""
    if pages.others.id is None or not np.isin(pages.others.id, np.unique(ids)).any():
        return np.full(len(ids), -1)
    shown, sought = pages.others.id + pages.owners.astype(np.uint64), ids + owners.astype(np.uint64)
    order = shown.argsort(kind="stable")
    at = order[shown[order].searchsorted(sought).clip(max=len(shown) - 1)]
    return np.where(shown[at] == sought, at, -1)


@dataclass
class Clicks:
    """What a stream's pages have shown so far. It depends on their order, and on nothing else."""

    possible: int = _ANY
    """The readings that the pages allow, but for those that contradict the ones before them."""
    guesses: int = 0
    """Pages that were read as positions, though another reading was possible and differed."""
    from_0: bool = False
    """Whether position 0 has been clicked."""
    doubt: int = 0
    """Until then, the evidence that positions count from 1."""
    seconds: int = 0
    """Until then, the pages with a click on position 1."""
    laters: int = 0
    """And those with clicks only further down."""

    def settle(self, batch: Batch, clicked_as: str | None) -> Batch:
        """The batch with its clicks in `chosen`. Raises `UnclearClicks` to ask the user."""
        if batch.readings is None or batch.marks is None:
            return batch
        at = np.flatnonzero((batch.kind == CLICKS) & (batch.readings != _SETTLED))
        pages, reading = (
            batch[at] if len(at) < len(batch) else batch,
            np.zeros(len(batch), np.uint8),
        )
        allowed = pages.column("readings")
        reading[at] = allowed & _NAMED[clicked_as] if clicked_as else self._infer(pages)
        chosen = batch.column("chosen") | (batch.marks & reading.repeat(batch.counts) > 0)
        faults = {
            page: _fault(batch.readings[page], size, clicked_as)
            for page, size in zip(
                *(each[reading[at] == 0].tolist() for each in (at, pages.counts)), strict=True
            )
        }
        return replace(batch, chosen=chosen, readings=None, marks=None).rejected(faults)

    def finish(self) -> None:
        """The stream has ended, so no further page will settle anything."""
        if self.guesses:
            raise self._ambiguous(self.possible)

    def _infer(self, pages: Batch) -> np.ndarray:
        allowed, marks, shown = pages.column("readings"), pages.column("marks"), pages.counts
        has_clicks = _any(pages, marks > 0) | (allowed & _ANY != _ANY)
        # As positions, three or more zeros and ones would repeat, as those of few logs do.
        is_mask = has_clicks & (allowed & MASK > 0) & (shown >= 3)
        evidence = np.where(is_mask, MASK, np.where(shown > 1, allowed & _ANY, _ANY)).astype(
            np.uint8
        )
        possible, start = np.full(len(pages), self.possible, np.uint8), 0
        while (narrows := ~np.isin(evidence[start:] & self.possible, (0, self.possible))).any():
            start += int(narrows.argmax())
            possible[start:] = self.possible = self.possible & int(evidence[start])
        usable = np.where(is_mask & (shown > 3), MASK, allowed & possible)
        usable = np.where(
            (usable == 0) & ((shown > 1) | (allowed & _NUMBERS == 0)), allowed & _ANY, usable
        )
        reading = usable & -usable
        if self.guesses or (possible != POSITIONS).any():
            own = marks & usable.repeat(shown)
            differs = _any(pages, (own > 0) & (own != usable.repeat(shown))) & (shown > 1)
            self._count_guesses(differs & (reading == POSITIONS), possible)
        if not self.from_0:
            counted = has_clicks & (reading <= POSITIONS) & (possible & POSITIONS > 0)
            self._count_doubt(allowed[counted], marks[pages.starts[:-1][counted]])
        return reading

    def _count_guesses(self, guessed: np.ndarray, possible: np.ndarray) -> None:
        counts = self.guesses + (guessed & (possible != POSITIONS)).cumsum()
        if ((counts >= _MOST_GUESSES) | ((counts > 0) & (possible & POSITIONS == 0))).any():
            raise self._ambiguous(self.possible)
        self.guesses = int(counts[-1]) if len(counts) and self.possible != POSITIONS else 0

    def _count_doubt(self, allowed: np.ndarray, first_marks: np.ndarray) -> None:
        zeros = np.flatnonzero((allowed & POSITIONS > 0) & (first_marks & POSITIONS > 0))
        before = slice(zeros[0] if len(zeros) else None)
        could = allowed[before] & FROM_1 > 0
        is_second = could & (first_marks[before] & FROM_1 > 0)
        self.seconds += int(is_second.sum())
        self.laters += int((could & ~is_second).sum())
        self.doubt += int(
            is_second.sum() + _PAST_THE_END * (could & (allowed[before] & POSITIONS == 0)).sum()
        )
        if self.doubt >= _MOST_DOUBT and self.seconds and self.laters:
            raise UnclearClicks(
                "The positions in `clicked` seem to count from 1: position 1 is clicked often, and "
                "position 0 never. Give --clicked-as positions-from-1, or --clicked-as positions "
                f"if they do count from 0. {_UNSAVED}"
            )
        self.from_0 = len(zeros) > 0

    @staticmethod
    def _ambiguous(possible: int) -> UnclearClicks:
        other, said = ("ids", "ids") if possible & IDS else ("mask", "a 0 or 1 for each result")
        return UnclearClicks(
            f"The whole numbers in `clicked` could be positions or {said}. Give --clicked-as "
            f"positions, positions-from-1 or {other}. {_UNSAVED}"
        )


_UNSAVED = "What was read since the last snapshot is not saved, and will be read again."


def _any(pages: Batch, flags: np.ndarray) -> np.ndarray:
    """Which pages have a result that is flagged."""
    return np.diff(starts_of(flags)[pages.starts]) > 0


def _fault(allowed: int, shown: int, clicked_as: str | None) -> Fault:
    if clicked_as == "mask":
        return Fault("wrong_length", f"clicked is not a 0 or 1 for each of the {shown} results")
    if clicked_as == "ids" or not (clicked_as or allowed & _NUMBERS):
        return Fault(
            "out_of_range", "clicked holds something that is neither a position nor in shown"
        )
    first = int(clicked_as == "positions-from-1")
    detail = f"clicked holds something other than the positions {first} to {shown - 1 + first}"
    if allowed & FROM_1 and not clicked_as:
        detail += "; if they count from 1, give --clicked-as positions-from-1"
    return Fault("out_of_range", detail)
