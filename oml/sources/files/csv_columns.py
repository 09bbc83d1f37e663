"""From the rows of a table in text to the columns that are used."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from operator import itemgetter
from typing import Any

import numpy as np

from oml.config.events import POINTS
from oml.errors import InputError
from oml.events.faults import Reject
from oml.events.layout import Layout
from oml.events.names import quote
from oml.events.table import Column, Table
from oml.sources.files import cells
from oml.sources.files.batch import Batch
from oml.sources.files.csv_records import Header
from oml.sources.files.fingerprints import with_table
from oml.sources.files.numbers import Numbers, Votes, count_votes, readings, winner
from oml.sources.files.reading import Reading

_VOTING_ROWS = 1000
_SAMPLED_ROWS = 20
_TOTAL = re.compile(r"\s*(?:(?:grand |sub-?)?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)

Row = list[str]


class CsvColumns:
    def __init__(self, header: Header, rows: list[Row], reading: Reading) -> None:
        self._header, self._reading = header, reading
        sample = dict(zip(header.names, zip(*rows[:_SAMPLED_ROWS], strict=False), strict=False))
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
        self._has_other_feedback = len(layout.roles.keys() - {"x", "y", "key"}) > 1
        self._points = _names(layout, *POINTS) if layout.spread else []
        kinds = [cells.FeatureKind() for _ in layout.features or ()]
        self._kinds = {
            path[0]: kind
            for role in POINTS
            for path, kind in zip(layout.roles.get(role, ()), kinds, strict=False)
            if len(path) == 1
        }
        self._numbers = Numbers(reading.settings.decimal, self._settle_decimal_mark)
        self._sums = dict.fromkeys(self._points + self._targets, 0.0)
        self._summed = self._line = 0
        self._ahead: list[tuple[int, Row]] = []
        """The rows of the batch that are still to be read, last first."""
        inside = f"[^{re.escape(header.delimiter)}\\n]"
        self._quoted_cell = re.compile(f'"(?<!{inside}")((?:(?!"){inside})*+)"(?!{inside})')
        """A whole cell in quotes that it does not need."""
        self._choose_numeric()

    def _choose_numeric(self) -> None:
        texts = {name for name, feature in self._kinds.items() if feature.kind != "number"}
        self._numeric = [name for name in self._points + self._targets if name not in texts]
        self._numeric_places = [self._places[name] for name in self._numeric]
        numeric = set(self._numeric)
        self._others = [name for name in self._layout.used if name not in numeric]
        self._is_plain = not texts and all(feature.settled for feature in self._kinds.values())

    def from_lines(self, lines: list[str]) -> Table | None:
        """What `from_rows` would give, if no line needs a closer look."""
        delimiter, text = self._header.delimiter, "".join(lines)
        if not (self._is_plain and self._points and self._numbers.reads_plainly(text)):
            return None
        if '"' in text:
            text = self._quoted_cell.sub(itemgetter(1), text)
            lines = text.removesuffix("\n").split("\n")
        if '"' in text or delimiter in (" ", ".", self._numbers.mark):
            return None
        widths = {line.count(delimiter) + 1 for line in lines}
        if widths != {len(self._header.names)} or any(map(_TOTAL.match, lines)):
            return None
        try:
            text.encode()
            pointed = self._numbers.with_points(lines)
            numbers = cells.load_numbers(pointed, delimiter, self._numeric_places)
        except ValueError:
            return None
        columns: dict[str, Column] = dict(zip(self._numeric, numbers.T, strict=True))
        if self._others:
            places = [self._places[name] for name in self._others]
            found = np.loadtxt(lines, object, None, delimiter, usecols=places, ndmin=2)
            columns |= zip(self._others, map(self._cells, self._others, found.T), strict=True)
        self._add_to_sums(numbers)
        return Table(self._layout, columns)

    def from_rows(self, batch: Batch, rows: dict[int, Row]) -> Iterator[Batch]:
        """Gives the rows above an ambiguous number before it raises."""
        for name in [name for name, feature in self._kinds.items() if not feature.settled]:
            self._kinds[name].see([row[self._places[name]] for row in rows.values()])
        self._choose_numeric()
        numbers = np.zeros((len(batch), len(self._numeric)))
        self._ahead = list(rows.items())[::-1]
        named_total, error, end = set(), None, len(batch)
        while self._ahead and not error:
            at, row = self._ahead.pop()
            self._line = batch.offsets[at]
            try:
                found = self._read(row)
                if _TOTAL.fullmatch(row[0]):
                    self._check_total(row, found, numbers[:at])
                    named_total.add(at)
                numbers[at] = found
            except Reject as reject:
                batch.faults[at] = reject.args
            except InputError as stop:
                error, end = stop, at
        self._add_to_sums(numbers)
        good = {at: row for at, row in rows.items() if at < end and at not in batch.faults}
        blank = {at for at in range(len(batch)) if at not in good and at not in batch.faults}
        columns = dict(zip(self._numeric, map(_with_gaps, numbers.T), strict=True))
        columns |= {name: self._other(name, good, len(batch)) for name in self._others}
        batch = with_table(batch, Table(self._layout, columns, blank))
        if named_total:
            mixed = batch.mixed or [False] * len(batch)
            batch.mixed = [each or at in named_total for at, each in enumerate(mixed)]
        yield batch.part(0, end)
        if error:
            raise error

    def _read(self, row: Row) -> list[Any]:
        """The numbers, with NaN for those that may be missing and are."""
        try:
            "".join([row[self._places[name]] for name in self._others]).encode()
        except UnicodeError:
            raise Reject("malformed", "the row is in another encoding; give --encoding") from None
        texts = [row[place] for place in self._numeric_places]
        found: list[Any] = self._numbers.read(texts)
        if None not in found and math.isfinite(sum(found)):
            return found
        if _TOTAL.fullmatch(row[0]) and self._header.names[0] not in self._others:
            raise self._totals(row)
        return list(map(self._checked, self._numeric, texts, found))

    def _checked(self, name: str, cell: str, number: float | None) -> float:
        if number is not None and math.isfinite(number):
            return number
        is_missing, is_target = cell.strip().lower() in cells.NO_NUMBER, name in self._targets
        if is_missing and (name in self._kinds or (is_target and self._has_other_feedback)):
            return math.nan
        if is_target and not cell.strip():
            raise Reject("no_target", _holds(name, cell))
        if number is not None:
            raise Reject("not_finite", f"{_holds(name, cell)}, not a finite number")
        given = f" with --decimal {self._numbers.given!r}" if self._numbers.given else ""
        hint = " (--ignore-columns leaves a column out)" if name in self._kinds else ""
        raise Reject("wrong_type", f"{_holds(name, cell)}, not a number{given}{hint}")

    def _other(self, name: str, rows: dict[int, Row], count: int) -> Column:
        found = self._cells(name, [row[self._places[name]] for row in rows.values()])
        if isinstance(found, np.ndarray):
            column = np.zeros((count, found.shape[1]))
            column[list(rows)] = found
            return column
        by_row = dict(zip(rows, found, strict=True))
        return [by_row.get(at) for at in range(count)]

    def _cells(self, name: str, texts: Sequence[str]) -> Column:
        if name in self._kinds:
            read = cells.flag if self._kinds[name].kind == "flag" else cells.category
            return list(map(read, texts))
        if name in self._vectors and name in _names(self._layout, *POINTS) and len(texts):
            return cells.vectors(texts)
        if name in _names(self._layout, "similar", "shown", "clicked"):
            return cells.unless_missing(texts)
        return cells.verbatim(texts)

    def _add_to_sums(self, numbers: np.ndarray) -> None:
        self._summed += len(numbers)
        with np.errstate(over="ignore", invalid="ignore"):
            for name, total in zip(self._numeric, np.nansum(numbers, 0).tolist(), strict=True):
                self._sums[name] += total

    def _check_total(self, row: Row, found: list[float], above: np.ndarray) -> None:
        """A key, label or category may be called Total. Then the sums decide."""
        if self._header.names[0] in self._others:
            if self._summed + len(above) < 2:  # It may just repeat the row above.
                return
            first = self._sums[self._numeric[0]] + np.nansum(above[:, 0]) if found else math.nan
            if not (found and math.isclose(found[0], first, rel_tol=1e-3)):
                return
            sums = np.nansum(above, 0) + [self._sums[name] for name in self._numeric]
            if not (sums.any() and (np.isclose(found, sums, rtol=1e-3) | np.isnan(found)).all()):
                return
        raise self._totals(row)

    def _totals(self, row: Row) -> Reject:
        holds = _holds(self._header.names[0], row[0])
        unused = self._header.names[0] not in self._layout.used
        hint = " (if it is a key, name its column with --key-field)" * unused
        return Reject("malformed", f"{holds}, so this is a row of totals{hint}")

    def _settle_decimal_mark(self, cell: str, votes: Votes) -> Votes:
        for _, row in self._ahead[-_VOTING_ROWS:]:
            votes = votes + count_votes(readings(row[place]) for place in self._numeric_places)
        if self._header.delimiter == "," and "." in cell:
            votes = votes + Votes(".")  # Where commas part the cells, points are the custom.
        if winner(votes):
            return votes
        values = readings(cell)
        raise self._reading.error(
            f"line {self._line}: {quote(cell.strip())} could be {values['.']:g} or "
            f"{values[',']:g}, and the numbers around it do not settle which. "
            "Give --decimal . for the first or --decimal , for the second."
        )


def _names(layout: Layout, *roles: str) -> list[str]:
    """The columns that play these roles whole, rather than hold something that does."""
    return [path[0] for role in roles for path in layout.roles.get(role, ()) if len(path) == 1]


def _with_gaps(column: np.ndarray) -> Column:
    if not np.isnan(column).any():
        return column
    return [None if math.isnan(number) else number for number in column.tolist()]


def _holds(name: str, cell: str) -> str:
    content = f"holds {quote(cell.strip())}" if cell.strip() else "is empty"
    return f"column {quote(name)} {content}"
