"""What can be asked of a metric, whether it was loaded or is still learning."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from oml.core import checks
from oml.core.ids import NO_ID, id_codes, id_texts
from oml.core.metric import Metric
from oml.core.search import ranked, smallest, team_draft
from oml.records.encoding import Encoding
from oml.records.points import Given, query_rows
from oml.records.table import Records

_ROUNDING = 1e-12


class Queries(ABC):
    """Points are arrays, or for a model with names also dicts and frames, which go by name."""

    @property
    @abstractmethod
    def encoding(self) -> Encoding:
        """How records become rows."""

    @abstractmethod
    def _metric(self) -> Metric:
        """The present one. It is another object whenever its distances have changed."""

    def _asked_about(self, given: Given) -> "Queries":
        """What answers a question about these points."""
        return self

    def _rows(self, **values: Any) -> tuple[Metric, list[np.ndarray]]:
        given = [Given.of(each, name) for name, each in values.items()]
        source = self._asked_about(given[0])
        return source._metric(), query_rows(source.encoding, given)

    def encode(self, records: Any) -> np.ndarray:
        """Raw records as rows of `features`: the points that the matrices apply to."""
        return self._rows(records=records)[1][0]

    def squared_distance(self, x: Any, y: Any) -> Any:
        """(x − y)ᵀA(x − y): a float for one pair, an array for rows of pairs.

        One point may be set against rows of points.
        """
        metric, (first, second) = self._rows(x=x, y=y)
        if first.ndim == second.ndim == 2 and len(first) != len(second):
            raise ValueError(f"x has {len(first)} rows but y has {len(second)}")
        return metric.squares(first, second)

    def distance(self, x: Any, y: Any) -> Any:
        """The square root of `squared_distance`."""
        return self.squared_distance(x, y) ** 0.5

    def transform(self, X: Any) -> np.ndarray:
        """Points whose Euclidean distances are the learned distances."""
        metric, (rows,) = self._rows(X=X)
        return Metric.transform(metric, rows)

    def rank(
        self,
        query: Any,
        candidates: Any,
        ids: Iterable[Hashable] | None = None,
        query_id: Hashable | None = None,
    ) -> np.ndarray:
        """The indices of `candidates`, best first.

        With their `ids`, it also uses what clicks have taught about these items and this query.
        """
        metric, (point, rows) = self._rows(query=query, candidates=candidates)
        if rows.ndim != 2:
            raise ValueError("candidates is one point; give rows of points")
        codes = None if ids is None else id_codes(checks.ids(ids, len(rows), "candidates"))
        return ranked(metric, _one(point), rows, codes, query_code(query_id))

    def interleave(
        self,
        query: Any,
        candidates: Any,
        ids: Iterable[Hashable] | None = None,
        query_id: Hashable | None = None,
        seed: int | None = None,
    ) -> tuple[np.ndarray, list[str]]:
        """A fair mix of `rank`'s order and the given one, and which of them picked each result.

        Show the results in this order, and log the teams, "learned" or "base", with the page.
        """
        return team_draft(self.rank(query, candidates, ids, query_id), seed)

    def index(self, points: Any, ids: Iterable[Hashable] | None = None) -> "Index":
        """The points, ready for exact searches. Without `ids` they are numbered from 0."""
        return Index(self, points, ids)


class Nearest(NamedTuple):
    """Nearest first."""

    ids: list[Any]
    distances: np.ndarray


class Index:
    """A copy of some points, mapped once for each version of the metric that is asked."""

    def __init__(self, source: Queries, points: Any, ids: Iterable[Hashable] | None) -> None:
        given = Given.of(points, "points")
        self._source, self._given = source, replace(given, points=given.points.copy())
        if given.is_one:
            raise ValueError("points is one point or none; give rows of points")
        count = len(given)
        self.ids = list(range(count)) if ids is None else checks.ids(ids, count, "points")
        self._codes = None if ids is None else id_codes(self.ids)
        self._rows_by_id: dict[str, int] = {}
        for row, text in enumerate(id_texts(self.ids)):
            if self._rows_by_id.setdefault(text, row) != row:
                raise ValueError(f"ids holds {text!r:.80} twice")
        self._encoding: Encoding | None = None
        self._mapped_by: Metric | None = None
        self._encode()

    def __len__(self) -> int:
        return len(self.ids)

    def nearest(self, query: Any, k: int = 10) -> Nearest:
        """The k points nearest to `query`, which is a point or one of the ids."""
        checks.positive_integer(k, "k")
        metric, point, _ = self._query(query)
        near = np.arange(len(self))
        if k < len(self):
            self._map(metric)
            mapped = Metric.transform(metric, point) - self._middle
            # Quick, but less exact than differences. So it only rules points out.
            rough = self._lengths - 2 * (self._mapped @ mapped)
            error = _ROUNDING * (self._lengths + mapped @ mapped)
            near = np.flatnonzero(rough - error <= np.partition(rough + error, k - 1)[k - 1])
        squares = metric.squares(self._rows[near], point)
        order = smallest(squares, k)
        return Nearest([self.ids[row] for row in near[order].tolist()], np.sqrt(squares[order]))

    def rank(
        self, query: Any, ids: Iterable[Hashable], query_id: Hashable | None = None
    ) -> list[Any]:
        """These ids, best first. Those that the index lacks keep their positions."""
        (metric, point, own_id), given = self._query(query), checks.ids(ids, None, "")
        rows = np.array([self._rows_by_id.get(text, -1) for text in id_texts(given)], np.intp)
        known = rows >= 0
        codes = None if self._codes is None else self._codes[rows[known]]
        code = query_code(own_id if query_id is None else query_id)
        order = ranked(metric, point, self._rows[rows[known]], codes, code, known)
        return [given[at] for at in order.tolist()]

    def __repr__(self) -> str:
        return f"Index({len(self):,} points)"

    def _query(self, query: Any) -> tuple[Metric, np.ndarray, Hashable | None]:
        """The present metric, the query's row, and its id if it came as one."""
        source = self._encode()
        if isinstance(query, str | int | np.integer):
            if (row := self._rows_by_id.get(*id_texts([query]))) is None:
                raise ValueError(f"query is the id {query!r:.80}, which the index does not hold")
            return source._metric(), self._rows[row], query
        given, points = Given.of(query, "query"), self._given.points
        if not source.encoding.features and isinstance(points, Records):
            given = given.as_array(points.names)
        return source._metric(), _one(given.rows(source.encoding)), None

    def _encode(self) -> Queries:
        """A model that learns may have gained features, or have other medians for the gaps."""
        source = self._source._asked_about(self._given)
        if (encoding := source.encoding) is not self._encoding:
            self._rows = self._given.rows(encoding)
            self._encoding, self._mapped_by = encoding, None
        return source

    def _map(self, metric: Metric) -> None:
        if metric is not self._mapped_by:
            self._mapped = Metric.transform(metric, self._rows)
            self._middle = np.median(self._mapped[:: 1 + len(self) // 100], axis=0)
            self._mapped -= self._middle
            self._lengths, self._mapped_by = np.vecdot(self._mapped, self._mapped), metric


def query_code(query_id: Hashable | None) -> int:
    return NO_ID if query_id is None else int(id_codes([query_id])[0])


def _one(rows: np.ndarray) -> np.ndarray:
    """A frame with one row is one point too."""
    if rows.ndim == 2 and len(rows) != 1:
        raise ValueError(f"query has {len(rows)} rows; give one point")
    return rows.reshape(-1)
