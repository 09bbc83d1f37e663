"""The loop never touches the store itself: a disk or a network can hang, and the loop must not."""

import errno
import logging
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import IO, TypeVar

from oml.clock import Clock
from oml.service.stop import Stop
from oml.storage.base import Entry, Store

log = logging.getLogger(__name__)

HUNG_SECONDS = 10.0
"""A store that has left one request unanswered for this long is reported."""
_ABANDON_SECONDS = 15.0
"""After this long, it no longer holds up a stop."""
_REMINDER_SECONDS = 60.0

T = TypeVar("T")


class TimedStore(Store):
    """Knows how long its oldest request has been waiting."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self.plain, self._clock = store, clock
        self.location, self.poll_seconds = store.location, store.poll_seconds
        self._started: dict[object, float] = {}

    def waited(self) -> float:
        now = self._clock.monotonic()
        return now - min(self._started.copy().values(), default=now)

    @contextmanager
    def timed(self, size: int = 0) -> Iterator[None]:
        """A request that timed out goes on counting, until another is answered."""
        started = self._clock.monotonic() + size / self.plain.slowest_rate
        self._started[request := object()] = started
        try:
            yield
            self._started.pop("timed out", None)
        except OSError:
            if self._clock.monotonic() - started >= HUNG_SECONDS:
                self._started.setdefault("timed out", started)
            raise
        finally:
            del self._started[request]

    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        with self.timed(length or 0):
            return self.plain.get(name, start, length)

    def open(self, name: str) -> IO[bytes]:
        with self.timed():
            return self.plain.open(name)

    def entries(self, folder: str) -> list[Entry]:
        with self.timed():
            return self.plain.entries(folder)

    def create(self, name: str, data: bytes) -> None:
        with self.timed(len(data)):
            self.plain.create(name, data)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with self.timed():
                self.plain.delete([name])


class StoreExecutor:
    """Runs work on the store in threads, which the process does not wait for at its exit."""

    def __init__(self, store: Store, stop: Stop, clock: Clock) -> None:
        self.store, self.stop, self._clock = TimedStore(store, clock), stop, clock
        self.while_waiting: Callable[[], None] = lambda: None
        self._next_reminder = 0.0
        self._patience = 20
        """Waits left after a stop. A request also looks old when this process has been frozen."""

    def submit(self, work: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="store", daemon=True).start()
        return future

    def run(self, work: Callable[[], T]) -> T:
        return self.result(self.submit(work))

    def result(self, future: Future[T]) -> T:
        """Wait for it. Raises TimeoutError if the store hangs and a stop has been requested."""
        while not wait([future], timeout=0.1).done:
            self.problem()
            self.while_waiting()
            self._patience -= self.stop.requested
            if self._patience <= 0 and self.store.waited() >= _ABANDON_SECONDS:
                raise TimeoutError(errno.ETIMEDOUT, "It does not answer")
        return future.result()

    def problem(self) -> str | None:
        """Whether the store hangs. It is logged too."""
        waited, now = self.store.waited(), self._clock.monotonic()
        if waited < HUNG_SECONDS:
            if self._next_reminder:
                log.info("%s answers again.", self.store)
                self._next_reminder = 0.0
            return None
        problem = f"No answer from the state in {self.store} for {waited:.0f} seconds."
        if now >= self._next_reminder:
            log.error("%s Nothing can be saved until the disk or the store is back.", problem)
            self._next_reminder = now + _REMINDER_SECONDS
        return problem
