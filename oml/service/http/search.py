"""The answers of /v1/rank and /v1/nearest, where a point may be given by its id."""

from typing import Any, NamedTuple

import numpy as np
from msgspec import UNSET

from oml.core.ids import NO_ID, id_codes
from oml.core.search import in_order, team_draft
from oml.service.http import schemas
from oml.service.http.items import Items
from oml.service.http.queries import both_distances
from oml.service.http.reading import decode, read_points
from oml.service.http.replies import Refusal, Reply, json_reply
from oml.service.http.saved_models import Served

_ID_TYPES = frozenset([str, int, float])
_ROUNDING = 2e-6
"""What float32 may do to a squared distance, as a share of the points' own squared lengths."""


class _Query(NamedTuple):
    point: np.ndarray | None
    """None if it has no vector, or under cosine no direction."""
    code: int
    unknown: list[Any]


class _Candidates(NamedTuple):
    ids: list[Any] | None
    known: np.ndarray
    """Which have a vector. The rest of the fields cover those alone."""
    points: np.ndarray
    codes: np.ndarray | None
    prepared: np.ndarray | None = None


class Search:
    def __init__(self, items: Items | None) -> None:
        self._items = items
        self.unknown_ids = 0
        """How many of the ids in requests had no vector."""

    def rank(self, found: Served, body: bytes) -> Reply:
        request, metric = decode(body, schemas.RankRequest), found.view.metric
        (query, code, unknown), (ids, known, points, codes, prepared) = self._read(found, request)
        if request.query_id is not None:
            code = int(id_codes([request.query_id])[0])
        if query is None or not len(points):
            order, squares = np.arange(len(known)), np.full(len(points), np.nan)  # NaN becomes null
        else:
            squares = metric.scores(query, points, prepared=prepared)
            scores = metric.moved(squares, query, points, codes, code, prepared)
            if metric.normalises and len(tied := _near_ties(scores, prepared)):
                squares[tied] = metric.squares(points[tied], query)  # as Python's `rank` has them
                scores = metric.moved(squares, query, points, codes, code, prepared)
            order = in_order(scores, known if len(points) < len(known) else None)
        if ids and len(points) < len(known):
            unknown += [ids[at] for at in np.flatnonzero(~known).tolist()]
            squares, of_known = np.full(len(known), np.nan), squares
            squares[known] = of_known
        teams = None
        if request.interleave:
            order, teams = team_draft(order, request.seed)
        self.unknown_ids += len(unknown)
        indices = (order := order[: request.k]).tolist()
        answer = schemas.RankAnswer(
            **found.about(),
            indices=indices,
            **both_distances(squares[order]),
            unknown=unknown,
            ids=UNSET if ids is None else list(map(ids.__getitem__, indices)),
            teams=UNSET if teams is None else teams[: request.k],
        )
        return json_reply(answer)

    def nearest(self, found: Served, body: bytes) -> Reply:
        request, items = decode(body, schemas.NearestRequest), self._items_for(found, "query")
        query, _, unknown = self._query(found, request.query)
        rows, squares = np.zeros(0, np.intp), np.zeros(0)
        if query is not None:
            rows, squares = items.under(found.name, found.view.metric).nearest(query, request.k)
        self.unknown_ids += len(unknown)
        ids = items.catalogue.names(rows)
        return json_reply(
            schemas.NearestAnswer(
                **found.about(), ids=ids, **both_distances(squares), unknown=unknown
            )
        )

    def _read(self, found: Served, request: schemas.RankRequest) -> tuple[_Query, _Candidates]:
        given: list[Any] = request.candidates
        if request.ids is not None and len(request.ids) != len(given):
            text = f"ids has {len(request.ids):,} items, but candidates has {len(given):,}."
            raise Refusal(422, "ids", text)
        kinds = set(map(type, given))
        if not kinds or not kinds <= _ID_TYPES:
            return self._query(found, request.query), self._points(found, given, request.ids)
        items = self._items_for(found, "candidates")
        codes, rows = items.look_up(
            request.query if type(request.query) in _ID_TYPES else "", given
        )
        query, known = self._query(found, request.query, codes, rows), rows[1:] >= 0
        points, prepared = items.under(found.name, found.view.metric).take(rows[1:][known])
        return query, _Candidates(given, known, points, codes[1:][known], prepared)

    def _query(self, found: Served, given: Any, *looked_up: np.ndarray) -> _Query:
        if type(given) in _ID_TYPES:
            items = self._items_for(found, "query")
            codes, rows = looked_up or items.look_up(given, [])
            if rows[0] < 0:
                return _Query(None, NO_ID, [given])
            point, code = items.queries.take(rows[:1])[0], int(codes[0])
        else:
            point, code = read_points([given], found.view, "query")[0], NO_ID
        return _Query(None if found.view.metric.normalises and not point.any() else point, code, [])

    def _points(self, found: Served, given: list[Any], names: list[Any] | None) -> _Candidates:
        """Candidates that are points, which may have `names`, and perhaps some ids among them."""
        by_id = {at: each for at, each in enumerate(given) if type(each) in _ID_TYPES}
        known, blank = np.ones(len(given), bool), [0.0] * found.view.dim
        points = [blank if at in by_id else each for at, each in enumerate(given)]
        vectors = read_points(points, found.view, "candidates[{}]")
        if not by_id:
            return _Candidates(names, known, vectors, None if names is None else id_codes(names))
        ids = [by_id.get(at, names[at] if names else None) for at in range(len(given))]
        codes = id_codes(ids) * np.array([each is not None for each in ids])
        catalogue, where = self._items_for(found, "candidates").catalogue, np.array(list(by_id))
        known[where] = is_held = (rows := catalogue.rows(codes[where])) >= 0
        if is_held.any():
            vectors[where[is_held]] = catalogue.take(rows[is_held])
        return _Candidates(ids, known, vectors[known], codes[known])

    def _items_for(self, found: Served, field: str) -> Items:
        if self._items is None:
            text = (
                "This instance holds no vectors, so it knows no ids. Start it with --vectors or "
                "--vectors-topic, or send points to /v1/rank."
            )
            raise Refusal(422, field, text)
        if (width := self._items.catalogue.dim) not in (0, found.view.dim):
            text = f"The items have {width:,} features, but this model has {found.view.dim:,}."
            raise Refusal(422, field, text)
        return self._items


def _near_ties(scores: np.ndarray, prepared: np.ndarray | None) -> np.ndarray:
    """The candidates whose order may be that of rounding."""
    if prepared is None:
        return np.zeros(0, np.intp)
    in_turn = scores[order := scores.argsort()]
    (at,) = (in_turn[1:] - in_turn[:-1] < _ROUNDING * prepared[:, 1].max()).nonzero()
    return np.union1d(order[at], order[at + 1]) if len(at) else at
