"""What a snapshot remembers of each file, under the stream names `file:1`, `file:2` and so on.

A file is known by its *counted* records: those that are neither blank nor found broken while
reading. Each has a CRC-32 fingerprint: of a JSON value without its spaces, or of a row's numbers,
target and key. A *digest* is the start of the SHA-256 of fingerprints, as little-endian uint32.
Snapshots outlive this code, so a change to any of that needs a new version. A file keeps the
version under which it was begun.
"""

import hashlib
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from copy import copy
from zlib import crc32

import msgspec
import numpy as np

from oml.errors import StateError
from oml.migrations.positions import VERSION, counted_in
from oml.sources.base import Position
from oml.sources.files.fingerprints import point_columns
from oml.sources.files.rows import FileRows

_PREFIX = "file:"


class OpenRow(msgspec.Struct, frozen=True):
    """A last row that had no line end. Unlike half a JSON value, half a row can look whole."""

    before: str
    """The digest of the records before it."""
    length: int
    crc: int
    """Of its text."""

    def begins(self, text: bytes) -> bool:
        return crc32(text[: self.length]) == self.crc


class KnownFile(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file's position."""

    version: int
    name: str
    """Only for messages."""
    records: int
    digest: str
    marks: list[str]
    """The digests of the first 1, 2, 4, 8, … records."""
    trailing: int
    """How many blank or broken records were read after the last counted one."""
    finished: bool
    """Whether reading got to the end of the file as it was then."""
    open_row: OpenRow | None = None


def known_files(positions: Mapping[str, Position]) -> dict[str, KnownFile]:
    """The files among `positions`, oldest first."""
    files = {}
    for stream in sorted(filter(_serial, positions), key=_serial):
        try:
            known = msgspec.convert(positions[stream], KnownFile)
        except msgspec.ValidationError:
            known = None
        if known is None or not 1 <= known.version <= VERSION:
            raise StateError(
                f"The saved position {stream!r} is in a form that this version of oml does not "
                "know. Use the version that saved it, or a newer one."
            )
        files[stream] = known
    return files


def next_stream(positions: Mapping[str, Position]) -> str:
    return f"{_PREFIX}{max(map(_serial, positions), default=0) + 1}"


def _serial(stream: str) -> int:
    number = stream.removeprefix(_PREFIX)
    return int(number) if stream.startswith(_PREFIX) and number.isdecimal() else 0


class Trail:
    """Follows a file's records, to give its position after any of them."""

    def __init__(self, version: int, stops: Iterable[int] = ()) -> None:
        self.version = version
        self.records = 0
        self.digests: dict[int, str] = {}
        """After each of the `stops` passed so far, and after each power of two."""
        self._stops = sorted({*stops, *(1 << power for power in range(63))})
        self._hash = hashlib.sha256()
        self._trailing = 0
        self._open_row: OpenRow | None = None

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]

    def prints_of(self, rows: FileRows) -> np.ndarray:
        prints = np.array(rows.prints, "<u4")
        if rows.table and self.version < VERSION:
            prints *= counted_in(self.version, point_columns(rows.table), rows.values)
        return prints

    def copy(self) -> "Trail":
        trail = copy(self)
        trail._hash, trail.digests = self._hash.copy(), self.digests.copy()
        return trail

    def add(self, rows: FileRows) -> None:
        prints = self.prints_of(rows)
        if not len(counted := np.flatnonzero(prints)):
            self._trailing += len(rows)
            return
        self._trailing = len(rows) - 1 - int(counted[-1])
        self._extend(prints[counted[:-1]])
        self._open_row = None
        if rows.open_end and not self._trailing:
            self._open_row = OpenRow(self.digest, len(rows.values[-1]), crc32(rows.values[-1]))
        self._extend(prints[counted[-1:]])

    def _extend(self, prints: np.ndarray) -> None:
        while len(prints):
            stop = self._stops[bisect_right(self._stops, self.records)]
            part, prints = prints[: stop - self.records], prints[stop - self.records :]
            self._hash.update(part.tobytes())
            self.records += len(part)
            if self.records == stop:
                self.digests[stop] = self.digest

    def position(self, name: str, *, finished: bool = False) -> Position | None:
        if not self.records:
            return None
        marks = [self.digests[1 << power] for power in range(self.records.bit_length())]
        rest = self._trailing, finished, self._open_row
        return msgspec.to_builtins(
            KnownFile(self.version, name, self.records, self.digest, marks, *rest)
        )
