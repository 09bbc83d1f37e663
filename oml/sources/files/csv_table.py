"""The rows of a table in text, as batches of columns."""

import csv
from collections.abc import Iterator
from dataclasses import replace

from oml.events.faults import Reject
from oml.events.names import plain_name
from oml.sources.files.batch import Batch, Record, text_values
from oml.sources.files.cells import are_row_numbers
from oml.sources.files.csv_columns import CsvColumns, Row
from oml.sources.files.csv_records import Header, check_titles, split_cells
from oml.sources.files.fingerprints import with_table
from oml.sources.files.reading import Reading

_SAMPLED_LINES = 20


class CsvTable:
    def __init__(self, header: Header, reading: Reading) -> None:
        self._header, self._reading = header, reading
        self._plain_names = list(map(plain_name, header.names))
        self._order: list[int] | None = None
        """Where the header's columns stand, after a repeated header has moved them."""
        self._columns: CsvColumns | None = None
        self._has_rows = False

    def batches(self, records: list[Record]) -> Iterator[Batch]:
        values, faults = text_values(records, self._reading.settings.max_message_bytes)
        batch = Batch(values, [number for number, _ in records], faults=faults)
        batch.open_end, batch.prints = not records[-1][1].endswith("\n"), [0] * len(records)
        lines = [text for _, text in records]
        if not self._columns and not faults:
            self._look_for_row_names(lines)
        plain = self._columns if not (faults or self._order) else None
        if plain and (table := plain.from_lines(lines)):
            yield with_table(batch, table)
            return
        rows: dict[int, Row] = {}
        for at, line in enumerate(lines):
            try:
                if at not in faults and (row := self._row(line)):
                    rows[at] = row
                elif at not in faults:
                    values[at] = b""
            except Reject as reject:
                faults[at] = reject.args
        self._has_rows = self._has_rows or any(values)
        if not rows:
            yield batch
            return
        if not self._columns:
            check_titles(self._header, list(rows.values()), self._reading)
            self._columns = CsvColumns(self._header, list(rows.values()), self._reading)
        yield from self._columns.from_rows(batch, rows)

    def finish(self) -> None:
        if not self._has_rows:
            check_titles(self._header, [], self._reading)
            raise self._reading.error("has a header, but no rows below it.")

    def _look_for_row_names(self, lines: list[str]) -> None:
        """R's `write.table` gives them no place in the header. It quotes any but numbers."""
        header, lines = self._header, [line for line in lines[:_SAMPLED_LINES] if line.strip()]
        rows = [split_cells(line, header.delimiter, strict=False) for line in lines]
        if {len(row) for row in rows} != {len(header.names) + 1} or not any(r[-1] for r in rows):
            return
        first = [row[0] for row in rows]
        quoted = all(line.startswith('"') for line in lines) and 1 < len(set(first)) == len(first)
        if quoted or are_row_numbers(first):
            self._header = replace(header, names=["", *header.names])
            self._plain_names.insert(0, "")
            self._reading.note("each row begins with a name that has no column; it is not used")

    def _row(self, line: str) -> Row | None:
        """The cells in the header's order. None for a blank line or a repeated header."""
        try:
            row = split_cells(line, self._header.delimiter)
        except csv.Error as error:
            raise Reject("malformed", f"the row cannot be split into cells: {error}") from None
        if "".join(row).strip() in ("", "```", "\x1a") or self._follow_header(row):
            return None
        width = len(self._header.names)
        if len(row) < width or "".join(row[width:]).strip():
            raise Reject("wrong_length", f"the row has {len(row)} cells, the header {width}")
        return [row[place] for place in self._order] if self._order else row

    def _follow_header(self, row: Row) -> bool:
        """Tables that were joined repeat their header, perhaps in another order."""
        known = self._plain_names
        if len(row) < len(known) or plain_name(row[len(known) - 1]) not in known:
            return False
        names = [cell.strip() for cell in row[: len(known)]]
        order = sorted(range(len(known)), key=lambda at: (known[at], self._header.names[at]))
        now = sorted((plain_name(name), name, at) for at, name in enumerate(names))
        if [name for name, *_ in now] != sorted(known):
            return False
        places = [at for _, (*_, at) in sorted(zip(order, now, strict=True))]
        self._order = None if places == sorted(places) else places
        return True
