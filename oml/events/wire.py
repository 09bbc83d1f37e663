"""Wire formats: each is one class that turns a message's bytes into records."""

import codecs
import json
from typing import Any, Protocol

import msgspec

ERRORS = (ValueError, RecursionError, msgspec.MsgspecError)
"""What a format raises for bytes that it cannot read."""


class Wire(Protocol):
    name: str

    def split(self, value: bytes) -> list[bytes] | None:
        """The bytes of each record in a message that holds none or several; else None."""

    def record(self, value: bytes) -> Any:
        """One record, as dictionaries, lists and plain values."""


class Json:
    name = "JSON"

    def split(self, value: bytes) -> list[bytes] | None:
        text = value.removeprefix(codecs.BOM_UTF8).strip()
        if not text.startswith(b"["):
            return None if text else []
        try:
            return list(map(bytes, msgspec.json.decode(text, type=list[msgspec.Raw])))
        except msgspec.DecodeError:
            return [json.dumps(element).encode() for element in self.record(text)]

    def record(self, value: bytes) -> Any:
        try:
            return msgspec.json.decode(value)
        except msgspec.DecodeError:  # Python writes NaN, which spoils only the field that holds it
            return json.loads(value.decode("utf-8-sig"))


class MessagePack:
    name = "MessagePack"
    lists = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
    first_bytes = lists | {*range(0x80, 0x90), 0xDE, 0xDF}

    def split(self, value: bytes) -> list[bytes] | None:
        if value[0] not in self.lists:
            return None
        return list(map(bytes, msgspec.msgpack.decode(value, type=list[msgspec.Raw])))

    def record(self, value: bytes) -> Any:
        return msgspec.msgpack.decode(value)


JSON, PACKED = Json(), MessagePack()


def wire_of(value: bytes) -> Wire:
    return PACKED if value[0] in PACKED.first_bytes else JSON
