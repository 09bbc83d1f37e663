"""The answers on their way out. Their memory is bounded, and stalled clients cannot hold it."""

import asyncio
import time
from contextlib import suppress

from starlette.types import Message, Receive, Scope, Send

from oml.service.http.replies import Refusal, Reply

MAX_BYTES = 256 << 20
STALLED_SECONDS = 2.0


class Outbox:
    def __init__(self) -> None:
        self._sending: dict[asyncio.Timeout, tuple[float, int]] = {}  # last progress, and bytes

    def make_room(self) -> None:
        """Hang up on clients that do not read, as far as needed, or else refuse."""
        while sum(size for _, size in self._sending.values()) > MAX_BYTES:
            slowest = min(self._sending, key=self._sending.__getitem__)
            if time.monotonic() - self._sending[slowest][0] < STALLED_SECONDS:
                text = f"{MAX_BYTES >> 20} MB of answers are being sent. Try again soon."
                raise Refusal(429, None, text, {"retry-after": "1"})
            del self._sending[slowest]
            slowest.reschedule(0)

    async def send(self, reply: Reply, scope: Scope, receive: Receive, send: Send) -> None:
        async def tracked(message: Message) -> None:
            if limit in self._sending:
                self._sending[limit] = time.monotonic(), len(reply.body)
            await send(message)

        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                self._sending[limit] = time.monotonic(), len(reply.body)
                try:
                    await reply(scope, receive, tracked)
                finally:
                    self._sending.pop(limit, None)
