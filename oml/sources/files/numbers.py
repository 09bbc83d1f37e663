"""Numbers as people and spreadsheets write them, with either decimal mark."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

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
_SETTLING_VOTES = 20
_MAJORITY = 4

Votes = Counter[str]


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


class Numbers:
    """Reads one file's numbers. Those that allow only one decimal mark vote for it.

    `settle` is given a cell that depends on the mark, and the votes so far, when they have not
    decided it. It returns votes that have a `winner`, or raises.
    """

    def __init__(self, given: str | None, settle: Callable[[str, Votes], Votes]) -> None:
        self.given = given
        self._settle = settle
        self.mark = given
        self._votes: Votes = Counter()

    def reads_plainly(self, text: str) -> bool:
        """Whether `float` reads the cells in `text` rightly `with_points`, but for `1_0`."""
        return self.mark == "." or "." not in text

    def with_points(self, texts: list[str]) -> list[str]:
        return [text.replace(",", ".") for text in texts] if self.mark == "," else texts

    def read(self, cells: list[str]) -> list[float | None]:
        """None stands for what is not a number."""
        text = "".join(cells)
        if "_" not in text and self.reads_plainly(text):
            with suppress(ValueError):
                return list(map(float, self.with_points(cells)))
        found = list(map(readings, cells))
        if self.given:
            return [values.get(self.given) for values in found]
        votes = self._votes + count_votes(found)
        mark = winner(votes) if self.mark or votes.total() >= _SETTLING_VOTES else None
        for cell, values in zip(cells, found, strict=True):
            if not mark and len(values) == 2 and abs(values["."] - values[","]) > 0:
                votes = self._settle(cell, votes)
                mark = winner(votes)
        self.mark, self._votes = mark, votes
        return [values.get(mark or ".", next(iter(values.values()), None)) for values in found]


def count_votes(found: Iterable[dict[str, float]]) -> Votes:
    return Counter(mark for values in found if len(values) == 1 for mark in values)


def winner(votes: Votes) -> str | None:
    for mark, count in votes.items():
        if count >= _MAJORITY * (votes.total() - count):
            return mark
    return None
