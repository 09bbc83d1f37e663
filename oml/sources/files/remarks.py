"""What is worth saying about a table's classes, keys, categories and row numbers."""

import re
from collections import Counter, defaultdict
from typing import Any
from unicodedata import normalize

import numpy as np

from oml.config.events import POINTS
from oml.events import values
from oml.events.names import quote, some
from oml.events.table import Table
from oml.records.values import looks_continuous, mostly_different
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows

_COMPARED = 1000
_MOST_WARNINGS = 10
_FIRST_ROWS, _FEWEST_COUNTED = 20, 5
_QUANTITY = re.compile(r"[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*( ?[%$€£¥]| [^\d\s]{1,5}|[kmc]?[gm])")


class Remarks:
    """Follows the first rows, and the first different labels, keys and categories."""

    def __init__(self, reading: FileReading) -> None:
        self._reading = reading
        self._counts: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._has_begun = False

    def add(self, rows: FileRows) -> None:
        if not (table := rows.table):
            return
        roles = table.layout.roles
        if not self._has_begun and table.layout.spread:
            self._has_begun = True
            self._check_features(table)
        for role in ("label", "key", *(POINTS if table.layout.features else ())):
            for name, *_ in roles.get(role, ()):
                column = table.columns[name]
                if isinstance(column, list) and len(self._spellings[name]) < _COMPARED:
                    self._add_column(role, name, column)
                    if role == "label":
                        self._check_labels(name)

    def _check_labels(self, name: str) -> None:
        remedy = (
            "Put its values into a few classes, or give pairs of rows, with the difference of "
            "their values as d."
        )
        if looks_continuous(self._counts):
            raise self._reading.error(f"has measurements in {quote(name)}, not classes. {remedy}")
        if mostly_different(self._counts):
            self._reading.warn(f"each number in {quote(name)} is taken for a class. {remedy}")

    def _check_features(self, table: Table) -> None:
        texts = []
        for name, *_ in table.layout.roles["x"]:
            column = table.columns[name]
            if isinstance(column, np.ndarray):
                if "label" in table.layout.roles and _counts(column[:_FIRST_ROWS]):
                    self._reading.warn(
                        f"column {quote(name)} is a feature, but looks like row numbers; "
                        "--ignore-columns leaves it out"
                    )
            elif words := [cell for cell in column if isinstance(cell, str) and cell][:_FIRST_ROWS]:
                texts.append(name)
                if all(map(_QUANTITY.fullmatch, words)):
                    self._reading.warn(
                        f"column {quote(name)} holds text such as {quote(words[0])}; "
                        "to have it read as numbers, take out the unit"
                    )
        if texts:
            self._reading.note(f"read as categories: {some(texts, 40)}")

    def _add_column(self, role: str, name: str, column: list[Any]) -> None:
        wanted = (str, int, float) if role == "label" else str
        for cell, count in Counter(cell for cell in column if isinstance(cell, wanted)).items():
            if len(self._spellings[name]) < _COMPARED and (text := values.label(cell)) is not None:
                self._check_spelling(role, name, text if role == "label" else str(cell))
                if role == "label":
                    self._counts[text] += count

    def _check_spelling(self, role: str, name: str, text: str) -> None:
        """`a` and `A` can be two classes, so what looks alike is pointed out, and not merged."""
        plain = re.sub(r"[\s\x00-\x1f]+|\.$", "", normalize("NFKC", text).casefold())
        first = self._spellings[name].setdefault(plain, text)
        if first != text and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(plain)
            kind = {"label": "classes", "key": "keys"}.get(role, "categories")
            self._reading.warn(f"in {quote(name)}, {quote(first)} and {quote(text)} are two {kind}")

    def check_classes(self) -> None:
        classes = len(self._counts)
        if 0 < classes < _COMPARED and not 1 < classes < self._counts.total():
            raise self._reading.error(
                "gives no pairs: that takes two rows with the same label and one with another. "
                "Check --label-column."
            )


def _counts(numbers: np.ndarray) -> bool:
    enough = len(numbers) >= _FEWEST_COUNTED
    return enough and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())
