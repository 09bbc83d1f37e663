"""Avro, read with the schema that wrote it."""

import io
import json
from typing import Any

from oml.events.wire import HEADER, MAX_NESTING, Deserializer, decimal
from oml.extras import import_extra

_MOST_PARTS = 100_000
_NUMBER = "oml-number"


class Avro(Deserializer):
    name = "Avro"

    def __init__(self, schema: str, imports: dict[str, str]) -> None:
        fastavro = import_extra("fastavro", "avro")
        for kind in ("bytes", "fixed"):
            fastavro.read.LOGICAL_READERS[f"{kind}-{_NUMBER}"] = _decimal
        named: dict[str, Any] = {}
        try:
            for text in imports.values():
                fastavro.parse_schema(json.loads(text, object_hook=_plain), named)
            # A record of one field is written as that field is, and can refer to the imports.
            field = {"name": "value", "type": json.loads(schema, object_hook=_plain)}
            whole = {"type": "record", "name": "OmlMessage", "fields": [field]}
            self._schema = fastavro.parse_schema(whole, named)
        except Exception as error:  # fastavro has no one class for a wrong schema
            raise ValueError(f"it is not valid Avro: {error}") from None
        _Limits(named).takes_bytes(self._schema, -1)
        self._read = fastavro.schemaless_reader

    def record(self, value: bytes) -> Any:
        stream = io.BytesIO(value)
        stream.seek(HEADER)
        try:
            record = self._read(stream, self._schema, handle_unicode_errors="surrogateescape")
        except (EOFError, LookupError, StopIteration):
            raise ValueError("it does not fit its schema") from None
        if stream.tell() < len(value):
            raise ValueError("bytes follow the record")
        return record["value"]


def _plain(declared: dict[str, Any]) -> dict[str, Any]:
    """Dates and the like stay numbers, so that an impossible one cannot spoil a record.

    Defaults go: a writer's schema never needs them, and registries accept invalid ones.
    """
    declared.pop("default", None)
    if declared.pop("logicalType", None) == "decimal":
        declared["logicalType"] = _NUMBER
    return declared


def _decimal(data: bytes, schema: dict[str, Any], _: object) -> float:
    return decimal(data, int(schema.get("scale", 0)))


class _Limits:
    """Refuses a schema with which a short message could take any amount of stack or memory."""

    def __init__(self, named: dict[str, Any]) -> None:
        self._named, self._parts = named, 0

    def takes_bytes(self, schema: Any, depth: int) -> bool:
        self._parts += 1
        if depth > MAX_NESTING or self._parts > _MOST_PARTS:
            raise ValueError(f"it contains itself, or has over {MAX_NESTING} levels")
        if isinstance(schema, str):
            named = self._named.get(schema)
            return self.takes_bytes(named, depth) if named else schema != "null"
        if isinstance(schema, list):
            for option in schema:
                self.takes_bytes(option, depth + isinstance(option, list))
            return True
        match schema["type"]:
            case "record" | "error":
                fields = [self.takes_bytes(each["type"], depth + 1) for each in schema["fields"]]
                return any(fields)
            case "array" if not self.takes_bytes(schema["items"], depth + 1):
                raise ValueError("it has an array whose items hold nothing")
            case "map":
                self.takes_bytes(schema["values"], depth + 1)
        return schema["type"] != "null" and schema.get("size") != 0
