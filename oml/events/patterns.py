"""The fast path: JSON messages straight into arrays, with no Python object for any number.

A producer writes the same text around other values, message after message. A pattern is that
text, taken from a message that the careful path accepted, with what the mapping made of each
value. Messages that follow it have their numbers parsed together. All others are left to the
careful path, so which patterns are known changes the speed and nothing else.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import simdjson

from oml.core.kinds import CLICKS, EXACT, LABEL, SCORE, TRIPLET
from oml.events import values
from oml.events.event import Event, Rows
from oml.events.faults import Fault, Reject
from oml.events.layout import Layout
from oml.events.mapping import Mapping, Record, at_path, role_value
from oml.events.scan import ANY, END, KEY, NUMBER, PADDING, scan, words_of
from oml.events.wire import ERRORS, JSON

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|[^\s,:\[\]{}"]+')
_DIGITS = re.compile(rb"-?\d[\d.eE+-]*")
_MOST_PATTERNS = 8
_LONGEST_SAMPLE = 1 << 19
_MISSES_PER_TRY = 200
"""Making a pattern costs as much as ten careful messages, and may not help."""
_SLICE_BYTES = 1 << 19
"""So much is parsed at once: it stays in the processor's cache."""


class Block(NamedTuple):
    """Rows, with the place and perhaps the key of each."""

    rows: Rows
    at: np.ndarray
    keys: list[bytes | None] | None = None


@dataclass(slots=True, eq=False)
class _Pattern:
    fixed: np.ndarray
    fixed_ends: np.ndarray
    slots: np.ndarray
    order: np.ndarray
    """Among a message's numbers: x, the other points, and then the value if there is one."""
    points: int
    kind: int
    names: tuple[str, ...] | None

    def rows(self, numbers: np.ndarray) -> Rows:
        table = numbers.reshape(-1, np.count_nonzero(self.slots == NUMBER))
        count, has_value = len(table), self.kind in (EXACT, SCORE)
        dim = (len(self.order) - has_value) // self.points
        x = table.take(self.order[:dim], axis=1)
        others = table.take(self.order[dim : self.points * dim], axis=1).reshape(count, -1, dim)
        value = table.take(self.order[-1], axis=1) if has_value else np.zeros(count)
        return Rows(x, others, np.full(count, self.kind, np.int8), value, self.names)


class Patterns:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._known: list[_Pattern] = []
        self._tries: float = _MOST_PATTERNS
        self._parser = simdjson.Parser()

    def read(self, messages: Sequence[bytes], sizes: np.ndarray, wanted: np.ndarray) -> list[Block]:
        """Those of the `wanted` messages that follow a pattern."""
        blocks: list[Block] = []
        slices = np.flatnonzero(np.diff(sizes.cumsum() // _SLICE_BYTES)) + 1
        for first, end in zip([0, *slices.tolist()], [*slices.tolist(), len(sizes)], strict=True):
            some = messages[first:end]
            for block in self._slice(some, sizes[first:end], np.flatnonzero(wanted[first:end])):
                blocks.append(block._replace(at=block.at + first))
        return blocks

    def _slice(
        self, messages: Sequence[bytes], sizes: np.ndarray, left: np.ndarray
    ) -> Iterator[Block]:
        joined = b"\0".join([*messages, bytes(PADDING)])
        starts = np.concatenate([[0], (sizes + 1).cumsum()])
        for pattern in self._known.copy():
            block, left = self._follow(pattern, joined, starts, left)
            yield from block
        self._tries = min(self._tries + len(left) / _MISSES_PER_TRY, _MOST_PATTERNS)
        while len(left) and self._tries >= 1:
            self._tries -= 1
            if new := _pattern_of(messages[left[0]], self._mapping):
                self._known = [*self._known[1 - _MOST_PATTERNS :], new]
                block, left = self._follow(new, joined, starts, left)
                yield from block
            else:
                left = left[1:]

    def _follow(
        self, pattern: _Pattern, joined: bytes, starts: np.ndarray, left: np.ndarray
    ) -> tuple[list[Block], np.ndarray]:
        """The messages that follow the pattern, if any, and those still left."""
        if not len(left):
            return [], left
        text, digits = np.frombuffer(joined, np.uint8), np.empty(len(joined) + PADDING, np.uint8)
        spans = np.empty((len(starts), 2), np.int64)
        follows = np.zeros(len(left), bool)
        size = scan(
            *(text, words_of(text), starts, left),
            *(pattern.fixed, pattern.fixed_ends, pattern.slots),
            *(digits, words_of(digits), spans, follows),
        )
        if not size:
            return [], left
        digits[0], digits[size] = b"[]"
        document: Any = self._parser.parse(digits[: size + 1].data)
        rows = pattern.rows(np.frombuffer(document.as_buffer(of_type="d")))
        at, keys = left[follows], None
        if KEY in pattern.slots:
            tokens = [joined[first:end] for first, end in zip(*spans[at].T.tolist(), strict=True)]
            key_of = {token: values.key(JSON.record(token)) for token in set(tokens)}
            keys = list(map(key_of.__getitem__, tokens))
        return [Block(rows, at, keys)], left[~follows]


def _pattern_of(sample: bytes, mapping: Mapping) -> _Pattern | None:
    """Find each value's role by mapping a copy in which every value is its own index."""
    if len(sample) > _LONGEST_SAMPLE or not sample.lstrip().startswith(b"{"):
        return None
    try:
        message = JSON.record(sample)
        event = mapping.event(message)
        if not isinstance(event, Event) or event.kind in (CLICKS, LABEL):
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
    if (order := _numbers_used(event, probe, layout, texts)) is None:
        return None
    slots = dict.fromkeys(_unused(event, probe, layout, texts), ANY) | dict.fromkeys(order, NUMBER)
    if "key" in layout.roles:
        key = role_value(probe, layout, "key")
        if not isinstance(key, int) or slots.get(key) != ANY:
            return None
        slots[key] = KEY
    spans = []
    for index in sorted(slots):
        quoted = slots[index] == NUMBER and texts[index].startswith(b'"')
        spans.append((tokens[index].start() + quoted, tokens[index].end() - quoted))
    fixed = _between(sample, spans)
    return _Pattern(
        fixed=np.frombuffer(b"".join(fixed), np.uint8),
        fixed_ends=np.array(list(accumulate(map(len, fixed)))),
        slots=np.array([*(slots[index] for index in sorted(slots)), END], np.int8),
        order=np.unique(order, return_inverse=True)[1],
        points=1 + len(event.others),
        kind=event.kind,
        names=tuple(event.x) if isinstance(event.x, dict) else None,
    )


def _between(text: bytes, spans: list[tuple[int, int]]) -> list[bytes]:
    edges = [0, *(edge for span in spans for edge in span), len(text)]
    return [text[first:end] for first, end in zip(edges[::2], edges[1::2], strict=True)]


def _numbers_used(
    event: Event, probe: Record, layout: Layout, texts: list[bytes]
) -> list[int] | None:
    """The indices of x, of the other points and of the value, if all of them are numbers."""
    x: Any = event.x
    order: list[Any] = []
    if not isinstance(x, list | dict) or not x:
        return None
    for role in ("x", "near", "far") if event.kind == TRIPLET else ("x", "y"):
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
    if event.kind not in (EXACT, SCORE):
        return order
    roles = ("d", "d_t") if event.kind == EXACT else ("score",)
    given = [role_value(probe, layout, role) for role in roles]
    given = [index for index in given if isinstance(index, int) and texts[index] != b"null"]
    return order + given if len(given) == 1 and is_number(given[0], b'"') else None


def _unused(event: Event, probe: Record, layout: Layout, texts: list[bytes]) -> set[int]:
    """The values that may change freely. Those that decide the kind stay as they are."""
    deciding = {"x", "y", "near", "far", "d", "d_t"}
    deciding |= set() if event.kind == EXACT else {"similar"}
    cells = [at_path(probe, path) for role in deciding for path in layout.roles.get(role, ())]
    unused = {at for at, text in enumerate(texts) if not text.endswith((b"NaN", b"Infinity"))}
    while cells:
        if isinstance(cell := cells.pop(), dict | list):
            cells += cell.values() if isinstance(cell, dict) else cell
        else:
            unused.discard(cell)
    return unused
