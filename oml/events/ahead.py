"""Decoding a backlog's next chunks on another thread, while the loop learns from the last ones.

The learner's compiled code runs without the interpreter's lock, so the two can share two cores.
"""

import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from oml.events.decode import Decoded, Decoder
from oml.sources.chunk import Chunk

_BACKLOG_BYTES = 4 << 20
_SWITCH_SECONDS = 1e-4
"""The learner needs the lock between compiled calls. By default it would wait 5 ms each time."""


def is_backlog(chunks: Iterable[Chunk]) -> bool:
    """Whether one poll brought so much that the next will hardly have to wait."""
    return sum(len(c.values) * len(c.values[0] or b"") for c in chunks if c.values) > _BACKLOG_BYTES


class Ahead:
    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._lock = decoder, threading.Lock()
        self._thread = ThreadPoolExecutor(1, "decoder")

    def start(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            chunk.decoding = self._thread.submit(self._in_turns, chunk)

    def decoded(self, chunk: Chunk) -> Decoded:
        """Whether or not it was started. After an error it can be asked for again."""
        started, chunk.decoding = chunk.decoding, None
        return started.result() if started else self._decode(chunk)

    def _decode(self, chunk: Chunk) -> Decoded:
        with self._lock:
            return self._decoder.chunk(chunk.values, chunk.table, chunk.faults)

    def _in_turns(self, chunk: Chunk) -> Decoded:
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            return self._decode(chunk)
        finally:
            sys.setswitchinterval(usual)
