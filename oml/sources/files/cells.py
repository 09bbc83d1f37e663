"""What the cells of a table in text stand for: numbers, true or false, categories or vectors."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal
from unicodedata import normalize

import numpy as np

from oml.events import values
from oml.events.faults import Reject
from oml.events.table import Column
from oml.records.values import Category
from oml.sources.files.numbers import readings

Kind = Literal["number", "flag", "text"]

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"])
NO_NUMBER = MISSING | {"none", "-", "."}
"""In a column of text, these three may be categories."""
FLAGS = {"true": True, "false": False}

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
        many = len(self._words) > _STRAY_WORDS and words > _STRAY_SHARE * (words + self._numbers)
        return "text" if many or words > self._numbers else "number"


def category(cell: str) -> str | None:
    text = normalize("NFC", cell.strip())
    return None if text.lower() in MISSING else Category(text)


def flag(cell: str) -> bool | str | None:
    text = cell.strip()
    return None if text.lower() in NO_NUMBER else FLAGS.get(text.lower(), text)


def verbatim(cells: Iterable[str]) -> list[Any]:
    return [cell.strip() or None for cell in cells]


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


def vectors(cells: Sequence[str]) -> Column:
    """One array if all are plain lists of one length. What is no vector is left as text."""
    texts = [cell.strip() for cell in cells]
    if all(len(text) > 2 and text[0] + text[-1] in ("[]", "{}", "()") for text in texts):
        inner = [text[1:-1].replace("\n", " ") for text in texts]
        if all(map(str.strip, inner)):
            with suppress(ValueError):
                return load_numbers(inner, "," if "," in inner[0] else None)
    return list(map(_vector, texts))


def _vector(text: str) -> Any:
    with suppress(Reject):
        if isinstance(point := values.point(text, "", np.dtype("<f4")), list):
            return point
    return None if text.lower() in MISSING else text


def load_numbers(lines: list[str], delimiter: str | None, places: Any = None) -> np.ndarray:
    """Raises `ValueError` unless all are finite numbers, written as Python would read them."""
    found = np.loadtxt(lines, delimiter=delimiter, usecols=places, comments=None, ndmin=2)
    if len(found) < len(lines) or not np.isfinite(found).all():
        raise ValueError("blank or not finite")
    return found
