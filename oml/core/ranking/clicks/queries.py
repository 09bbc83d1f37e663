"""Which queries have been asked before, and which pages are evidence."""

from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
from oml.core.prints import Prints, paired
from oml.core.ranking.clicks.pages import Pages
from oml.core.ranking.clicks.table import FadingTable
from oml.core.ranking.saved import Saved
from oml.core.ranking.seen import Seen

GAP = 256
"""A query gives evidence at most once in so many pages, which also leaves out retries."""
RUN = 4
"""Popular queries give equal pages, but so many in the same order are a log that is read again."""


class Asked(NamedTuple):
    """What is known of each page of a block."""

    keys: Prints
    """What its query's pairs are kept under."""
    repeated: np.ndarray
    """Its query came in an earlier block."""
    times: Floats
    """How often its query has come lately, this block included."""
    counted: np.ndarray
    """It is evidence. Which result was clicked has no say in that, or it would favour some."""


class AskedQueries(Saved):
    """The queries by the value of their vectors."""

    PARTS = {"table": FadingTable, "runs": Seen}  # noqa: RUF012

    def __init__(self, budget: int) -> None:
        times, keys, due = (np.zeros(0, dtype) for dtype in (np.float32, np.uint64, np.int64))
        self.table = FadingTable(budget, times=times, pair_key=keys, due=due)
        self.runs = Seen(min(max(budget // 4, 1 << 14), 1 << 20))
        self.latest = np.zeros(RUN - 1, np.uint64)

    def add(self, pages: Pages, clock: int) -> Asked:
        """Count a block, which comes after `clock` pages."""
        table, keys = self.table, np.where(pages.query_ids, pages.query_ids, pages.query_prints)
        rows, first, inverse, is_new, faded = table.find(pages.query_prints, clock)
        table["times"][rows] = table["times"][rows] * faded + np.bincount(inverse)
        table["pair_key"][rows] = keys[first]

        identities = np.concatenate([self.latest, pages.identities])
        runs, self.latest = pages.identities, identities[1 - RUN :].copy()
        for start in range(RUN - 1):
            runs = paired(runs, identities[start : start + len(pages)])
        now = clock + np.arange(len(pages))
        fit = np.flatnonzero(
            self.runs.add(runs) & pages.contrasts & (table["due"][rows[inverse]] <= now)
        )
        fit = fit[np.unique(inverse[fit], return_index=True)[1]]
        table["due"][rows[inverse[fit]]] = now[fit] + GAP
        counted = np.zeros(len(pages), bool)
        counted[fit] = True
        return Asked(keys, ~is_new[inverse], table["times"][rows[inverse]].astype(float), counted)
