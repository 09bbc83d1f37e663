"""Reading records that have the same names into rows, a column at a time."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oml.core.arrays import UNSET
from oml.records.misfit import Misfit, lacking, wrong_type
from oml.records.table import Names, Records
from oml.records.values import MISSING, category_of, looks_like_id, number_of, real_number

if TYPE_CHECKING:
    from oml.records.encoding import Encoding


class Reading(NamedTuple):
    rows: np.ndarray
    """With NaN for each missing number."""
    misfits: dict[int, Misfit]
    novel: list[tuple[int, str, Any]]
    """The row, column and content of each cell that no feature stands for."""


class _Text(NamedTuple):
    """A column that may hold more than numbers, or whose contents are not known yet."""

    column: str
    name: Hashable
    """What the records call it."""
    known: dict[str | None, int] | None
    """Its categories, if it is a column of text in use."""
    is_new: bool
    is_out: bool
    takes_numbers: bool


class RecordReader:
    """How records with these names fit an encoding."""

    def __init__(self, encoding: "Encoding", names: Names) -> None:
        given: dict[str, Hashable] = {}
        exact, out, empty = set(map(str, names)), set(encoding.left_out), set(encoding.empty)
        for name in names:
            column = encoding.column_for(name)
            given[column if column and column not in exact else str(name)] = name
        required = () if encoding.may_lapse else encoding.columns or ()
        self._unknown = min(given.keys() - encoding.known, default=None)
        self._lacking = next((c for c in required if c not in given and c not in empty), None)

        used = encoding.numbers.keys() - out
        self._numbers = {column: name for column, name in given.items() if column in used}
        self._only_numbers = used - encoding.categories.keys() - empty
        places = [encoding.numbers[column] for column in self._numbers]
        in_order = places == list(range(len(places)))
        self._places = slice(len(places)) if in_order else np.array(places)
        self._blank = np.zeros(encoding.dim)
        for column, place in encoding.numbers.items():
            if column not in self._numbers:
                self._blank[place] = UNSET if column in out else np.nan
        self._is_whole = len(places) == len(encoding.numbers)

        self._texts = []
        for column, name in given.items():
            is_new, is_out = column not in encoding.known, column in out
            is_ignored = (is_new and not encoding.may_lapse) or (is_out and looks_like_id(column))
            if column not in self._only_numbers and not is_ignored:
                known = encoding.category_places.get(column)
                takes_numbers = column in used and column not in empty
                self._texts.append(_Text(column, name, known, is_new, is_out, takes_numbers))

    def read(
        self, records: Records, at: np.ndarray, into: Reading, strict: bool, note_novel: bool
    ) -> None:
        """The records stand at the rows `at`, which are zero so far."""
        if misfit := self._misfit(strict):
            into.misfits.update(dict.fromkeys(at.tolist(), misfit))
            return
        is_all = len(at) == len(into.rows)
        rows = into.rows if is_all else into.rows[at]
        if not self._is_whole:
            rows[:] = self._blank
        if self._numbers:
            block = records.numbers(tuple(self._numbers.values()))
            if block is None:
                columns = [self._read_numbers(each, records, at, into) for each in self._numbers]
                block = np.column_stack(columns)
            rows[:, self._places] = block
        if not is_all:
            into.rows[at] = rows
        for text in self._texts:
            if note_novel or text.known is not None:
                _read_text(text, records, at, into, note_novel)

    def _misfit(self, strict: bool) -> Misfit | None:
        if strict and (name := self._unknown) is not None:
            return Misfit("unknown_feature", name, f"has the unknown feature {name!r:.80}")
        return None if self._lacking is None else lacking(self._lacking)

    def _read_numbers(
        self, column: str, records: Records, at: np.ndarray, into: Reading
    ) -> np.ndarray:
        """With NaN for what is no number. That is a misfit, unless the column may hold more."""
        if (numbers := records.numbers((self._numbers[column],))) is not None:
            return numbers
        cells = records.cells(self._numbers[column])
        found = [cell if type(cell) is float else number_of(cell) for cell in cells]
        if column in self._only_numbers and None in found:
            for row, cell, number in zip(at.tolist(), cells, found, strict=True):
                if number is None:
                    into.misfits.setdefault(row, wrong_type(column, cell, "numbers"))
        return np.array(found, np.float64)


def _read_text(
    column: _Text, records: Records, at: np.ndarray, into: Reading, note_novel: bool
) -> None:
    known, rows = column.known or {}, into.rows
    for row, cell in zip(at.tolist(), records.cells(column.name), strict=True):
        text = cell if isinstance(cell, str) and cell in known else category_of(cell)
        if text in known:
            rows[row, known[text]] = 1.0
        elif text is None:
            if not column.is_out:
                into.misfits.setdefault(row, wrong_type(column.column, cell, "single values"))
        elif note_novel:
            is_number = column.takes_numbers and real_number(cell) is not None
            if column.is_new or not (is_number or text.lower() in MISSING):
                into.novel.append((row, column.column, cell))
