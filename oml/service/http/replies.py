"""What a request ends in: a reply, or a refusal that names its cause."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from starlette.types import Receive, Scope, Send

from oml.service.http.schemas import ErrorAnswer

SEND_SECONDS = 120.0
_SMALL_BYTES, _PIECE = 1 << 15, 1 << 18
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_UNKEPT = {"x-content-type-options": "nosniff", "cache-control": "no-store"}
PAGE_HEADERS = {"content-security-policy": _POLICY, "referrer-policy": "no-referrer"}


@dataclass(frozen=True)
class Reply:
    """An ASGI response, sent no faster than the client reads, so that none piles up in memory."""

    body: bytes
    media_type: str = "application/json"
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_small(self) -> bool:
        """It fits the connection's buffer, so that sending it needs no watching."""
        return len(self.body) <= _SMALL_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = len(self.body)
        content = {"content-type": self.media_type, "content-length": str(size)}
        named = _UNKEPT if scope["method"] != "POST" else {}  # nobody keeps or opens a POST's
        named = named if self.status == 304 else named | content
        headers = [(k.encode(), v.encode()) for k, v in {**named, **self.headers}.items()]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        if self.is_small:
            await send({"type": "http.response.body", "body": self.body})
            return
        with suppress(TimeoutError):  # the server closes a connection whose reply is unfinished
            async with asyncio.timeout(SEND_SECONDS):
                for start in range(0, size, _PIECE):
                    piece, more = self.body[start : start + _PIECE], start + _PIECE < size
                    await send({"type": "http.response.body", "body": piece, "more_body": more})


def json_reply(value: object) -> Reply:
    return Reply(msgspec.json.encode(value) + b"\n")


class Refusal(Exception):
    """A request that gets no answer, and why."""

    def __init__(
        self, status: int, field: str | None, text: str, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(text)
        self.status, self.field, self.headers = status, field, headers or {}

    def reply(self) -> Reply:
        body = json_reply(ErrorAnswer(str(self), self.field)).body
        return Reply(body, status=self.status, headers=self.headers)
