"""Bytes that grow, and that another process can map without copying them."""

import mmap
import os
import tempfile
import weakref

import numpy as np
from numpy.typing import DTypeLike

_LEAST_BYTES = 16 << 20


class SharedBytes:
    """They start as zeros, and take memory only where they have been written."""

    def __init__(self, fd: int | None = None) -> None:
        self.fd = _anonymous_file() if fd is None else os.dup(fd)
        self._bytes = np.zeros(0, np.uint8)
        self._last: tuple[object, np.ndarray] = None, self._bytes
        weakref.finalize(self, os.close, self.fd)

    def reserve(self, size: int) -> None:
        """For the one writer, before it tells readers of anything beyond the present size."""
        if size > len(self._bytes):
            os.ftruncate(self.fd, max(2 * size, _LEAST_BYTES, os.fstat(self.fd).st_size))

    def view(self, dtype: DTypeLike, count: int, offset: int = 0) -> np.ndarray:
        asked, last = self._last  # making a view costs as much as a small look-up in it
        if asked == (dtype, count, offset):
            return last
        end = offset + count * np.dtype(dtype).itemsize
        if end > len(mapped := self._bytes):
            self._bytes = mapped = np.frombuffer(mmap.mmap(self.fd, 0), np.uint8)
        self._last = (dtype, count, offset), (view := mapped[offset:end].view(dtype))
        return view


def _anonymous_file() -> int:
    if hasattr(os, "memfd_create"):  # Linux. Unlike /dev/shm, a container does not limit it.
        return os.memfd_create("oml")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
