"""Telling a file's form from its content, and reading it in batches."""

from collections.abc import Iterator

from oml.sources.files import parquet
from oml.sources.files.batch import Batch, Record
from oml.sources.files.csv_records import find_header, rows
from oml.sources.files.csv_table import CsvTable
from oml.sources.files.frames import unpack_frame
from oml.sources.files.json_records import describe, elements, has_elements, json_batch
from oml.sources.files.reading import Reading
from oml.sources.files.stored import StoredFile
from oml.sources.files.text import Text


def read_batches(file: StoredFile, reading: Reading) -> Iterator[Batch]:
    """While a pipe is idle, the batches are empty."""
    is_parquet = file.size is not None and parquet.MAGIC.match(next(file.blocks(), b""))
    described = reading.points
    for batch in (parquet.parquet_batches if is_parquet else _text_batches)(file, reading):
        described = described or bool(batch.table) or describe(batch, reading)
        yield batch


def _text_batches(file: StoredFile, reading: Reading) -> Iterator[Batch]:
    table, unit = None, "line"

    def records() -> Iterator[Record]:
        """All that may wait for a pipe."""
        nonlocal table, unit
        text = Text(file.blocks(), reading, piped=file.size is None)
        if has_elements(text.head):
            unit, header, found = "element", None, elements(text.pieces(), reading)
        else:
            header, found = find_header(text.lines(), reading)
        if header:
            table, found = CsvTable(header, reading), rows(found, header, reading)
        else:
            is_frame, found = unpack_frame(found, reading)
            unit = "row" if is_frame else unit
        yield from found

    for group in file.groups(records()):
        if not group:
            yield Batch([], ())
        elif table:
            yield from table.batches(group)
        else:
            yield json_batch(group, reading, unit)
    if table:
        table.finish()
