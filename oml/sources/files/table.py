"""The rows of a table in text, as batches of events."""

import csv
from collections.abc import Iterator
from contextlib import suppress

from oml.errors import InputError
from oml.sources.files.batch import Batch, Reading, Record, RowFault, encoded, quote
from oml.sources.files.columns import Mismatch, lay_out, plain_name
from oml.sources.files.csv_records import Header, split_cells
from oml.sources.files.numbers import Numbers, Votes, count_votes, readings, winner
from oml.sources.files.rows import Converter

_VOTING_ROWS = 1000


class Table:
    def __init__(self, header: Header, reading: Reading) -> None:
        self._delimiter = header.delimiter
        self._reading = reading
        self._numbers = Numbers(reading.settings.decimal, self._settle_decimal_mark)
        self._converter = Converter(header.layout, self._numbers)
        self._names = sorted(map(plain_name, filter(None, header.layout.header)))
        self.has_rows = False
        reading.note(header.layout.describe())

    def batches(self, rows: list[Record]) -> Iterator[Batch]:
        batch = Batch([encoded(text) for _, text in rows], [number for number, _ in rows])
        self._reading.cut_long(batch)
        batch.texts, batch.open_end = batch.values.copy(), not rows[-1][1].endswith("\n")
        self._rows, layout = rows, self._converter.layout
        for self._at, (_, text) in enumerate(rows):
            fingerprint, key, label = 0, None, ""
            try:
                if self._at not in batch.faults:
                    batch.values[self._at], fingerprint, key, label = self._convert(text)
            except RowFault as fault:
                batch.faults[self._at] = fault.args
            except InputError:
                yield batch.part(0, self._at)
                raise
            batch.prints.append(fingerprint)
            batch.keys += [key] if layout.key is not None else []
            batch.labels += [label] if layout.label is not None else []
        self.has_rows = self.has_rows or any(batch.values)
        yield batch

    def _convert(self, text: str) -> tuple[bytes, int, bytes | None, str]:
        try:
            cells = split_cells(text, self._delimiter)
            return self._converter.convert(cells)
        except csv.Error as error:
            raise RowFault("malformed", f"the row cannot be split into cells: {error}") from None
        except UnicodeError:
            raise RowFault("malformed", "the row is in another encoding; give --encoding") from None
        except RowFault:
            if "".join(cells).strip() in ("", "```", "\x1a") or self._follow_header(cells):
                return b"", 0, None, ""
            raise

    def _follow_header(self, cells: list[str]) -> bool:
        """Tables that were joined repeat their header, perhaps in another order."""
        if sorted(filter(None, map(plain_name, cells))) == self._names:
            with suppress(Mismatch):
                self._converter = Converter(lay_out(cells, self._reading.settings), self._numbers)
                return True
        return False

    def _settle_decimal_mark(self, cell: str, votes: Votes) -> Votes:
        for _, text in self._rows[self._at + 1 : self._at + _VOTING_ROWS]:
            cells = split_cells(text, self._delimiter, strict=False)
            if len(cells) >= len(self._converter.layout.header):
                votes = votes + count_votes(readings(cells[at]) for at in self._converter.numeric)
        if self._delimiter == "," and "." in cell:
            votes = votes + Votes(".")  # Where commas part the cells, points are the custom.
        if winner(votes):
            return votes
        values = readings(cell)
        raise self._reading.error(
            f"line {self._rows[self._at][0]}: {quote(cell.strip())} could be {values['.']:g} or "
            f"{values[',']:g}, and the numbers around it do not settle which. "
            "Give --decimal . for the first or --decimal , for the second."
        )
