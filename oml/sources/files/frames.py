"""A whole table in one JSON value, as pandas' `to_json` writes it."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from oml.events.faults import Fault
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import Line

_START = re.compile(
    r'\s*\{\s*(?:"columns"\s*:\s*\[|"schema"\s*:\s*\{\s*"fields"|"\d+"\s*:\s*\{'
    r'|"[^"]*"\s*:\s*\{\s*"\d+"\s*:)'
)


def unpack_frame(records: Iterator[Line], reading: FileReading) -> tuple[bool, Iterator[Line]]:
    """If the file's only record is such a table: True, and its rows. If not, the records."""
    filled = (record for record in records if record[1].strip())
    if (first := next(filled, None)) is None:
        return False, records
    limit = reading.settings.max_message_bytes
    if len(first[1]) > limit + 1 and _START.match(first[1]):
        raise reading.error(
            f"is a table in one JSON value, over --max-message-bytes, {limit}. Raise that, or save "
            'it as Parquet or with to_json(orient="records", lines=True).'
        )
    try:
        rows = _rows(json.loads(first[1]), bool(_START.match(first[1])), reading)
    except (ValueError, TypeError, KeyError, RecursionError):
        rows = None
    second = [record] if rows and (record := next(filled, None)) else []
    if not rows or second:
        return False, chain([first], second, records)
    return True, ((number, json.dumps(row) + "\n") for number, row in enumerate(rows, 1))


def _rows(frame: Any, numbered: bool, reading: FileReading) -> list[dict[str, Any]] | None:
    if not isinstance(frame, dict) or not frame:
        return None
    if frame.keys() - {"index"} == {"columns", "data"}:  # orient="split"
        return [dict(zip(map(str, frame["columns"]), row, strict=True)) for row in frame["data"]]
    if frame.keys() == {"schema", "data"}:  # orient="table"
        return list(frame["data"])
    first, *others = frame.values()
    if not all(isinstance(each, dict) and each.keys() == first.keys() for each in (first, *others)):
        return None
    if not numbered and not reading.mapping.read([frame]).faults():
        return None  # One event, whose points have named features.
    by_index = list(frame.values())
    by_columns = [{name: column[index] for name, column in frame.items()} for index in first]
    if numbered:
        return by_index if all(map(str.isdecimal, frame)) else by_columns
    fitting = (
        rows
        for rows in (by_columns, by_index)
        if rows and not isinstance(reading.mapping.layout(rows[0]), Fault)
    )
    return next(fitting, None)
