"""Built-in streams as sources."""

import queue
import time
from collections.abc import Mapping

import msgspec

from oml.sources.base import Source
from oml.sources.chunk import Chunk, Position
from oml.sources.demo import flats, shop

_STREAMS = {"distances": flats.events, "clicks": shop.events}
_STREAM = "demo"
_BLOCK = 100


class DemoSource(Source):
    """Endless and seeded, at `rate` events a second."""

    is_live = True

    def __init__(self, rate: float, stream: str = "distances") -> None:
        self._rate = rate
        self._events = _STREAMS[stream]
        self._next = 0
        self._due = 0.0

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        self._next = positions.get(_STREAM, {}).get("events", 0)
        return dict(positions)

    def poll(self, timeout: float) -> list[Chunk]:
        time.sleep(max(min(self._due - time.monotonic(), timeout), 0))
        if time.monotonic() < self._due:
            return []
        self._due = max(self._due, time.monotonic() - 0.1) + _BLOCK / self._rate
        offsets = range(self._next, self._next + _BLOCK)
        events, self._next = self._events(self._next, _BLOCK), offsets.stop
        values: list[bytes | None] = [msgspec.json.encode(event) for event in events]
        return [Chunk(_STREAM, "demo event", values, offsets, {"events": offsets.stop})]


class QueueSource(Source):
    """What another thread puts in `messages`. It cannot be resumed."""

    is_live = True

    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._next = 0

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        return dict(positions)

    def poll(self, timeout: float) -> list[Chunk]:
        time.sleep(timeout)
        values = [self.messages.get() for _ in range(self.messages.qsize())]
        offsets, self._next = range(self._next, self._next + len(values)), self._next + len(values)
        return [Chunk(_STREAM, "demo event", values, offsets, None)] if values else []
