"""Rejected records, kept whole so that they can be mended and sent again."""

import base64
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from oml.storage.durable import make_directory, sync_directory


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

    def about(self) -> dict[str, Any]:
        """Everything but the record itself."""
        return {name: getattr(self, name) for name in _PLAIN_FIELDS}

    def describe(self) -> str:
        return f"{self.origin} {self.offset} ({self.reason}): {self.detail}"

    def to_json(self) -> dict[str, Any]:
        """Key and value stay readable where they are text, and are base64 otherwise."""
        fields = self.about()
        for name, data in (("key", self.key), ("value", self.value)):
            try:
                fields[name] = None if data is None else data.decode()
            except UnicodeDecodeError:
                fields[f"{name}_base64"] = base64.b64encode(data or b"").decode()
        return fields

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        def data(name: str) -> bytes | None:
            if f"{name}_base64" in fields:
                return base64.b64decode(fields[f"{name}_base64"])
            return None if fields[name] is None else fields[name].encode()

        plain = {name: fields[name] for name in _PLAIN_FIELDS}
        return cls(**plain, key=data("key"), value=data("value") or b"")


_PLAIN_FIELDS = ("time", "origin", "offset", "element", "reason", "detail")


class DeadLetterFiles:
    """JSON Lines in STATE/dead-letters: two files a shard, each about half of the cap."""

    def __init__(self, directory: Path, max_bytes: int) -> None:
        self._folder = directory / "dead-letters"
        self._half = max_bytes // 2

    def store(self, shard: str, letters: Sequence[DeadLetter]) -> None:
        """Returns once they are durable."""
        make_directory(self._folder)
        path = self._folder / f"{shard}.jsonl"
        lines = [json.dumps(letter.to_json()).encode() + b"\n" for letter in reversed(letters)]
        while lines:
            with path.open("a+b") as file:
                if size := file.tell():
                    file.seek(-1, os.SEEK_END)
                    if file.read(1) != b"\n":  # a crash or a full disk cut the last line short
                        file.write(b"\n")
                while lines and (not size or size + len(lines[-1]) <= self._half):
                    size += file.write(lines.pop())
                file.flush()
                os.fsync(file.fileno())
            if lines:
                path.replace(path.with_suffix(".1.jsonl"))
        sync_directory(self._folder)


def read_dead_letters(directory: Path) -> Iterator[DeadLetter]:
    """Each shard's letters as they stand now, oldest first, without a crash's torn lines."""
    sizes = {path: path.stat().st_size for path in directory.glob("dead-letters/*.jsonl")}
    for path, size in sorted(sizes.items()):
        with suppress(FileNotFoundError), path.open("rb") as file:
            while file.tell() < size and (line := file.readline()):
                try:
                    yield DeadLetter.from_json(json.loads(line))
                except (ValueError, KeyError, TypeError):
                    continue
