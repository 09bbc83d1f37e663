"""Noticing a log in which the rows of one page lie further apart than the wait."""

import numpy as np

from oml.events.batch import IMPRESSION, Batch

_WATCHED, _MOST_SPLIT = 1000, 50


class Splits:
    """It watches the first pages that close, for rows that come after them."""

    def __init__(self) -> None:
        self._closed = self._split = np.zeros(0, np.uint64)

    def have_begun(self, new: Batch, out: Batch) -> bool:
        """Given what went into the join and what came out. It is true at most once."""
        if len(self._split) > _MOST_SPLIT:
            return False
        if len(rows := new.column("page")[new.kind == IMPRESSION]):
            self._split = np.union1d(self._split, self._closed[np.isin(self._closed, rows)])
            closed = out.column("page")[out.record < 0][: _WATCHED - len(self._closed)]
            self._closed = np.concatenate([self._closed, closed])
        return len(self._split) > _MOST_SPLIT
