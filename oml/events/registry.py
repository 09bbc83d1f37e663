"""Messages that begin with the id of their schema, and the registry that holds the schemas."""

import logging
import math
import re
from collections.abc import Iterable
from typing import Any

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.errors import OmlError, StateError, TransientError
from oml.events.avro import Avro
from oml.events.faults import Reject
from oml.events.mapping import Mapping
from oml.events.registry_client import TIMEOUT_SECONDS, NotFound, RegistryClient, Schema
from oml.events.wire import HEADER, JSON, Deserializer
from oml.extras import import_extra

log = logging.getLogger(__name__)

_REST_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0
"""How long an id is asked for that the registry does not know, since its follower may lag."""
_WARY_SECONDS = 60.0
"""For so long after one was given up, the next gets only a second try: it may all be garbage."""
_MOST_SCHEMAS, _MOST_REFERENCES = 1000, 100
_CONTEXT = re.compile(r":\.[^:]*:")

_Key = tuple[str | None, bytes]
"""A topic and a message's header. Ids are unique only in a context, which the subject decides."""


def is_framed(value: bytes) -> bool:
    return value[0] == 0 and len(value) >= HEADER


class _JsonSchema(Deserializer):
    name = "JSON"

    def record(self, value: bytes) -> Any:
        return JSON.record(value[HEADER:])


class _NoSchema(Deserializer):
    name = "data"

    def __init__(self, why: str) -> None:
        self._why = why

    def record(self, value: bytes) -> Any:
        raise Reject("bad_schema", self._why)


class Registry:
    """Only an id that the registry denies again and again, or the user's word, makes a reject."""

    def __init__(self, settings: Settings, clock: Clock = SYSTEM) -> None:
        self._client, self._clock = RegistryClient(settings), clock
        self._skipped = settings.skip_schemas
        self._mapping = Mapping(
            settings.field_paths(), settings.record_path, ids=settings.takes_ids
        )
        self._known: dict[_Key, Deserializer] = {}
        self._give_up_at: dict[_Key, float] = {}
        """The ids that the registry has denied. Once that time has passed, one denial suffices."""
        self._forget_at, self._wary_until, self._interrupted = 0.0, -math.inf, False
        self._rest_until, self._problem = 0.0, ""

    def look_up(self, messages: Iterable[bytes], topic: str | None = None) -> None:
        """Fetch the schemas that these need, or raise and keep those fetched.

        After a TransientError, ask again. A StateError is for a schema that cannot be used.
        """
        started = self._clock.monotonic()
        if not self._interrupted and started >= self._forget_at:
            self._forget()
        self._interrupted, awaited = True, None
        headers = {value[:HEADER] for value in messages if is_framed(value)}
        for key in sorted({(topic, header) for header in headers} - self._known.keys()):
            if self._clock.monotonic() > started + TIMEOUT_SECONDS:
                raise TransientError(f"{self._client.name} is still being asked for schemas.")
            if started < self._rest_until:
                raise TransientError(self._problem)
            number = int.from_bytes(key[1][1:])
            try:
                self._known[key] = self._fetch(number, topic)
            except NotFound:
                if self._is_given_up(key):
                    self._known[key] = _NoSchema(f"the registry does not have schema {number}")
                else:
                    awaited = number
            except TransientError as error:
                raise self._resting(str(error)) from None
        if awaited is not None:
            raise self._resting(f"{self._client.name} does not have schema {awaited} yet.")
        self._interrupted = False

    def deserializer(self, value: bytes, topic: str | None = None) -> Deserializer:
        """That of a message that has been looked up."""
        return self._known[topic, value[:HEADER]]

    def _forget(self) -> None:
        """Bound what is kept, and have the ids that were denied asked for again."""
        usable = [each for each in self._known.items() if not isinstance(each[1], _NoSchema)]
        self._known = dict(usable[-_MOST_SCHEMAS:])
        self._give_up_at = dict([*self._give_up_at.items()][-_MOST_SCHEMAS:])
        self._forget_at = self._clock.monotonic() + _REST_SECONDS

    def _is_given_up(self, key: _Key) -> bool:
        if key[0] is None:  # a file was written long before it is read
            return True
        now = self._clock.monotonic()
        patience = _REST_SECONDS if now < self._wary_until else _PATIENCE_SECONDS
        if now < (due := self._give_up_at.setdefault(key, now + patience)):
            return False
        if due > -math.inf:
            self._give_up_at[key], self._wary_until = -math.inf, now + _WARY_SECONDS
        return True

    def _resting(self, problem: str) -> TransientError:
        self._rest_until, self._problem = self._clock.monotonic() + _REST_SECONDS, problem
        return TransientError(problem)

    def _fetch(self, number: int, topic: str | None) -> Deserializer:
        if number in self._skipped:
            return _NoSchema(f"--skip-schemas names schema {number}")
        try:
            deserializer = self._build(self._client.by_id(number, topic))
        except OmlError as error:  # no fault of the schema's, even if it is a missing extra
            raise TransientError(str(error)) from None
        except (ValueError, RecursionError) as error:
            raise StateError(
                f"Schema {number} of the registry cannot be used: {str(error)[:300]}. Its messages "
                f"have not been read. To keep them as dead letters, pass --skip-schemas {number}."
            ) from None
        log.info("Reading %s with schema %d.", deserializer.name, number)
        return deserializer

    def _build(self, schema: Schema) -> Deserializer:
        kind = (schema.schema_type or "AVRO").upper()
        if kind == "JSON":
            return _JsonSchema()
        if kind not in ("AVRO", "PROTOBUF"):
            raise ValueError(f"its type is {kind[:40]!r}")
        imports: dict[str, str] = {}
        self._follow(schema, imports, set())
        if kind == "AVRO":
            return Avro(schema.schema, imports)
        import_extra("google.protobuf", "protobuf")
        from oml.events.protobuf import Protobuf

        return Protobuf(schema.schema, imports, self._mapping)

    def _follow(self, schema: Schema, imports: dict[str, str], seen: set[str]) -> None:
        """Add the schemas that this one refers to, each after those that it needs."""
        context = _CONTEXT.match(schema.subject or "")
        for reference in schema.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            if len(seen) > _MOST_REFERENCES:
                raise ValueError(f"it refers to over {_MOST_REFERENCES} others")
            subject = reference.subject
            if context and not _CONTEXT.match(subject):
                subject = context[0] + subject
            try:
                found = self._client.by_version(subject, reference.version)
            except NotFound:
                raise TransientError(
                    f"{self._client.name} does not have version {reference.version} of "
                    f"{subject!r}, to which a schema refers."
                ) from None
            self._follow(found, imports, seen)
            imports[reference.name] = found.schema
