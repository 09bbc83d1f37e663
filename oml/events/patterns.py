"""The fast path: JSON messages straight into arrays, with no Python object for any number.

A producer writes the same text around other values, message after message. A pattern is that
text, taken from a message that the mapping accepted, with what it made of each value. Messages
that follow it have their numbers parsed together, by simdjson where it is installed. All others
are left to the mapping, so which patterns are known changes the speed and nothing else.
"""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import accumulate, compress, pairwise
from typing import Any

import msgspec
import numpy as np

from oml.core.kinds import DISSIMILAR, EXACT, SCORE, SIMILAR, TRIPLET
from oml.events import values
from oml.events.batch import Batch
from oml.events.faults import Fault, Reject
from oml.events.groups import factorize, objects
from oml.events.layout import Layout
from oml.events.mapping import Mapping, Record
from oml.events.points import Points
from oml.events.scan import ANY, END, KEY, WIDTH, scan
from oml.events.table import at_path
from oml.events.wire import ERRORS, JSON
from oml.records.table import Records

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|[^\s,:\[\]{}"]+')
_DIGITS = re.compile(rb"-?\d[\d.eE+-]*")
_NUMBER = 1
_REFUSED = *ERRORS, RuntimeError
"""What the parsers raise."""
_SIDES = dict.fromkeys((EXACT, SIMILAR, DISSIMILAR, SCORE), ("x", "y")) | {
    TRIPLET: ("x", "near", "far")
}
_MOST_PATTERNS = 8
_LONGEST_SAMPLE = 1 << 19
_MISSES_PER_TRY = 2000
"""Making a pattern costs as much as a hundred other messages, and may not help."""
_PIECE_BYTES = 1 << 15
"""So much is parsed at once: it stays in the processor's cache."""
_PADDING = bytes(WIDTH)


def _number_parser() -> Callable[[bytes], Any]:
    """From a JSON list of numbers to their bytes as float64."""
    if not find_spec("simdjson"):
        decode = msgspec.json.Decoder(list[float]).decode
        return lambda text: struct.pack(f"{len(found := decode(text))}d", *found)
    import simdjson

    parse: Any = simdjson.Parser().parse
    return lambda text: parse(text).as_buffer(of_type="d")


@dataclass(slots=True, eq=False)
class _Pattern:
    fixed: np.ndarray
    fixed_ends: np.ndarray
    slots: np.ndarray
    points: list[slice | np.ndarray]
    """The places of x and the others among a message's numbers. A slice saves a copy."""
    value: int | None
    kind: int
    names: tuple[str, ...] | None

    def batch(self, table: np.ndarray, records: np.ndarray) -> Batch:
        blocks: list[Any] = [table[:, places] for places in self.points]
        if self.names:
            blocks = [Records.of_matrix(block, self.names) for block in blocks]
        x, *others = map(Points.of, blocks)
        value = np.zeros(len(table)) if self.value is None else table[:, self.value].copy()
        return Batch.of_points(self.kind, x, others, value=value, record=records)


class Patterns:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._known: list[_Pattern] = []
        self._tries: float = _MOST_PATTERNS
        self._parse = _number_parser()

    def read(self, messages: Sequence[bytes], sizes: np.ndarray, left: np.ndarray) -> list[Batch]:
        """The messages that are `left` and follow a pattern, which are then left no more."""
        parts = [self._follow(pattern, messages, sizes, left) for pattern in self._known]
        missed = np.flatnonzero(left)
        self._tries = min(self._tries + len(missed) / _MISSES_PER_TRY, _MOST_PATTERNS)
        while len(missed) and self._tries >= 1:
            self._tries -= 1
            first = slice(missed[0], missed[0] + 1)
            new = _pattern_of(messages[first][0], self._mapping)
            # simdjson refuses some of what the mapping takes, such as 65 bits
            if new and self._follow(new, messages[first], sizes[first], np.ones(1, bool)):
                self._known = [*self._known[1 - _MOST_PATTERNS :], new]
                parts.append(self._follow(new, messages, sizes, left))
            missed = missed[1:][left[missed[1:]]]
        return [part for part in parts if part]

    def _follow(
        self, pattern: _Pattern, messages: Sequence[bytes], sizes: np.ndarray, left: np.ndarray
    ) -> Batch | None:
        if not len(at := np.flatnonzero(left)):
            return None
        if len(at) < len(left):
            messages, sizes = list(map(messages.__getitem__, at.tolist())), sizes[at]
        table, found = self._numbers(pattern, messages, sizes)
        follows = found[:, 0] >= 0
        if not len(at := at[follows]):
            return None
        left[at] = False
        batch = pattern.batch(table.reshape(len(at), -1), at)
        if KEY in pattern.slots:
            spans = map(slice, *found[follows].T.tolist())
            codes, tokens = factorize(
                map(bytes.__getitem__, compress(messages, follows.tolist()), spans)
            )
            batch.key = objects(values.key(JSON.record(token)) for token in tokens)[codes]
        return batch

    def _numbers(
        self, pattern: _Pattern, messages: Sequence[bytes], sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of the messages that follow the pattern, and what `scan` says of each message."""
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _PIECE_BYTES)) + 1
        pieces = list(pairwise([0, *cuts.tolist(), len(sizes)]))[::-1]
        room = 2 * _PIECE_BYTES + int(sizes.max()) + WIDTH
        numbers, others = np.empty(room, np.uint8), np.empty(room, np.uint8)
        found, parts = np.empty((len(sizes), 2), np.int64), []
        shape = pattern.fixed, pattern.fixed_ends, pattern.slots
        while pieces:
            first, end = pieces.pop()
            text = b"\0".join([*messages[first:end], _PADDING])
            size, other_size = scan(text, first, end, sizes, *shape, numbers, others, found)
            try:
                if other_size:
                    msgspec.json.decode(others[:other_size].data)
                if size:
                    parts.append(self._parse(numbers[:size].tobytes()))
            except _REFUSED:
                found[first], middle = -1, (first + end) // 2
                pieces += [(middle, end), (first, middle)] * (middle > first)
        return np.frombuffer(bytearray().join(parts)), found


def _pattern_of(sample: bytes, mapping: Mapping) -> _Pattern | None:
    """Find each value's role by mapping a copy in which every value is its own index."""
    if len(sample) > _LONGEST_SAMPLE or not sample.lstrip().startswith(b"{"):
        return None
    try:
        message = JSON.record(sample)
        event = mapping.read([message])
        kind, (x,) = int(event.kind[0]), event.x.tolist()
        if kind not in _SIDES or len(event.others) != len(_SIDES[kind]) - 1:
            return None
        tokens = [token for token in _TOKEN.finditer(sample) if not token[1]]
        between = _between(sample, [token.span() for token in tokens])
        numbered = b"".join(
            b"%b%d" % each for each in zip(between, range(len(tokens)), strict=False)
        )
        probe = mapping.record(JSON.record(numbered + between[-1]))
        layout = mapping.layout(mapping.record(message) or {})
    except (Reject, *ERRORS):
        return None
    if probe is None or isinstance(layout, Fault):
        return None
    texts = [token[0] for token in tokens]
    if (order := _numbers_used(kind, x, probe, layout, texts)) is None:
        return None
    slots = dict.fromkeys(_unused(kind, probe, layout, texts), ANY) | dict.fromkeys(order, _NUMBER)
    if "key" in layout.roles:
        key = at_path(probe, layout.roles["key"][0])
        if not isinstance(key, int) or slots.get(key) != ANY:
            return None
        slots[key] = KEY
    spans, sizes = _spans(sample, tokens, slots)
    fixed = _between(sample, spans)
    places = np.unique(order, return_inverse=True)[1]
    has_value = kind in (EXACT, SCORE)
    return _Pattern(
        fixed=np.frombuffer(b"".join(fixed), np.uint8),
        fixed_ends=np.array(list(accumulate(map(len, fixed)))),
        slots=np.array([*sizes, END]),
        points=list(map(_sliced, places[: len(order) - has_value].reshape(-1, len(x)))),
        value=int(places[-1]) if has_value else None,
        kind=kind,
        names=tuple(x) if isinstance(x, dict) else None,
    )


def _spans(
    sample: bytes, tokens: list[re.Match[bytes]], slots: dict[int, int]
) -> tuple[list[tuple[int, int]], list[int]]:
    """Where each slot is, and what it takes. The numbers that end a list share one."""
    spans: list[tuple[int, int]] = []
    sizes: list[int] = []
    for index in sorted(slots, reverse=True):
        (start, end), size = tokens[index].span(), slots[index]
        if size == _NUMBER and sample.startswith(b'"', start):
            start, end = start + 1, end - 1
        elif size == _NUMBER:
            while sample.startswith(b" ", end):
                end += 1
            adjoins = spans and sizes[-1] > 0 and sample[end : spans[-1][0]] in (b",", b", ")
            if adjoins and sample.startswith(b"]", spans[-1][1]):
                end, size = spans.pop()[1], sizes.pop() + 1
        spans.append((start, end))
        sizes.append(size)
    return spans[::-1], sizes[::-1]


def _sliced(places: np.ndarray) -> slice | np.ndarray:
    return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places


def _between(text: bytes, spans: list[tuple[int, int]]) -> list[bytes]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[first:end] for first, end in zip(edges[::2], edges[1::2], strict=True)]


def _numbers_used(
    kind: int, x: Any, probe: Record, layout: Layout, texts: list[bytes]
) -> list[int] | None:
    """The indices of x, of the other points and of the value, if all of them are numbers."""
    order: list[Any] = []
    if not isinstance(x, list | dict) or not x:
        return None
    for role in _SIDES[kind]:
        cells: Any = [at_path(probe, path) for path in layout.roles[role]]
        if not layout.spread:
            cells = cells[0]
        elif layout.features:
            cells = dict(zip(layout.features, cells, strict=True))
        if type(cells) is not type(x) or len(cells) != len(x):
            return None
        order += map(dict(cells).get, x) if isinstance(x, dict) else cells

    def is_number(index: Any, quotes: bytes) -> bool:
        return isinstance(index, int) and bool(_DIGITS.fullmatch(texts[index].strip(quotes)))

    # In a named feature, text in quotes may be a category.
    if not all(is_number(index, b"" if isinstance(x, dict) else b'"') for index in order):
        return None
    if kind not in (EXACT, SCORE):
        return order
    roles = ("d", "d_t") if kind == EXACT else ("score",)
    given = [at_path(probe, path) for role in roles for path in layout.roles.get(role, ())]
    given = [index for index in given if isinstance(index, int) and texts[index] != b"null"]
    return order + given if len(given) == 1 and is_number(given[0], b'"') else None


def _unused(kind: int, probe: Record, layout: Layout, texts: list[bytes]) -> set[int]:
    """The values that may change freely. Those that decide the kind stay as they are."""
    deciding = {"x", "y", "near", "far", "d", "d_t"}
    deciding |= set() if kind == EXACT else {"similar"}
    cells = [at_path(probe, path) for role in deciding for path in layout.roles.get(role, ())]
    unused = {at for at, text in enumerate(texts) if not text.endswith((b"NaN", b"Infinity"))}
    while cells:
        if isinstance(cell := cells.pop(), dict | list):
            cells += cell.values() if isinstance(cell, dict) else cell
        else:
            unused.discard(cell)
    return unused
