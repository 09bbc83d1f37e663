"""The compiled comparison of messages with a pattern, which is fixed text with slots between.

It parses nothing. It finds where each slot ends and copies its text out, for a JSON parser to read
and to judge. A slot's text holds no bracket outside a string and a known number of commas, so once
the parser accepts it, it is as many values as the pattern has there, whatever its neighbours hold.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from oml.core.native.jit import cached_jit

END, ANY, KEY = 0, -1, -2
"""Slots: the end of the message; any plain value; one whose place is noted. A slot above 0 holds
that many numbers."""

WIDTH = 32
"""So many bytes are looked at together, and so many zeros must follow the text. One more parts
each message from the next."""

_BYTES = ir.VectorType(ir.IntType(8), WIDTH)
_QUOTE, _BACKSLASH, _COMMA, _SPACE, _UPPER_E, _LOWER_E, _OPEN, _CLOSE = b'"\\, Ee[]'
_IS_BARE = np.array([bytes([byte]).isalnum() or byte in b"+-." for byte in range(256)])

_intrinsic: Any = intrinsic
_compiled = cached_jit(_nrt=False, forceinline=True)  # counting references would treble the time


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [at]), _BYTES.as_pointer())


@_intrinsic(prefer_literal=True)
def _places(_: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    """A bit for each of the bytes from `at` on: whether it is within `low` and `high`."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        found = builder.load(_address(context, builder, text, *given[:2]), align=1)
        above = builder.icmp_unsigned(">=", found, _BYTES([low.literal_value] * WIDTH))
        below = builder.icmp_unsigned("<=", found, _BYTES([high.literal_value] * WIDTH))
        bits = builder.bitcast(builder.and_(above, below), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(text, types.int64, low, high), build


@_intrinsic
def _copy(_: Any, text: Any, at: Any, out: Any, to: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, given: Any) -> None:
        found = builder.load(_address(context, builder, text, *given[:2]), align=1)
        builder.store(found, _address(context, builder, out, *given[2:]), align=1)

    return types.void(text, types.int64, out, types.int64), build


@_intrinsic
def _count(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, given: builder.ctpop(given[0])


@_compiled
def _copy_numbers(text: bytes, first: int, count: int, out: np.ndarray, to: int) -> int:
    """Returns where they end; -1 if there are more or fewer."""
    at, found = first, 1
    while True:
        _copy(text, at, out, to + at - first)
        commas = _places(text, at, _COMMA, _COMMA)
        exponents = _places(text, at, _UPPER_E, _UPPER_E) | _places(text, at, _LOWER_E, _LOWER_E)
        stops = _places(text, at, 0, 0x1F) | _places(text, at, _QUOTE, _QUOTE)
        stops |= _places(text, at, 0x3A, 0xFF) & ~exponents
        if count == 1:
            stops |= commas
        if stops:
            length: int = trailing_zeros(stops)  # type: ignore[call-arg]
            return at + length if found + _count(commas & (1 << length) - 1) == count else -1
        at, found = at + WIDTH, found + _count(commas)


@_compiled
def _after_value(text: bytes, at: int) -> int:
    """The end of a string or a bare word; -1 if a string has none."""
    if text[at] != _QUOTE:
        while _IS_BARE[text[at]]:
            at += 1
        return at
    at += 1
    while text[at] != _QUOTE:
        at += text[at] == _BACKSLASH
        if text[at] < _SPACE:
            return -1
        at += 1
    return at + 1


@_compiled
def _close(values: np.ndarray, size: int) -> int:
    """Make a list of values that each follow a comma, unless there are none."""
    values[0], values[size] = _OPEN, _CLOSE
    return size + (size > 0)


@_compiled
def scan(
    text: bytes,
    first: int,
    end: int,
    sizes: np.ndarray,
    fixed: np.ndarray,
    fixed_ends: np.ndarray,
    slots: np.ndarray,
    numbers: np.ndarray,
    others: np.ndarray,
    keys: np.ndarray,
) -> tuple[int, int]:
    """Compare the messages from `first` to `end`, which `text` holds, with a pattern.

    The slots of those that follow it become two JSON lists, `numbers` and `others`, whose sizes are
    returned. `keys` gets where in each message its key starts and ends; -1 if it does not follow.
    """
    after = size = other_size = 0
    for message in range(first, end):
        start, after = after, after + sizes[message] + 1
        at, expected, written, others_written = start, 0, size, other_size
        keys[message, 0], key_start, key_end = -1, start, start
        for step, slot in enumerate(slots):
            wanted = fixed_ends[step]
            while expected < wanted and text[np.uint64(at)] == fixed[np.uint64(expected)]:
                at, expected = at + 1, expected + 1
            if expected < wanted:
                break
            before = at
            if slot > 0:
                numbers[written] = _COMMA
                at = _copy_numbers(text, before, slot, numbers, written + 1)
                written += 1 + at - before
            elif slot != END:
                others[others_written], at = _COMMA, _after_value(text, before)
                for offset in range(0, at - before, WIDTH):
                    _copy(text, before + offset, others, others_written + 1 + offset)
                others_written += 1 + at - before
                if slot == KEY:
                    key_start, key_end = before, at
            elif at + 1 == after:
                size, other_size = written, others_written
                keys[message, 0], keys[message, 1] = key_start - start, key_end - start
            if at <= before:
                break
    return _close(numbers, size), _close(others, other_size)
