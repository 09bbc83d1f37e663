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
from oml.service.http.catalogue import Catalogue, Found
from oml.service.http.guard import Guarded, Handler
from oml.service.http.outbox import Outbox
from oml.service.http.reading import Token
from oml.service.http.replies import Reply, json_reply
from oml.service.http.workers import Places, Workers

MAX_QUERIES = 32
MAX_DOWNLOADS = 4
"""That are being prepared. Sending takes no place."""
_SMALL_BYTES, _SMALL_DIM = 32 << 10, 64


def api_routes(catalogue: Catalogue, token: Token, workers: Workers) -> list[Route]:
    async def models(parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
        listing = await catalogue.listing()
        return await workers.compute(lambda: json_reply(listing.answer()))

    async def metric(parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
        found = await catalogue.find(parameters.get("model", DEFAULT_MODEL))
        form, held = parameters.get("format", "json"), ",".join(headers.getlist("if-none-match"))
        return await workers.compute(queries.metric, found, form, held)

    def answered_by(query: Callable[[Found, bytes], Reply]) -> Handler:
        async def handler(parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
            found = await catalogue.find(parameters.get("model", DEFAULT_MODEL))
            large = len(body) > _SMALL_BYTES or found.view.dim > _SMALL_DIM
            if large or query is queries.transform:  # L may wait on a lock for another model's
                return await workers.compute(query, found, body)
            await workers.pace()  # going to a thread and back would cost more than the answer
            return query(found, body)

        return handler

    places = Places(MAX_QUERIES, "queries")
    guard = partial(Guarded, token=token, workers=workers, places=places, outbox=Outbox())
    downloads = Places(MAX_DOWNLOADS, "downloads of a metric")
    return [
        Route("/v1/models", guard(models, []), methods=["GET"]),
        Route("/v1/metric", guard(metric, ["model", "format"], places=downloads), methods=["GET"]),
        Route("/internal/example", guard(answered_by(queries.example), ["model"]), methods=["GET"]),
        Route("/v1/distances", guard(answered_by(queries.distances), ["model"]), methods=["POST"]),
        Route("/v1/transform", guard(answered_by(queries.transform), ["model"]), methods=["POST"]),
        Route("/v1/rank", guard(answered_by(queries.rank), ["model"]), methods=["POST"]),
    ]
