"""The routes of /v1. They are frozen once released.

A model is named in the query string, since its name is any text: clients and proxies rewrite a
path that holds `..`, `//` or `%2F`, and leave a query alone.
"""

from collections.abc import Callable
from functools import partial

from starlette.datastructures import Headers
from starlette.routing import Route

from oml.events.keys import DEFAULT_MODEL
from oml.service.http import queries
from oml.service.http.guard import Guarded, Handler
from oml.service.http.models import Models
from oml.service.http.outbox import Outbox
from oml.service.http.reading import BearerToken
from oml.service.http.replies import Reply, json_reply
from oml.service.http.saved_models import Served
from oml.service.http.search import Search
from oml.service.http.workers import RequestLimit, Workers

MAX_QUERIES = 32
MAX_DOWNLOADS = 4
"""That are being prepared. Those being sent do not count."""
_SMALL_BYTES, _SMALL_WORK = 32 << 10, 20_000_000
"""Up to this size and so many multiplications, going to a thread would cost more than it saves."""


def api_routes(models: Models, search: Search, token: BearerToken, workers: Workers) -> list[Route]:
    async def listed(parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
        return await workers.run(json_reply, await models.answer())

    async def metric(parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
        found = await models.find(parameters.get("model", DEFAULT_MODEL))
        form, held = parameters.get("format", "json"), ",".join(headers.getlist("if-none-match"))
        return await workers.run(queries.metric, found, form, held)

    def answered_by(
        query: Callable[[Served, bytes], Reply], *, slow: bool = False, or_base: bool = False
    ) -> Handler:
        async def handler(parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
            found = await models.find(parameters.get("model", DEFAULT_MODEL), or_base=or_base)
            work = (body.count(b",") + 1) * found.view.dim**2  # at most
            if slow or len(body) > _SMALL_BYTES or work > _SMALL_WORK:
                return await workers.run(query, found, body)
            return query(found, body)

        return handler

    limit = RequestLimit(MAX_QUERIES, "queries")
    guard = partial(Guarded, token=token, limit=limit, outbox=Outbox())
    downloads = RequestLimit(MAX_DOWNLOADS, "downloads of a metric")
    posted = {
        "/v1/rank": answered_by(search.rank, or_base=True),
        "/v1/nearest": answered_by(search.nearest, slow=True, or_base=True),
        "/v1/distances": answered_by(queries.distances),
        "/v1/transform": answered_by(queries.transform, slow=True),
    }
    return [
        *(Route(path, guard(each, ["model"]), methods=["POST"]) for path, each in posted.items()),
        Route("/v1/models", guard(listed, []), methods=["GET"]),
        Route("/v1/metric", guard(metric, ["model", "format"], limit=downloads), methods=["GET"]),
        Route("/internal/example", guard(answered_by(queries.example), ["model"]), methods=["GET"]),
    ]
