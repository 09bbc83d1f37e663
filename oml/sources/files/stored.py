"""The bytes of a file, a pipe or standard input, and its records in groups of bounded size."""

import io
import os
import queue
import select
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from oml.sources.files.reading import FileReading
from oml.sources.files.rows import Line

BLOCK_BYTES = 1 << 18
_GROUP_RECORDS = 4096
_GROUP_CHARACTERS = 1 << 20
_WAITING_RECORDS = 64
_LEAST_PATIENCE = 0.02


class StoredFile:
    def __init__(self, path: str, reading: FileReading) -> None:
        self._reading = reading
        self.done = 0
        self.size: int | None = None
        """None for a pipe, which can be read only once and may keep its reader waiting."""
        self.patience = 0.0
        """Seconds that `groups` waits for a pipe."""
        self._start = 0
        try:
            self.file = _open(path)
        except IsADirectoryError:
            raise reading.error("is a directory. Give one file at a time.") from None
        except FileNotFoundError:
            raise reading.error("does not exist.") from None
        except (OSError, ValueError) as error:
            raise reading.error(f"cannot be read: {getattr(error, 'strerror', error)}.") from None
        with suppress(io.UnsupportedOperation):
            status = os.fstat(self.file.fileno())
            if stat.S_ISREG(status.st_mode):
                self._start = self.file.tell()
                self.size = status.st_size - self._start

    def blocks(self) -> Iterator[bytes]:
        """Read from the start. A pipe's blocks hold whatever has arrived."""
        self.done = 0
        try:
            if self.size is not None:
                self.file.seek(self._start)
            while (block := self.file.read(BLOCK_BYTES)) != b"":
                if block is None:  # The pipe was left non-blocking, and is idle.
                    select.select([self.file], [], [])
                    continue
                self.done += len(block)
                yield block
        except OSError as error:
            raise self._reading.error(f"cannot be read: {error.strerror}.") from None

    def groups(self, records: Iterator[Line]) -> Iterator[list[Line]]:
        """An idle pipe gives what has arrived, or an empty group. Errors follow the records."""
        arrivals = self._arrivals(records) if self.size is None else records
        group: list[Line] = []
        size = 0
        try:
            for record in arrivals:
                if record:
                    group.append(record)
                    size += len(record[1])
                if not record or size >= _GROUP_CHARACTERS or len(group) == _GROUP_RECORDS:
                    yield group
                    group, size = [], 0
        except Exception:
            yield group
            raise
        yield group

    def close(self) -> None:
        self.file.close()

    def _arrivals(self, records: Iterator[Line]) -> Iterator[Line | None]:
        """Waits for the pipe in a thread, and gives None each time that `patience` runs out."""
        ready: queue.Queue[Line | Exception] = queue.Queue(_WAITING_RECORDS)

        def feed() -> None:
            try:
                while True:
                    ready.put(next(records))
            except Exception as error:
                ready.put(error)

        threading.Thread(target=feed, name="oml-pipe", daemon=True).start()
        while True:
            end = time.monotonic() + max(self.patience, _LEAST_PATIENCE)
            with suppress(queue.Empty):
                while (left := end - time.monotonic()) > 0:
                    if isinstance(item := ready.get(timeout=left), StopIteration):
                        return
                    if isinstance(item, Exception):
                        raise item
                    yield item
            yield None


def _open(path: str) -> BinaryIO:
    """Unbuffered: a thread that waits inside a buffered read would block the exit."""
    if path != "-":
        return io.FileIO(path)
    if sys.stdin is None:
        raise ValueError("it is closed")
    try:
        return io.FileIO(sys.stdin.fileno(), closefd=False)
    except io.UnsupportedOperation:  # An embedding program has put its own stream there.
        return sys.stdin.buffer
