"""Protobuf, read with the schema that wrote it."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from oml.events.faults import Reject
from oml.events.mapping import Mapping
from oml.events.protobuf_schema import ProtobufSchema, is_map_entry
from oml.events.protobuf_zeros import ZeroFilled, drop_unmeant_zeros
from oml.events.wire import HEADER, Deserializer, decimal

_MOST_FIELDS = 1_000_000
"""In one message, with those that it leaves out: they take no bytes, but they do take memory."""
_SCALARS: dict[str, Callable[[Any], Any]] = {
    "confluent.type.Decimal": lambda message: decimal(message.value, message.scale),
    "google.protobuf.Timestamp": lambda message: message.seconds + message.nanos / 1e9,
    "google.type.Decimal": attrgetter("value"),
}
"""Messages that stand for one value, as the wrapper types do."""


class _Type(NamedTuple):
    blank: dict[str, Any]
    """The record of a message in which nothing was sent."""
    zeros: frozenset[str]
    """The fields in which that cannot be told from a zero."""
    readers: dict[Any, Callable[[Any], Any]]
    """For the fields that need more than taking."""


class Protobuf(Deserializer):
    """A field that was not sent is null, or 0 where the schema cannot tell the two apart."""

    name = "Protobuf"

    def __init__(self, schema: str, imports: dict[str, str], mapping: Mapping) -> None:
        self._schema, self._mapping = ProtobufSchema(schema, imports), mapping
        self._classes: dict[tuple[int, ...], Any] = {}
        self._types: dict[Any, _Type] = {}
        self._fields, self._has_zeros = 0, False

    def record(self, value: bytes) -> Any:
        indexes, start = _message_indexes(value)
        if indexes not in self._classes:
            self._classes[indexes] = self._schema.class_at(indexes)
        try:
            message = self._classes[indexes].FromString(value[start:])
        except DecodeError as error:
            raise ValueError(error) from None
        self._fields, self._has_zeros = 0, False
        record = self._record(message)
        if self._has_zeros:
            drop_unmeant_zeros(record, self._mapping)
        return record

    def _record(self, message: Any) -> dict[str, Any]:
        about = message.DESCRIPTOR
        blank, zeros, readers = self._types.get(about) or self._learn(about)
        self._fields += len(blank)
        if self._fields > _MOST_FIELDS:
            raise Reject("too_large", f"a message of over {_MOST_FIELDS:,} fields")
        sent = {
            field.name: readers[field](value) if field in readers else value
            for field, value in message.ListFields()
        }
        if not (unsent := zeros.difference(sent)):
            return blank | sent
        self._has_zeros = True
        return ZeroFilled(blank | sent, unsent)

    def _learn(self, about: Any) -> _Type:
        blank = {field.name: _unsent(field) for field in about.fields}
        zeros = frozenset(
            name for name, value in blank.items() if value not in (None, "", b"", [], {})
        )
        readers = {field: read for field in about.fields if (read := self._field_reader(field))}
        return self._types.setdefault(about, _Type(blank, zeros, readers))

    def _field_reader(self, field: Any) -> Callable[[Any], Any] | None:
        if _is_map(field):
            inner = self._value_reader(field.message_type.fields[1]) or (lambda value: value)
            return lambda entries: {key: inner(value) for key, value in _items(entries)}
        read = self._value_reader(field)
        if not field.is_repeated:
            return read
        return (lambda values: list(map(read, values))) if read else (lambda values: values[:])

    def _value_reader(self, field: Any) -> Callable[[Any], Any] | None:
        if field.enum_type:
            names = {each.number: each.name for each in reversed(field.enum_type.values)}
            return lambda number: names.get(number, str(number))
        if not (inner := field.message_type):
            return None
        if inner.file.name == "google/protobuf/wrappers.proto":
            return attrgetter("value")
        return _SCALARS.get(inner.full_name, self._record)


def _unsent(field: Any) -> Any:
    if field.is_repeated:
        return {} if _is_map(field) else []
    if field.has_presence:
        return None
    return field.enum_type.values[0].name if field.enum_type else field.default_value


def _is_map(field: Any) -> bool:
    return bool(field.is_repeated and field.message_type and is_map_entry(field.message_type))


def _items(entries: Any) -> list[tuple[Any, Any]]:
    found = entries if hasattr(entries, "items") else {each.key: each.value for each in entries}
    return [(key, found[key]) for key in sorted(found)]


def _message_indexes(value: bytes) -> tuple[tuple[int, ...], int]:
    """Which type of the schema it is: a count and that many places, as zigzag varints."""
    numbers: list[int] = []
    number = shift = 0
    for at, byte in enumerate(value[HEADER : HEADER + 256], HEADER + 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), at
    raise ValueError("its message indexes are broken")
