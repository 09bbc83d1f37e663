"""Learning item terms and pair memory: what the clicks say beyond position and the matrix.

In the paper's terms they add, to the linear kernel, ones that are 1 for the same item and for the
same pair. Each takes a Newton step under a normal prior, so it moves less as its evidence grows.
"""

from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
from oml.core.prints import paired
from oml.core.ranking.clicks.pages import NAME_BYTES, Pages, packed_names, unpacked_names
from oml.core.ranking.clicks.queries import Asked, AskedQueries
from oml.core.ranking.clicks.table import FadingTable, Found
from oml.core.ranking.kernels import add_rows, dots
from oml.core.ranking.saved import Saved
from oml.core.ranking.sources import MEMORY, Sources
from oml.core.terms import Terms
from oml.core.verdict import MovedItem

BIAS_VARIANCE, OFFSET_VARIANCE, PAIR_VARIANCE = 0.15, 2.0, 0.7
"""Of the priors, in logits squared; an offset's is along one direction."""
OFFSET_OVERLAP = 0.1
"""The share of an item's evidence that bears on any one direction of its offset."""
MOST_ITEM_EVIDENCE, MOST_PAIR_EVIDENCE = 100.0, 10.0
"""Evidence grows no further, so that terms follow a change of taste."""
LARGEST_BIAS, LARGEST_PAIR = 2.0, 4.0
POPULARITY = 0.25
"""For an item's terms, a page counts as its query's number of pages to minus this power."""
LEVEL = 0.7
"""How far a page with fewer clicks than expected counts against all that it showed. That lets
results which have not been shown rise."""
ITEM_SHARE = 0.7
"""Of the budget. Pairs have the rest."""
_LISTED = 5


class Lookup(NamedTuple):
    """The terms of a block's results, before it is learned."""

    named: np.ndarray
    """The results that have an id."""
    items: Found
    pairs: Found
    values: Floats
    """(m, 3): bias, offset along the query, and pair memory."""


class TermLearner(Saved):
    """A bias and an offset for each item, and a memory for each pair of query and item."""

    PARTS = {"items": FadingTable, "pairs": FadingTable}  # noqa: RUF012

    def __init__(self, dim: int, budget: int) -> None:
        none = np.zeros(0, np.float32)
        self.items = FadingTable(
            int(ITEM_SHARE * budget),
            evidence=none,
            bias=none,
            along=none,
            print=np.zeros(0, np.uint64),
            offset=np.zeros((0, dim), np.float32),
            name=np.zeros((0, NAME_BYTES), np.uint8),
        )
        self.pairs = FadingTable(budget - self.items.budget, value=none, evidence=none)
        # A page's expected clicks are exp(level · (1, log of its sum of odds)): a Poisson fit.
        self.level, self.level_information = np.zeros(2), np.zeros((2, 2))

    def look_up(
        self, pages: Pages, asked: Asked, directions: np.ndarray, sources: Sources, clock: int
    ) -> Lookup:
        """Also fades the terms that it finds, and drops those of a new vector or a forced item."""
        named, values = np.flatnonzero(pages.ids), np.zeros((len(pages.ids), 3))
        ids, prints, owners = pages.ids[named], pages.prints[named], pages.owners[named]
        items, table = self.items.find(ids, clock), self.items
        table["name"][items.rows[items.is_new]] = packed_names(
            pages.names[named[items.first[items.is_new]]]
        )
        items.faded[table["print"][items.rows] != prints[items.first]] = 0
        items.faded[forced := sources.is_forced(prints[items.first])] = 0
        table["print"][items.rows] = prints[items.first]
        for name in ("evidence", "bias"):
            table[name][items.rows] *= items.faded
        rows = items.rows[items.inverse]
        values[named, 0] = table["bias"][rows]
        along = dots(table["offset"], rows, directions, owners)
        values[named, 1] = along * items.faded[items.inverse]  # `step` fades the offset itself

        pairs = self.pairs.find(paired(asked.keys[owners], paired(ids, prints)), clock)
        pairs.faded[forced[items.inverse[pairs.first]]] = 0
        for name in ("evidence", "value"):
            self.pairs[name][pairs.rows] *= pairs.faded
        values[named, 2] = self.pairs["value"][pairs.rows][pairs.inverse]
        return Lookup(named, items, pairs, values)

    def step(
        self,
        pages: Pages,
        asked: Asked,
        directions: np.ndarray,
        lookup: Lookup,
        logits: Floats,
        weights: Floats,
    ) -> None:
        """Learn a block, whose results have these `logits` without their terms."""
        named, items, pairs, values = lookup
        if not len(named):
            return
        chances, totals = pages.chances(logits + values.sum(axis=1))
        expected = chances * self._expected_clicks(pages, totals)[pages.owners]
        owners, errors = pages.owners[named], (pages.clicked - expected)[named]
        evidence = (expected[named] + errors**2) / 2

        errors, evidence = errors * weights[owners], evidence * weights[owners]
        held = _gather(self.pairs, pairs, evidence, MOST_PAIR_EVIDENCE)
        moved = np.bincount(pairs.inverse, errors) / (1 / PAIR_VARIANCE + held)
        moved += self.pairs["value"][pairs.rows]
        self.pairs["value"][pairs.rows] = moved.clip(-LARGEST_PAIR, LARGEST_PAIR)

        table, shares = self.items, (asked.times**-POPULARITY)[owners]
        errors, evidence = errors * shares, evidence * shares
        held = _gather(table, items, evidence, MOST_ITEM_EVIDENCE)
        moved = np.bincount(items.inverse, errors) / (1 / BIAS_VARIANCE + held)
        table["bias"][items.rows] = (table["bias"][items.rows] + moved).clip(
            -LARGEST_BIAS, LARGEST_BIAS
        )
        rates, kept = 1 / (1 / OFFSET_VARIANCE + OFFSET_OVERLAP * held), np.ones(len(named))
        kept[items.first] = items.faded
        rows = items.rows[items.inverse]
        add_rows(table["offset"], rows, kept, directions, owners, errors * rates[items.inverse])
        # For reports: the offset's running mean along the queries that the item is shown for.
        along = table["along"][items.rows] * items.faded
        change = np.bincount(items.inverse, evidence * (values[named, 1] - along[items.inverse]))
        fresh = np.bincount(items.inverse, evidence)
        table["along"][items.rows] = along + change / (np.maximum(held / 4, fresh) + 1e-9)

    def served(
        self, queries: AskedQueries, weights: Floats, centre: Floats, floor: float, clock: int
    ) -> Terms:
        """With the weights of bias and offset for new and for repeated queries, and of memory."""
        table, by_regime = self.items, weights[:4].reshape(2, 2)
        rows = table.order[: None if by_regime.any() else 0]
        keys = paired(table["key"][rows], table["print"][rows])
        rows = rows[order := keys.argsort()]
        faded = table.faded(rows, clock)
        width = table["offset"].shape[1] if by_regime[:, 1].any() else 0
        units, offsets = _rounded(table["offset"][:, :width], rows)
        pairs, asked = self.pairs.order[: None if weights[4] else 0], queries.table.order
        memory = weights[4] * self.pairs["value"][pairs] * self.pairs.faded(pairs, clock)
        return Terms(
            centre=centre.copy(),
            floor=np.array([floor]),
            weights=by_regime.copy(),
            item_keys=keys[order],
            item_biases=(table["bias"][rows] * faded).astype(np.float32),
            item_scales=(units * faded).astype(np.float32),
            item_offsets=offsets,
            pair_keys=self.pairs["key"][pairs],
            pair_values=memory.astype(np.float32),
            query_prints=queries.table["key"][asked],
            query_keys=queries.table["pair_key"][asked],
            query_counts=queries.table["times"][asked],
        )

    def moved(self, weights: Floats, clock: int) -> tuple[tuple[MovedItem, ...], ...]:
        """The items that have risen most and fallen most, at these weights of bias and offset."""
        table, rows = self.items, self.items.order
        logits = weights[0] * table["bias"][rows] + weights[1] * table["along"][rows]
        logits, lists = logits * table.faded(rows, clock), []
        for signed in (logits, -logits):
            some = np.argpartition(-signed, min(_LISTED, len(rows)) - 1)[:_LISTED]
            some = some[np.argsort(-signed[some])][: np.count_nonzero(signed[some] > 0)]
            names, odds = unpacked_names(table["name"][rows[some]]), np.exp(logits[some]).tolist()
            lists.append(tuple(map(MovedItem, names, odds)))
        return tuple(lists)

    def grow(self, count: int) -> None:
        self.items.widen("offset", count)

    def _expected_clicks(self, pages: Pages, totals: Floats) -> Floats:
        """Between each page's own clicks and those of other pages with results as good."""
        shown = pages.positions[pages.starts[:-1]] >= 0
        terms = np.c_[np.ones(len(pages)), totals.clip(-10, 10)][shown]
        usual = np.minimum(np.exp(terms @ self.level), pages.counts[shown])
        self.level_information *= np.exp(-len(terms) / MEMORY)
        self.level_information += (terms.T * usual) @ terms
        errors = pages.clicks[shown] - usual
        step = np.linalg.solve(self.level_information + 5 * np.eye(2), errors @ terms)
        self.level += step / max(np.abs(step).max() / 0.5, 1)
        expected = pages.clicks.copy()
        expected[shown] -= LEVEL * errors
        return expected


def _gather(table: FadingTable, found: Found, evidence: Floats, most: float) -> Floats:
    """Add a block's evidence to its rows, and give what they then hold."""
    held = table["evidence"][found.rows] + np.bincount(found.inverse, evidence)
    table["evidence"][found.rows] = np.minimum(held, most)
    return held


def _rounded(a: np.ndarray, rows: np.ndarray) -> tuple[Floats, np.ndarray]:
    """a[rows] as int8, each in units of its own. Not compiled: reading a state comes here."""
    units, rounded = np.empty(len(rows)), np.empty((len(rows), a.shape[1]), np.int8)
    for start in range(0, len(rows), 256):  # so that the passes stay in the cache
        part = a[rows[at := slice(start, start + 256)]]
        units[at] = np.abs(part).max(axis=1, initial=2.0**-119).astype(np.float64) / 127
        part *= (1 / units[at, None]).astype(np.float32)
        rounded[at] = np.rint(part, out=part)
    return units, rounded
