"""Where queries do their work, and how much of the time they may have.

Queries share the interpreter with the loop, so their CPU time is rationed: to a small share while
the loop is busy, and to what it leaves when it is not. A query over the ration waits its turn.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from oml.service.http.replies import Refusal
from oml.service.publisher import Publisher

T = TypeVar("T")

BUSY_SHARE, IDLE_SHARE = 0.15, 0.9
_THREADS = 2
_BURST_SECONDS = 0.05
_LONGEST_WAIT = 1.0
_BUSY_WINDOW_SECONDS = 0.5


class Clocks(NamedTuple):
    """Running totals of seconds."""

    wall: float
    http_cpu: float
    other_cpu: float
    in_batches: float


class Ration:
    """A token bucket of CPU seconds. It is given the clocks' readings, and reads none itself."""

    def __init__(self) -> None:
        self._share = BUSY_SHARE
        self._debt = -_BURST_SECONDS
        self._last: Clocks | None = None
        self._window: Clocks | None = None

    def wait(self, now: Clocks) -> float:
        """How long the next query must wait."""
        began = self._window = self._window or now
        if now.wall - began.wall >= _BUSY_WINDOW_SECONDS:
            self._share, self._window = _share(began, now), now
        last, self._last = self._last or now, now
        debt = self._debt + (now.http_cpu - last.http_cpu) - self._share * (now.wall - last.wall)
        self._debt = min(max(debt, -_BURST_SECONDS), _LONGEST_WAIT * self._share)
        return max(self._debt, 0) / self._share


def _share(began: Clocks, now: Clocks) -> float:
    """The share of a core that queries may have, judging by what the loop has lately done."""
    wall, http, other, in_batches = (b - a for a, b in zip(began, now, strict=True))
    # CPU time misses the loop's waits for a core, and time in batches misses its polling.
    # Both count, the second twice, so as to err on the loop's side.
    left = IDLE_SHARE - (other + 2 * in_batches) / wall
    # Of what the process gets: under a CPU limit, or on a crowded machine, that is not a core.
    least = BUSY_SHARE * min(max((http + other) / wall, 0.25), 1)
    return max(left, least)


class Workers:
    def __init__(self, publisher: Publisher) -> None:
        self._publisher, self._ration = publisher, Ration()
        self._computing = ThreadPoolExecutor(_THREADS, "oml-query")
        self._reading = ThreadPoolExecutor(1, "oml-snapshots")
        self._threads, self._turn = asyncio.Semaphore(_THREADS), asyncio.Lock()
        self._used: dict[int, float] = {}

    async def compute(self, job: Callable[..., T], *arguments: Any) -> T:
        async with self._threads:
            await self.pace()
            return await self._run(self._computing, job, arguments)

    async def read(self, job: Callable[..., T], *arguments: Any) -> T:
        """In the one thread that reads snapshots."""
        return await self._run(self._reading, job, arguments)

    async def pace(self) -> None:
        async with self._turn:
            used = time.thread_time() + sum(self._used.copy().values())
            in_batches = self._publisher.view.counts.batch_seconds.sum
            now = Clocks(time.monotonic(), used, time.process_time() - used, in_batches)
            if wait := self._ration.wait(now):
                await asyncio.sleep(wait)

    def close(self) -> None:
        for pool in (self._computing, self._reading):
            pool.shutdown(wait=False, cancel_futures=True)

    async def _run(self, pool: ThreadPoolExecutor, job: Callable[..., T], arguments: Any) -> T:
        def timed() -> T:
            try:
                return job(*arguments)
            finally:
                self._used[threading.get_ident()] = time.thread_time()

        return await asyncio.wrap_future(pool.submit(timed))


class Places:
    """A limit on the requests of one kind that are being read or worked on."""

    def __init__(self, count: int, what: str) -> None:
        self._count, self._what, self._taken = count, what, 0

    @contextmanager
    def taken(self) -> Iterator[None]:
        if self._taken >= self._count:
            text = f"{self._count} {self._what} are under way, which is the limit. Try again soon."
            raise Refusal(429, None, text, {"retry-after": "1"})
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1
