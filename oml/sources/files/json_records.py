"""JSON records: lines, the elements of an array, or objects spread over many lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from zlib import crc32

import msgspec

from oml.events.faults import Fault, Reject
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows, Line, text_values

_REMARK = r"(?://|#|```)[^\r\n]*+[\r\n]"
_START = re.compile(
    rf"(?:\s++|{_REMARK})*+" + r'(?:\[(?:\s*+\]|[^\r\n{]*+\{|[ \t]*+[\r\n])|\{[ \t]*+[\r\n]\s*+")'
)
_GAP = re.compile(rf"(?:[\s,\ufeff]++|{_REMARK})*+")
_LINE_BREAK = re.compile(r"[\r\n]\s*+")
_NOT_JSON = (ValueError, RecursionError, msgspec.DecodeError)
_value_at = json.JSONDecoder(strict=False, parse_float=len, parse_int=len).raw_decode


def has_elements(head: str) -> bool:
    return bool(_START.match(head))


def elements(pieces: Iterator[str], reading: FileReading) -> Iterator[Line]:
    """Each element as it was written, on one line: files are recognised by that text."""
    limit = reading.settings.max_message_bytes
    text, number, in_array, problem = "", 1, False, ""
    for piece in chain(pieces, ["\n"]):
        text, at = text + piece, 0
        while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
            if text[at] == "[]"[in_array]:
                at, in_array = at + 1, not in_array
                continue
            try:
                end = _value_at(text, at)[1]
            except _NOT_JSON as error:  # Broken, unless the next piece completes it.
                problem = getattr(error, "msg", "nested too deeply")
                break
            yield number, _LINE_BREAK.sub(" ", text[at:end]) + "\n"
            at, number = end, number + 1
        if len(text := text[at:]) > limit:
            problem += f", or it is over --max-message-bytes, {limit}"
            break
    if text or in_array:
        raise reading.error(
            f"element {number} is not valid JSON, or the file ends before its JSON is closed "
            f"({problem if text else 'no ]'}). The elements before it have been read; replaying "
            "a corrected copy adds the rest."
        )


def json_rows(records: list[Line], reading: FileReading, unit: str) -> FileRows:
    values, faults = text_values(records, reading.settings.max_message_bytes)
    # Without spaces, an event is the same on one line and pretty-printed.
    bare = [value.translate(None, b" \t") for value in values]
    if not all(bare):
        values = [value if value.strip(b" \t") else b"" for value in values]
    if bare[-1] and not records[-1][1].endswith("\n"):
        try:
            msgspec.json.decode(values[-1], type=msgspec.Raw)
        except _NOT_JSON:
            fault = ("malformed", "the last line is not whole JSON, and has no line end")
            faults.setdefault(len(values) - 1, fault)
    prints = list(map(crc32, bare))
    for at in faults:
        prints[at] = 0
    return FileRows(values, [number for number, _ in records], unit, faults, prints=prints)


def describe(rows: FileRows, reading: FileReading) -> bool:
    """Say how the first event's fields are read. False if none is at the start of these rows."""
    for value in islice(filter(None, rows.values), 10):
        with suppress(Reject, *_NOT_JSON):
            record = reading.mapping.record(json.loads(value))
            if record and not isinstance(layout := reading.mapping.layout(record), Fault):
                reading.note(layout.describe())
                return True
    return False
