"""What the cells of a table in text stand for: numbers, true or false, categories or vectors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Literal
from unicodedata import normalize

from oml.events import values
from oml.records.values import MISSING, NO_NUMBER, Category
from oml.sources.files.numbers import readings

Kind = Literal["number", "flag", "text"]

FLAGS = {"true": True, "false": False}
NO_TEXT = Category("")
"""A gap in a feature that holds text. None would keep the column's place for a number."""

_OBJECT = re.compile(r'\s*\{\s*"[^"]*"\s*:')
_SETTLING_CELLS = 200
_JUDGED_CELLS = 2000
_STRAY_WORDS, _STRAY_SHARE = 2, 0.05


class FeatureKind:
    """Tells from its first cells what a named feature holds.

    Among numbers, words are strays if they are rare or of few spellings, as `unknown` would be.
    Otherwise the numbers are names too, as those of tickets are.
    """

    def __init__(self) -> None:
        self._numbers = self._flags = 0
        self._words: Counter[str] = Counter()

    @property
    def settled(self) -> bool:
        return self._numbers + self._flags + self._words.total() >= _SETTLING_CELLS

    def see(self, cells: Sequence[str]) -> None:
        for cell, count in Counter(cell.strip().lower() for cell in cells[:_JUDGED_CELLS]).items():
            if cell in NO_NUMBER:
                continue
            if cell in FLAGS:
                self._flags += count
            elif readings(cell):
                self._numbers += count
            else:
                self._words[cell] += count

    @property
    def kind(self) -> Kind:
        words = self._words.total()
        if self._flags > self._numbers:
            return "text" if words or self._numbers else "flag"
        words += self._flags
        many = self._has_many_words and words > _STRAY_SHARE * (words + self._numbers)
        return "text" if many or words > self._numbers else "number"

    def read(self, cells: list[str]) -> list[Any]:
        """A column of words. One with few may yet turn to numbers, so it is not declared text."""
        known: dict[str, Any] = {}
        is_flag, declared = self.kind == "flag", Category if self._has_many_words else str
        for cell in set(cells):
            text = normalize("NFC", cell.strip())
            if text.lower() not in (NO_NUMBER if is_flag else MISSING):
                known[cell] = FLAGS.get(text.lower(), text) if is_flag else declared(text)
        gap = None if is_flag else NO_TEXT
        return [known.get(cell, gap) for cell in cells]

    @property
    def _has_many_words(self) -> bool:
        return len(self._words) > _STRAY_WORDS


def unless_missing(cells: Iterable[str]) -> list[Any]:
    return [None if text.lower() in MISSING else text for text in map(str.strip, cells)]


def kind_of(cell: str) -> str | None:
    """What one cell looks like. None if it is missing."""
    text = cell.strip().lower()
    if text in NO_NUMBER:
        return None
    if readings(text):
        return "number"
    return "flag" if text in FLAGS else "list" if text[0] in "[{(" else "text"


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Whole numbers that rise. Rows may have been taken out."""
    if len(cells) < 2 or not all(re.fullmatch(r"\s*\d{1,18}\s*", cell) for cell in cells):
        return False
    return all(above < below for above, below in pairwise(map(int, cells)))


def holds_objects(cells: Iterable[str]) -> bool:
    return any(map(_OBJECT.match, cells))


def holds_vectors(cells: Iterable[str]) -> bool:
    """Whether most of the cells do. An accountant's `(5)` is a number."""
    texts = list(filter(None, unless_missing(cells)))
    vectors = [values.holds_vector(t) and t[-1] in "]})" and not readings(t) for t in texts]
    return 2 * sum(vectors) > len(texts)
