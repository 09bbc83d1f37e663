"""Two questions of Confluent's protocol for schema registries.

Confluent's own client cannot be given a TLS context, and so refuses plain private authorities on
Python 3.13. It also ignores the system's, and reads answers of any length.
"""

import base64
import ssl
from contextlib import suppress
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.parse import quote, urlsplit
from urllib.request import Request, urlopen

import msgspec

from oml.config.settings import Settings
from oml.errors import SettingsError, TransientError
from oml.tls import https_context

TIMEOUT_SECONDS = 3.0
_MOST_BYTES = 4 << 20
_UNKNOWN = (40401, 40402, 40403)
"""The registry's own codes for a subject, version or schema that it does not have."""


class NotFound(Exception):
    """The registry itself says that it has no such schema."""


class _Denied(TransientError):
    pass


class Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[Reference] | None = None
    subject: str | None = None


class RegistryClient:
    def __init__(self, settings: Settings) -> None:
        self._url = settings.required("schema_registry").rstrip("/")
        self.name = f"The schema registry at {self._url}"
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
            self._tls = https_context(settings.schema_registry_ca_file)
        except OSError as error:
            raise SettingsError(f"--schema-registry-ca-file cannot be used: {error}.") from None

    def by_id(self, number: int, topic: str | None) -> Schema:
        """Under the topic's subject, in whichever context that is, or else under any subject."""
        if topic:
            with suppress(NotFound, _Denied):
                return self._get(f"/schemas/ids/{number}?subject={quote(topic, safe='')}-value")
        return self._get(f"/schemas/ids/{number}")

    def by_version(self, subject: str, version: int) -> Schema:
        return self._get(f"/subjects/{quote(subject, safe='')}/versions/{version}?deleted=true")

    def _get(self, path: str) -> Schema:
        request = Request(self._url + path)
        if self._login:
            request.add_unredirected_header("Authorization", self._login)
        where = self.name
        try:
            try:
                with urlopen(request, timeout=TIMEOUT_SECONDS, context=self._tls) as answer:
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
            return msgspec.json.decode(body, type=Schema)
        except (msgspec.DecodeError, UnicodeError):
            raise TransientError(f"{where} sent no schema. Check --schema-registry.") from None


def _refusal(where: str, error: HTTPError) -> Exception:
    if error.code in (401, 403):
        return _Denied(
            f"{where} refuses the login ({error.code}). Check --schema-registry-username and "
            "its password."
        )
    try:
        code = msgspec.json.decode(error.read(_MOST_BYTES), type=dict).get("error_code")
    except (msgspec.DecodeError, UnicodeError):
        code = None
    if error.code == 404 and code in _UNKNOWN:
        return NotFound()
    remedy = " Check the path in --schema-registry." * (error.code == 404)
    return TransientError(f"{where} answers {error.code}.{remedy}")
