"""Telling a file's form from its content, and reading its rows."""

import re
from collections.abc import Iterator

from oml.sources.files.csv_header import find_header, joined_lines
from oml.sources.files.frames import unpack_frame
from oml.sources.files.json_records import describe, elements, has_elements, json_rows
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows, Line
from oml.sources.files.stored import StoredFile
from oml.sources.files.text import PARQUET, FileText


def read_rows(file: StoredFile, reading: FileReading) -> Iterator[FileRows]:
    """A bounded number at a time. While a pipe is idle, that is none."""
    found = _text_rows(file, reading)
    if file.size is not None and re.match(PARQUET, next(file.blocks(), b"")):
        from oml.sources.files.parquet import parquet_rows  # only tables wait for pyarrow to load

        found = parquet_rows(file, reading)
    described = reading.points
    for rows in found:
        described = described or bool(rows.table) or describe(rows, reading)
        yield rows


def _text_rows(file: StoredFile, reading: FileReading) -> Iterator[FileRows]:
    table, unit = None, "line"

    def lines() -> Iterator[Line]:
        """All that may wait for a pipe."""
        nonlocal table, unit
        text = FileText(file.blocks(), reading, piped=file.size is None)
        if has_elements(text.head):
            unit, header, found = "element", None, elements(text.pieces(), reading)
        else:
            header, found = find_header(text.lines(), reading)
        if header:
            from oml.sources.files.csv_table import CsvTable

            table, found = CsvTable(header, reading), joined_lines(found, header, reading)
        else:
            is_frame, found = unpack_frame(found, reading)
            unit = "row" if is_frame else unit
        yield from found

    for group in file.groups(lines()):
        if not group:
            yield FileRows([], ())
        elif table:
            yield from table.read(group)
        else:
            yield json_rows(group, reading, unit)
    if table:
        table.finish()
