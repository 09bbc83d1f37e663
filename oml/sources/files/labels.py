"""What is worth saying about a table's classes, keys and categories."""

import re
from collections import Counter, defaultdict
from typing import Any
from unicodedata import normalize

from oml.config.events import POINTS
from oml.events import values
from oml.events.names import quote
from oml.sources.files.batch import Batch
from oml.sources.files.reading import Reading

_COMPARED = 1000
_MOST_WARNINGS = 10


class Labels:
    """Follows the first different values of each column of labels, keys or categories."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._counts: Counter[str] = Counter()
        self._warned: set[str] = set()
        self._spellings: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def add(self, batch: Batch) -> None:
        if not (table := batch.table):
            return
        roles = table.layout.roles
        for role in ("label", "key", *(POINTS if table.layout.features else ())):
            for name, *_ in roles.get(role, ()):
                column = table.columns[name]
                if isinstance(column, list) and len(self._spellings[name]) < _COMPARED:
                    self._add_column(role, name, column)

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

    def check_pairs(self) -> None:
        classes = len(self._counts)
        if 0 < classes < _COMPARED and not 1 < classes < self._counts.total():
            raise self._reading.error(
                "gives no pairs: that takes two rows with the same label and one with another. "
                "Check --label-column."
            )
