"""Messages that begin with the id of their schema, and the registry that holds the schemas."""

import base64
import logging
import ssl
from collections.abc import Iterable
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

import msgspec

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.errors import OmlError, SettingsError, TransientError
from oml.events.avro import Avro
from oml.events.faults import Reject
from oml.events.protobuf import Protobuf
from oml.events.wire import HEADER, JSON, Wire

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 3.0
_REST_SECONDS = 1.0
_FORGET_SECONDS = 10.0
"""An id that the registry did not know is asked for again after this long."""
_MOST_SCHEMAS, _MOST_REFERENCES, _MOST_BYTES = 1000, 100, 4 << 20
_UNKNOWN = (40401, 40402, 40403)
"""The registry's own codes for a subject, version or schema that it does not have."""


def is_framed(value: bytes) -> bool:
    return value[0] == 0 and len(value) >= HEADER


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _JsonSchema(Wire):
    name = "JSON"

    def record(self, value: bytes) -> Any:
        return JSON.record(value[HEADER:])


class _Unusable(Wire):
    name = "data"

    def __init__(self, why: str) -> None:
        self._why = why

    def record(self, value: bytes) -> Any:
        raise Reject("bad_schema", self._why)


class Registry:
    """A client of Confluent's protocol. Only a definite answer makes a message a reject."""

    def __init__(self, settings: Settings, clock: Clock = SYSTEM) -> None:
        self._url, self._clock = settings.required("schema_registry").rstrip("/"), clock
        address = urlsplit(self._url)
        if "@" in self._url:
            raise SettingsError(
                "--schema-registry takes no user or password. Use --schema-registry-username "
                "and --schema-registry-password-file."
            )
        if address.scheme not in ("http", "https") or not address.hostname:
            raise SettingsError("--schema-registry takes a URL, such as https://registry:8081.")
        self._login = None
        if user := settings.schema_registry_username:
            password = settings.secret("schema_registry_password") or ""
            self._login = "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
        try:
            self._tls = ssl.create_default_context(cafile=settings.schema_registry_ca_file)
        except OSError as error:
            raise SettingsError(f"--schema-registry-ca-file cannot be used: {error}.") from None
        self._wires: dict[bytes, Wire] = {}
        self._forget_at, self._interrupted = 0.0, False
        self._rest_until, self._problem = 0.0, ""

    def look_up(self, messages: Iterable[bytes]) -> None:
        """Fetch the schemas that these need, or raise `TransientError` and keep those fetched."""
        started = self._clock.monotonic()
        if not self._interrupted and started >= self._forget_at:
            usable = [each for each in self._wires.items() if not isinstance(each[1], _Unusable)]
            self._wires = dict(usable[-_MOST_SCHEMAS:])
            self._forget_at = started + _FORGET_SECONDS
        self._interrupted = True
        for header in {value[:HEADER] for value in messages if is_framed(value)} - set(self._wires):
            if self._clock.monotonic() > started + _TIMEOUT_SECONDS:
                raise TransientError(f"Still fetching schemas from the registry at {self._url}.")
            if started < self._rest_until:
                raise TransientError(self._problem)
            try:
                self._wires[header] = self._fetch(int.from_bytes(header[1:]))
            except TransientError as error:
                self._rest_until = self._clock.monotonic() + _REST_SECONDS
                self._problem = str(error)
                raise
        self._interrupted = False

    def wire(self, value: bytes) -> Wire:
        """The format of a message that has been looked up."""
        return self._wires[value[:HEADER]]

    def _fetch(self, number: int) -> Wire:
        try:
            schema = self._get(f"/schemas/ids/{number}")
            kind = (schema.schema_type or "AVRO").upper()
            if kind == "JSON":
                return _JsonSchema()
            if kind not in ("AVRO", "PROTOBUF"):
                raise ValueError(f"its type is {kind[:40]!r}")
            imports: dict[str, str] = {}
            self._follow(schema, imports, set())
            wire = (Avro if kind == "AVRO" else Protobuf)(schema.schema, imports)
        except (ValueError, RecursionError) as error:
            return _Unusable(f"schema {number} cannot be used: {str(error)[:300]}")
        except OmlError as error:  # no fault of the message's, even if it is a missing extra
            raise TransientError(str(error)) from None
        log.info("Reading %s with schema %d.", wire.name, number)
        return wire

    def _follow(self, schema: _Schema, imports: dict[str, str], seen: set[str]) -> None:
        """Add the schemas that this one refers to, each after those that it needs."""
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                if len(seen) > _MOST_REFERENCES:
                    raise ValueError(f"it refers to over {_MOST_REFERENCES} others")
                subject = quote(reference.subject, safe="")
                found = self._get(f"/subjects/{subject}/versions/{reference.version}?deleted=true")
                self._follow(found, imports, seen)
                imports[reference.name] = found.schema

    def _get(self, path: str) -> _Schema:
        request = Request(self._url + path)
        if self._login:
            request.add_unredirected_header("Authorization", self._login)
        where = f"The schema registry at {self._url}"
        try:
            try:
                with urlopen(request, timeout=_TIMEOUT_SECONDS, context=self._tls) as answer:
                    body = answer.read(_MOST_BYTES + 1)
            except HTTPError as error:
                with error:
                    raise _refusal(where, error) from None
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            remedy = " See --schema-registry-ca-file." * isinstance(cause, ssl.SSLError)
            raise TransientError(f"{where} cannot be reached: {cause}.{remedy}") from None
        if len(body) > _MOST_BYTES:
            raise ValueError(f"it is over {_MOST_BYTES} bytes long")
        try:
            return msgspec.json.decode(body, type=_Schema)
        except (msgspec.DecodeError, UnicodeError):
            raise TransientError(f"{where} sent no schema. Check --schema-registry.") from None


def _refusal(where: str, error: HTTPError) -> Exception:
    if error.code in (401, 403):
        return TransientError(
            f"{where} refuses the login ({error.code}). Check --schema-registry-username and "
            "its password."
        )
    try:
        code = msgspec.json.decode(error.read(_MOST_BYTES), type=dict).get("error_code")
    except (msgspec.DecodeError, UnicodeError):
        code = None
    if error.code == 404 and code in _UNKNOWN:
        return ValueError("the registry does not have it")
    remedy = " Check the path in --schema-registry." * (error.code == 404)
    return TransientError(f"{where} answers {error.code}.{remedy}")
