"""The catalogue's items as a model sees them.

Scoring an item costs O(dim²) the first time, and O(dim) once its row of `Metric.prepare` is known.
Those rows are kept for the items that are asked about, and go stale one by one with each version,
so no version ever maps the whole catalogue.
"""

import threading
import weakref
from collections import OrderedDict
from typing import Any

import numpy as np

from oml.core.ids import id_codes
from oml.core.metric import Metric
from oml.core.search import smallest
from oml.features.catalogue import BLOCK_ROWS, Catalogue

CACHE_BYTES = 256 << 20
_STAMP, _VERSION = -2, -1
_COLUMNS = 5
_RENEWED_WORK, _LEAST_RENEWED = 200_000_000, 256
"""How many multiplications a search spends on stale rows, and the fewest rows that it renews."""
_ROUNDING = 1e-5


class Items:
    """Any thread may use it."""

    def __init__(self, items: Catalogue, queries: Catalogue) -> None:
        self.catalogue, self.queries = items, queries
        self._lock = threading.Lock()
        self._versions: weakref.WeakKeyDictionary[Metric, int] = weakref.WeakKeyDictionary()
        self._last_version = 0
        self._tables: OrderedDict[str, np.ndarray] = OrderedDict()  # least used first

    def look_up(self, query: Any, ids: list[Any]) -> tuple[np.ndarray, np.ndarray]:
        """The codes and rows of a query's id and then of items' ids, in one search if it can."""
        codes = id_codes([query, *ids])
        rows = self.catalogue.rows(codes)
        if self.queries is not self.catalogue:
            rows[0] = self.queries.rows(codes[:1])[0]
        return codes, rows

    def under(self, model: str, metric: Metric) -> "PreparedItems":
        with self._lock:
            if (version := self._versions.get(metric)) is None:
                version = self._versions[metric] = self._last_version = self._last_version + 1
            table, needed = self._tables.pop(model, None), self.catalogue.capacity
            if table is None or len(table) < needed:
                old, table = table, np.zeros((needed + needed // 4 + 1, _COLUMNS))
                if old is not None:
                    table[: len(old)] = old
                while self._tables and table.nbytes * (len(self._tables) + 1) > CACHE_BYTES:
                    self._tables.popitem(last=False)
            self._tables[model] = table
        return PreparedItems(self.catalogue, metric, version, table, self._lock)


class PreparedItems:
    """For one request. An item that has just come may lie beyond the table, and is not kept."""

    def __init__(
        self,
        items: Catalogue,
        metric: Metric,
        version: int,
        table: np.ndarray,
        lock: threading.Lock,
    ) -> None:
        self._items, self._metric, self._version = items, metric, version
        self._table, self._lock = table, lock

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Their vectors, and what `Metric.prepare` gives for those."""
        vectors, kept = self._take(rows, stale_will_do=False)
        return vectors, kept[:, :_STAMP]

    def nearest(self, query: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the k nearest items, and their squared distances.

        Stale rows give estimates. A sample of them is renewed, which shows how far off they are,
        and then so is every one that twice the largest error could bring among the nearest.
        """
        metric, rows = self._metric, self._items.held()
        squares, stale = self._scan(query, rows, stale_will_do=True)
        wanted = min(k, int(np.count_nonzero(squares < np.inf)))
        if not wanted:
            return rows[:0], squares[:0]
        count = max(_RENEWED_WORK // metric.dim**2, _LEAST_RENEWED)
        at = np.flatnonzero(stale)
        at, error = np.random.default_rng().choice(at, min(count, len(at)), replace=False), 0.0
        while True:
            before, squares[at] = squares[at], self._scan(query, rows[at], stale_will_do=False)[0]
            moved = np.abs(np.nan_to_num(squares[at], posinf=0) - np.nan_to_num(before, posinf=0))
            stale[at], error = False, max(error, moved.max(initial=0))
            limit = np.partition(squares, wanted - 1)[wanted - 1]
            if not len(at := np.flatnonzero(stale & (squares <= limit + 2 * error))):
                break
        rows = rows[squares <= limit + _ROUNDING * (1 + limit)]
        exact = np.concatenate([metric.squares(self._items.take(x), query) for x in _blocks(rows)])
        return rows[order := smallest(exact, k)], exact[order]

    def _scan(
        self, query: np.ndarray, rows: np.ndarray, *, stale_will_do: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Squared distances, and which are estimates. Under cosine a zero vector has none."""
        squares, stale = [np.zeros(0)], [np.zeros(0, bool)]
        for block in _blocks(rows):
            vectors, kept = self._take(block, stale_will_do=stale_will_do)
            found = self._metric.scores(query, vectors, prepared=kept[:, :_STAMP])
            stale.append(is_stale := kept[:, _VERSION] != self._version)
            squares.append(np.where((kept[:, 0] > 0) | is_stale, found, np.inf))
        return np.concatenate(squares), np.concatenate(stale)

    def _take(self, rows: np.ndarray, *, stale_will_do: bool) -> tuple[np.ndarray, np.ndarray]:
        stamps, vectors = self._items.stamps(rows), self._items.take(rows)
        with self._lock:
            kept = self._table.take(rows, axis=0, mode="clip")
        is_due = kept[:, _STAMP] != stamps
        if not stale_will_do:
            is_due |= kept[:, _VERSION] != self._version
        if len(due := is_due.nonzero()[0]):
            kept[due, :_STAMP] = self._metric.prepare(vectors[due])
            kept[due, _STAMP], kept[due, _VERSION] = stamps[due], self._version
            due = due[rows[due] < len(self._table) - 1]  # the last row stays blank, for "clip"
            with self._lock:
                self._table[rows[due]] = kept[due]
        return vectors, kept


def _blocks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + BLOCK_ROWS] for start in range(0, len(rows), BLOCK_ROWS)]
