"""Every route: probes, Prometheus, the API, and the pages with their assets."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router

from oml.config.settings import Settings
from oml.service.http.api import api_routes
from oml.service.http.guard import Guarded
from oml.service.http.items import Items
from oml.service.http.models import Models
from oml.service.http.openapi import document
from oml.service.http.reading import BearerToken
from oml.service.http.replies import PAGE_HEADERS, Refusal, Reply, json_reply
from oml.service.http.search import Search
from oml.service.http.status_page import PARAMETERS, StatusPage
from oml.service.http.timeline import Timeline
from oml.service.http.workers import RequestLimit, Workers
from oml.service.metrics import registry_for
from oml.service.publisher import Published

_ASSETS = Path(__file__).with_name("assets")
_PAGES = {"status.html": "/", "docs.html": "/docs", "alerts.html": "/alerts"}
_NO_ROUTE = (
    "There is no such route. /docs lists them; a model is named as in /v1/metric?model=NAME."
)
_MEDIA_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def make_app(
    published: Published, settings: Settings, secret: str | None, *, saved_only: bool = False
) -> Router:
    token, timeline = BearerToken(secret), Timeline(published)
    pools = Workers(2, "oml-query"), Workers(1, "oml-snapshots"), Workers(1, "oml-metrics")
    computing, reading, scraping = pools
    models = Models(published, settings, computing, reading)
    search = Search(Items(*published.catalogues) if published.catalogues else None)
    page = StatusPage(
        published,
        models,
        timeline,
        computing,
        saved_only=saved_only,
        key_format=settings.key_format,
    )
    page_data = Guarded(page, PARAMETERS, token, RequestLimit(8, "status requests"))

    @asynccontextmanager
    async def lifespan(app: object) -> AsyncIterator[None]:
        sampling = asyncio.create_task(timeline.run())
        try:
            yield
        finally:
            sampling.cancel()
            for pool in pools:
                pool.shutdown(wait=False, cancel_futures=True)

    routes = [
        *api_routes(models, search, token, computing),
        *_monitoring_routes(published, search, scraping),
        Route("/internal/status", page_data, methods=["GET"]),
        Route("/openapi.json", json_reply(document()), methods=["GET"]),
        *_asset_routes(),
    ]
    missing = Refusal(404, None, _NO_ROUTE).reply()
    # Behind a proxy, a redirect would name the wrong host.
    return Router(
        [*routes, *map(_other_methods, routes)],
        redirect_slashes=False,
        default=missing,
        lifespan=lifespan,
    )


def _monitoring_routes(published: Published, search: Search, workers: Workers) -> list[Route]:
    registry = registry_for(published, lambda: search.unknown_ids)

    async def metrics(request: Request) -> Response:
        text = await workers.run(generate_latest, registry)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def live(request: Request) -> Response:
        if published.is_alive():
            return PlainTextResponse("ok\n")
        return PlainTextResponse("The loop has stopped turning.\n", 503)

    async def ready(request: Request) -> Response:
        view = published.view
        if not published.is_alive():
            return await live(request)
        if view.problem:
            return PlainTextResponse(f"{view.problem}\n", 503)
        return PlainTextResponse("ok\n" if view.shards else "standby\n")

    return [Route("/metrics", metrics), Route("/livez", live), Route("/readyz", ready)]


def _asset_routes() -> list[Route]:
    """A route for each file, so that no request ever names a path on disk."""
    files = [file for file in sorted(_ASSETS.iterdir()) if file.suffix in _MEDIA_TYPES]
    replies = {
        file.name: Reply(file.read_bytes(), _MEDIA_TYPES[file.suffix], headers=PAGE_HEADERS)
        for file in files
    }
    paths = {name: _PAGES.get(name, f"/internal/{name}") for name in replies}
    return [Route(paths[name], reply, methods=["GET"]) for name, reply in replies.items()]


def _other_methods(route: Route) -> Route:
    allowed = ", ".join(sorted(route.methods or ()))
    refusal = Refusal(405, None, f"This route takes {allowed}.", {"allow": allowed})
    return Route(route.path, refusal.reply())
