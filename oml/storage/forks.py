"""Using an object store after a fork, as under gunicorn or multiprocessing.

obstore starts its threads once for each process. A forked child inherits none of them and cannot
start others, so its requests would wait for ever. Such a child sends them through a new process.
"""

import errno
import pickle
import subprocess
import sys
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from oml.errors import OmlError
from oml.storage.base import Entry, Store
from oml.storage.objects import ObjectStore, is_usable_here

_SERVE = "import sys; sys.path[:] = sys.argv[2:]; from oml.storage.forks import serve; serve()"


def open_object_store(url: str) -> Store:
    return ObjectStore(url) if is_usable_here() else _InAnotherProcess(url)


class _InAnotherProcess(Store):
    poll_seconds, slowest_rate = ObjectStore.poll_seconds, ObjectStore.slowest_rate

    def __init__(self, url: str) -> None:
        self.location = url.rstrip("/")
        self._idle: list[subprocess.Popen[bytes]] = []
        weakref.finalize(self, _end, self._idle)

    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        return self._call("get", name, start, length)

    def entries(self, folder: str) -> list[Entry]:
        return self._call("entries", folder)

    def create(self, name: str, data: bytes) -> None:
        self._call("create", name, data)

    def delete(self, names: Iterable[str]) -> None:
        self._call("delete", list(names))

    def _call(self, *request: object) -> Any:
        try:
            helper = self._idle.pop()
        except IndexError:
            command = [sys.executable, "-c", _SERVE, self.location, *sys.path]
            helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert helper.stdin and helper.stdout
        try:
            pickle.dump(request, helper.stdin)
            helper.stdin.flush()
            answer = pickle.load(helper.stdout)
        except BaseException as error:
            _end([helper])
            if isinstance(error, EOFError | pickle.UnpicklingError):
                raise OSError(errno.EIO, "The process that asks the store has ended") from None
            raise
        self._idle.append(helper)
        if isinstance(answer, Exception):
            raise answer
        return answer


def _end(helpers: list[subprocess.Popen[bytes]]) -> None:
    for helper in helpers:
        with suppress(OSError), helper:
            helper.kill()


def serve() -> None:
    """Answer requests until the process that asks has gone."""
    store = None
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            method, *arguments = pickle.load(sys.stdin.buffer)
            try:
                store = store or ObjectStore(sys.argv[1])
                answer = getattr(store, method)(*arguments)
            except (OSError, OmlError) as error:
                answer = error
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
