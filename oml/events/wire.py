"""Deserializer formats: each is one class that turns a message's bytes into records."""

import codecs
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, Protocol

import msgspec

MAX_NESTING = 100
"""Records may nest this deep. Far deeper, a decoder runs out of stack and says so."""

HEADER = 5
"""The bytes of a schema registry's framing: a zero, and the id of the schema."""

ERRORS = (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError)
"""What a format raises for bytes that it cannot read."""


class Deserializer(Protocol):
    name: str

    def split(self, value: bytes) -> list[bytes] | None:
        """The bytes of each record in a message that holds none or several; else None."""
        return None

    def record(self, value: bytes) -> Any:
        """One record, as dictionaries, lists and plain values."""

    def records(self, values: Iterable[bytes]) -> Iterator[Any]:
        """`record` of each, but it may raise where that does not."""
        return map(self.record, values)


class Json(Deserializer):
    name = "JSON"

    def split(self, value: bytes) -> list[bytes] | None:
        text = value.removeprefix(codecs.BOM_UTF8).strip()
        if b"\n" in text and (lines := self._lines(text)):
            return lines
        if not text.startswith(b"["):
            return None if text else []
        try:
            parts = list(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
        except msgspec.DecodeError:
            parts = [json.dumps(element).encode() for element in self.record(text)]
        return parts if not parts or any(p.startswith((b"{", b'"{')) for p in parts) else None

    def _lines(self, text: bytes) -> list[bytes] | None:
        """JSON Lines, as opposed to one value that is printed over several lines."""
        lines = [line for line in text.splitlines() if line.strip()]
        if not any(line[:1] + line.rstrip()[-1:] in (b"{}", b'""') for line in lines):
            return None
        try:
            self.record(text)
        except ERRORS:
            return lines
        return None

    def record(self, value: bytes) -> Any:
        try:
            return msgspec.json.decode(value)
        except (ValueError, msgspec.DecodeError):
            # NaN, or text that is not Unicode, spoils only the field that holds it
            return json.loads(value.decode("utf-8-sig", "surrogateescape"), parse_int=_integer)

    def records(self, values: Iterable[bytes]) -> Iterator[Any]:
        return map(msgspec.json.decode, values)


def _integer(digits: str) -> float:
    return int(digits) if len(digits) < 100 else float(digits)


_checked_lengths = msgspec.msgpack.Decoder(msgspec.Raw).decode
"""Raises before any room is made for lengths that a message only claims."""


def decimal(unscaled: bytes, scale: int) -> float:
    """As Avro and Confluent's Protobuf write it."""
    if len(unscaled) > 100 or abs(scale) >= 300:
        return math.inf
    number = int.from_bytes(unscaled, signed=True)
    return number / 10**scale if scale >= 0 else number * 10.0**-scale


class MessagePack(Deserializer):
    name = "MessagePack"
    _lists = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
    maps = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
    first_bytes = _lists | maps

    def split(self, value: bytes) -> list[bytes] | None:
        if value[0] not in self._lists:
            return None
        _checked_lengths(value)
        parts = list(map(bytes, msgspec.msgpack.decode(value, type=list[msgspec.Raw])))
        return parts if not parts or any(part[0] in self.maps for part in parts) else None

    def record(self, value: bytes) -> Any:
        _checked_lengths(value)
        try:
            return msgspec.msgpack.decode(value)
        except ERRORS:  # text that is not Unicode spoils only the field that holds it
            fields = msgspec.msgpack.decode(value, type=dict[Any, msgspec.Raw])
        return {name: self._field(raw) for name, raw in fields.items()}

    def records(self, values: Iterable[bytes]) -> Iterator[Any]:
        return map(msgspec.msgpack.decode, map(_checked_lengths, values))

    @staticmethod
    def _field(raw: msgspec.Raw) -> Any:
        try:
            return msgspec.msgpack.decode(raw)
        except ERRORS:
            return raw


JSON, PACKED = Json(), MessagePack()
