"""Telling a file's form from its content, and reading it in batches."""

from collections.abc import Iterator

from oml.sources.files.batch import Batch, Reading, Record
from oml.sources.files.csv_records import find_header, rows
from oml.sources.files.json_records import elements, has_elements, json_batch
from oml.sources.files.stored import StoredFile
from oml.sources.files.table import Table
from oml.sources.files.text import Text


def read_batches(file: StoredFile, reading: Reading) -> Iterator[Batch]:
    """While a pipe is idle, the batches are empty."""
    table, unit = None, "line"

    def records() -> Iterator[Record]:
        """All that may wait for a pipe."""
        nonlocal table, unit
        text = Text(file.blocks(), reading, piped=file.size is None)
        if has_elements(text.head):
            unit, header, found = "element", None, elements(text.pieces(), reading)
        else:
            header, found = find_header(text.lines(), reading)
        flags = reading.settings
        if header:
            table, found = Table(header, reading), rows(found, header, reading)
        elif flags.x_columns or flags.d_column or flags.similar_column or flags.label_column:
            raise reading.error(
                "holds JSON, and the column flags are for tables. Leave them out: "
                'a JSON event looks like {"x": [1, 2], "y": [3, 4], "d": 8}.'
            )
        yield from found

    for group in file.groups(records()):
        if table and group:
            yield from table.batches(group)
        else:
            yield json_batch(group, reading, unit) if group else Batch([], ())
    if table and not table.has_rows:
        raise reading.error("has a header, but no rows below it.")
