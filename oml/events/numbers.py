"""JSON's numbers in compiled code, rounded exactly as Python rounds them.

The JSON libraries hold the interpreter's lock while they parse, so learning would have to wait for
them. The method is Lemire's "Number Parsing at a Gigabyte per Second" (2021). A number of over 19
digits, or near the ends of float64's range, is refused, and left to such a library.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe import numbers as bit_counts
from numba.extending import intrinsic

from oml.core.native.jit import kernel

READS_AHEAD = 64
"""So many zero bytes must follow the text."""

_LEAST_POWER, _MOST_POWER = -300, 280
_MOST_DIGITS = 19
_ZERO, _NINE, _PLUS, _MINUS, _POINT, _LOWER_E = b"09+-.e"
_BYTES = ir.VectorType(ir.IntType(8), 32)
_U = np.uint64
_intrinsic: Any = intrinsic
_leading_zeros: Any = bit_counts.leading_zeros
_trailing_zeros: Any = bit_counts.trailing_zeros


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of 5 to this power, in two words."""
    bits = (5 ** abs(power)).bit_length()
    if power >= 0:
        value = 5**power << 128
    else:
        value = 2 ** (bits + 127 if power >= -27 else 2 * bits + 128) // 5**-power + 1
    return divmod(value >> value.bit_length() - 128, 1 << 64)


_FIVES = np.array(list(map(_leading_bits, range(_LEAST_POWER, _MOST_POWER + 1))), np.uint64)
_TENS = 10 ** np.arange(9, dtype=np.uint64)


def _load(context: Any, builder: Any, kind: Any, given: Any, what: Any) -> Any:
    data = context.make_array(kind)(context, builder, given[0]).data
    return builder.load(builder.bitcast(builder.gep(data, [given[1]]), what.as_pointer()), align=1)


@_intrinsic
def word(_: Any, text: Any, at: Any) -> Any:
    """The eight bytes from `at` on, with the first one lowest."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return _load(context, builder, text, given, ir.IntType(64))

    return types.uint64(text, types.int64), build


@_intrinsic
def _others(_: Any, text: Any, at: Any) -> Any:
    """A bit for each of the 32 bytes from `at` on: whether it is no digit. Higher bits are set."""

    def build(context: Any, builder: Any, _: Any, given: Any) -> Any:
        values = builder.sub(_load(context, builder, text, given, _BYTES), _BYTES([_ZERO] * 32))
        digits = builder.bitcast(
            builder.icmp_unsigned("<=", values, _BYTES([9] * 32)), ir.IntType(32)
        )
        return builder.not_(builder.zext(digits, ir.IntType(64)))

    return types.int64(text, types.int64), build


@_intrinsic
def _product(_: Any, a: Any, b: Any) -> Any:
    """Its high and its low word."""

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        wide = builder.mul(*(builder.zext(each, ir.IntType(128)) for each in given))
        words = [builder.trunc(builder.lshr(wide, wide.type(by)), ir.IntType(64)) for by in (64, 0)]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), build


@kernel
def byte(text: Any, at: int) -> int:
    """`text[at]`, without the test for a negative index."""
    return text[_U(at)]


@kernel
def _appended(number: Any, text: Any, at: int, count: int) -> Any:
    """The number with up to eight more digits, which are combined in pairs, fours and eights."""
    count = min(max(count, 0), 8)
    half = _U(32 - 4 * count)
    value = word(text, at) << half << half & _U(0x0F0F0F0F0F0F0F0F)
    value = value * _U(10 << 8 | 1) >> _U(8) & _U(0x00FF00FF00FF00FF)
    value = value * _U(100 << 16 | 1) >> _U(16) & _U(0x0000FFFF0000FFFF)
    return number * _TENS[_U(count)] + (value * _U(10_000 << 32 | 1) >> _U(32))


@kernel
def _with_digits(number: Any, text: Any, at: int, count: int) -> Any:
    """With up to 24 more. Beyond eight, no branch depends on how many."""
    number = _appended(number, text, at, count)
    if count > 8:
        number = _appended(_appended(number, text, at + 8, count - 8), text, at + 16, count - 16)
    return number


@kernel
def _rounded(digits: Any, power: int) -> Any:
    """The bits of the float64 that is nearest to digits · 10 ** power, where digits is not 0."""
    zeros = np.int64(_leading_zeros(digits))
    digits, row = digits << _U(zeros), _U(power - _LEAST_POWER)
    high, low = _product(digits, _FIVES[row, 0])
    if high & _U(0x1FF) == _U(0x1FF):  # the next word may carry into the bits that are kept
        more = _product(digits, _FIVES[row, 1])[0]
        low += more
        high += _U(low < more)
    dropped = _U(9) + (high >> _U(63))
    kept = high >> dropped
    if low <= _U(1) and -4 <= power <= 23 and kept & _U(3) == _U(1) and kept << dropped == high:
        kept -= _U(1)  # just halfway, which rounds to even
    exponent = (217706 * power >> 16) + np.int64(dropped) - zeros + 1076  # 217706 is 2¹⁶ log₂ 10
    return (_U(exponent) << _U(52)) + (kept + _U(1) >> _U(1))


@kernel
def number(text: Any, at: int) -> tuple[int, Any]:
    """Where the number that starts here ends, or −1 if it is refused, and its bits as float64."""
    is_negative = byte(text, at) == _MINUS
    first = at + is_negative
    others = _others(text, first)
    count = _trailing_zeros(others)
    if count == 1:
        digits = _U(byte(text, first) - _ZERO)
    elif count == 0 or byte(text, first) == _ZERO:
        return -1, _U(0)
    else:
        digits = _with_digits(_U(0), text, first, count)
    at, power = first + count, 0
    if byte(text, at) == _POINT:
        decimals = _trailing_zeros(others >> count + 1)
        if decimals == 0:
            return -1, _U(0)
        digits = _with_digits(digits, text, at + 1, decimals)
        at, power, count = at + 1 + decimals, -decimals, count + decimals
    if count > _MOST_DIGITS:
        while count <= 24 and (byte(text, first) == _ZERO or byte(text, first) == _POINT):
            count, first = count - (byte(text, first) == _ZERO), first + 1
        if count > _MOST_DIGITS:
            return -1, _U(0)
    if byte(text, at) | 0x20 == _LOWER_E:
        sign = byte(text, at + 1)
        at += 1 + (sign in (_MINUS, _PLUS))
        count = _trailing_zeros(_others(text, at))
        given: Any = np.int64(_appended(_U(0), text, at, count))
        at, power = at + count, power + (-given if sign == _MINUS else given)
        if not (0 < count <= 8 and _LEAST_POWER <= power <= _MOST_POWER):
            return -1, _U(0)
    bits = _rounded(digits, power) if digits else _U(0)
    return at, bits | _U(is_negative) << _U(63)
