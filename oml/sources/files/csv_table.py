"""The lines of a table in text, split into cells."""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from oml.events.faults import Reject
from oml.records.values import plain_name
from oml.sources.files.cells import are_row_numbers
from oml.sources.files.csv_columns import UNDECODED, CsvColumns, Grid
from oml.sources.files.csv_header import SEARCHED_LINES, CsvHeader, check_titles, split_cells
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows, Line, text_values

_SAMPLED_LINES = 20
_SURROGATE = re.compile("[\ud800-\udfff]")


class CsvTable:
    def __init__(self, header: CsvHeader, reading: FileReading) -> None:
        self._header, self._reading = header, reading
        self._plain_names = list(map(plain_name, header.names))
        self._order: list[int] | None = None
        """Where the header's columns stand, after a repeated header has moved them."""
        self._columns: CsvColumns | None = None
        self._has_rows = False

    def read(self, lines: list[Line]) -> Iterator[FileRows]:
        values, faults = text_values(lines, self._reading.settings.max_message_bytes)
        rows = FileRows(
            values, [number for number, _ in lines], faults=faults, prints=[0] * len(lines)
        )
        rows.open_end = not lines[-1][1].endswith("\n")
        texts = [text for _, text in lines]
        if not self._columns and not faults:
            self._look_for_row_names(texts)
        if faults or not (grid := self._split_at_once(values)):
            grid = self._split(texts, values, faults)
        self._has_rows = self._has_rows or any(values)
        if not len(grid.at):
            yield rows
            return
        if not self._columns:
            check_titles(self._header, grid.head(SEARCHED_LINES), self._reading)
            self._columns = CsvColumns(self._header, grid, self._reading)
        yield from self._columns.read(rows, grid)

    def finish(self) -> None:
        if not self._has_rows:
            check_titles(self._header, [], self._reading)
            raise self._reading.error("has a header, but no rows below it.")

    def _split_at_once(self, values: list[bytes]) -> Grid | None:
        """None if any line is quoted, ragged, blank, a header or not UTF-8."""
        names, delimiter = self._header.names, self._header.delimiter
        if self._order or len(names) < 2 or delimiter == " " or b'"' in b"".join(values):
            return None
        try:
            split = pc.split_pattern(pa.array(values, pa.binary()).cast("string"), delimiter)
        except pa.ArrowInvalid:
            return None
        if split.value_lengths().unique().to_pylist() != [len(names)]:
            return None
        grid = Grid(split.flatten(), names, np.arange(len(values)))
        last = grid.take([len(names) - 1])
        words = last.filter(pc.match_substring_regex(last, r"[^-+.,\d]")).unique().to_pylist()
        has_blanks = not all(value.strip(f"{delimiter} \t".encode()) for value in values)
        return None if has_blanks or set(map(plain_name, words)) & {*self._plain_names} else grid

    def _split(
        self, texts: list[str], values: list[bytes], faults: dict[int, tuple[str, str]]
    ) -> Grid:
        """Adds the faults of broken rows, and empties the values of blank ones."""
        found = {}
        for at, text in enumerate(texts):
            try:
                if at not in faults and (row := self._row(text)):
                    found[at] = row
                elif at not in faults:
                    values[at] = b""
            except Reject as reject:
                faults[at] = reject.args
        cells = pa.array(list(chain.from_iterable(found.values())), pa.string())
        return Grid(cells, self._header.names, np.array(list(found), int))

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

    def _row(self, line: str) -> list[str] | None:
        """The cells in the header's order. None for a blank line or a repeated header."""
        try:
            decoded = line if line.isascii() else _SURROGATE.sub(UNDECODED, line)
            row = split_cells(decoded, self._header.delimiter)
        except csv.Error as error:
            raise Reject("malformed", f"the row cannot be split into cells: {error}") from None
        if "".join(row).strip() in ("", "```", "\x1a") or self._follow_header(row):
            return None
        width = len(self._header.names)
        if len(row) < width or "".join(row[width:]).strip():
            raise Reject("wrong_length", f"the row has {len(row)} cells, the header {width}")
        return [row[place] for place in self._order] if self._order else row[:width]

    def _follow_header(self, row: list[str]) -> bool:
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
