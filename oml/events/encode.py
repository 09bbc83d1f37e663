"""From the records of a file to the messages that `oml produce` sends."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np

from oml.config.events import POINTS
from oml.core.kinds import CLICKS, EXACT, LABEL, SCORE, SIMILAR, TRIPLET
from oml.events.event import Event
from oml.events.faults import Fault
from oml.events.mapping import Mapping, read_event
from oml.events.table import Table
from oml.events.wire import ERRORS, JSON

Format = Literal["json", "msgpack", "msgpack-raw"]

_PLAIN = Mapping()


class Encoded(NamedTuple):
    value: bytes | None
    """None if the record is no event: that goes as it is, and alone. Empty if it is a deletion."""
    key: bytes | None = None


def encode(value: bytes, form: Format, mapping: Mapping = _PLAIN) -> Encoded:
    """A JSON record that needs no flags to be read keeps its other fields."""
    try:
        record = JSON.record(value)
        event = mapping.event(record)
        if isinstance(event, Event) and not (mapping.record_path or mapping.chooses_fields):
            if form == "json":
                return Encoded(value if value.startswith(b"{") else _dumped(event, form), event.key)
            if isinstance(record, dict) and "x" in record:
                return Encoded(_dumped(event, form, record), event.key)
    except ERRORS:
        return Encoded(None)
    return _encoded(event, form)


def encode_row(table: Table, row: int, form: Format) -> Encoded:
    if row in table.blank:
        return Encoded(b"")
    return _encoded(read_event(table.record(row), table.layout, _PLAIN.raw), form)


def join(events: Sequence[bytes], form: Format) -> bytes:
    """One message that holds these encoded events."""
    if len(events) == 1:
        return events[0]
    codec = msgspec.json if form == "json" else msgspec.msgpack
    return codec.encode([msgspec.Raw(event) for event in events])


def record_of(event: Event) -> dict[str, Any]:
    """The event as the documentation writes it."""
    x, others = event.x, event.others
    if event.kind == LABEL:
        return {"x": x, "label": event.label}
    if event.kind == CLICKS:
        return {"x": x, "shown": list(others), "clicked": list(event.chosen)}
    if event.kind == TRIPLET:
        return {"x": x, "near": others[0], "far": others[1]}
    if event.kind in (EXACT, SCORE):
        return {"x": x, "y": others[0], "d" if event.kind == EXACT else "score": event.value}
    return {"x": x, "y": others[0], "similar": event.kind == SIMILAR}


def _encoded(event: Event | Fault | None, form: Format) -> Encoded:
    if event is None:
        return Encoded(b"")
    return Encoded(_dumped(event, form) if isinstance(event, Event) else None, event.key)


def _dumped(event: Event, form: Format, beside: dict[str, Any] | None = None) -> bytes | None:
    record = record_of(event)
    try:
        if form == "msgpack-raw":
            record |= {role: _raw(record[role]) for role in POINTS if role in record}
            record |= {"shown": list(map(_raw, event.others))} if "shown" in record else {}
        codec = msgspec.json if form == "json" else msgspec.msgpack
        return codec.encode((beside or {}) | record, enc_hook=_plain)
    except (*ERRORS, FloatingPointError):
        return _dumped(event, form) if beside else None


def _raw(point: Any) -> Any:
    if not isinstance(point, list | np.ndarray):
        return point
    with np.errstate(over="raise"):
        return np.asarray(point, "<f4").tobytes()


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else str(value)
