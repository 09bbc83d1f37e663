"""Numbers as people and spreadsheets write them, with either decimal mark."""

import re

_SIGNS = str.maketrans("−–－．，\u00a0\u202f\u2009’", "---.,   '")
_NEGATIVE = re.compile(r"\(([\d.,].*)\)|([\d.,].*)-")
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_GRAMMARS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)"
        rf"(?:\d*+|[1-9]\d{{0,2}}([{other} '])(?:(?:\d{{3}}\1)*|(?:\d\d\1)*)\d{{3}})"
        rf"(?:[{mark}]\d*+)?(?:[eE][-+]?\d++)?"
    )
    for mark, other in (".,", ",.")
}


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it can be read with.

    >>> readings("1.234,5"), readings("1,234"), readings("n/a")
    ({',': 1234.5}, {'.': 1234.0, ',': 1.234}, {})
    """
    text = cell.strip().translate(_SIGNS)
    if _NOT_FINITE.fullmatch(text):
        return dict.fromkeys(_GRAMMARS, float(text))
    if negative := _NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    return {
        mark: float((text.replace(match[1], "") if match[1] else text).replace(",", "."))
        for mark, grammar in _GRAMMARS.items()
        if (match := grammar.fullmatch(text))
    }
