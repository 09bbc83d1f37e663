"""From a request's bytes to checked values: its token, its parameters, its body and its points."""

import asyncio
import codecs
import hashlib
import hmac
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

import msgspec
import numpy as np
from starlette.requests import Request

from oml.core.limits import MAX_VALUE
from oml.model.view import ModelView
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit
from oml.records.table import Records
from oml.service.http.replies import Refusal
from oml.service.http.schemas import MAX_BODY_BYTES, MAX_NUMBERS, MAX_POINTS, Point

T = TypeVar("T")

BODY_SECONDS = 10.0
_RANGE = f"must be a finite number within ±{MAX_VALUE:g}"
_TOO_LARGE = f"The body is over {MAX_BODY_BYTES:,} bytes. Split it into several requests."
_MANY_BRACKETS = 4 * MAX_POINTS
_Unread = Annotated[tuple[msgspec.Raw, ...], msgspec.Meta(max_length=MAX_POINTS)]


class _Lengths(msgspec.Struct):
    """The lists' lengths alone. Building a million tiny points would hold the GIL for seconds."""

    pairs: _Unread = ()
    points: _Unread = ()
    candidates: _Unread = ()


class BearerToken:
    def __init__(self, secret: str | None) -> None:
        self._digest = secret and hashlib.sha256(secret.encode()).digest()

    def check(self, request: Request) -> None:
        if not self._digest:
            return
        header = request.headers.get("authorization", "").encode("latin-1")
        scheme, _, given = header.partition(b" ")
        # Digests, so that the time taken does not depend on the secret's length either.
        matches = hmac.compare_digest(hashlib.sha256(given.strip()).digest(), self._digest)
        if not matches or scheme.lower() != b"bearer":
            text = "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`."
            raise Refusal(401, "Authorization", text, {"www-authenticate": "Bearer"})


def read_parameters(request: Request, known: Collection[str]) -> dict[str, str]:
    """Strictly, since a misspelt `model` would otherwise get another model's answer."""
    if not request.scope["query_string"]:
        return {}
    try:
        query = request.scope["query_string"].decode()
        given = parse_qsl(query, keep_blank_values=True, errors="strict", max_num_fields=20)
    except ValueError:
        text = "The query string is not a few percent-encoded UTF-8 values, as in ?model=a%2Fb."
        raise Refusal(400, "query string", text) from None
    parameters: dict[str, str] = {}
    for name, value in given:
        if name not in known:
            takes = " and ".join(known) or "none"
            text = f"Unknown parameter {name!r:.80}: this route takes {takes}. Write & as %26."
            raise Refusal(422, name[:80], text)
        if name in parameters:
            raise Refusal(422, name, f"The parameter {name} is given twice. Keep one.")
        parameters[name] = value
    return parameters


async def read_body(request: Request) -> bytes:
    headers = dict(request.scope["headers"])
    declared = headers.get(b"content-length", b"")
    if declared.isdigit() and float(declared) > MAX_BODY_BYTES:
        raise Refusal(413, "body", _TOO_LARGE)
    if headers.get(b"content-encoding", b"identity").lower() != b"identity":
        raise Refusal(415, "Content-Encoding", "Send the body as plain JSON, not compressed.")
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > MAX_BODY_BYTES:
                    raise Refusal(413, "body", _TOO_LARGE)
    except TimeoutError:
        text = f"The body did not arrive within {BODY_SECONDS:g} seconds. Send it again."
        raise Refusal(408, "body", text, {"connection": "close"}) from None
    return bytes(body)


def decode(body: bytes, kind: type[T]) -> T:
    body = body.removeprefix(codecs.BOM_UTF8)
    try:
        if body.count(b"[") + body.count(b"{") > _MANY_BRACKETS:
            msgspec.json.decode(body, type=_Lengths)
        return msgspec.json.decode(body, type=kind)
    except msgspec.ValidationError as error:
        raise _invalid(error) from None
    except RecursionError:
        raise Refusal(422, "body", "The body is nested too deeply. /docs has examples.") from None
    except ValueError as error:
        why = str(error)
    # Python writes NaN and Infinity, which JSON lacks. As numbers out of range they get a path.
    if (patched := body.replace(b"NaN", b"1e999").replace(b"Infinity", b"1e999")) != body:
        with suppress(ValueError, RecursionError):
            try:
                msgspec.json.decode(patched, type=kind)
            except msgspec.ValidationError as error:
                raise _invalid(error) from None
    raise Refusal(400, "body", f"The body is not UTF-8 JSON ({why:.200}). /docs has examples.")


def _invalid(error: msgspec.ValidationError) -> Refusal:
    """msgspec says "Expected `float`, got `str` - at `$.pairs[0].x[1]`"."""
    parts = re.fullmatch(r"(.*?)(?: - at `\$\.([\w.\[\]]+)`)?", str(error), re.DOTALL)
    assert parts
    what, path = parts[1], (parts[2] or "").removesuffix("[...]")
    if named := re.fullmatch(r"Object (missing|contains) \w+ field `(.*)`", what, re.DOTALL):
        field = f"{path}.{named[2]:.80}" if path else named[2][:80]
        if named[1] == "missing":
            return Refusal(422, field, f"{field} is required.")
        hint = "Name the model in the URL: ?model=NAME." if field == "model" else "Leave it out."
        return Refusal(422, field, f"{field!r} is not a field of this request. {hint}")
    field = path or "body"
    if what.startswith("Expected `array` of length"):
        text = f"{field} has more than {MAX_POINTS:,} items. Split it into several requests."
        return Refusal(413, field, text)
    if "out of range" in what:
        return Refusal(422, field, f"Each value in {field} {_RANGE}.")
    return Refusal(422, field, f"{field} is not valid. {what:.200}.")


def read_points(points: Sequence[Point], view: ModelView, path: str) -> np.ndarray:
    """One row for each point. `path` is where they stand in the body, with {} for the index."""
    if len(points) * view.dim > MAX_NUMBERS:
        field, most = path.partition("[")[0], MAX_NUMBERS // view.dim
        text = (
            f"At {view.dim} features, {field} takes {most:,} items. Split it into several requests."
        )
        raise Refusal(413, field, text)
    rows, named = np.empty((len(points), view.dim)), {}
    for index, point in enumerate(points):
        if isinstance(point, list) and len(point) == view.dim:
            rows[index] = point
        elif isinstance(point, dict) and view.features:
            named[index] = point
        else:
            raise _wrong_shape(point, view.encoding, path.format(index))
    if named:
        rows[list(named)], misfits = view.encoding.encode(Records.of_dicts(list(named.values())))
        if misfits:
            field = path.format(list(named)[first := min(misfits)])
            raise _refusal_for(misfits[first], view.encoding, field)
    if (outside := np.abs(rows) > MAX_VALUE).any():
        index, column = np.argwhere(outside)[0].tolist()
        field = f"{path.format(index)}[{column}]"
        raise Refusal(422, field, f"{field} is {rows[index, column]:g}; it {_RANGE}.")
    return rows


def _wrong_shape(point: Point, encoding: Encoding, field: str) -> Refusal:
    dim = encoding.dim
    if isinstance(point, list):
        why = f"has {len(point)} numbers, but the model has {dim} features."
        why += " Send a record with names, as in the events." * (not encoding.is_plain)
    else:
        why = f"has named features, but this model has no names. Send {dim} numbers in an array."
    return Refusal(422, field, f"{field} {why}")


def _refusal_for(misfit: Misfit, encoding: Encoding, field: str) -> Refusal:
    if misfit.reason not in ("unknown_feature", "missing_feature"):
        return Refusal(422, f"{field}.{misfit.column:.80}", f"{field} {misfit}.")
    columns = encoding.columns or ()
    names = ", ".join(map(repr, columns[:20])) + ", …" * (len(columns) > 20)
    return Refusal(422, field, f"{field} {misfit}. The features are {names}.")
