"""What stands before every route that shows a model: the token and the limits."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Receive, Scope, Send

from oml.service.http.outbox import Outbox
from oml.service.http.reading import BearerToken, read_body, read_parameters
from oml.service.http.replies import Refusal, Reply
from oml.service.http.workers import RequestLimit

Handler = Callable[[dict[str, str], Headers, bytes], Awaitable[Reply]]

_TURNED_AWAY_SECONDS = 0.1
"""A client that retries at once would otherwise take more time than one that is answered."""


@dataclass(frozen=True)
class Guarded:
    """An ASGI app that calls `handler` with a request's parameters, headers and body."""

    handler: Handler
    parameters: Collection[str]
    token: BearerToken
    limit: RequestLimit
    outbox: Outbox = field(default_factory=Outbox)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            self.token.check(request)
            with self.limit:
                self.outbox.make_room()
                parameters = read_parameters(request, self.parameters)
                body = await read_body(request) if request.method == "POST" else b""
                reply = await self.handler(parameters, request.headers, body)
        except ClientDisconnect:
            return
        except Refusal as refusal:
            reply = refusal.reply()
            if refusal.status in (401, 429):
                await asyncio.sleep(_TURNED_AWAY_SECONDS)
        if reply.is_small:
            await reply(scope, receive, send)
        else:
            await self.outbox.send(reply, scope, receive, send)
