"""From the cells of a table in text to the columns that are used."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oml.config.events import POINTS
from oml.events.layout import Layout
from oml.events.names import quote
from oml.events.table import Column, Table
from oml.records.values import NO_NUMBER
from oml.sources.files import cells
from oml.sources.files.csv_header import CsvHeader
from oml.sources.files.csv_numbers import Numbers, vectors_in
from oml.sources.files.fingerprints import with_table
from oml.sources.files.numbers import readings
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows

UNDECODED = "\uffff"
"""Stands in a cell for a byte that the file's encoding does not have."""
_SAMPLED_ROWS = 20
_TOTAL = r"(?i)^\s*((grand |sub-?)?totals?|sum|summe|gesamt):?\s*$"


@dataclass(frozen=True)
class Grid:
    """The rows that could be split."""

    cells: pa.Array
    """Row after row."""
    names: list[str]
    at: np.ndarray
    """Their places among all rows."""

    def take(self, places: list[int]) -> pa.Array:
        starts = np.arange(len(self.at))[:, None] * len(self.names)
        return self.cells.take((starts + np.array(places, int)).ravel())

    def column(self, place: int) -> list[str]:
        return self.take([place]).to_numpy(zero_copy_only=False).tolist()

    def head(self, count: int) -> list[list[str]]:
        width = len(self.names)
        found = self.cells[: count * width].to_pylist()
        return [found[start : start + width] for start in range(0, len(found), width)]


class CsvColumns:
    def __init__(self, header: CsvHeader, first: Grid, reading: FileReading) -> None:
        self._reading, self._first_name = reading, header.names[0]
        sample = dict(zip(header.names, zip(*first.head(_SAMPLED_ROWS), strict=True), strict=True))
        self._vectors = {
            name
            for name, column in sample.items()
            if cells.holds_vectors(column)
            or (cells.holds_objects(column) and reading.names_a_point(name))
        }
        rising = list(takewhile(lambda name: cells.are_row_numbers(sample[name]), sample))
        layout = self._layout = reading.settled_layout(header.names, self._vectors, rising)
        self._places = {name: at for at, name in enumerate(header.names)}
        self._targets = _names(layout, "d", "d_t", "score")
        kinds = [cells.FeatureKind() for _ in layout.features or ()]
        self._kinds = {
            path[0]: kind
            for role in POINTS
            for path, kind in zip(layout.roles.get(role, ()), kinds, strict=False)
            if len(path) == 1
        }
        has_other_feedback = len(layout.roles.keys() - {"x", "y", "key"}) > 1
        self._may_be_missing = {*self._kinds, *(self._targets if has_other_feedback else ())}
        self._numbers = Numbers(reading.settings.decimal, header.delimiter)
        points = _names(layout, *POINTS) if layout.spread else []
        self._sums, self._summed = dict.fromkeys(points + self._targets, 0.0), 0
        """Of each column that may hold numbers."""

    def read(self, rows: FileRows, grid: Grid) -> Iterator[FileRows]:
        """Gives the rows above an ambiguous number before it raises."""
        for name in [name for name, feature in self._kinds.items() if not feature.settled]:
            self._kinds[name].see(grid.column(self._places[name]))
        texts = {name for name, feature in self._kinds.items() if feature.kind != "number"}
        numeric = [name for name in self._sums if name not in texts]
        written = grid.take([self._places[name] for name in numeric])
        found, ambiguous = self._numbers.read(written)
        numbers = np.zeros((len(rows), len(numeric)))
        numbers[grid.at] = found.reshape(len(grid.at), len(numeric))
        for cell, text in self._not_numbers(found, written, numeric):
            row, name = int(grid.at[cell // len(numeric)]), numeric[cell % len(numeric)]
            rows.faults.setdefault(row, self._fault(name, text))
        numbers[list(rows.faults)] = 0
        self._reject_totals(rows, grid, numeric, numbers)

        columns: dict[str, Column] = dict(zip(numeric, numbers.T, strict=True))
        for name in [name for name in self._layout.used if name not in columns]:
            columns[name] = self._text_column(name, rows, grid)
        blank = set(range(len(rows))).difference(grid.at.tolist(), rows.faults)
        rows = with_table(rows, Table(self._layout, columns, blank))
        if ambiguous is None:
            yield rows
            return
        row, text = int(grid.at[ambiguous // len(numeric)]), written[ambiguous].as_py().strip()
        yield rows.part(0, row)
        raise self._reading.error(
            f"line {rows.offsets[row]}: {quote(text)} could be {readings(text)['.']:g} or "
            f"{readings(text)[',']:g}, and the numbers around it do not settle which. "
            "Give --decimal . for the first or --decimal , for the second."
        )

    def _not_numbers(
        self, found: np.ndarray, written: pa.Array, names: list[str]
    ) -> Iterator[tuple[int, str]]:
        """The place and text of each cell that is neither a finite number nor an allowed gap."""
        if len(places := np.flatnonzero(~np.isfinite(found))):
            texts = pc.utf8_trim_whitespace(written.take(places))
            is_gap = np.asarray(pc.is_in(pc.utf8_lower(texts), pa.array(NO_NUMBER)))
            may_be = np.array([name in self._may_be_missing for name in names])
            wrong = ~(is_gap & may_be[places % len(names)])
            yield from zip(places[wrong].tolist(), texts.filter(wrong).to_pylist(), strict=True)

    def _fault(self, name: str, cell: str) -> tuple[str, str]:
        """The cell stays out of it, and so out of the log."""
        column = f"column {quote(name)}"
        if not cell:
            return "no_target" if name in self._targets else "wrong_type", f"{column} is empty"
        if not all(map(math.isfinite, readings(cell).values())):
            return "not_finite", f"{column} holds NaN or infinity"
        given = f" with --decimal {self._numbers.given}" if self._numbers.given else ""
        hint = " (--ignore-columns leaves a column out)" if name in self._kinds else ""
        return "wrong_type", f"{column} holds text, not a number{given}{hint}"

    def _reject_totals(
        self, rows: FileRows, grid: Grid, names: list[str], numbers: np.ndarray
    ) -> None:
        """A key, label or category may be called Total. Then the row must also hold the sums."""
        first = self._first_name
        is_text = first in self._layout.used and first not in names
        hint = " (if it is a key, name it with --key-field)" * (first not in self._layout.used)
        sums, done = np.array([self._sums[name] for name in names]), 0
        with np.errstate(over="ignore", invalid="ignore"):
            for row in grid.at[pc.match_substring_regex(grid.take([0]), _TOTAL)].tolist():
                sums, done = sums + np.nansum(numbers[done:row], 0), row
                adds_up = np.isclose(numbers[row], sums, rtol=1e-3) | np.isnan(numbers[row])
                if not is_text or (self._summed + row > 1 and sums.any() and adds_up.all()):
                    rows.faults[row] = "malformed", f"column {quote(first)} calls it totals{hint}"
                    numbers[row] = 0
            self._sums.update(zip(names, sums + np.nansum(numbers[done:], 0), strict=True))
        self._summed += len(rows)

    def _text_column(self, name: str, rows: FileRows, grid: Grid) -> Column:
        texts = grid.column(self._places[name])
        if UNDECODED in "".join(texts):
            for row in grid.at[[UNDECODED in text for text in texts]].tolist():
                rows.faults[row] = "malformed", "the row is in another encoding; give --encoding"
        if name in self._kinds:
            found: Column = self._kinds[name].read(texts)
        elif name in self._vectors and name in _names(self._layout, *POINTS):
            found = vectors_in(texts)
        elif name in _names(self._layout, "similar", "shown", "clicked"):
            found = cells.unless_missing(texts)
        else:
            found = [text.strip() or None for text in texts]
        if len(found) == len(rows):
            return found
        if isinstance(found, np.ndarray):
            vectors = np.zeros((len(rows), found.shape[1]))
            vectors[grid.at] = found
            return vectors
        by_row = dict(zip(grid.at.tolist(), found, strict=True))
        return list(map(by_row.get, range(len(rows))))


def _names(layout: Layout, *roles: str) -> list[str]:
    """The columns that play these roles whole, rather than hold something that does."""
    return [path[0] for role in roles for path in layout.roles.get(role, ()) if len(path) == 1]
