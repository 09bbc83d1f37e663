"""From a row's cells to an event, or to a labelled point."""

import math
import re
from struct import Struct
from unicodedata import normalize
from zlib import crc32

import msgspec

from oml.sources.files.batch import RowFault, quote
from oml.sources.files.columns import Layout
from oml.sources.files.numbers import Numbers

_TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "+1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "-1"), False),
}
_NO_LABEL = ("", "nan", "n/a", "#n/a", "null")
_TOTAL = re.compile(r"\s*(?:(?:grand |sub-?)?totals?|sum|summe|gesamt):?\s*", re.IGNORECASE)
_WHOLE = re.compile(r"(-?\d+)[.,]0")

_encode = msgspec.json.Encoder().encode


class Converter:
    def __init__(self, layout: Layout, numbers: Numbers) -> None:
        self.layout = layout
        self._numbers = numbers
        self._points = layout.x + layout.y
        self.numeric = self._points + ([] if layout.d is None else [layout.d])
        """The columns that hold numbers."""
        dim = len(layout.x)
        order = sorted(range(dim), key=layout.features.__getitem__ if layout.features else None)
        # Fingerprints take named features in alphabetical order, so moving a column keeps them.
        self._order = order + [dim + index for index in order if layout.y]
        self._pack = Struct(f"<{len(self._points) + 1}d").pack

    def convert(self, cells: list[str]) -> tuple[bytes, int, bytes | None, str]:
        """The value, fingerprint, key and label. Raises `RowFault`."""
        layout = self.layout
        width, dim = len(layout.header), len(layout.x)
        if len(cells) < width or "".join(cells[width:]).strip():
            raise RowFault("wrong_length", f"the row has {len(cells)} cells, the header {width}")
        if _TOTAL.fullmatch(cells[0]):
            raise RowFault("malformed", f"{self._holds(cells, 0)}, so this is a row of totals")
        has_d = layout.d is not None and bool(cells[layout.d].strip())
        values = self._read(cells, self.numeric if has_d else self._points)
        x = self._point(values[:dim])
        label, target = "", 0.0
        if layout.label is not None:
            label = normalize("NFC", _whole(cells[layout.label]))
            if label.lower() in _NO_LABEL:
                raise RowFault("no_target", f"{self._holds(cells, layout.label)}, not a label")
            value, kind = _encode(x), b"label:" + label.encode()
        elif has_d:
            target = values[-1]
            value, kind = _encode({"x": x, "y": self._point(values[dim:-1]), "d": target}), b"d"
        else:
            similar = self._similar(cells)
            target, kind = float(similar), b"similar"
            value = _encode({"x": x, "y": self._point(values[dim:]), "similar": similar})
        key = b"" if layout.key is None else cells[layout.key].strip().encode()
        content = self._pack(*[values[index] + 0.0 for index in self._order], target)  # -0 is 0.
        return value, crc32(content + kind + b"\n" + key), key or None, label

    def _point(self, values: list[float]) -> list[float] | dict[str, float]:
        features = self.layout.features
        return dict(zip(features, values, strict=True)) if features else values

    def _read(self, cells: list[str], columns: list[int]) -> list[float]:
        found = self._numbers.read([cells[column] for column in columns])
        for column, value in zip(columns, found, strict=True):
            if value is None:
                given = f" with --decimal {self._numbers.given!r}" if self._numbers.given else ""
                hint = "" if self.layout.y else " (--ignore-columns leaves a column out)"
                holds = self._holds(cells, column)
                raise RowFault("wrong_type", f"{holds}, not a number{given}{hint}")
            if not math.isfinite(value):
                raise RowFault("not_finite", f"{self._holds(cells, column)}, not a finite number")
        return [value for value in found if value is not None]

    def _similar(self, cells: list[str]) -> bool:
        column = self.layout.similar
        if column is None or not cells[column].strip():
            targets = [at for at in (self.layout.d, column) if at is not None]
            raise RowFault("no_target", " and ".join(self._holds(cells, at) for at in targets))
        similar = _TRUTH.get(_whole(cells[column]).lower())
        if similar is None:
            raise RowFault("wrong_type", f"{self._holds(cells, column)}, not true or false")
        return similar

    def _holds(self, cells: list[str], column: int) -> str:
        cell = cells[column].strip()
        content = f"holds {quote(cell)}" if cell else "is empty"
        return f"column {quote(self.layout.header[column])} {content}"


def _whole(cell: str) -> str:
    """A class or a truth value, without the `.0` that a column of floats gives it."""
    cell = cell.strip()
    return match[1] if (match := _WHOLE.fullmatch(cell)) else cell
