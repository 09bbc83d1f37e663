"""From the JSON events of a file to the messages that `oml produce` sends."""

import struct
from collections.abc import Sequence
from typing import Literal

import msgspec

from oml.events.decode import Event
from oml.events.wire import ERRORS

Format = Literal["json", "msgpack", "msgpack-raw"]


def encode(value: bytes, form: Format) -> bytes | None:
    """One event in `form`. None if `value` is anything else: that goes as it is, and alone."""
    try:
        event = msgspec.json.decode(value)
        msgspec.convert(event, Event, builtin_types=[bytes])
        for name in ("x", "y"):
            if form == "msgpack-raw" and isinstance(event[name], list):
                event[name] = struct.pack(f"<{len(event[name])}f", *event[name])
        return value if form == "json" else msgspec.msgpack.encode(event)
    except (*ERRORS, OverflowError):
        return None


def join(events: Sequence[bytes], form: Format) -> bytes:
    """One message that holds these encoded events."""
    if len(events) == 1:
        return events[0]
    codec = msgspec.json if form == "json" else msgspec.msgpack
    return codec.encode([msgspec.Raw(event) for event in events])
