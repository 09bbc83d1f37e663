"""Tokens for SASL OAUTHBEARER: from a file, a command or an OAuth server, renewed in time."""

import base64
import json
import logging
import re
import shlex
import subprocess
import threading
import urllib.error
import urllib.request
from datetime import UTC, datetime
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from oml.clock import SYSTEM, Clock
from oml.config.declare import read_text
from oml.config.settings import Settings
from oml.errors import OmlError, SettingsError, TransientError
from oml.tls import https_context

log = logging.getLogger(__name__)

_UNDATED_SECONDS = 120.0
"""The life that is assumed of a token that does not state its own."""
_RETRY_SECONDS = 1.0
_PATIENCE_SECONDS = 20.0
_BEARER = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 7628, section 3.1


class Token(NamedTuple):
    text: str
    expires: float


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float | None = None


class Tokens(AbstractTokenProvider):
    """Shared by the clients' threads. A token is replaced once half of its life is over."""

    def __init__(self, settings: Settings, clock: Clock = SYSTEM) -> None:
        self._settings, self._clock = settings, clock
        ways = {
            "--sasl-token-file": (settings.sasl_token_file, self._read_file),
            "--sasl-token-command": (settings.sasl_token_command, self._run_command),
            "--sasl-token-url": (settings.sasl_token_url, self._ask_server),
        }
        given = [flag for flag, (where, _) in ways.items() if where]
        if len(given) != 1:
            raise SettingsError(f"OAUTHBEARER needs exactly one of {', '.join(ways)}.")
        self.flag = given[0]
        self._obtain = ways[self.flag][1]
        self._token: Token | None = None
        self._renew_at = 0.0
        self._lock = threading.Lock()

    def current(self) -> Token:
        """Once there has been a token, the lack of the next is a fault that may pass."""
        with self._lock:
            if self._token and self._clock.time() < self._renew_at:
                return self._token
            try:
                self._token = self._fresh()
            except OmlError as error:
                if not self._token:
                    raise
                if self._clock.time() >= self._token.expires:
                    raise TransientError(f"The login has expired. {error}") from None
                log.warning("%s The last token serves until it expires.", error)
            now = self._clock.time()
            halfway = max((now + self._token.expires) / 2, now + _RETRY_SECONDS)
            self._renew_at = min(halfway, self._token.expires)
            return self._token

    def token(self) -> str:
        return self.current().text

    def extensions(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self._settings.sasl_extensions)

    def _fresh(self) -> Token:
        grant, now = self._obtain(), self._clock.time()
        text = grant.access_token.strip()
        if not _BEARER.fullmatch(text):
            raise SettingsError(f"{self.flag} must give the token alone, on one line.")
        expires = _expiry_of(text) or now + (grant.expires_in or _UNDATED_SECONDS)
        if expires <= now:
            raise SettingsError(
                f"The token from {self.flag} expired at "
                f"{datetime.fromtimestamp(expires, UTC):%Y-%m-%dT%H:%M:%SZ}. Have it renewed there."
            )
        return Token(text, expires)

    def _read_file(self) -> _Grant:
        return _Grant(read_text(Path(self._settings.required("sasl_token_file")), self.flag))

    def _run_command(self) -> _Grant:
        try:
            done = subprocess.run(
                shlex.split(self._settings.required("sasl_token_command")),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=_PATIENCE_SECONDS,
            )
        except subprocess.TimeoutExpired:  # its text holds the arguments, which may be secret
            raise TransientError(f"{self.flag} ran for over {_PATIENCE_SECONDS:g} s.") from None
        except (OSError, ValueError) as error:
            raise SettingsError(f"{self.flag} cannot be run: {error}.") from None
        if done.returncode:
            why = done.stderr.strip()[-300:]
            raise SettingsError(f"{self.flag} ended with code {done.returncode}: {why}")
        return _Grant(done.stdout)

    def _ask_server(self) -> _Grant:
        """The client credentials grant of RFC 6749, section 4.4."""
        settings = self._settings
        client, secret = settings.sasl_username, settings.secret("sasl_password")
        if not client or not secret:
            raise SettingsError(
                f"{self.flag} needs the client's id in --sasl-username, and its secret in "
                "OML_SASL_PASSWORD or --sasl-password-file."
            )
        form = {"grant_type": "client_credentials"}
        if settings.sasl_token_scope:
            form["scope"] = settings.sasl_token_scope
        request = urllib.request.Request(
            settings.required("sasl_token_url"), urlencode(form).encode()
        )
        login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode())
        request.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        trust = https_context()
        if settings.ssl_ca_file:
            trust.load_verify_locations(settings.ssl_ca_file)
        try:
            with urllib.request.urlopen(request, timeout=_PATIENCE_SECONDS, context=trust) as reply:
                return msgspec.json.decode(reply.read(1 << 20), type=_Grant, strict=False)
        except urllib.error.HTTPError as error:
            if error.code >= 500 or error.code == 429:
                raise TransientError(f"{self.flag} answered {error.code}.") from None
            raise SettingsError(
                f"{self.flag} refused {client!r} with {error.code}: {error.read(300)!r}. Check "
                "the URL, --sasl-username, the password and --sasl-token-scope."
            ) from None
        except (OSError, HTTPException) as error:
            raise TransientError(f"No answer from {self.flag} ({error}).") from None
        except msgspec.DecodeError as error:
            raise SettingsError(f"{self.flag} did not answer with a token: {error}.") from None


def _expiry_of(token: str) -> float | None:
    """What a JSON Web Token says of itself. Checking it is the broker's job."""
    try:
        return float(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["exp"])
    except (IndexError, KeyError, TypeError, ValueError):
        return None
