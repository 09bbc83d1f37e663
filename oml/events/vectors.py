"""From a message of the vectors topic to an id and its vector."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np

from oml.clock import Clock
from oml.config.settings import Settings
from oml.core.ids import id_texts
from oml.core.limits import MAX_DIM, MAX_VALUE
from oml.events import values
from oml.events.faults import Fault, Reject
from oml.events.mapping import Mapping
from oml.events.names import some
from oml.events.registry import Registry, is_framed
from oml.events.table import ABSENT, field_of
from oml.events.wire import ERRORS, JSON, PACKED, Deserializer

USUAL_NAMES = ("vector", "embedding", "x")


class VectorReader:
    def __init__(self, topic: str, settings: Settings, clock: Clock) -> None:
        self._topic, self._max_bytes = topic, settings.max_message_bytes
        self._registry = Registry(settings, clock) if settings.schema_registry else None
        self._path = settings.vector_fields().get("vector", [None])[0]
        self._mapping = Mapping(vector_type=settings.vector_type or "float32")
        self._raw_bytes = 0
        """The size of raw vectors. One in 256 begins with a zero, as a registry's framing does."""

    def look_up(self, messages: Sequence[bytes | None]) -> None:
        """Fetch their schemas. This raises `TransientError` while the registry is away."""
        if not self._registry:
            return
        for value in islice((each for each in messages if each and not is_framed(each)), 1):
            self.read(b"any", value)
        framed = [each for each in messages if each and len(each) != self._raw_bytes]
        self._registry.look_up(framed, self._topic)

    def read(self, key: bytes | None, value: bytes | None) -> tuple[str, np.ndarray | Fault | None]:
        """None stands for a deletion."""
        if not key:
            return "", Fault("missing_key", "it has no key; the key is the item's id")
        try:
            (name,) = id_texts([key])
        except UnicodeError:
            return "", Fault("bad_key", "its key is not UTF-8; send the item's id as text")
        try:
            return name, self._vector(value) if value else None
        except Reject as reject:
            return name, Fault(*reject.args)

    def _vector(self, value: bytes) -> np.ndarray:
        if len(value) > self._max_bytes:
            raise Reject("too_large", f"--max-message-bytes is {self._max_bytes}")
        raw, found = self._mapping.raw, self._deserialized(value)
        if isinstance(found, dict) and not values.holds_vector(found):
            found = self._field(self._mapping.record(found) or {})
        if not isinstance(point := values.point(found, "the vector", raw), list | np.ndarray):
            raise values.wrong("the vector", found, "a list of numbers")
        if not 0 < len(point) <= MAX_DIM:
            raise Reject("wrong_length", f"it has {len(point)} features, not 1 to {MAX_DIM}")
        with np.errstate(over="ignore"):
            vector = np.asarray(point, raw)
        if not np.isfinite(vector).all():
            raise Reject("not_finite", f"it holds NaN, or a number too large for {raw.name}")
        if np.abs(vector, dtype=np.float64).max() > MAX_VALUE:
            raise Reject("out_of_range", f"it holds a number beyond ±{MAX_VALUE:g}")
        return vector

    def _deserialized(self, value: bytes) -> Any:
        """Bytes of no known format are the numbers themselves, unless they are plain text."""
        deserializer: Deserializer = PACKED if value[0] in PACKED.first_bytes else JSON
        if self._registry and is_framed(value) and len(value) != self._raw_bytes:
            deserializer = self._registry.deserializer(value, self._topic)
        try:
            return deserializer.record(value)
        except ERRORS:
            if value.isascii() and b"\0" not in value:
                raise Reject("malformed", f"not valid {deserializer.name}") from None
            self._raw_bytes = len(value)
            return value

    def _field(self, record: dict[Any, Any]) -> Any:
        if self._path:
            found = field_of(record, self._path)
            found = reduce(field_of, self._path.split("."), record) if found is ABSENT else found
            return None if found is ABSENT else found
        names = [name for name, value in record.items() if values.holds_vector(value)]
        usual = [name for name in record if name in USUAL_NAMES]
        if len(names := names if len(names) == 1 else usual or names) != 1:
            held = f"{some(names)} hold vectors" if names else "no field holds a vector"
            raise Reject("missing_field", f"{held}; give --field vector=PATH")
        return record[names[0]]
