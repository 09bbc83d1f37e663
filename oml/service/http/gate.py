"""What every request passes first: whom it is addressed to, and that its body is read whole."""

import asyncio
import socket
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oml.service.http import reading
from oml.service.http.replies import Refusal

_MONITORING = "/metrics", "/livez", "/readyz"
_LOCAL_NAMES = "localhost", "host.docker.internal", "host.containers.internal"


class Gate:
    """Any site that a user visits can point its own name at 127.0.0.1, and then read what is served
    there. Its requests still carry that name, so with `local_only` other names are refused.
    """

    def __init__(self, app: ASGIApp, listen: str | None, *, local_only: bool) -> None:
        self._app, self._local_only = app, local_only
        self._names = frozenset([*_LOCAL_NAMES, *map(_name, (socket.gethostname(), listen or ""))])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        unread = scope["method"] not in ("GET", "HEAD")

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            """Closing on a client that still sends would reset it before it reads the refusal."""
            if unread and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(reading.BODY_SECONDS):
                        while unread:
                            await receiving()
                message = {"type": "http.response.body"}
            await send(message)

        return await self._destination(scope)(scope, receiving, sending)

    def _destination(self, scope: Scope) -> ASGIApp:
        host = next((value for name, value in scope["headers"] if name == b"host"), None)
        is_monitoring = scope["path"] in _MONITORING
        if not (self._local_only and host) or _is_local(host, self._names, is_monitoring):
            return self._app
        text = (
            f"Without a token, oml on loopback answers only as localhost, not as "
            f"{host.decode('latin-1')!r:.80}. Behind a proxy, set --api-token-file, or have the "
            "proxy send `Host: localhost`."
        )
        return Refusal(403, "Host", text).reply()


@lru_cache(64)
def _is_local(host: bytes, names: frozenset[str], any_address: bool) -> bool:
    """A sidecar passes on probes and scrapes with the pod's address, which no site can take."""
    name = _name(host.decode("latin-1"))
    try:
        address = ip_address(name)
    except ValueError:
        return name in names or name.endswith(".localhost")
    return any_address or address.is_loopback or address.is_unspecified


def _name(host: str) -> str:
    """
    >>> _name("LocalHost.:80"), _name("[::1]:80"), _name("[::1]")
    ('localhost', '::1', '::1')
    """
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdecimal() else host).strip("[]").removesuffix(".").lower()
