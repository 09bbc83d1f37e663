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
from oml.service.http.saved_models import Found

_ID_TYPES = frozenset([str, int, float])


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

    def rank(self, found: Found, body: bytes) -> Reply:
        request, metric = decode(body, schemas.RankRequest), found.view.metric
        query, code, unknown = self._query(found, request.query)
        if request.query_id is not None:
            code = int(id_codes([request.query_id])[0])
        ids, known, points, codes, prepared = self._candidates(found, request)
        unknown += [ids[at] for at in (~known).nonzero()[0].tolist()] if ids else []
        order, squares = np.arange(len(known)), np.full(len(known), np.nan)  # NaN becomes null
        if query is not None and len(points):
            squares[known] = plain = metric.scores(query, points, prepared=prepared)
            order = in_order(metric.moved(plain, query, points, codes, code, prepared), known)
        teams = None
        if request.interleave:
            order, teams = team_draft(order, request.seed)
        self.unknown_ids += len(unknown)
        indices, squares = order[: request.k].tolist(), squares[order[: request.k]]
        answer = schemas.RankAnswer(
            **found.about(),
            indices=indices,
            **both_distances(squares),
            unknown=unknown,
            ids=UNSET if ids is None else [ids[at] for at in indices],
            teams=UNSET if teams is None else teams[: request.k],
        )
        return json_reply(answer)

    def nearest(self, found: Found, body: bytes) -> Reply:
        request = decode(body, schemas.NearestRequest)
        items = self._items_for(found, "query")
        query, _, unknown = self._query(found, request.query)
        rows, squares = np.zeros(0, np.intp), np.zeros(0)
        if query is not None:
            rows, squares = items.under(found.name, found.view.metric).nearest(query, request.k)
        self.unknown_ids += len(unknown)
        answer = schemas.NearestAnswer(
            **found.about(),
            ids=items.catalogue.names(rows),
            **both_distances(squares),
            unknown=unknown,
        )
        return json_reply(answer)

    def _query(self, found: Found, given: Any) -> tuple[np.ndarray | None, int, list[Any]]:
        """Its vector, unless it has none or no direction; its id's code; and the id if unknown."""
        if type(given) in _ID_TYPES:
            queries, codes = self._items_for(found, "query").queries, id_codes([given])
            if (rows := queries.rows(codes))[0] < 0:
                return None, NO_ID, [given]
            point, code = queries.take(rows)[0], int(codes[0])
        else:
            point, code = read_points([given], found.view, "query")[0], NO_ID
        return None if found.view.metric.normalises and not point.any() else point, code, []

    def _candidates(self, found: Found, request: schemas.RankRequest) -> _Candidates:
        given: list[Any] = request.candidates
        if request.ids is not None and len(request.ids) != len(given):
            text = f"ids has {len(request.ids):,} items, but candidates has {len(given):,}."
            raise Refusal(422, "ids", text)
        if _ID_TYPES.isdisjoint(kinds := set(map(type, given))):
            points = read_points(given, found.view, "candidates[{}]")
            codes = None if request.ids is None else id_codes(request.ids)
            return _Candidates(request.ids, np.ones(len(given), bool), points, codes)
        items = self._items_for(found, "candidates")
        if kinds <= _ID_TYPES:
            rows = items.catalogue.rows(codes := id_codes(given))
            known = rows >= 0
            points, prepared = items.under(found.name, found.view.metric).take(rows[known])
            return _Candidates(given, known, points.astype(np.float64), codes[known], prepared)
        return _mixed(found, items, given, request.ids or [None] * len(given))

    def _items_for(self, found: Found, field: str) -> Items:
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


def _mixed(found: Found, items: Items, given: list[Any], names: list[Any]) -> _Candidates:
    """Some are ids, and some are points, which may have `names`."""
    by_id, blank = np.array([type(each) in _ID_TYPES for each in given]), [0.0] * found.view.dim
    points = [blank if is_id else each for each, is_id in zip(given, by_id, strict=True)]
    ids = [each if is_id else name for each, name, is_id in zip(given, names, by_id, strict=True)]
    codes = id_codes(ids) * np.array([each is not None for each in ids])
    vectors, rows = read_points(points, found.view, "candidates[{}]"), items.catalogue.rows(codes)
    if (held := by_id & (rows >= 0)).any():
        vectors[held] = items.catalogue.take(rows[held])
    known = held | ~by_id
    return _Candidates(ids, known, vectors[known], codes[known])
