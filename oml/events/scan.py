"""The compiled check that messages follow a pattern, which also gathers their numbers' digits.

A pattern is fixed text with slots between. What a slot takes is a strict subset of JSON, so the
digits always parse, and a message that passes is valid whatever its neighbours hold.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from oml.core.native.jit import cached_jit

NUMBER, ANY, KEY, END = range(4)
"""Slots: a number to gather; any plain value; one whose place is noted; the end of the message."""

PADDING = 32
"""The zero bytes that must follow the text. One more parts each message from the next."""

_MOST_DIGITS = 18  # before the point: simdjson refuses integers beyond 64 bits
_MOST_EXPONENT_DIGITS = 2  # and numbers beyond a float
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _SPACE = b'"\\,-+.09e '
_ESCAPES = tuple(b'"\\/bfnrt')
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_HIGH, _ZEROS, _SIXES = (np.uint64(0x0101010101010101 * byte) for byte in (0xF0, 0x30, 0x06))

_compiled = cached_jit(_nrt=False, forceinline=True)  # counting references would treble the time


def words_of(text: np.ndarray) -> np.ndarray:
    """A view with the eight bytes that start at each byte."""
    return np.ndarray(len(text) - 7, "<u8", text, strides=(1,))


@_compiled
def _after_digits(text: np.ndarray, at: int) -> int:
    while _ZERO <= text[np.uint64(at)] <= _NINE:
        at += 1
    return at


@_compiled
def _after_number(text: np.ndarray, words: np.ndarray, at: int) -> int:
    """Where the number ends; -1 if there is none."""
    first = at + (text[np.uint64(at)] == _MINUS)
    at = _after_digits(text, first)
    wrong = not 0 < at - first <= (1 if text[np.uint64(first)] == _ZERO else _MOST_DIGITS)
    if text[np.uint64(at)] == _POINT:
        first = at = at + 1
        count = 16
        while count == 16:  # with no branch on how many digits there are, which cannot be guessed
            count = _digits_in(words[np.uint64(at)])
            count += (count >> 3) * _digits_in(words[np.uint64(at + 8)])
            more = (count >> 4) * _digits_in(words[np.uint64(at + 16)])
            at, count = at + count + more, 2 * more
        wrong |= at == first
    if text[np.uint64(at)] | 0x20 == _E:
        first = at + 1 + (text[at + 1] == _MINUS or text[at + 1] == _PLUS)
        at = _after_digits(text, first)
        wrong |= not 0 < at - first <= _MOST_EXPONENT_DIGITS
    return -1 if wrong else at


@_compiled
def _digits_in(word: np.uint64) -> int:
    """How many of eight bytes are digits before the first that is not."""
    others = ((word & _HIGH) ^ _ZEROS) | (((word + _SIXES) & _HIGH) ^ _ZEROS)
    return np.int64(trailing_zeros(others)) >> 3  # type: ignore[call-arg, return-value]


@_compiled
def _after_value(text: np.ndarray, words: np.ndarray, at: int) -> int:
    if text[at] == _QUOTE:
        at += 1
        while text[at] != _QUOTE:
            if text[at] < _SPACE or (text[at] == _BACKSLASH and text[at + 1] not in _ESCAPES):
                return -1
            at += 1 + (text[at] == _BACKSLASH)
        return at + 1
    word = np.int64(words[at])
    if word & 0xFFFFFFFF in (_TRUE, _NULL):
        return at + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return at + 5
    digits = _after_digits(text, at)
    return max(_after_number(text, words, at), digits if text[at] > _ZERO and digits > at else -1)


@_compiled
def scan(
    text: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    tried: np.ndarray,
    fixed: np.ndarray,
    fixed_ends: np.ndarray,
    slots: np.ndarray,
    digits: np.ndarray,
    digit_words: np.ndarray,
    keys: np.ndarray,
    follows: np.ndarray,
) -> int:
    """Marks the `tried` messages that follow the pattern; returns the end of their `digits`.

    Each number is written after a comma. `keys` gets each message's start and end of its key.
    """
    size = 0
    for index in range(len(tried)):
        message = tried[index]
        at, expected, written = starts[message], 0, size
        for step in range(len(slots)):
            end = fixed_ends[step]
            while expected < end and text[np.uint64(at)] == fixed[np.uint64(expected)]:
                at, expected = at + 1, expected + 1
            if expected < end:
                break
            first = at
            if slots[step] == NUMBER:
                at = _after_number(text, words, at)
                digits[np.uint64(written)] = _COMMA
                for offset in range(0, max(at - first, 24), 8):
                    digit_words[np.uint64(written + 1 + offset)] = words[np.uint64(first + offset)]
                written += 1 + at - first
            elif slots[step] != END:
                at = _after_value(text, words, at)
                if slots[step] == KEY:
                    keys[message, 0], keys[message, 1] = first, at
            elif at + 1 == starts[message + 1]:
                follows[index], size = True, written
            if at < 0:
                break
    return size
