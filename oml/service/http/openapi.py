"""The OpenAPI document of /v1, which /docs shows."""

from typing import Any

import msgspec

from oml import __version__
from oml.events.keys import DEFAULT_MODEL
from oml.service.http import schemas

_MODEL = {
    "name": "model",
    "in": "query",
    "description": "The model's name, percent-encoded. With a model per key, the key.",
    "schema": {"type": "string", "default": DEFAULT_MODEL},
}
_FORMAT = {
    "name": "format",
    "in": "query",
    "description": f"Above {schemas.MAX_JSON_DIM} features, only npz is served.",
    "schema": {"type": "string", "enum": ["json", "npz"], "default": "json"},
}
_ERRORS = {
    400: "The body is not JSON, or the query string is not UTF-8.",
    401: "The service requires a bearer token, and it is missing or wrong.",
    403: "The service has no token and is on loopback, and the Host is not local.",
    404: "There is no such model.",
    408: "The body came too slowly.",
    413: (
        f"The body is over {schemas.MAX_BODY_BYTES:,} bytes, or a list is over "
        f"{schemas.MAX_POINTS:,} items or {schemas.MAX_NUMBERS:,} numbers."
    ),
    415: "The body is compressed.",
    422: "A parameter or field is missing, unknown or invalid.",
    429: "Too many requests are under way. Try again after Retry-After seconds.",
    503: "The model's snapshot cannot be read.",
}
_ABOUT = (
    "Read-only queries of the learned metric. Each answer comes from one version of one model, "
    "and names both. An instance that is not learning a model answers from its newest snapshot."
)
_POINTS = [[0.1, 2.0], [0.3, 1.5], [0.2, 2.1]]
# fmt: off
_ROUTES: dict[str, tuple[str, str, type, type | None, Any]] = {
    "models": (
        "List the models", "Those of every instance that shares the state directory.",
        schemas.ModelsAnswer, None, None),
    "metric": (
        "Get a metric", "The same as oml export writes, so oml.load reads it.",
        schemas.MetricAnswer, None, None),
    "distances": (
        "Distances for pairs", "One distance for each pair, in order.", schemas.DistancesAnswer,
        schemas.DistancesRequest, {"pairs": [{"x": _POINTS[0], "y": _POINTS[1]}]}),
    "rank": (
        "Rank candidates", "Your search's results in the learned order.", schemas.RankAnswer,
        schemas.RankRequest, {"query": _POINTS[0], "candidates": _POINTS[1:], "k": 2}),
    "nearest": (
        "Find the nearest items", "Among all whose vectors the instance holds.",
        schemas.NearestAnswer, schemas.NearestRequest, {"query": _POINTS[0], "k": 3}),
    "transform": (
        "Transform points",
        "Euclidean distances between the results are the learned distances. Compare only "
        "results of one version: for an index, get the metric once and transform there.",
        schemas.TransformAnswer, schemas.TransformRequest, {"points": _POINTS[:2]}),
}
# fmt: on


def document() -> dict[str, Any]:
    components: dict[str, Any] = {}
    paths: dict[str, Any] = {}

    def content(kind: type, **more: Any) -> dict[str, Any]:
        template = "#/components/schemas/{name}"
        (schema,), found = msgspec.json.schema_components([kind], ref_template=template)
        components.update(found)
        return {"application/json": {"schema": schema, **more}}

    for name, (summary, text, answer, request, example) in _ROUTES.items():
        errors = {
            "models": {400, 401, 403, 422, 429},
            "metric": {400, 401, 403, 404, 422, 429, 503},
        }
        responses: dict[str, Any] = {
            "200": {"description": "The answer.", "content": content(answer)}
        }
        for status in sorted(errors.get(name, _ERRORS)):
            error = {"description": _ERRORS[status], "content": content(schemas.ErrorAnswer)}
            responses[str(status)] = error
        parameters = {"models": [], "metric": [_MODEL, _FORMAT]}.get(name, [_MODEL])
        about: dict[str, Any] = {"operationId": name, "summary": summary, "description": text}
        about |= {"parameters": parameters, "responses": responses}
        if request:
            about["requestBody"] = {"required": True, "content": content(request, example=example)}
        paths[f"/v1/{name}"] = {"post" if request else "get": about}
    downloaded = paths["/v1/metric"]["get"]["responses"]
    downloaded["200"]["content"]["application/octet-stream"] = {}
    downloaded["304"] = {"description": "If-None-Match holds the metric's present ETag."}
    return {
        "openapi": "3.1.0",
        "info": {"title": "oml", "version": __version__, "description": _ABOUT},
        "paths": paths,
        "security": [{}, {"token": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
