"""What a table's columns mean, from their names and the user's flags."""

import re
import shlex
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import takewhile
from unicodedata import normalize

from oml.config.files import FileSettings
from oml.sources.files.batch import quote

_SIDE = re.compile(r"([xy])(?:[_.](.+)|(\d+)|)")
_ROW_NUMBERS = ("id", "index", "unnamed:_0")
_HOW = """Say which columns to use:
  pairs with a distance:   --x-columns A,B --y-columns C,D --d-column E
                           and --plain-distances, unless E is already squared
  similar and other pairs: --x-columns A,B --y-columns C,D --similar-column E
  points with a class:     --label-column E
Columns called x_NAME, y_NAME and d (or similar) need no flags."""


class Mismatch(Exception):
    """These names do not make a table of events. The message says why, and what to do."""


@dataclass(frozen=True, slots=True)
class Layout:
    """Columns by index. A table of labelled points has a `label` and no `y`."""

    header: list[str]
    x: list[int]
    y: list[int]
    features: list[str] | None
    """None if the points are arrays."""
    d: int | None
    similar: int | None
    label: int | None
    key: int | None

    def describe(self) -> str:
        def some(columns: list[int]) -> str:
            return _some([self.header[column] for column in columns])

        targets = {
            "d": self.d,
            "similar": self.similar,
            "the label": self.label,
            "the key": self.key,
        }
        parts = [f"x is {some(self.x)}", f"y is {some(self.y)}"]
        parts = parts if self.y else [f"a point is {some(self.x)}"]
        parts += [f"{role} is {some([at])}" for role, at in targets.items() if at is not None]
        if self.features and self.y:
            parts.append(f"the features are called {_some(self.features)}")
        used = {*self.x, *self.y, *targets.values()}
        if unused := [at for at, name in enumerate(self.header) if name and at not in used]:
            parts.append(f"not used: {some(unused)}")
        return "; ".join(parts)


def plain_name(name: str) -> str:
    """A column's name without the differences that people do not mean."""
    return re.sub(r"[\s_-]+", "_", normalize("NFC", name).strip().lower())


def lay_out(cells: list[str], options: FileSettings) -> Layout:
    header = [cell.strip() for cell in cells]
    while header and not header[-1]:
        header.pop()
    columns = _Columns(header)
    for name in options.ignore_columns:
        columns.take(name, "--ignore-columns")
    key = columns.take(options.key_field, "--key-field")
    d = columns.take(options.d_column, "--d-column")
    similar = columns.take(options.similar_column, "--similar-column")
    label = columns.take(options.label_column, "--label-column")
    x = [columns.require(name, "--x-columns") for name in options.x_columns]
    y = [columns.require(name, "--y-columns") for name in options.y_columns]

    if (d, similar, label) == (None, None, None):
        d, similar = columns.find("d", "d_t"), columns.find("similar")
        if (d, similar) == (None, None):
            # Beside two points, a label could as well say whether they are similar.
            sides = {
                name[0] for name in columns.free.values() if name[1:] and _SIDE.fullmatch(name)
            }
            label = None if y or len(sides) == 2 else columns.find("label")
            if label is None:
                raise Mismatch(f"None of them is d, the target distance. {_HOW}{_guess(columns)}")
    if label is not None:
        x = x or columns.features()
        names = [columns.names[at] for at in x]
        if all(re.fullmatch(r"x_?\d+", name) for name in names):
            x = x if options.x_columns else sorted(x, key=lambda at: _number(columns.names[at]))
            names = []
        return Layout(header, x, [], names or None, None, None, label, key)
    if x and not y:
        raise Mismatch("--x-columns needs --y-columns, or else --label-column.")
    if x:
        names = _feature_names([columns.names[at] for at in x], [columns.names[at] for at in y])
    else:
        x, y, names = columns.sides()
    features = None if all(name.isdecimal() for name in names) else names
    return Layout(header, x, y, features, d, similar, None, key)


class _Columns:
    """Hands out each column once."""

    def __init__(self, header: list[str]) -> None:
        self.header = header
        self.names = [plain_name(name) for name in header]
        self.free = {at: name for at, name in enumerate(self.names) if name}

    def find(self, *names: str) -> int | None:
        found = [at for at, name in self.free.items() if name in names]
        if len(found) > 1:
            raise self._twice(names[0])
        for at in found:
            del self.free[at]
        return next(iter(found), None)

    def take(self, name: str | None, flag: str) -> int | None:
        return None if name is None else self.require(name, flag)

    def require(self, name: str, flag: str) -> int:
        # The exact spelling tells apart columns such as `L` and `l`.
        if self.header.count(name) == 1 and self.free.pop(self.header.index(name), ""):
            return self.header.index(name)
        if (at := self.find(plain_name(name))) is not None:
            return at
        if plain_name(name) in self.names:
            raise Mismatch(f"{flag} names {quote(name)}, which is named twice in the flags.")
        close = get_close_matches(plain_name(name), self.names[:1000], n=1)
        guess = f" Did you mean {quote(self.header[self.names.index(close[0])])}?" if close else ""
        raise Mismatch(f"{flag} names {quote(name)}, which is not one of them.{guess}")

    def features(self) -> list[int]:
        """The columns of a labelled point: all that are left, except row numbers."""
        found = {at: name for at, name in self.free.items() if name not in _ROW_NUMBERS}
        if not found:
            raise Mismatch("There is no feature beside the label.")
        name, count = Counter(found.values()).most_common(1)[0]
        if count > 1:
            raise self._twice(name)
        return list(found)

    def sides(self) -> tuple[list[int], list[int], list[str]]:
        """The columns x_NAME and y_NAME, or x0 and y0, matched up; and the features' names."""
        x: dict[str, int] = {}
        y: dict[str, int] = {}
        for at, name in self.free.items():
            if match := _SIDE.fullmatch(name):
                side = x if match[1] == "x" else y
                if side.setdefault(match[2] or match[3] or "", at) != at:
                    raise self._twice(name)
        if len(x) > 1 or len(y) > 1:  # Beside features, a bare x or y is something else.
            x.pop("", None)
            y.pop("", None)
        if not x and not y:
            raise Mismatch(f"It is not clear which of them hold the two points. {_HOW}")
        if lone := sorted(x.get(name, y.get(name, 0)) for name in x.keys() ^ y.keys()):
            raise Mismatch(
                f"The other point has nothing to match {_some([self.header[at] for at in lone])}. "
                "Add or rename a column, or use --ignore-columns."
            )
        if x.keys() == {"1", "2"} and x["1"] < y["1"] < x["2"]:
            raise Mismatch(
                "The first point could be (x1, y1) or (x1, x2). Give --x-columns x1,y1 "
                "--y-columns x2,y2, or --x-columns x1,x2 --y-columns y1,y2."
            )
        names = sorted(x, key=_number) if all(map(str.isdecimal, x)) else list(x)
        return [x[name] for name in names], [y[name] for name in names], [n or "0" for n in names]

    @staticmethod
    def _twice(name: str) -> Mismatch:
        return Mismatch(f"More than one stands for {quote(name)}. Rename or remove the others.")


def _guess(columns: _Columns) -> str:
    """Flags to try, if the columns look like one point, the other point and a target."""
    names = list(columns.free.values())
    header = [columns.header[at] for at in columns.free]
    for dim in range(min((len(names) - 1) // 2, 20), 0, -1):
        shared = set(map(_shared, names[:dim], names[dim : 2 * dim])) - {""}
        if len(shared) == dim > 1 and all(map(str.isprintable, header)):
            x, y, d = ",".join(header[:dim]), ",".join(header[dim : 2 * dim]), header[2 * dim]
            flags = ["--x-columns", x, "--y-columns", y, "--d-column", d, "--plain-distances"]
            return f"\nFor this file, perhaps: {shlex.join(flags)}"
    return ""


def _feature_names(x: list[str], y: list[str]) -> list[str]:
    """Call each feature by what its two columns' names share, or else by the first."""
    for names in (list(map(_shared, x, y)), x):
        if all(names) and len(set(names)) == len(names):
            return names
    return [str(index) for index in range(len(x))]


def _shared(x: str, y: str) -> str:
    """The words that two names both begin or end with.

    >>> _shared("pickup_lat", "dropoff_lat"), _shared("l1", "l2")
    ('lat', 'l')
    """
    first, second = (re.findall(r"[^\W\d_]+|\d+|.", name) for name in (x, y))
    start = _common(first, second)
    end = _common(first[start:][::-1], second[start:][::-1])
    return plain_name("".join(first[:start] + first[len(first) - end :])).strip("_.")


def _common(first: list[str], second: list[str]) -> int:
    """How many words the two begin with."""
    return sum(takewhile(bool, map(str.__eq__, first, second)))


def _number(name: str) -> float:
    return float(name.lstrip("x_"))


def _some(names: list[str]) -> str:
    if len(names) <= 8:
        return ", ".join(map(quote, names))
    return f"{', '.join(map(quote, names[:3]))} … {quote(names[-1])} ({len(names)} in all)"
