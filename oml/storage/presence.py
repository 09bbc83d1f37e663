"""Who is using a state now.

Each writer has a file under STATE/owners. In a folder it locks that file, and the kernel drops the
lock when the process dies. An object store has no locks, so there it keeps renewing the file.
Epochs keep the state safe without either; these turn an accident into a clear refusal.
"""

import json
import os
import socket
import threading
import time
import uuid
from abc import ABC, abstractmethod
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from typing import Any

from oml.errors import TransientError
from oml.storage.base import Store
from oml.storage.durable import make_directory
from oml.storage.store import Folder, check_fencing

RENEW_SECONDS = 2.5
_LAPSE_RENEWALS = 3
_FORGOTTEN_SECONDS = 600

_About = dict[str, Any]
VISITOR = "a rollback or `oml forget`"
"""The role that may work beside the instances of any group."""


class Presence(ABC):
    def __init__(self, store: Store, role: str, shareable: bool) -> None:
        self.id, self._store, self._role, self._shareable = uuid.uuid4().hex, store, role, shareable
        about = {"role": role, "shareable": shareable}
        self._about = json.dumps({**about, "host": socket.gethostname(), "pid": os.getpid()})

    @abstractmethod
    def announce(self) -> None: ...

    @abstractmethod
    def others(self) -> dict[str, _About]:
        """By id. One that has just died may be among them."""

    def lives(self, writer: str) -> bool:
        """For certain, which can take some seconds."""
        return writer in self.others()

    @abstractmethod
    def close(self) -> None: ...

    def refuse_rivals(self) -> None:
        for name, other in self.others().items():
            same = other["role"] == self._role or VISITOR in (other["role"], self._role)
            if not (same and self._shareable and other["shareable"]) and self.lives(name):
                raise TransientError(
                    f"The state in {self._store} is in use by {other['role']} (process "
                    f"{other['pid']} on {other['host']}). Stop that first, or use another --state."
                )


class _Locked(Presence):
    def announce(self) -> None:
        import fcntl

        assert isinstance(self._store, Folder)
        self._path = self._store.path / "owners" / f"{self.id}.json"
        make_directory(self._path.parent)
        self._store.make_private()
        draft = self._path.with_suffix(".tmp")
        draft.touch(0o660)
        self._file = draft.open("w")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            self._file.write(self._about)
            self._file.flush()
            draft.rename(self._path)
        finally:
            draft.unlink(missing_ok=True)

    def others(self) -> dict[str, _About]:
        import fcntl

        found = {}
        for path in set(self._path.parent.glob("*.json")) - {self._path}:
            with suppress(FileNotFoundError), path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    found[path.stem] = json.load(file)
                else:
                    path.unlink()
        return found

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        with suppress(OSError):
            self._file.close()


class _Renewed(Presence):
    """Files are named ID.N.json. Only the store's own times are compared, never a machine's."""

    def announce(self) -> None:
        self._closed = threading.Event()
        self._store.create(f"owners/{self.id}.0.json", self._about.encode())
        self._renewer = threading.Thread(target=self._renew, name="presence", daemon=True)
        self._renewer.start()

    def others(self) -> dict[str, _About]:
        while True:
            entries = [x for x in self._store.entries("owners") if x.name.endswith(".json")]
            now = max((entry.modified for entry in entries), default=0)
            self._store.delete(x.name for x in entries if now - x.modified > _FORGOTTEN_SECONDS)
            names = {
                entry.name.removeprefix("owners/").partition(".")[0]: entry.name
                for entry in entries
                if now - entry.modified < (_LAPSE_RENEWALS + 1) * RENEW_SECONDS + 1
            }
            names.pop(self.id, None)
            with suppress(FileNotFoundError):  # renewed meanwhile
                return {writer: json.loads(self._store.get(x)) for writer, x in names.items()}

    def lives(self, writer: str) -> bool:
        before = self._files_of(writer)
        for _ in range(_LAPSE_RENEWALS * 5):
            time.sleep(RENEW_SECONDS / 5)
            files = self._files_of(writer)
            if not files or files - before:
                return bool(files)
        self._store.delete(before)
        return False

    def close(self) -> None:
        self._closed.set()
        self._renewer.join()
        with suppress(OSError):
            self._store.delete(self._files_of(self.id))

    def _renew(self) -> None:
        old = [f"owners/{self.id}.0.json"]
        for number in count(1):
            if self._closed.wait(RENEW_SECONDS):
                return
            with suppress(OSError):  # saves report a store that is away
                self._store.create(name := f"owners/{self.id}.{number}.json", self._about.encode())
                stale, old = old, [name]
                self._store.delete(stale)

    def _files_of(self, writer: str) -> set[str]:
        names = (entry.name for entry in self._store.entries("owners"))
        return {name for name in names if name.startswith(f"owners/{writer}.")}


def announce(store: Store, role: str, *, shareable: bool) -> Presence:
    """Become a writer. That is refused unless every live one has the same, shareable `role`."""
    kind = _Locked if isinstance(store, Folder) and find_spec("fcntl") else _Renewed
    presence = kind(store, role, shareable)
    try:
        check_fencing(store)
        presence.announce()  # before looking: of two that start together, one sees the other
        try:
            presence.refuse_rivals()
        except BaseException:
            presence.close()
            raise
    except OSError as error:
        place, check = "the state directory", "its permissions and its free space"
        if not isinstance(store, Folder):
            place, check = "the state", "and the variables for the store's address and keys"
        raise TransientError(
            f"Cannot write in {place} {store}: {error.strerror}. Check --state, {check}."
        ) from None
    return presence
