"""How earlier releases knew a table again. A digest cannot be converted, only made their way."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

VERSION = 2
"""Of the fingerprints in a file's position."""

_TOTAL = re.compile(rb'[\s"]*((grand |sub-?)?totals?|sum|summe|gesamt):?[ "]*[,;|\t]', re.I)
_ROW_NUMBERS_1 = ("", "id", "index", "unnamed:_0")


def counted_in(version: int, points: Sequence[Any], lines: Sequence[bytes]) -> np.ndarray:
    """Version 1 rejected rows that begin with Total, and those with text or a gap in a point."""
    assert version == 1
    counted = np.array([not _TOTAL.match(line) for line in lines], bool)
    for column in points:
        if isinstance(column, list):
            counted &= np.array([type(cell) is float for cell in column], bool)
    return counted


def ids_learned_in(version: int, unused: Mapping[str, str], ignored: Collection[str]) -> set[str]:
    """Version 1 took most ids and row numbers for features. `unused` has each name's plain form."""
    assert version == 1
    return {name for name, plain in unused.items() if plain not in (*_ROW_NUMBERS_1, *ignored)}
