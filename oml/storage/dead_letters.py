"""Rejected records, kept whole so that they can be mended and sent again."""

import base64
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from oml.storage.base import Entry, Store

_PART_BYTES = 256 << 10
"""A stored file never changes, so the last one is written again with each addition."""
_CUT_BYTES = 64 << 10


@dataclass(frozen=True, slots=True)
class DeadLetter:
    time: float
    origin: str
    offset: int
    element: int
    """Its place in a message that held a list of events; otherwise 0."""
    reason: str
    detail: str
    key: bytes | None
    value: bytes
    cut_from: int | None = None
    """The value's length, if only its beginning was kept."""

    def about(self) -> dict[str, Any]:
        """Everything but the record itself."""
        return {name: getattr(self, name) for name in _PLAIN_FIELDS}

    def describe(self) -> str:
        """For the log, so with nothing of the record itself."""
        return f"{self.origin} {self.offset} ({self.reason}): {self.detail}"

    def to_json(self) -> dict[str, Any]:
        """Key and value stay readable where they are text, and are base64 otherwise."""
        fields = self.about()
        for name, data in (("key", self.key), ("value", self.value)):
            try:
                fields[name] = None if data is None else data.decode()
            except UnicodeDecodeError:
                fields[f"{name}_base64"] = base64.b64encode(data or b"").decode()
        return fields | ({"cut_from": self.cut_from} if self.cut_from else {})

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        def data(name: str) -> bytes | None:
            if f"{name}_base64" in fields:
                return base64.b64decode(fields[f"{name}_base64"])
            return None if fields[name] is None else fields[name].encode()

        plain = {name: fields[name] for name in _PLAIN_FIELDS}
        value = data("value") or b""
        return cls(**plain, key=data("key"), value=value, cut_from=fields.get("cut_from"))


_PLAIN_FIELDS = ("time", "origin", "offset", "element", "reason", "detail")


class DeadLetterFiles:
    """JSON Lines in STATE/dead-letters, in parts of which the oldest give way at a shard's cap."""

    def __init__(self, store: Store, max_bytes: int) -> None:
        self._store, self._max_bytes = store, max_bytes
        self._part_bytes = min(_PART_BYTES, max_bytes // 8)

    def store(self, shard: str, letters: Sequence[DeadLetter]) -> None:
        """Returns once they are durable."""
        stem = f"dead-letters/{shard}."
        parts = [entry for entry in _parts(self._store) if entry.name.startswith(stem)]
        newest = parts[-1].name.removeprefix(stem) if parts else ""
        number = int(newest.split("-")[1]) if newest.startswith("part-") else 0
        lines, old = [self._line(letter) for letter in letters], []
        if number and parts[-1].size < self._part_bytes:
            old.append(parts.pop().name)
            with suppress(FileNotFoundError):
                lines.insert(0, self._store.get(old[0]))
        for data in self._joined(lines):
            number += 1
            name = f"{stem}part-{number:010}-{uuid.uuid4().hex[:8]}.jsonl"
            self._store.create(name, data)
            parts.append(Entry(name, len(data), 0))
            while len(parts) > 1 and sum(part.size for part in parts) > self._max_bytes:
                old.append(parts.pop(0).name)
        self._store.delete(old)

    def _line(self, letter: DeadLetter) -> bytes:
        """One letter may take half of the cap, or else it would push all the others out."""
        room, size = self._max_bytes // 2, len(letter.value)
        if size > room or len(line := json.dumps(letter.to_json())) > room:
            kept = min(_CUT_BYTES, room // 16)  # JSON takes up to six bytes for one
            key = letter.key and letter.key[:kept]
            cut = replace(letter, key=key, value=letter.value[:kept], cut_from=size)
            line = json.dumps(cut.to_json())
        return line.encode() + b"\n"

    def _joined(self, lines: list[bytes]) -> Iterator[bytes]:
        part = bytearray()
        for line in lines:
            part += line
            if len(part) >= self._part_bytes:
                yield bytes(part)
                part.clear()
        if part:
            yield bytes(part)


def read_dead_letters(store: Store) -> Iterator[DeadLetter]:
    """Each shard's letters as they stand now, oldest first. One may come twice."""
    waiting = [entry.name for entry in _parts(store)]
    while waiting:
        name = waiting.pop(0)
        try:
            yield from _letters(store.get(name))
        except FileNotFoundError:  # a running service has moved them to a later part
            waiting = [entry.name for entry in _parts(store) if entry.name > name]


def latest_dead_letters(store: Store) -> list[DeadLetter]:
    """Those at the end of the few parts that were written last, oldest first."""
    found: list[DeadLetter] = []
    for name, size, _ in sorted(_parts(store), key=lambda part: (part.modified, part.name))[-4:]:
        with suppress(FileNotFoundError):
            found += _letters(store.get(name, max(size - 2 * _PART_BYTES, 0), size))
    return sorted(found, key=lambda letter: letter.time)


def _letters(data: bytes) -> Iterator[DeadLetter]:
    for line in data.splitlines():
        with suppress(ValueError, KeyError, TypeError):  # a read may begin in mid-line
            yield DeadLetter.from_json(json.loads(line))


def _parts(store: Store) -> list[Entry]:
    return [entry for entry in store.entries("dead-letters") if entry.name.endswith(".jsonl")]
