"""What one cell of a record means: a number, a category, a time or a gap."""

import datetime
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np

MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?"])
"""Text that stands for a gap, in lower case."""
NO_NUMBER = MISSING | {"none", "-", "."}
"""The same among numbers. In a column of text, these three may be categories."""

_TRUTH = {"true": 1.0, "false": 0.0}
_TIMES = (datetime.date, datetime.time, np.datetime64)
_WHOLE = re.compile(r"-?\d+\.0")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4}|\d\d?/\d\d?/\d\d)([T ]+\d\d?:\d\d.*)?"
)
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:uu|gu)?id)|.*[a-z](?:Id|ID)")
_TIME_NAME = re.compile(r"(?i:time|date|epoch|created|(?:^|[\W_])(?:ts|at|dt)$)|[a-z]At$")
_MOST_FRACTIONS = 10
_YEAR_2000, _YEAR_2050 = 946_684_800, 2_524_608_000


class Category(str):
    """Text that is declared a category, even if it spells a number.

    An empty one is a gap in a column that is known to hold text.
    """


class Code(str):
    """A number that its table types as a category. A model that has it as a number still can."""


def number_of(cell: Any) -> float | None:
    """NaN for a gap, and None for what is no number. A duration counts in seconds.

    >>> number_of(True), number_of(" 1.5 "), number_of("#N/A"), number_of("clay")
    (1.0, 1.5, nan, None)
    """
    if isinstance(cell, str):
        text = cell.strip().lower()
        if text in NO_NUMBER:
            return math.nan
        if isinstance(cell, Category) or "_" in text:  # Python alone reads 1_0 as ten
            return None
        try:
            return float(text)
        except ValueError:
            return _TRUTH.get(text)
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, float | int | Real | Decimal | np.bool_):
        try:
            return float(cell)
        except OverflowError:
            return math.inf
    return math.nan if cell is None or str(cell) in ("<NA>", "NaT") else None


def category_of(cell: Any) -> str | None:
    """A cell as text, the same however it was typed. None for what is not one value, as a list.

    >>> category_of(3.0), category_of("3.0"), category_of(" clay"), category_of(float("nan"))
    ('3', '3', 'clay', '')
    """
    if isinstance(cell, str):
        text = normalize("NFC", cell.strip())
        return text[:-2] if _WHOLE.fullmatch(text) else text
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if (number := number_of(cell)) is not None:
        return "" if math.isnan(number) else repr(number + 0.0).removesuffix(".0")
    return None if isinstance(cell, complex) or hasattr(cell, "__len__") else str(cell)


def is_gap(cell: Any) -> bool:
    """
    >>> [is_gap(cell) for cell in (None, float("nan"), " N/A", "none", 0)]
    [True, True, True, False, False]
    """
    return (text := category_of(cell)) is not None and text.lower() in MISSING


def real_number(cell: Any) -> float | None:
    """None for a word or a gap."""
    number = number_of(cell)
    return None if number is None or math.isnan(number) else number


def is_unicode(text: str) -> bool:
    """Not if it has half of a surrogate pair, which JSON can spell and no file can hold."""
    return text.isascii() or text == text.encode(errors="replace").decode()


def is_time(cell: Any, column: str) -> bool:
    """Whether it is a date, or a Unix time. Seconds and 20300131 need a name that says so.

    >>> is_time("2030-01-31", "a"), is_time(1.8e12, "a"), is_time(1.8e9, "a"), is_time(1.8e9, "ts")
    (True, True, False, True)
    """
    if isinstance(cell, _TIMES) or (isinstance(cell, str) and _DATE.fullmatch(cell.strip())):
        return True
    if not (number := number_of(cell)):
        return False
    if _names_a_time(column):
        units: tuple[float, ...] = (1, 1e3, 1e6, 1e9)
        if 19000101 <= number <= 20991231:
            return 0 < number // 100 % 100 <= 12 and 0 < number % 100 <= 31
    else:
        units = (1e3, 1e6, 1e9) if number.is_integer() else ()
    return any(_YEAR_2000 <= number / unit < _YEAR_2050 for unit in units)


@lru_cache(1024)
def _names_a_time(column: str) -> bool:
    return bool(_TIME_NAME.search(column))


def looks_like_id(column: str) -> bool:
    """
    >>> [looks_like_id(name) for name in ("ID", "user_id", "PassengerId", "uuid", "paid", "GRID")]
    [True, True, True, True, False, False]
    """
    return bool(_ID_NAME.fullmatch(column))


def looks_continuous(labels: Iterable[Any]) -> bool:
    """Whether these different labels hold more fractions than classes would: half stars are five.

    >>> looks_continuous(np.arange(10) / 2), looks_continuous(np.arange(50) / 7)
    (False, True)
    """
    return sum(bool((real_number(label) or 0) % 1) for label in labels) > _MOST_FRACTIONS


def mostly_different(labels: Mapping[Any, int]) -> bool:
    """Whether many labels, given with their counts, are numbers that few points share."""
    total = sum(labels.values())
    return 3 * len(labels) > total >= 100 and None not in map(real_number, labels)


def plain_name(name: str) -> str:
    """A name without the differences that people do not mean.

    >>> plain_name(" X Sepal-Length ")
    'x_sepal_length'
    """
    return re.sub(r"[\s_-]+", "_", normalize("NFC", name).strip().lower())
