"""The answers of /v1, each from one version of one model."""

import hashlib
import io
from typing import Any

import numpy as np

from oml.errors import SettingsError
from oml.export.formats import export_fields, json_pieces, write_npz
from oml.export.saved import SavedMetric
from oml.model.view import ModelView
from oml.service.http import schemas
from oml.service.http.reading import decode, read_points
from oml.service.http.replies import Refusal, Reply, json_reply
from oml.service.http.saved_models import Served


def metric(found: Served, form: str, held: str) -> Reply:
    """`held` lists the tags of the copies that the client has."""
    if form not in ("json", "npz"):
        raise Refusal(422, "format", f"format is json or npz, not {form!r:.80}.")
    if form == "json" and found.view.dim > schemas.MAX_JSON_DIM:
        text = f"Over {schemas.MAX_JSON_DIM} features are too many for JSON. Add format=npz."
        raise Refusal(422, "format", text)
    tag = _tag(found.view, form)
    headers = {"etag": f"W/{tag}", "cache-control": "private, no-cache"}
    if tag in held or held.strip() == "*":
        return Reply(b"", status=304, headers=headers)
    fields = found.about() | export_fields(SavedMetric.of(found.name, found.view))
    if form == "json":
        return Reply(b"".join(json_pieces(fields)), headers=headers)
    file = io.BytesIO()
    try:
        write_npz(fields, file)
    except SettingsError as error:
        raise Refusal(422, "format", str(error)) from None
    headers["content-disposition"] = 'attachment; filename="metric.npz"'
    return Reply(file.getvalue(), "application/octet-stream", headers=headers)


def _tag(view: ModelView, form: str) -> str:
    """From the content, since a version comes round again after a rollback or a forget.

    It is weak: the owner and a standby give one tag, though their `source` differs.
    """
    digest = hashlib.sha256(repr((form, view.version, view.features)).encode())
    for array in (*view.metric.state().values(), view.centre, view.spread, view.encoding.fill):
        digest.update(np.ascontiguousarray(array).data)
    return f'"{digest.hexdigest()[:32]}"'


def example(found: Served, body: bytes) -> Reply:
    """For /docs: three points that this model takes, and whether it is too wide for JSON."""
    view, encoding = found.view, found.view.encoding
    waves = np.cos(np.outer([1, 2, 3], np.arange(view.dim) + 2))
    points: list[Any] = [
        [float(f"{v:.6g}") for v in row] for row in view.centre + waves * view.spread
    ]
    if isinstance(record := encoding.example(), dict):
        numbers = encoding.numbers.items()
        points = [
            record | {name: row[at] for name, at in numbers if name in record} for row in points
        ]
    return json_reply({"points": points, "binary": view.dim > schemas.MAX_JSON_DIM})


def distances(found: Served, body: bytes) -> Reply:
    pairs = decode(body, schemas.DistancesRequest).pairs
    x = read_points([pair.x for pair in pairs], found.view, "pairs[{}].x")
    y = read_points([pair.y for pair in pairs], found.view, "pairs[{}].y")
    squares = found.view.metric.squared_distance(x, y)
    return json_reply(schemas.DistancesAnswer(**found.about(), **both_distances(squares)))


def transform(found: Served, body: bytes) -> Reply:
    points = read_points(decode(body, schemas.TransformRequest).points, found.view, "points[{}]")
    mapped = found.view.metric.transform(points)
    return json_reply(schemas.TransformAnswer(**found.about(), points=mapped.tolist()))


def both_distances(squares: np.ndarray) -> dict[str, Any]:
    return {"distances": np.sqrt(squares).tolist(), "squared_distances": squares.tolist()}
