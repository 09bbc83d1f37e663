"""The fast path: JSON messages straight into arrays, with no Python object for any number.

A producer writes the same text around other values, message after message. A pattern is that
text, taken from a message that the mapping accepted, with what it made of each value. Messages
that follow it are read by compiled code. All others are left to the mapping, so which patterns are
known changes the speed and nothing else.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise, starmap
from typing import Any

import numpy as np

from oml.core.kinds import DISSIMILAR, EXACT, SCORE, SIMILAR, TRIPLET
from oml.events import values
from oml.events.batch import Batch
from oml.events.faults import Fault, Reject
from oml.events.groups import factorize, objects
from oml.events.layout import Layout
from oml.events.mapping import Mapping, Record
from oml.events.numbers import READS_AHEAD
from oml.events.points import Points
from oml.events.scan import ANY, END, FEATURE, KEY, VALUE, scan
from oml.events.table import at_path
from oml.events.wire import ERRORS, JSON
from oml.records.table import Records

_TOKEN = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|[^\s,:\[\]{}"]+')
_DIGITS = re.compile(rb"-?\d[\d.eE+-]*")
_SIDES = dict.fromkeys((EXACT, SIMILAR, DISSIMILAR, SCORE), ("x", "y")) | {
    TRIPLET: ("x", "near", "far")
}
_MOST_PATTERNS = 8
_LONGEST_SAMPLE = 1 << 19
_MISSES_PER_TRY = 2000
"""Making a pattern costs as much as a hundred other messages, and may not help."""
_PIECE_BYTES = 1 << 19
"""So much is joined and read at once: it stays in the processor's cache."""
_PADDING = bytes(READS_AHEAD)


@dataclass(slots=True, eq=False)
class _Pattern:
    fixed: bytes
    steps: np.ndarray
    """As `scan` takes them."""
    kind: int
    dim: int
    names: tuple[str, ...] | None

    def read(self, messages: Sequence[bytes], sizes: np.ndarray, left: np.ndarray) -> Batch | None:
        """The messages that are `left` and follow it, which are then left no more."""
        at = np.flatnonzero(left & (sizes >= len(self.fixed) - READS_AHEAD))
        if len(at) < len(left):
            messages, sizes = list(map(messages.__getitem__, at.tolist())), sizes[at]
        points, value = np.empty((len(_SIDES[self.kind]), len(at), self.dim)), np.zeros(len(at))
        keys, count = np.empty((len(at), 2), np.int64), 0
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _PIECE_BYTES)) + 1
        for piece in starmap(slice, pairwise([0, *cuts.tolist(), len(at)])):
            text = b"\0".join([*messages[piece], _PADDING])
            bits = points.view(np.uint64), value.view(np.uint64)
            count = scan(text, sizes[piece], self.fixed, self.steps, *bits, keys[piece], count)
        if not count:
            return None
        follows = keys[:, 0] >= 0
        left[at[follows]] = False
        blocks = [Records.of_matrix(b, self.names) if self.names else b for b in points[:, :count]]
        x, *others = map(Points.of, blocks)
        batch = Batch.of_points(self.kind, x, others, value=value[:count], record=at[follows])
        if KEY in self.steps[:, 1]:
            own, spans = compress(messages, follows.tolist()), map(slice, *keys[follows].T.tolist())
            codes, tokens = factorize(map(bytes.__getitem__, own, spans))
            batch.key = objects(values.key(JSON.record(token)) for token in tokens)[codes]
        return batch


class Patterns:
    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping
        self._known: list[_Pattern] = []
        self._tries: float = _MOST_PATTERNS

    def read(self, messages: Sequence[bytes], sizes: np.ndarray, left: np.ndarray) -> list[Batch]:
        """The messages that are `left` and follow a pattern, which are then left no more."""
        parts = [pattern.read(messages, sizes, left) for pattern in self._known]
        missed = np.flatnonzero(left)
        self._tries = min(self._tries + len(missed) / _MISSES_PER_TRY, _MOST_PATTERNS)
        while len(missed) and self._tries >= 1:
            self._tries -= 1
            first = slice(missed[0], missed[0] + 1)
            new = _pattern_of(messages[first][0], self._mapping)
            # `scan` refuses some of what the mapping takes, such as a number of 20 digits
            if new and new.read(messages[first], sizes[first], np.ones(1, bool)):
                self._known = [*self._known[1 - _MOST_PATTERNS :], new]
                parts.append(new.read(messages, sizes, left))
            missed = missed[1:][left[missed[1:]]]
        return [part for part in parts if part]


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
    order = _numbers_used(kind, x, probe, layout, texts)
    if order is None or len(set(order)) < len(order):
        return None
    slots = dict.fromkeys(_unused(kind, probe, layout, texts), (ANY, 0, 0))
    for place, index in enumerate(order):
        point, feature = divmod(place, len(x))
        slots[index] = FEATURE if point < len(_SIDES[kind]) else VALUE, point, feature
    if "key" in layout.roles:
        key = at_path(probe, layout.roles["key"][0])
        if not isinstance(key, int) or slots.get(key) != (ANY, 0, 0):
            return None
        slots[key] = KEY, 0, 0
    spans = []
    for index in sorted(slots):
        start, end = tokens[index].span()
        quotes = slots[index][0] <= VALUE and texts[index].startswith(b'"')
        spans.append((start + quotes, end - quotes))
    fixed, wanted = _between(sample, spans), [*map(slots.get, sorted(slots)), (END, 0, 0)]
    steps = np.column_stack([list(map(len, fixed)), np.array(wanted)])
    names = tuple(x) if isinstance(x, dict) else None
    return _Pattern(b"".join([*fixed, _PADDING]), steps, kind, len(x), names)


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
