"""What has been read and is not learned yet.

A second thread decodes it while the loop learns what came before, and it is handed out in turns
of about a second, however much work its bytes stand for.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

import numpy as np

from oml.clock import Clock
from oml.core.kinds import LABEL
from oml.errors import TransientError
from oml.events.batch import FAULT, Batch
from oml.features.vectors import Vectors
from oml.records.table import Records
from oml.service.shard import Shard
from oml.sources.base import Source
from oml.sources.chunk import Chunk

_TURN_SECONDS = 0.8
_DECODING_SECONDS = 1.0
"""A turn waits no longer for the decoder, which may itself be waiting for a schema registry."""
_MOST_WORK = 4e9
"""What a fast core does in a turn. Turns that take longer lower it."""
_MOST_AT_ONCE = 5000
_WORK_OF_ANY_POINT = 10_000
_POINTS_OF_A_LABEL = 8
"""A labelled point is paired with earlier ones."""


@dataclass(slots=True)
class _Held:
    shard: Shard
    chunk: Chunk
    batch: Future[Batch] | None = None
    done: int = 0
    """How many of its records have been handed out."""


class Backlog:
    """It holds two polls at most. All calls to the source stay on the loop's thread."""

    def __init__(
        self,
        source: Source,
        decode: Callable[[Chunk], Batch],
        vectors: Vectors | None,
        clock: Clock,
    ) -> None:
        self._source, self._decode, self._vectors, self._clock = source, decode, vectors, clock
        self._decoder = ThreadPoolExecutor(1, "decoder")
        self._now: deque[_Held] = deque()
        self._next: deque[_Held] = deque()
        self._budget = _MOST_WORK

    def __bool__(self) -> bool:
        return bool(self._now or self._next)

    def chunks(self) -> Iterator[Chunk]:
        for held in (*self._now, *self._next):
            yield held.chunk.part(held.done, len(held.chunk.values))

    def fill(self, shards: Mapping[str, Shard], timeout: float) -> None:
        """Poll if nothing is held, and once ahead while the source is known to have more."""
        if not self._now:
            self._now, self._next = self._next or self._poll(shards, timeout), deque()
        self._start_decoding()
        if self._now and self._now[-1].chunk.behind and not self._next:
            self._next = self._poll(shards, timeout)
            self._start_decoding()

    def turn(self, shards: Mapping[str, Shard]) -> Iterator[tuple[Chunk, Batch]]:
        """Some of one poll, in order. What an error interrupts is handed out again."""
        work = seconds = 0.0
        while self._now and work < self._budget and seconds < _TURN_SECONDS:
            held = self._now[0]
            if shards.get(held.shard.name) is not held.shard:  # it goes on from its snapshot
                self._now.popleft()
                continue
            assert held.batch
            if not wait([held.batch], _DECODING_SECONDS).done:
                break
            chunk, batch, cost = self._cut(held, self._budget - work)
            started = self._clock.monotonic()
            yield chunk, batch
            held.done += len(chunk.values)
            if held.done == len(held.chunk.values):
                self._now.popleft()
            work, seconds = work + cost, seconds + self._clock.monotonic() - started
        if seconds > _TURN_SECONDS or (seconds and work >= self._budget / 2):
            self._budget = min(max(work, 1.0) * _TURN_SECONDS / seconds, _MOST_WORK)

    def close(self) -> None:
        self._decoder.shutdown(wait=False, cancel_futures=True)

    def _poll(self, shards: Mapping[str, Shard], timeout: float) -> deque[_Held]:
        return deque(_Held(shards[chunk.shard], chunk) for chunk in self._source.poll(timeout))

    def _start_decoding(self) -> None:
        for held in (*self._now, *self._next):
            held.batch = held.batch or self._decoder.submit(self._decode, held.chunk)

    def _cut(self, held: _Held, most: float) -> tuple[Chunk, Batch, float]:
        """The records that come next, up to the one that reaches `most` work, and their work."""
        batch, start = self._decoded(held), held.done
        if start:
            batch = batch[batch.record.searchsorted(start) :]
        work = np.concatenate([[0.0], work_of(batch, self._vectors).cumsum()])
        end = len(held.chunk.values)
        if work[-1] > most and held.chunk.position_after:
            end = int(batch.record[work[1:].searchsorted(most)]) + 1
            batch = batch[: batch.record.searchsorted(end)]
        if start:
            batch = replace(batch, record=batch.record - start)
        return held.chunk.part(start, end), batch, float(work[len(batch)])

    def _decoded(self, held: _Held) -> Batch:
        assert held.batch
        try:
            return held.batch.result()
        except TransientError:
            for each in (*self._now, *self._next):
                if each.batch and (each.batch.cancel() or each.batch.exception()):
                    each.batch = None
            raise


def in_turns(batch: Batch, vectors: Vectors | None) -> Iterator[Batch]:
    """Events that no chunk holds, in parts of half a turn."""
    while len(batch):
        size = work_of(batch[:_MOST_AT_ONCE], vectors).cumsum().searchsorted(_MOST_WORK / 2) + 1
        yield batch[:size]
        batch = batch[size:]


def work_of(batch: Batch, vectors: Vectors | None) -> np.ndarray:
    """Roughly what each event takes to learn, in multiplications by entries of the matrix."""
    widths = [len(b.names) if isinstance(b, Records) else b.shape[1] for b in batch.x.blocks]
    widths.append(vectors.items.dim if vectors else 0)  # that of `NO_BLOCK`
    points = np.where(batch.kind == LABEL, _POINTS_OF_A_LABEL, 1 + batch.counts)
    costs = np.square(widths, dtype=np.float64)[batch.x.block] * (batch.kind < FAULT)
    return points * (costs + _WORK_OF_ANY_POINT)
