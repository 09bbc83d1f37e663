"""All that oml asks of a place that keeps state."""

import io
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import IO, NamedTuple


class Entry(NamedTuple):
    name: str
    size: int
    modified: float


class Store(ABC):
    """Named bytes that never change. Any thread may call it, and every failure is an OSError."""

    location: str
    poll_seconds = 0.5
    """How often it is cheap to look for news."""
    slowest_rate = math.inf
    """A request that moves many bytes may take as long as it would at so many a second."""

    @abstractmethod
    def get(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        """Raises FileNotFoundError."""

    @abstractmethod
    def entries(self, folder: str) -> list[Entry]:
        """Everything under a folder, at any depth, sorted by name."""

    @abstractmethod
    def create(self, name: str, data: bytes) -> None:
        """Appear whole and durable. Of rivals for a name, all but one get FileExistsError."""

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None:
        """In this order. Those that are missing already are no fault."""

    def open(self, name: str) -> IO[bytes]:
        return io.BytesIO(self.get(name))

    def __str__(self) -> str:
        return self.location
