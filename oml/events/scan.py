"""The compiled comparison of messages with a pattern, which is fixed text with slots between.

It runs without the interpreter's lock, so that a backlog is decoded on one core while it is learned
on another.
"""

from typing import Any

import numpy as np

from oml.core.native.jit import OPTIONS, cached_jit, kernel
from oml.events.numbers import byte, number, word

FEATURE, VALUE, ANY, KEY, END = range(5)
"""Slots: a point's number; d or the score; any plain value; one whose place is noted; no more."""

_QUOTE, _BACKSLASH, _SPACE, _LOWER_U = b'"\\ u'
_IS_ESCAPE = np.array([each in b'"\\/bfnrtu' for each in range(256)])
_IS_HEX = np.array([each in b"0123456789abcdefABCDEF" for each in range(256)])
_TRUE, _NULL, _FALSE = (int.from_bytes(each, "little") for each in (b"true", b"null", b"false"))


@kernel
def _follows(text: Any, at: int, fixed: Any, first: int, length: int) -> bool:
    while length > 8:
        if word(text, at) != word(fixed, first):
            return False
        at, first, length = at + 8, first + 8, length - 8
    half = np.uint64(32 - 4 * length)
    return not (word(text, at) ^ word(fixed, first)) << half << half


@kernel
def _after_value(text: Any, at: int) -> int:
    """The end of a string, a number, true, false or null; −1 if none of them starts here."""
    if byte(text, at) != _QUOTE:
        start = np.int64(word(text, at)) & (1 << 40) - 1
        if start & (1 << 32) - 1 in (_TRUE, _NULL):
            return at + 4
        return at + 5 if start == _FALSE else number(text, at)[0]
    at += 1
    while byte(text, at) != _QUOTE:
        if byte(text, at) == _BACKSLASH:
            at += 1
            if not _IS_ESCAPE[byte(text, at)]:
                return -1
            for digit in range(1, 5 if byte(text, at) == _LOWER_U else 0):
                if not _IS_HEX[byte(text, at + digit)]:
                    return -1
        elif byte(text, at) < _SPACE:
            return -1
        at += 1
    return at + 1


@cached_jit(**OPTIONS)
def scan(
    text: bytes,
    sizes: np.ndarray,
    fixed: bytes,
    steps: np.ndarray,
    points: np.ndarray,
    values: np.ndarray,
    keys: np.ndarray,
    row: int,
) -> int:
    """Compare messages of these sizes, each with a zero after it in `text`, with a pattern.

    Each of its `steps` is a length of `fixed` text, a slot, and a feature's point and place. The
    numbers of the messages that follow it go into `points` and `values`, as bits, from `row` on,
    and the next row is returned. `keys` gets where in each message its key starts and ends, and
    −1 if the message does not follow.
    """
    after = 0
    for message, size in enumerate(sizes):
        start, after = after, after + size + 1
        at, expected, key_start, key_end = start, 0, start, start
        keys[message, 0] = -1
        for step in range(len(steps)):
            length, slot = steps[step, 0], steps[step, 1]
            if at < 0 or not _follows(text, at, fixed, expected, length):
                break
            at, expected = at + length, expected + length
            if slot <= VALUE:
                at, bits = number(text, at)
                if slot == FEATURE:
                    point, place = np.uint64(steps[step, 2]), np.uint64(steps[step, 3])
                    points[point, np.uint64(row), place] = bits
                else:
                    values[row] = bits
            elif slot != END:
                before, at = at, _after_value(text, at)
                if slot == KEY:
                    key_start, key_end = before, at
            elif at + 1 == after:
                keys[message, 0], keys[message, 1] = key_start - start, key_end - start
                row += 1
    return row
