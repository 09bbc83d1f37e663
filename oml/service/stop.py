"""SIGTERM and Ctrl-C as a request, which the loop honours where its state is whole."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Stop:
    def __init__(self) -> None:
        self._since: float | None = None
        self._at_once = False

    @property
    def requested(self) -> bool:
        return self._since is not None

    def request(self) -> None:
        self._since = self._since or time.monotonic()

    def on_signals(self) -> "Stop":
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._handle)
        return self

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """Around slow work that leaves nothing to save, a request ends the process."""
        self._at_once = True
        try:
            if self.requested:
                raise SystemExit
            yield
        finally:
            self._at_once = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _handle(self, number: int, _: FrameType | None) -> None:
        # A terminal and a wrapper script may both pass on one Ctrl-C, so a repeat needs a pause.
        if number == signal.SIGINT and self._since and time.monotonic() - self._since > 1:
            os._exit(128 + number)
        self.request()
        if self._at_once:
            # Raised within a finalizer or a callback from C it is lost, so it comes again.
            signal.signal(signal.SIGALRM, self._handle)
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            raise SystemExit
