"""From the bytes of messages to typed events. Whether an event fits its model is `batch`'s job."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from oml.events.faults import Fault
from oml.events.wire import ERRORS, Wire, wire_of

MAX_EVENTS_PER_MESSAGE = 10_000
SAFE_NESTING = 100
"""Ignored fields may nest this deep. Far deeper, the decoder runs out of stack and says so."""

Vector = list[float] | dict[str, float] | bytes


class Event(msgspec.Struct, gc=False):
    """Bytes stand for raw little-endian float32, which only MessagePack can carry."""

    x: Vector
    y: Vector
    d: float | None = None
    d_t: float | None = None
    similar: bool | None = None


@dataclass(slots=True)
class Decoded:
    """What a run of messages held, in order, with a fault in the place of each unreadable part."""

    items: list[Event | Fault] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    """For each item, the index of its message."""
    parts: list[bytes] = field(default_factory=list)
    skipped: int = 0
    """Tombstones, blank lines and empty lists."""

    def element(self, item: int) -> int:
        """An item's place within its message."""
        return item - bisect_left(self.messages, self.messages[item])

    def original(self, item: int) -> bytes:
        """An item's own bytes: sending them again does not repeat its neighbours in a list."""
        return self.parts[item]


def decode(
    values: Sequence[bytes | None],
    max_bytes: int,
    known_faults: Mapping[int, tuple[str, str]] | None = None,
) -> Decoded:
    """Decode every message. No bytes make this raise."""
    decoded = Decoded()
    for index, value in enumerate(values):
        found: list[tuple[bytes, Event | Fault]] = []
        if known_faults and index in known_faults:
            found = [(value or b"", Fault(*known_faults[index]))]
        elif value and len(value) > max_bytes:
            detail = f"{len(value)} bytes; --max-message-bytes is {max_bytes}"
            found = [(value, Fault("too_large", detail))]
        elif value:
            found = _message(value, wire_of(value))
        decoded.skipped += not found
        for part, item in found:
            decoded.items.append(item)
            decoded.messages.append(index)
            decoded.parts.append(part)
    return decoded


def _message(value: bytes, wire: Wire) -> list[tuple[bytes, Event | Fault]]:
    try:
        if (parts := wire.split(value)) is None:
            return [(value, _event(value, wire))]
        if len(parts) > MAX_EVENTS_PER_MESSAGE:
            detail = f"a list of {len(parts)} events; the limit is {MAX_EVENTS_PER_MESSAGE}"
            return [(value, Fault("too_large", detail))]
        if parts and not any(isinstance(wire.record(part), dict) for part in parts):
            return [(value, Fault("wrong_type", "a list that holds no event, which is an object"))]
    except ERRORS as error:
        return [(value, _fault(error, wire))]
    return [(part, _event(part, wire)) for part in parts]


def _event(part: bytes, wire: Wire) -> Event | Fault:
    try:
        return msgspec.convert(wire.record(part), Event, builtin_types=[bytes])
    except ERRORS as error:
        return _fault(error, wire)


def _fault(error: Exception, wire: Wire) -> Fault:
    if isinstance(error, RecursionError):
        return Fault("too_deep", f"nested too deeply; stay within {SAFE_NESTING} levels")
    detail = str(error)[:200]
    if not isinstance(error, msgspec.ValidationError):
        return Fault("malformed", f"not valid {wire.name}: {detail}")
    if "out of range" in detail:
        return Fault("not_finite", detail)
    return Fault("missing_field" if "missing required field" in detail else "wrong_type", detail)
