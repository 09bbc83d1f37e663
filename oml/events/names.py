"""Comparing the names of fields and columns, and showing them in messages."""

import re
from collections.abc import Sequence
from itertools import takewhile

from oml.records.values import plain_name

_WORD = re.compile(r"[^\W\d_]+|\d+|.")
_OPPOSITES = (
    "left/right first/second start/end from/to source/target src/dst origin/destination "
    "origin/dest pickup/dropoff query/item query/doc 0/1 1/2 a/b l/r x/y"
)


def is_id(name: str) -> bool:
    """
    >>> [is_id(name) for name in ("ID", "item_id", "itemIds", "uuid", "humid")]
    [True, True, True, True, False]
    """
    return bool(re.search(r"(^|[\s_.-])(?i:(uu|gu)?ids?)$|[a-z]I[dD]s?$", name.strip()))


def is_one_of_two_ids(name: str) -> bool:
    """
    >>> [is_one_of_two_ids(name) for name in ("id1", "qid2", "id_left", "idAbt", "idle", "acid1")]
    [True, True, True, True, False, False]
    """
    return bool(re.match(r"(?i:id)[_.-]|id[A-Z]|(?i:[a-z]?id\d+)$", name.strip()))


def shared(x: str, y: str) -> str:
    """The words that two names both begin or end with.

    >>> shared("pickup_lat", "dropoff_lat"), shared("l1", "l2")
    ('lat', 'l')
    """
    first, second = _WORD.findall(x), _WORD.findall(y)
    start = _common(first, second)
    end = _common(first[start:][::-1], second[start:][::-1])
    return plain_name("".join(first[:start] + first[len(first) - end :])).strip("_.")


def _common(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def opposites(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The most names that pair off as two points' features.

    >>> opposites(["lon_start", "lon_end", "lat_start", "lat_end", "miles"])
    (['lon_start', 'lat_start'], ['lon_end', 'lat_end'])
    """
    by_word: dict[str, dict[tuple[int, str], str]] = {}
    for name in names:
        words = [word for word in _WORD.findall(plain_name(name)) if word.isalnum()]
        if words:
            by_word.setdefault(words[0], {})[0, " ".join(words[1:])] = name
        if words[1:]:
            by_word.setdefault(words[-1], {})[-1, " ".join(words[:-1])] = name
    found = []
    for pair in _OPPOSITES.split():
        x, y = (by_word.get(word, {}) for word in pair.split("/"))
        both = [stem for stem in x if stem in y]
        found.append(([x[stem] for stem in both], [y[stem] for stem in both]))
    return max(found, key=lambda sides: len(sides[0]))


def quote(text: str) -> str:
    """A user's text, made short and safe for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "…")


def some(names: Sequence[str], most: int = 8) -> str:
    if len(names) <= most:
        return ", ".join(map(quote, names))
    return f"{', '.join(map(quote, names[:3]))} … {quote(names[-1])} ({len(names)} in all)"
