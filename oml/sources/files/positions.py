"""What a snapshot remembers of each file, under the stream names `file:1`, `file:2` and so on.

A file is known by its *counted* records: those that are neither blank nor found broken while
reading. Each has a CRC-32 fingerprint: of a JSON value without its spaces, or of a row's numbers,
target and key. A *digest* is the start of the SHA-256 of fingerprints, as little-endian uint32.
Snapshots outlive this code, so a change to any of that needs a new `version`. Version 1 differs
only in that it does not count rows with text or missing cells; a file begun under it keeps it.
"""

import hashlib
from collections.abc import Iterable, Mapping
from zlib import crc32

import msgspec
import numpy as np

from oml.errors import StateError
from oml.sources.base import Position
from oml.sources.files.batch import Batch

VERSION = 2
_PREFIX = "file:"
_SAMPLE_SIZE = 32
_DETAILED_FILES = 200


class OpenRow(msgspec.Struct, frozen=True):
    """A last row that had no line end. Unlike half a JSON value, half a row can look whole."""

    before: str
    """The digest of the records before it."""
    length: int
    crc: int
    """Of its text."""

    def begins(self, text: bytes) -> bool:
        return crc32(text[: self.length]) == self.crc


class Known(msgspec.Struct, frozen=True, omit_defaults=True):
    """A file's position."""

    version: int
    name: str
    """Only for messages."""
    records: int
    digest: str
    marks: list[str]
    """The digests of the first 1, 2, 4, 8, … records."""
    sample: list[int]
    """The smallest fingerprints: a fair sample that survives edits and sorting."""
    trailing: int
    """How many blank or broken records were read after the last counted one."""
    finished: bool
    """Whether reading got to the end of the file as it was then."""
    open_row: OpenRow | None = None


def known_files(positions: Mapping[str, Position]) -> dict[str, Known]:
    """The files among `positions`, oldest first."""
    files = {}
    for stream in sorted(filter(_serial, positions), key=_serial):
        try:
            known = msgspec.convert(positions[stream], Known)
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


def thinned(positions: Mapping[str, Position]) -> dict[str, Position]:
    """No file is forgotten, but old ones keep only what recognises an exact or grown copy."""
    kept = dict(positions)
    for stream in sorted(filter(_serial, positions), key=_serial)[:-_DETAILED_FILES]:
        kept[stream] = {**kept[stream], "marks": kept[stream]["marks"][:5], "sample": []}
    return kept


def _serial(stream: str) -> int:
    number = stream.removeprefix(_PREFIX)
    return int(number) if stream.startswith(_PREFIX) and number.isdecimal() else 0


class Trail:
    """Follows a file's records, to give its position after each batch."""

    def __init__(self, version: int, stops: Iterable[int] = ()) -> None:
        self.version = version
        self.records = 0
        self.digests: dict[int, str] = {}
        """After each of the `stops` passed so far, and after each power of two."""
        self._stops = sorted({*stops, *(1 << power for power in range(63))} - {0}, reverse=True)
        self._hash = hashlib.sha256()
        self._sample = np.empty(0, "<u4")
        self._trailing = 0
        self._open_row: OpenRow | None = None

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:16]

    def add(self, batch: Batch) -> np.ndarray:
        """Returns the fingerprints of the counted records."""
        prints = batch.prints_in(self.version)
        counted = np.flatnonzero(prints)
        if not len(counted):
            self._trailing += len(batch)
            return prints[:0]
        prints = prints[counted]
        self._trailing = len(batch) - 1 - int(counted[-1])
        self._sample = np.union1d(self._sample, prints)[:_SAMPLE_SIZE]
        self._extend(prints[:-1])
        self._open_row = None
        if batch.open_end and not self._trailing:
            self._open_row = OpenRow(self.digest, len(batch.values[-1]), crc32(batch.values[-1]))
        self._extend(prints[-1:])
        return prints

    def _extend(self, prints: np.ndarray) -> None:
        while len(prints):
            part, prints = np.split(prints, [min(len(prints), self._stops[-1] - self.records)])
            self._hash.update(part.tobytes())
            self.records += len(part)
            if self.records == self._stops[-1]:
                self.digests[self._stops.pop()] = self.digest

    def position(self, name: str, *, finished: bool = False) -> Position | None:
        if not self.records:
            return None
        marks = [self.digests[1 << power] for power in range(self.records.bit_length())]
        known = Known(
            version=self.version,
            name=name,
            records=self.records,
            digest=self.digest,
            marks=marks,
            sample=self._sample.tolist(),
            trailing=self._trailing,
            finished=finished,
            open_row=self._open_row,
        )
        position: Position = msgspec.to_builtins(known)
        return position
