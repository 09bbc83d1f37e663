"""A built-in stream as a source."""

import time
from collections.abc import Mapping

import msgspec

from oml.sources.base import Source
from oml.sources.chunk import Chunk, Position
from oml.sources.demo import flats, shop

_STREAMS = {"distances": ("demo", flats.events), "clicks": ("demo:clicks", shop.events)}
"""The name of each stream's saved position, and what makes its events."""
_BLOCK = 100


class DemoSource(Source):
    """Endless and seeded, at `rate` events a second."""

    is_live = True

    def __init__(self, rate: float, stream: str = "distances") -> None:
        self._rate = rate
        self._stream, self._events = _STREAMS[stream]
        self._next = 0
        self._due = 0.0

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        self._next = positions.get(self._stream, {}).get("events", 0)
        return dict(positions)

    def poll(self, timeout: float) -> list[Chunk]:
        time.sleep(max(min(self._due - time.monotonic(), timeout), 0))
        if time.monotonic() < self._due:
            return []
        self._due = max(self._due, time.monotonic() - 0.1) + _BLOCK / self._rate
        offsets = range(self._next, self._next + _BLOCK)
        events, self._next = self._events(self._next, _BLOCK), offsets.stop
        values: list[bytes | None] = [msgspec.json.encode(event) for event in events]
        return [Chunk(self._stream, "demo event", values, offsets, {"events": offsets.stop})]
