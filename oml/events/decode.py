"""From messages, or a table's rows, to events. Whether one fits its model is not asked here."""

from collections import defaultdict
from collections.abc import Mapping as AnyMapping
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.core.kinds import DISSIMILAR, EXACT, SIMILAR
from oml.events import values
from oml.events.event import Event, Rows
from oml.events.faults import Fault, Reject
from oml.events.mapping import Mapping, read_event
from oml.events.patterns import Block, Patterns
from oml.events.registry import Registry, is_framed
from oml.events.table import Table
from oml.events.wire import ERRORS, JSON, MAX_NESTING, PACKED, Wire

MAX_EVENTS_PER_MESSAGE = 10_000

Known = AnyMapping[int, tuple[str, str]]
"""Reason and explanation, by index, for what the source itself found broken."""


@dataclass(slots=True)
class Decoded:
    """What a run of messages held. Its records are numbered in order, and called items."""

    messages: np.ndarray
    """For each item, the index of its message."""
    block: Block | None = None
    """The items that went straight into arrays."""
    events: dict[int, Event] = field(default_factory=dict)
    faults: dict[int, Fault] = field(default_factory=dict)
    parts: dict[int, bytes] = field(default_factory=dict)
    """The own bytes of items that share a message: sending one again repeats no neighbour."""
    skipped: int = 0
    """Tombstones, blank lines, empty lists and deletions."""

    def element(self, item: int) -> int:
        """An item's place within its message."""
        return item - int(self.messages.searchsorted(self.messages[item]))

    def add(self, item: int, found: Event | Fault | None) -> None:
        if isinstance(found, Event):
            self.events[item] = found
        elif found is None:
            self.skipped += 1
        else:
            self.faults[item] = found


class _TextPair(msgspec.Struct, gc=False):
    """The commonest event, which msgspec checks as it decodes."""

    x: list[float] | dict[str, float]
    y: list[float] | dict[str, float]
    d: float | None = None
    d_t: None = None
    similar: bool | None = None


class _PackedPair(_TextPair, gc=False):
    x: list[float] | dict[str, float] | bytes  # type: ignore[assignment]
    y: list[float] | dict[str, float] | bytes  # type: ignore[assignment]


_PAIRS: dict[Wire, Any] = {
    JSON: msgspec.json.Decoder(_TextPair).decode,
    PACKED: msgspec.msgpack.Decoder(_PackedPair).decode,
}


class Decoder:
    """No bytes make it raise. A registry that is away does, and the same call can be made again."""

    def __init__(self, mapping: Mapping, max_bytes: int, registry: Registry | None = None) -> None:
        self.mapping, self._max_bytes, self._registry = mapping, max_bytes, registry
        self._patterns = Patterns(mapping)
        self._pairs = _PAIRS if mapping.is_plain else {}

    @classmethod
    def from_settings(cls, settings: Settings, *, file: bool, clock: Clock = SYSTEM) -> Self:
        registry = Registry(settings, clock) if settings.schema_registry else None
        return cls(Mapping.from_settings(settings, file=file), settings.max_message_bytes, registry)

    def chunk(self, given: Sequence[bytes | None], table: Table | None, known: Known) -> Decoded:
        return self.table(table, len(given), known) if table else self.messages(given, known)

    def messages(self, given: Sequence[bytes | None], known: Known | None = None) -> Decoded:
        messages, sizes = _measured(given)
        faults = {index: Fault(*fault) for index, fault in (known or {}).items()}
        for index in np.flatnonzero(sizes > self._max_bytes).tolist():
            detail = f"{sizes[index]} bytes; --max-message-bytes is {self._max_bytes}"
            faults.setdefault(index, Fault("too_large", detail))
        left = sizes > 0
        counts = left.astype(np.int64)
        left[list(faults)], counts[list(faults)] = False, 1
        blocks = self._patterns.read(messages, sizes, left)
        rest = {index: messages[index] for index in np.flatnonzero(left).tolist()}
        if self._registry:
            self._registry.look_up(rest.values())
        lists: dict[int, list[bytes]] = {}
        for index, value in rest.items():
            if isinstance(parts := self._split(value), Fault):
                faults[index] = parts
            elif parts is not None:
                lists[index], counts[index] = parts, len(parts)

        first = counts.cumsum() - counts
        decoded = Decoded(np.arange(len(counts)).repeat(counts), skipped=int((counts == 0).sum()))
        blocks = [block._replace(at=first[block.at]) for block in blocks]
        decoded.faults = {int(first[index]): fault for index, fault in faults.items()}
        for index, item in zip(rest, first[left].tolist(), strict=True):
            if index in lists:
                decoded.parts.update(enumerate(lists[index], item))
            elif index not in faults:
                decoded.add(item, self.careful(rest[index], self._wire(rest[index])))
        blocks += self._parts(decoded, messages)
        _gather(blocks, decoded)
        return decoded

    def table(self, table: Table, size: int, known: Known) -> Decoded:
        decoded = Decoded(np.arange(size), skipped=len(set(table.blank) - known.keys()))
        decoded.faults = {row: Fault(*fault) for row, fault in known.items()}
        left = np.ones(size, bool)
        left[[*known, *table.blank]] = False
        if found := table.rows(np.flatnonzero(left)):
            rows, at = found
            left[at] = False
            _gather([Block(rows, at, table.keys(at))], decoded)
        for row in np.flatnonzero(left).tolist():
            decoded.add(row, read_event(table.record(row), table.layout, self.mapping.raw))
        return decoded

    def careful(self, value: bytes, wire: Wire) -> Event | Fault | None:
        """One record by itself."""
        if wire in self._pairs and (event := self._plain_pair(value, wire)):
            return event
        try:
            record = wire.record(value)
        except Reject as reject:
            return Fault(*reject.args)
        except ERRORS as error:
            return _fault(error, wire, value)
        return self.mapping.event(record)

    def _plain_pair(self, value: bytes, wire: Wire) -> Event | None:
        try:
            pair = self._pairs[wire](value)
            x, y, raw = pair.x, pair.y, self.mapping.raw
            if type(x) is bytes or type(y) is bytes:
                x, y = values.point(x, "x", raw), values.point(y, "y", raw)
        except (Reject, *ERRORS):
            return None
        if pair.d is not None:
            return Event(x, (y,), EXACT, pair.d) if pair.d == pair.d else None
        if pair.similar is None:
            return None
        return Event(x, (y,), SIMILAR if pair.similar else DISSIMILAR)

    def _wire(self, value: bytes) -> Wire:
        if self._registry and is_framed(value):
            return self._registry.wire(value)
        return PACKED if value[0] in PACKED.first_bytes else JSON

    def _split(self, value: bytes) -> list[bytes] | Fault | None:
        wire = self._wire(value)
        try:
            parts = wire.split(value)
        except ERRORS as error:
            return _fault(error, wire, value)
        if parts and len(parts) > MAX_EVENTS_PER_MESSAGE:
            detail = f"a list of {len(parts)} events; the limit is {MAX_EVENTS_PER_MESSAGE}"
            return Fault("too_large", detail)
        return parts

    def _parts(self, decoded: Decoded, messages: Sequence[bytes]) -> list[Block]:
        """The records of the messages that held several."""
        if not decoded.parts:
            return []
        items, left = np.array(list(decoded.parts)), np.ones(len(decoded.parts), bool)
        parts, sizes = _measured(list(decoded.parts.values()))
        blocks = self._patterns.read(parts, sizes, left)
        owners = decoded.messages[items[left]].tolist()
        wires = {index: self._wire(messages[index]) for index in set(owners)}
        for item, index in zip(items[left].tolist(), owners, strict=True):
            decoded.add(item, self.careful(decoded.parts[item], wires[index]))
        return [block._replace(at=items[block.at]) for block in blocks]


def warm_up() -> None:
    """Load or compile the fast path now, so that the first event does not wait for it."""
    Decoder(Mapping(), 100).messages([b'{"x": [1], "y": [2], "d": 3}'])


def _measured(given: Sequence[Any]) -> tuple[Sequence[bytes], np.ndarray]:
    try:
        return given, np.fromiter(map(len, given), np.int64, len(given))
    except TypeError:  # a tombstone
        return _measured([value or b"" for value in given])


def _gather(blocks: list[Block], decoded: Decoded) -> None:
    """The rows of the commonest form make one block, and the others become events."""
    forms = defaultdict(list)
    for block in blocks:
        if len(block.at):
            forms[block.rows.others.shape[1:], block.rows.names, block.keys is None].append(block)
    for alike in sorted(forms.values(), key=lambda some: -sum(len(block.at) for block in some)):
        block = _joined(alike)
        if decoded.block is None:
            decoded.block = block
        else:
            decoded.events.update(
                zip(block.at.tolist(), block.rows.events(block.keys), strict=True)
            )


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    at = np.concatenate([block.at for block in blocks])
    arrays = ((b.rows.x, b.rows.others, b.rows.kind, b.rows.value) for b in blocks)
    x, others, kind, value = map(np.concatenate, zip(*arrays, strict=True))
    rows = Rows(x, others, kind, value, blocks[0].rows.names)
    keys = blocks[0].keys and [key for block in blocks for key in block.keys or ()]
    if (at[1:] > at[:-1]).all():
        return Block(rows, at, keys)
    order = at.argsort()
    return Block(rows[order], at[order], keys and [keys[index] for index in order.tolist()])


def _fault(error: Exception, wire: Wire, value: bytes) -> Fault:
    if isinstance(error, RecursionError):
        return Fault("too_deep", f"nested too deeply; stay within {MAX_NESTING} levels")
    if wire is JSON and is_framed(value):
        detail = "it begins like Avro, Protobuf or JSON Schema; those need --schema-registry URL"
        return Fault("malformed", detail)
    return Fault("malformed", f"not valid {wire.name}: {str(error)[:200]}")
