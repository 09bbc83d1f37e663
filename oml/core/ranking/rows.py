"""Events but pages as rows of one shape: a triplet, a pair with a value, or a labelled point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, LABEL, SCORE, TRIPLET
from oml.core.prints import Prints, scrambled
from oml.core.ranking.clicks.pages import is_page, is_whole_page
from oml.core.ranking.seen import fingerprints
from oml.core.ranking.sources import buckets_of

_ZERO_PRINT = fingerprints(np.zeros((1, 1)))[0]


@dataclass(slots=True)
class Rows:
    """k rows. The points that a row does not have are zero."""

    points: np.ndarray
    """(k, 3, n): x; y, or the near point; the far point."""
    kind: np.ndarray
    value: np.ndarray
    """The score, or the label of x; otherwise 0."""
    paged: np.ndarray
    """It is a triplet with ids, which counts for the verdict as a page."""
    at: np.ndarray
    """The number of the event that gave the row."""
    prints: Prints
    """(k, 3): the points' fingerprints, once somebody has taken them."""

    @classmethod
    def zeros(cls, count: int, dim: int) -> "Rows":
        """Rows to fill."""
        kind, at = np.zeros(count, np.int8), np.zeros(count, np.int64)
        points, prints = np.zeros((count, 3, dim)), np.zeros((count, 3), np.uint64)
        return cls(points, kind, np.zeros(count), np.zeros(count, bool), at, prints)

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, where: Any) -> "Rows":
        return Rows(*(getattr(self, name)[where] for name in self.__slots__))

    def __setitem__(self, where: Any, rows: "Rows") -> None:
        for name in self.__slots__:
            getattr(self, name)[where] = getattr(rows, name)

    def lacks_zeros(self) -> np.ndarray:
        """Which triplets and pairs have no vector of zeros, by their prints."""
        x, y, far = (self.prints != _ZERO_PRINT).T
        return x & y & (far | (self.kind != TRIPLET))

    def buckets(self) -> np.ndarray:
        """The sources of each row. A vector of zeros is no item, since it stands for many."""
        x, y, _ = self.prints.T
        return buckets_of(x, np.where(y == _ZERO_PRINT, scrambled(x), y))

    def identities(self) -> Prints:
        """A hash of each row, which is the same for a pair either way round."""
        x, y, far = self.prints.T
        claim = scrambled(scrambled(self.value) + self.kind.astype(np.uint64))
        return x + y + claim + (self.kind == TRIPLET) * scrambled(far - y)


def rows_of(feedback: Feedback, first: int) -> Rows:
    """The rows of events that are numbered from `first`. A d becomes the score −d."""
    at = np.arange(first, first + len(feedback))
    if feedback.starts is not None and (pages := is_whole_page(feedback)).any():
        feedback, at = feedback[~pages], at[~pages]
    kind, starts, others, value = feedback.kind, feedback.starts, feedback.others, feedback.value
    if EXACT in kind.tobytes():
        kind, value = np.where(kind == EXACT, SCORE, kind), np.where(kind == EXACT, -value, value)
    rows = Rows.zeros(len(kind), feedback.dim)
    rows.kind[:], rows.value[:], rows.at[:], rows.points[:, 0] = kind, value, at, feedback.x
    if starts is None or feedback.chosen is None:
        rows.points[:, 1] = others
        return rows
    paired, triplets, starts = kind != LABEL, kind == TRIPLET, starts[:-1]
    far_first = np.zeros(len(kind), bool)
    far_first[triplets] = ~feedback.chosen[starts[triplets]]
    rows.points[paired, 1] = others[(starts + far_first)[paired]]
    rows.points[triplets, 2] = others[(starts + ~far_first)[triplets]]
    rows.paged[:] = is_page(feedback)
    return rows
