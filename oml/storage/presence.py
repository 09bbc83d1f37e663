"""Who is using a state directory now.

Each writer keeps a lock on a file of its own under STATE/owners. The kernel drops the lock when
the process dies, so nothing goes stale and no clock is involved. Epochs keep the state safe even
where locks do not work; these turn an accident into a clear refusal.
"""

import fcntl
import json
import os
import socket
import uuid
from contextlib import suppress
from pathlib import Path

from oml.errors import TransientError
from oml.storage.durable import make_directory


class Presence:
    """Announce a writer. It is refused unless every live one has the same, shareable `role`."""

    def __init__(self, directory: Path, role: str, *, shareable: bool) -> None:
        self.id = uuid.uuid4().hex
        self._directory = directory
        folder = directory / "owners"
        make_directory(folder)
        self._path = folder / f"{self.id}.json"
        draft = self._path.with_suffix(".tmp")
        self._file = draft.open("w")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            about = {"role": role, "shareable": shareable}
            json.dump({**about, "host": socket.gethostname(), "pid": os.getpid()}, self._file)
            self._file.flush()
            draft.rename(self._path)
            # Announce, then look: of two that start together, at least one sees the other.
            for other in live_writers(directory, but=self.id).values():
                if not shareable or other["role"] != role:
                    raise in_use(directory, other)
        except BaseException:
            draft.unlink(missing_ok=True)
            self.close()
            raise

    def is_alive(self, writer: str) -> bool:
        """Whether another writer with this id still runs."""
        return writer in live_writers(self._directory, but=self.id)

    def close(self) -> None:
        with suppress(OSError):
            self._path.unlink()
        with suppress(OSError):
            self._file.close()


def live_writers(directory: Path, but: str | None = None) -> dict[str, dict[str, object]]:
    """Role, host and pid by writer id. The files of dead writers are removed."""
    found = {}
    for path in directory.glob("owners/*.json"):
        if path.stem != but:
            with suppress(FileNotFoundError), path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    found[path.stem] = json.load(file)
                else:
                    path.unlink()
    return found


def in_use(directory: Path, writer: dict[str, object]) -> TransientError:
    return TransientError(
        f"The state directory {directory} is in use by {writer['role']} "
        f"(process {writer['pid']} on {writer['host']}). Stop that first, or use another --state."
    )
