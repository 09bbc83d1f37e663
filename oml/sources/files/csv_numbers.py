"""From cells to numbers and vectors. Arrow reads those that are plain, and `readings` the rest."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oml.events.faults import Reject
from oml.events.table import Column
from oml.events.values import point
from oml.records.values import MISSING
from oml.sources.files.numbers import readings

_VOTERS, _SETTLING_VOTES, _MAJORITY = 1000, 20, 4
_EITHER_MARK = r"^\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*$"


class Numbers:
    """Reads one file's numbers. Those that allow only one decimal mark vote for it."""

    def __init__(self, given: str | None, delimiter: str) -> None:
        self.given = given
        self._custom = Counter("." * (delimiter == ","))
        """Where commas part the cells, a point is a decimal mark unless the votes say not."""
        self._votes: Counter[str] = Counter()

    def read(self, cells: pa.Array) -> tuple[np.ndarray, int | None]:
        """The numbers, with NaN for what is none, and the first cell that the votes leave open."""
        if (mark := self.given or self._vote(cells)) == ".":
            with suppress(pa.ArrowInvalid):
                return cells.cast("float64").to_numpy(zero_copy_only=False), None
        decimals = rf"([{mark}]\d+)?" if mark else ""
        plain = pc.match_substring_regex(cells, rf"^[-+]?\d+{decimals}([eE][-+]?\d+)?$")
        numbers = pc.replace_substring(pc.if_else(plain, cells, "nan"), ",", ".").cast("float64")
        numbers = numbers.to_numpy(zero_copy_only=False, writable=True)
        places = np.flatnonzero(np.isnan(numbers))
        rest = cells.take(places).dictionary_encode()
        found = list(map(self._number, rest.dictionary.to_pylist()))
        numbers[places] = np.array(found, float)[rest.indices]
        if None in found:
            return numbers, int(places[rest.indices.index(found.index(None)).as_py()])
        return numbers, None

    def _vote(self, cells: pa.Array) -> str | None:
        if self._votes.total() < _SETTLING_VOTES or not _winner(self._votes):
            marked = cells.filter(pc.match_substring_regex(cells, "[.,．，]"))
            voters = marked.filter(pc.invert(pc.match_substring_regex(marked, _EITHER_MARK)))
            for values in map(readings, voters[:_VOTERS].to_pylist()):
                self._votes.update(values.keys() if len(values) == 1 else ())
        return _winner(self._votes or self._custom)

    def _number(self, cell: str) -> float | None:
        values = readings(cell)
        if self.given:
            return values.get(self.given, math.nan)
        if len(values) < 2 or not abs(values["."] - values[","]) > 0:
            return next(iter(values.values()), math.nan)
        mark = _winner(self._votes) or ("." in cell and _winner(self._votes + self._custom))
        return values[mark] if mark else None


def vectors_in(cells: Sequence[str]) -> Column:
    """One array if all are plain lists of one length. What is no vector is left as text."""
    texts = [cell.strip() for cell in cells]
    if all(text[:1] + text[-1:] in ("[]", "{}", "()") for text in texts):
        inner = pa.array([text[1:-1].strip() for text in texts], pa.string())
        has_commas = "," in texts[0]
        lists = pc.split_pattern(inner, ",") if has_commas else pc.utf8_split_whitespace(inner)
        with suppress(pa.ArrowInvalid):
            numbers = np.asarray(pc.utf8_trim_whitespace(lists.flatten()).cast("float64"))
            if len(lists.value_lengths().unique()) == 1 and np.isfinite(numbers).all():
                return numbers.reshape(len(texts), -1)
    return list(map(_vector, texts))


def _vector(text: str) -> Any:
    with suppress(Reject):
        if isinstance(found := point(text, "", np.dtype("<f4")), list):
            return found
    return None if text.lower() in MISSING else text


def _winner(votes: Counter[str]) -> str | None:
    return next((m for m, n in votes.items() if n >= _MAJORITY * (votes.total() - n)), None)
