"""What the stages of reading a file share."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from oml.config.settings import Settings
from oml.errors import InputError

Record = tuple[int, str]
"""The number of a line or an element, and its text. Only a file's last may lack a line end."""

_EXCERPT = 1000

log = logging.getLogger("oml.files")


@dataclass(slots=True)
class Batch:
    """Consecutive records of a file. The lists run in parallel, or are empty if they do not apply.

    A blank record has an empty value.
    """

    values: list[bytes]
    offsets: Sequence[int]
    faults: dict[int, tuple[str, str]] = field(default_factory=dict)
    prints: list[int] = field(default_factory=list)
    """Fingerprints of the content, by which a file is recognised. 0 for blanks and faults."""
    keys: list[bytes | None] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    """Present if the values are points, still to be paired."""
    texts: list[bytes] = field(default_factory=list)
    """A table's rows as they were written."""
    open_end: bool = False
    """The last record has no line end, so its writer may not have finished it."""
    unit: str = "line"

    def __len__(self) -> int:
        return len(self.values)

    def part(self, start: int, stop: int) -> "Batch":
        span = slice(start, stop)
        return Batch(
            self.values[span],
            self.offsets[span],
            {i - start: fault for i, fault in self.faults.items() if start <= i < stop},
            self.prints[span],
            self.keys[span],
            self.labels[span],
            self.texts[span],
            self.open_end and stop >= len(self),
            self.unit,
        )


class RowFault(Exception):
    """A row cannot be converted. The arguments are the reason and an explanation."""


@dataclass(slots=True)
class Reading:
    """The file being read: its name as messages give it, and the user's settings."""

    name: str
    settings: Settings
    _said: set[str] = field(default_factory=set)

    def note(self, message: str, level: int = logging.INFO) -> None:
        """Log `message` once, however many times the file is passed over."""
        if message not in self._said:
            self._said.add(message)
            log.log(level, "%s: %s", self.name, message)

    def warn(self, message: str) -> None:
        self.note(message, logging.WARNING)

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name} {message}")

    def cut_long(self, batch: Batch) -> None:
        """Mark the values over the size limit as faults, and keep only their beginnings."""
        limit = self.settings.max_message_bytes
        if max(map(len, batch.values), default=0) > limit:
            explanation = f"the {batch.unit} is over the limit of {limit} bytes (max-message-bytes)"
            for index, value in enumerate(batch.values):
                if len(value) > limit:
                    batch.values[index] = value[: min(limit, _EXCERPT)]
                    batch.faults[index] = ("too_large", explanation)


def encoded(text: str) -> bytes:
    """A record as UTF-8, without its line end. Bytes that were no text come back as they were."""
    return text.removesuffix("\n").encode(errors="surrogateescape")


def quote(text: str) -> str:
    """A user's text, made short and safe for a message."""
    return repr(text if len(text) <= 60 else text[:60] + "…")
