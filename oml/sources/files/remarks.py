"""What is worth saying about a table's classes, keys, categories, scores and row numbers."""

import re
from collections import Counter, defaultdict
from typing import Any
from unicodedata import normalize

import numpy as np

from oml.config.events import POINTS, TARGETS
from oml.events import values
from oml.events.names import quote, some
from oml.events.table import Column, Table
from oml.records.values import looks_continuous, mostly_different, real_number
from oml.sources.files.reading import Reading
from oml.sources.files.rows import Rows

_COMPARED = 1000
_MOST_WARNINGS = 10
_FIRST_ROWS, _FEWEST_COUNTED = 20, 5
_QUANTITY = re.compile(r"[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*( ?[%$€£¥]| [^\d\s]{1,5}|[kmc]?[gm])")


class Remarks:
    """Follows the first rows, and the first different labels, keys and categories."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._counts: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self._scores: set[float] = set()
        self._scored = 0
        self._has_begun = False

    def add(self, rows: Rows) -> None:
        if not (table := rows.table):
            return
        roles = table.layout.roles
        if not self._has_begun and table.layout.spread:
            self._has_begun = True
            self._check_features(table)
        if len(self._scores) < 2 and roles.keys() & {*TARGETS, "near", "shown"} == {"score"}:
            self._add_scores(rows, table.columns[roles["score"][0][0]])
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

    def _add_scores(self, rows: Rows, column: Column) -> None:
        found = [real_number(cell) for cell, kept in zip(column, rows.prints, strict=True) if kept]
        self._scores.update(score for score in found if score is not None)
        self._scored += len(found)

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

    @property
    def has_one_score(self) -> bool:
        return len(self._scores) == 1

    def check_scores(self) -> None:
        if len(self._scores) == 1 < self._scored:
            raise self._reading.error(
                f"has the same score, {min(self._scores):g}, in every row, and scores teach only "
                "where they differ. If each row is a match, give --field similar=true in place "
                "of the score."
            )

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
