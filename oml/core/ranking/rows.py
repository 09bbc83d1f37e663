"""Events of any kind as rows of one shape: a triplet, a pair with a value, or a labelled point."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS, EXACT, LABEL, SCORE, TRIPLET
from oml.core.ranking.seen import Prints, fingerprints, scrambled

CLICKS_PER_PAGE = 2
"""The most triplets that one page gives."""
ATTENTION = 1
"""A skip says more where more people look, so place k is drawn with odds of k^−ATTENTION."""


@dataclass(slots=True)
class Rows:
    """k rows. The points that a row does not have are zero."""

    points: np.ndarray
    """(k, 3, n): x; y, or the near point; the far point."""
    kind: np.ndarray
    value: np.ndarray
    """The score, or the label of x; otherwise 0."""
    places: np.ndarray
    """(k, 2): where on their page the near and the far point stood, from 0; otherwise 0."""
    at: np.ndarray
    """The number of the event that gave the row."""
    prints: Prints
    """(k, 3): the points' fingerprints, once somebody has taken them."""

    @classmethod
    def zeros(cls, count: int, dim: int) -> "Rows":
        """Rows to fill."""
        kind, at = np.zeros(count, np.int8), np.zeros(count, np.int64)
        points, prints = np.zeros((count, 3, dim)), np.zeros((count, 3), np.uint64)
        return cls(points, kind, np.zeros(count), np.zeros((count, 2), np.int32), at, prints)

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, where: Any) -> "Rows":
        return Rows(*(getattr(self, name)[where] for name in self.__slots__))

    def __setitem__(self, where: Any, rows: "Rows") -> None:
        for name in self.__slots__:
            getattr(self, name)[where] = getattr(rows, name)

    def identities(self) -> Prints:
        """A hash of each row, which is the same for a pair either way round."""
        x, y, far = self.prints.T
        claim = scrambled(scrambled(self.value) + self.kind.astype(np.uint64))
        return x + y + claim + (self.kind == TRIPLET) * scrambled(far - y)


def rows_of(feedback: Feedback, first: int) -> Rows:
    """The rows of events that are numbered from `first`. A d becomes the score −d."""
    kind, starts, others = feedback.kind, feedback.starts, feedback.others
    value, present = feedback.value, kind.tobytes()
    if EXACT in present:
        kind, value = np.where(kind == EXACT, SCORE, kind), np.where(kind == EXACT, -value, value)
    rows = Rows.zeros(len(kind), feedback.dim)
    rows.kind[:], rows.value[:], rows.at[:] = kind, value, np.arange(first, first + len(kind))
    rows.points[:, 0] = feedback.x
    if starts is None or feedback.chosen is None:
        rows.points[:, 1] = others
    elif present.count(TRIPLET) == len(kind) and 0 not in feedback.chosen[::2].tobytes():
        rows.points[:, 1:] = others.reshape(len(kind), 2, feedback.dim)
    else:
        ranked = (kind == TRIPLET) | (kind == CLICKS)
        pairs = ~ranked & (kind != LABEL)
        rows.points[pairs, 1] = others[starts[:-1][pairs]]
        events, near, far = _contrasts(feedback, feedback.chosen)
        kept = np.sort(np.concatenate([np.flatnonzero(~ranked), events]))
        rows, ranked = rows[kept], ranked[kept]
        rows.kind[ranked] = TRIPLET
        rows.places[ranked] = (([near, far] - starts[events]) * (kind[events] == CLICKS)).T
        rows.points[ranked, 1], rows.points[ranked, 2] = others[near], others[far]
    return rows


def _contrasts(feedback: Feedback, chosen: np.ndarray) -> tuple[np.ndarray, ...]:
    """Set results that were clicked against others of their page: (event, clicked, skipped).

    The skipped are drawn from the whole page, since those above a click always contradict the
    distance that ordered it. The draw is a hash of the event, so a repeat gives the same rows.
    """
    owners, counts = feedback.owners, feedback.counts
    starts = counts.cumsum() - counts
    place = np.arange(len(owners)) - starts[owners] + 1
    luck = scrambled(2 * place + chosen)
    seeds = fingerprints(feedback.x)
    np.add.at(seeds, owners, luck)
    waits = -np.log((scrambled(luck + seeds[owners]) + 1.0) / 2.0**64)
    order = np.lexsort((waits * np.where(chosen, 1, place**ATTENTION), ~chosen, owners))
    clicks = np.bincount(owners[chosen], minlength=len(counts))
    wanted = np.minimum(np.minimum(clicks, counts - clicks), CLICKS_PER_PAGE)
    events, turn = np.nonzero(np.arange(CLICKS_PER_PAGE) < wanted[:, None])
    places = starts[events] + turn
    return events, order[places], order[places + clicks[events]]
