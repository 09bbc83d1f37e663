"""The query process, which answers all HTTP, so that neither it nor the loop waits for the other.

It follows the loop's views through a socket, and maps the catalogues. When that socket closes, for
whatever reason, it ends. The loop's process holds the port, and starts another if it dies.
"""

import gc
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from oml.config.settings import Settings
from oml.features.catalogue import Catalogue
from oml.service.http.changes import changes, packed, patched, receive, send
from oml.service.http.listener import listen, token_of, url_of
from oml.service.publisher import Published, Publisher
from oml.service.view import ServiceView

log = logging.getLogger(__name__)

FROZEN_SECONDS = 10.0
"""A loop's process that has sent nothing for this long is frozen, however lately it turned."""
_BEAT_SECONDS = 0.25
_BYTES_PER_SECOND = 100e6
"""Large models are sent that much less often."""
_RESTART_SECONDS, _CLOSE_SECONDS = 1.0, 3.0
_START = (
    f"import sys; sys.path.append({str(Path(__file__).parents[3])!r});"
    f"from {__name__} import main; main(int(sys.argv[1]))"
)


class _Start(NamedTuple):
    settings: Settings
    set_up_logs: Callable[[str, str], None]
    listener: int
    catalogues: list[list[int]]


@contextmanager
def serving_apart(
    publisher: Publisher, settings: Settings, set_up_logs: Callable[[str, str], None]
) -> Iterator[str]:
    """Serve from a query process while the block runs. Yields the base URL."""
    settings = replace(settings, api_token=token_of(settings), api_token_file=None)
    catalogues = [catalogue.fds for catalogue in publisher.catalogues or ()]
    with listen(settings.listen) as listener:
        start = _Start(settings, set_up_logs, listener.fileno(), catalogues)
        with closing(_QueryProcess(publisher, start)):
            yield url_of(listener)


class _QueryProcess:
    """The loop packs what has changed, and a thread sends it, so that the loop never waits."""

    def __init__(self, publisher: Publisher, start: _Start) -> None:
        self._publisher, self._start = publisher, start
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._waiting: SimpleQueue[list[memoryview]] = SimpleQueue()
        self._sent: ServiceView | None = None
        self._due = 0.0
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._keep_running, name="oml-views", daemon=True)
        publisher.on_publish = self._offer
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._waiting.put(self._message(None))
        self._thread.join(_CLOSE_SECONDS)
        if self._process:
            self._process.kill()
        self._thread.join()

    def _offer(self) -> None:
        """A view that is passed over is covered by the next one's changes."""
        with self._lock:
            if self._waiting.qsize() < 2 and time.monotonic() >= self._due:
                view = self._publisher.view
                self._waiting.put(message := self._message(changes(self._sent, view)))
                self._sent = view
                self._due = time.monotonic() + sum(map(len, message)) / _BYTES_PER_SECOND

    def _message(self, change: object) -> list[memoryview]:
        """The monotonic clock is the same in both processes."""
        return packed((time.monotonic() - self._publisher.seconds_since_turn(), change))

    def _keep_running(self) -> None:
        while True:
            try:
                why = f"ended with status {self._run()}"
            except OSError as error:
                why = f"could not start ({error})"
            if self._closed.is_set():
                return
            log.error("The query process %s. Another is started; learning goes on.", why)
            if self._closed.wait(_RESTART_SECONDS):
                return

    def _run(self) -> int:
        with self._lock:
            self._waiting, self._sent, self._due = SimpleQueue(), None, 0.0
        self._offer()
        ours, theirs = socket.socketpair()
        fds = [self._start.listener, *(fd for each in self._start.catalogues for fd in each)]
        with ours, theirs, suppress(ConnectionError):
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno(), *fds],
                process_group=0,  # Ctrl-C reaches the loop alone
            )
            theirs.close()
            send(ours, packed(self._start))
            while not self._closed.is_set():
                try:
                    send(ours, self._waiting.get(timeout=_BEAT_SECONDS))
                except Empty:
                    send(ours, self._message(None))
        return process.wait()


class _Mirror(Published):
    def __init__(self, link: socket.socket, catalogues: list[list[int]]) -> None:
        self._link, self.pid = link, os.getppid()
        if catalogues:
            items, queries = catalogues
            first = Catalogue.attach(items)
            self.catalogues = first, first if queries == items else Catalogue.attach(queries)
        self._turned, whole = receive(link)
        self._heard, self.view = time.monotonic(), patched(None, whole)

    def seconds_since_turn(self) -> float:
        return time.monotonic() - self._turned

    def is_alive(self) -> bool:
        return super().is_alive() and time.monotonic() - self._heard < FROZEN_SECONDS

    def follow(self) -> None:
        while True:
            self._turned, change = receive(self._link)
            self._heard = time.monotonic()
            if change is not None:
                self.view = patched(self.view, change)


def main(fd: int) -> None:
    # A supervisor may signal all of a service's processes. This one answers until the loop ends.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    from oml.service.http.server import serving  # the loop's process needs none of this

    with suppress(EOFError, ConnectionError), socket.socket(fileno=fd) as link:
        settings, set_up_logs, listener, catalogues = receive(link)
        set_up_logs(settings.log_format, settings.log_level)
        mirror = _Mirror(link, catalogues)
        gc.freeze()
        with serving(mirror, settings, socket.socket(fileno=listener)):
            mirror.follow()
    os._exit(0)  # without waiting for answers that nobody will get
