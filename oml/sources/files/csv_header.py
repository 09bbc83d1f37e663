"""Finding the header of a table in text, and where each row ends."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

from oml.events.layout import Mismatch
from oml.events.names import quote
from oml.sources.files.cells import kind_of
from oml.sources.files.numbers import readings
from oml.sources.files.reading import FileReading, no_layout
from oml.sources.files.rows import Line

SEARCHED_LINES = 200
_SEP_LINE = re.compile(r'"?sep=([^"\r\n])"?[,;\s]*', re.IGNORECASE)
_FIRST_JSON = r'\s*(\{|"\{(\\[nrt]| )*\\"|\[[-+.,\deE\s]+\]\s*$)'
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_reader = partial(csv.reader, skipinitialspace=True)


@dataclass(frozen=True, slots=True)
class CsvHeader:
    names: list[str]
    delimiter: str
    used: int
    """How many of the columns play a role."""
    line: int = 1
    above: Sequence[Line] = ()
    """The lines that are taken for titles, until `check_titles` has seen the rows."""


def split_cells(text: str, delimiter: str, *, strict: bool = True) -> list[str]:
    """Raises `csv.Error` if the quoting is broken. Spaces may stand around quotes."""
    if '" ' in text and delimiter != " ":
        text = re.sub(f'" +(?={re.escape(delimiter)}|$)', '"', text)
    return next(_reader([text.strip(" \n")], delimiter=delimiter, strict=strict))


def find_header(
    lines: Iterator[Line], reading: FileReading
) -> tuple[CsvHeader | None, Iterator[Line]]:
    """The first line that names events' columns, and those below it. For JSON: None, and all."""
    limit = reading.settings.max_message_bytes
    csv.field_size_limit(max(csv.field_size_limit(), min(2 * limit, 2**31 - 1)))
    delimiters = reading.settings.delimiters
    above: list[Line] = []
    best: tuple[int, list[str], Mismatch] | None = None
    for number, text in islice((line for line in lines if line[1].strip()), SEARCHED_LINES):
        # A broken first line, as `tail -c` leaves, must not hide the events below it.
        if re.match(r'\s*(\{\s*|"\{\\)"' if above else _FIRST_JSON, text):
            return None, chain(above, [(number, text)], lines)
        above.append((number, text))
        if sum(len(text) for _, text in above) > 2 * limit + (1 << 20):
            break
        if len(text) > limit + 1:
            continue
        if (declared := _SEP_LINE.fullmatch(text)) and not reading.settings.delimiter:
            delimiters = declared[1]
        if reading.settings.columns:
            return _named_by_flag(text, delimiters, reading), chain(above, lines)
        for delimiter in sorted(delimiters, key=text.count, reverse=True):
            cells = split_cells(text.removeprefix("# "), delimiter, strict=False)
            try:
                header = _header(cells, delimiter, reading)
            except Mismatch as mismatch:
                if best is None or _rank(cells) > _rank(best[1]):
                    best = (number, cells, mismatch)
            else:
                return replace(header, line=number, above=above[:-1]), lines
    if reading.points and above and _names([name := above[0][1].strip(' "\n')]) and "," not in name:
        return CsvHeader([name], ",", 1), chain(above[1:], lines)
    raise reading.error(_diagnose(above, best, limit))


def _named_by_flag(first: str, delimiters: str, reading: FileReading) -> CsvHeader:
    names = list(reading.settings.columns)
    counts = {each: len(split_cells(first, each, strict=False)) for each in [*delimiters, " "]}
    if reading.settings.delimiter:
        counts = {delimiters: counts[delimiters]}
    delimiter = min(counts, key=lambda each: (counts[each] < 2, abs(counts[each] - len(names))))
    if counts[delimiter] != len(names):
        raise reading.error(
            f"has {counts[delimiter]} cells in its first line, and --columns names {len(names)}. "
            "Give every column a name, and check --delimiter."
        )
    return CsvHeader(names, delimiter, len(names))


def _header(cells: list[str], delimiter: str, reading: FileReading) -> CsvHeader:
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    # Any names would do for points, so titles and numbers are told from them by their look.
    filled = list(filter(None, names))
    numbered = filled == list(map(str, range(len(filled))))  # As pandas names an array's columns.
    if reading.points and (len(filled) < 2 or not (numbered or _names(filled) == len(filled))):
        raise Mismatch("They do not look like names.", hint=False)
    return CsvHeader(names, delimiter, len(reading.lay_out(names).used))


def joined_lines(lines: Iterator[Line], header: CsvHeader, reading: FileReading) -> Iterator[Line]:
    """Joins the lines of a row whose quoted cells hold line breaks."""
    limit = reading.settings.max_message_bytes

    def taken(first: Line, parts: list[str]) -> Iterator[str]:
        size = 0
        for _, text in chain([first], lines):
            if (size := size + len(text)) > limit + 1:
                break
            parts.append(text)
            yield text
        if size > limit + 1 or parts[0].endswith("\n"):  # Or else it is still being written.
            raise _open_quote(first[0], reading)

    for number, text in lines:
        if '"' in text:
            parts: list[str] = []
            next(_reader(taken((number, text), parts), delimiter=header.delimiter))
            text = "".join(parts)
            if len(parts) > 1:
                _check_joined(number, parts, header, reading)
        yield number, text


def _check_joined(number: int, parts: list[str], header: CsvHeader, reading: FileReading) -> None:
    """A stray quote must not swallow rows in silence."""
    try:
        split_cells("".join(parts), header.delimiter)
    except csv.Error:
        raise _open_quote(number, reading) from None
    if any(_is_data(part, header) for part in parts[1:]):
        reading.warn("lines that look like rows are inside quoted cells, and are read as text")


def _open_quote(number: int, reading: FileReading) -> Exception:
    return reading.error(
        f"line {number} has a quote that is not closed at the end of a cell, or a row over "
        "--max-message-bytes. The rows above it have been read; replaying a corrected copy adds "
        "the rest."
    )


def check_titles(header: CsvHeader, rows: list[list[str]], reading: FileReading) -> None:
    """What stands above the header must not look like the `rows` below it."""
    if not header.above:
        return
    below = [set(map(kind_of, column)) for column in zip(*rows[:SEARCHED_LINES], strict=False)]

    def is_like_a_row(text: str) -> bool:
        kinds = list(map(kind_of, split_cells(text, header.delimiter, strict=False)))
        alike = [kind in seen for kind, seen in zip(kinds, below, strict=False) if kind]
        return all(alike) and len(kinds) >= len(header.names) and len(alike) > header.used / 2

    if found := [at for at, text in header.above if _is_data(text, header) or is_like_a_row(text)]:
        raise reading.error(
            f"has {len(found)} row{'s' * (len(found) > 1)} of data, from line {found[0]}, above "
            f"its header on line {header.line}. Move the header to the top, or remove those rows."
        )
    reading.note(f"the header is line {header.line}; the lines above it are not read")


def _is_data(text: str, header: CsvHeader) -> bool:
    cells = text.replace('"', "").split(header.delimiter)
    numbers = sum(1 for cell in cells if readings(cell))
    filled = sum(1 for cell in cells if cell.strip())
    is_full = len(cells) >= len(header.names) and filled >= header.used
    return is_full and 2 * numbers >= header.used


def _rank(cells: list[str]) -> tuple[int, int]:
    """How much a line looks like a header."""
    return _names(cells) if len(cells) > 1 else 0, len(cells)


def _names(cells: list[str]) -> int:
    return sum(1 for cell in cells if cell.strip() and not readings(cell))


def _diagnose(lines: list[Line], best: tuple[int, list[str], Mismatch] | None, limit: int) -> str:
    if not lines:
        return "is empty."
    if any(_CONTROL.search(text) for _, text in lines):
        return "is not a text file. Save it as CSV or JSON Lines, or give its --encoding."
    first = lines[0][1].rstrip("\n")
    if len(first) > limit:
        return f"begins with a line over --max-message-bytes, {limit}."
    if best is None or len(best[1]) < 2 or first.lstrip().startswith(("[", "<")):
        return (
            f"is not JSON events or a table that oml can read. It begins {quote(first)}. If it is "
            "a table, it needs a row of column names or --columns, and --delimiter unless that is "
            ", ; | or tab."
        )
    number, cells, mismatch = best
    if any(map(readings, cells)) and 2 * _names(cells) <= len(cells):
        return (
            f"has no row of column names. It begins {quote(first)}. Name them with --columns, "
            "such as x0,x1,y0,y1,d for pairs or a,b,c,label for labelled points."
        )
    return f"line {number} {no_layout([cell.strip() for cell in cells], mismatch)}"
