"""What is worth saying about a table's classes."""

import re
from collections import Counter
from unicodedata import normalize

from oml.events import values
from oml.events.names import quote
from oml.sources.files.batch import Batch
from oml.sources.files.reading import Reading

_COMPARED = 1000


class Labels:
    """Follows the first labels of a file."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._counts: Counter[str] = Counter()
        self._spellings: dict[str, str] = {}

    def add(self, batch: Batch) -> None:
        table = batch.table
        if not table or len(self._counts) >= _COMPARED:
            return
        if not (paths := table.layout.roles.get("label")):
            return
        cells = (cell for cell in table.columns[paths[0][0]] if isinstance(cell, str | int | float))
        for cell, count in Counter(cells).items():
            if (label := values.label(cell)) is not None:
                self._counts[label] += count
                self._check_spelling(label)

    def _check_spelling(self, label: str) -> None:
        """`a` and `A` can be two classes, so labels that look alike are pointed out, not merged."""
        plain = re.sub(r"[\s\x00-\x1f]+|\.$", "", normalize("NFKC", label).casefold())
        if (first := self._spellings.setdefault(plain, label)) != label:
            self._reading.warn(f"the labels {quote(first)} and {quote(label)} are two classes")

    def check_pairs(self) -> None:
        classes = len(self._counts)
        if 0 < classes < _COMPARED and not 1 < classes < self._counts.total():
            raise self._reading.error(
                "gives no pairs: that takes two rows with the same label and one with another. "
                "Check --label-column."
            )
