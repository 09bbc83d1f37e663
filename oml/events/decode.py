"""From messages, or a table's rows, to a batch. Whether events fit a model is not asked here."""

from collections.abc import Callable, Sequence
from collections.abc import Mapping as AnyMapping
from dataclasses import replace
from itertools import chain, repeat
from operator import contains, itemgetter
from typing import Any, Self

import numpy as np

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.events.batch import Batch
from oml.events.columns import Faults
from oml.events.faults import Fault
from oml.events.groups import groups_of, objects, starts_of
from oml.events.mapping import Mapping
from oml.events.patterns import Patterns
from oml.events.reading import Reading, fault_of
from oml.events.registry import Registry, is_framed
from oml.events.table import Table
from oml.events.wire import ERRORS, HEADER, JSON, PACKED, Deserializer

MAX_EVENTS_PER_MESSAGE = 10_000
_PIECE_BYTES = 1 << 18
"""So much is held as Python objects at once, which take many times the room."""

Known = AnyMapping[int, tuple[str, str]]
"""Reason and explanation, by index, for what the source itself found broken."""
Runner = Callable[[Reading], Batch]


class Decoder:
    """No bytes make it raise. A registry that is away does, and the same call can be made again.

    `apart` is given the readings of a long poll, so that it can run them in another process.
    """

    def __init__(
        self,
        mapping: Mapping,
        max_bytes: int,
        registry: Registry | None = None,
        apart: Runner = Reading.run,
    ) -> None:
        self.mapping, self._max_bytes, self._registry = mapping, max_bytes, registry
        self._patterns, self._apart = Patterns(mapping), apart

    @classmethod
    def from_settings(
        cls, settings: Settings, *, file: bool, clock: Clock = SYSTEM, apart: Runner = Reading.run
    ) -> Self:
        registry = Registry(settings, clock) if settings.schema_registry else None
        return cls(
            Mapping.from_settings(settings, file=file), settings.max_message_bytes, registry, apart
        )

    def decode(
        self,
        values: Sequence[bytes | None],
        table: Table | None = None,
        known: Known | None = None,
        keys: Sequence[bytes | None] | None = None,
        times: np.ndarray | None = None,
        topic: str | None = None,
    ) -> Batch:
        """One or more events for each message, or for each row if they are also a `table`.

        The messages' `keys` and `times` count where no field gives them.
        """
        faults = {index: Fault(*fault) for index, fault in (known or {}).items()}
        parts = self._rows(table, faults) if table else self._messages(values, faults, topic)
        batch = Batch.merge([*parts, Batch.of_faults(dict(sorted(faults.items())))])
        if len(batch.x.blocks) > 1:  # each would cost a step for each key
            batch = replace(batch, x=batch.x.compact(), others=batch.others.compact())
        if keys and "key" not in self.mapping.fields:
            batch.key = objects(keys)[batch.record]
        if times is not None:
            own = batch.time
            batch.time = (
                times[batch.record]
                if own is None
                else np.where(own == own, own, times[batch.record])
            )
        return batch

    def _rows(self, table: Table, faults: Faults) -> list[Batch]:
        left = np.ones(table.size, bool)
        left[[*faults, *table.blank]] = False
        parts = [Batch.skipped(sorted(set(table.blank) - faults.keys()))]
        if len(at := np.flatnonzero(left)):
            parts.append(replace(self.mapping.read_table(table.rows(at)), record=at))
        return parts

    def _messages(
        self, given: Sequence[bytes | None], faults: Faults, topic: str | None
    ) -> list[Batch]:
        messages, sizes = _measured(given)
        for index in np.flatnonzero(sizes > self._max_bytes).tolist():
            detail = f"{sizes[index]} bytes; --max-message-bytes is {self._max_bytes}"
            faults.setdefault(index, Fault("too_large", detail))
        left, empty = sizes > 0, sizes == 0
        left[list(faults)] = empty[list(faults)] = False
        parts = [Batch.skipped(np.flatnonzero(empty)), *self._patterns.read(messages, sizes, left)]
        at = np.flatnonzero(left)
        rest = list(map(messages.__getitem__, at.tolist()))
        if self._registry:
            self._registry.look_up(rest, topic)
        for deserializer, rows in self._deserializers(rest, topic):
            values, whole = list(map(rest.__getitem__, rows.tolist())), np.ones(len(rows), bool)
            lists: dict[int, list[bytes]] = {}
            for row in _may_be_lists(deserializer, values):
                if (found := _split(deserializer, values[row])) is not None:
                    whole[row] = False
                    (faults if isinstance(found, Fault) else lists)[int(at[rows[row]])] = found  # type: ignore[assignment]
            for part in self._read(deserializer, values, sizes[at[rows]], whole):
                parts.append(replace(part, record=at[rows[part.record]]))
            parts += self._lists(deserializer, lists)
        return parts

    def _deserializers(
        self, values: list[bytes], topic: str | None
    ) -> list[tuple[Deserializer, np.ndarray]]:
        """The first byte tells a message's format, and in a registry's framing the next four."""
        found = []
        for head, rows in groups_of(map(itemgetter(0), values)):
            if self._registry and not head:
                headers = groups_of(
                    map(itemgetter(slice(HEADER)), map(values.__getitem__, rows.tolist()))
                )
                found += [
                    (self._deserializer(header, topic), rows[some]) for header, some in headers
                ]
            else:
                found.append((self._deserializer(bytes([head]), topic), rows))
        return found

    def _deserializer(self, value: bytes, topic: str | None) -> Deserializer:
        if self._registry and is_framed(value):
            return self._registry.deserializer(value, topic)
        return PACKED if value[0] in PACKED.first_bytes else JSON

    def _lists(self, deserializer: Deserializer, lists: dict[int, list[bytes]]) -> list[Batch]:
        """The records of the messages that hold none or several."""
        if not lists:
            return []
        owners, counts = np.array(list(lists)), np.array(list(map(len, lists.values())))
        values, sizes = _measured(list(chain.from_iterable(lists.values())))
        left = np.ones(len(values), bool)
        parts = self._patterns.read(values, sizes, left) if deserializer is JSON else []
        parts += self._read(deserializer, values, sizes, left)
        record = owners.repeat(counts)
        element = np.arange(len(values)) - starts_of(counts)[:-1].repeat(counts)
        parts = [replace(p, record=record[p.record], element=element[p.record]) for p in parts]
        return [*parts, Batch.skipped(owners[counts == 0])]

    def _read(
        self,
        deserializer: Deserializer,
        values: Sequence[bytes],
        sizes: np.ndarray,
        wanted: np.ndarray,
    ) -> list[Batch]:
        """The wanted values, each of which is one record."""
        at, parts = np.flatnonzero(wanted), []
        cuts = np.flatnonzero(np.diff(sizes[at].cumsum() // _PIECE_BYTES)) + 1
        is_long = len(cuts) and deserializer in (JSON, PACKED)
        for rows in np.split(at, cuts) if len(at) else ():
            reading = Reading(
                self.mapping, deserializer, list(map(values.__getitem__, rows.tolist()))
            )
            part = (
                self._apart(reading) if is_long and not self.mapping.has_to_log else reading.run()
            )
            parts.append(replace(part, record=rows[part.record]))
        return parts


def own_bytes(value: bytes) -> list[bytes]:
    """Those of each event in a list, so that sending one again repeats no neighbour."""
    return (PACKED if value[0] in PACKED.first_bytes else JSON).split(value) or []


def warm_up() -> None:
    """Load or compile the fast path now, so that the first event does not wait for it."""
    Decoder(Mapping(), 100).decode([b'{"x": [1], "y": [2], "d": 3}'])


def _measured(given: Sequence[Any]) -> tuple[Sequence[bytes], np.ndarray]:
    try:
        return given, np.fromiter(map(len, given), np.int64, len(given))
    except TypeError:  # a tombstone
        return _measured([value or b"" for value in given])


def _may_be_lists(deserializer: Deserializer, values: list[bytes]) -> Sequence[int]:
    """Of messages that begin alike, those that may hold other than one record."""
    if deserializer is JSON and values[0].startswith(b"{"):
        return np.flatnonzero(list(map(contains, values, repeat(b"\n")))).tolist()
    is_one = values[0][0] in PACKED.maps or deserializer not in (JSON, PACKED)
    return () if is_one else range(len(values))


def _split(deserializer: Deserializer, value: bytes) -> list[bytes] | Fault | None:
    try:
        parts = deserializer.split(value)
    except ERRORS as error:
        return fault_of(error, deserializer, value)
    if parts and len(parts) > MAX_EVENTS_PER_MESSAGE:
        detail = f"a list of {len(parts)} events; the limit is {MAX_EVENTS_PER_MESSAGE}"
        return Fault("too_large", detail)
    return parts
