"""The loops over every feature of every result. Each row's outcome depends on that row alone."""

from typing import NamedTuple

import numpy as np

from oml.core.native.jit import cached_jit, kernel
from oml.core.native.simd import STRIP, fma, load_strip, total

_compiled = cached_jit(error_model="numpy", _nrt=False, fastmath={"reassoc", "contract"})
_exact = cached_jit(error_model="numpy", _nrt=False)


class Placing(NamedTuple):
    """u = (x − mean)·scale within ±furthest, for x at length one if it `normalises`."""

    normalises: bool
    mean: np.ndarray
    scale: np.ndarray
    furthest: float


@_exact
def print_sums(points: np.ndarray, multipliers: np.ndarray, sums: np.ndarray) -> None:
    """The sums of `oml.core.prints.vector_prints`."""
    for row in range(len(points)):
        each = np.uint64(0)
        for i in range(points.shape[1]):
            bits = np.float32(np.float32(points[row, i]) + np.float32(0)).view(np.uint32)
            each += np.uint64(bits) * np.uint64(multipliers[i])
        sums[row] = each


@kernel
def _place(x: np.ndarray, placing: Placing, row: np.ndarray, out: np.ndarray) -> None:
    """The point is first copied into `row`, so that float32 and float64 give the same bits."""
    for i in range(len(x)):
        row[0, i] = x[i]
    factor, furthest = 1.0, placing.furthest
    if placing.normalises:
        squares = fma(load_strip(row, 0, 0), load_strip(row, 0, 0), 0.0)
        for j in range(STRIP, row.shape[1], STRIP):
            squares = fma(load_strip(row, 0, j), load_strip(row, 0, j), squares)
        factor = 1 / (np.sqrt(total(squares)) + 1e-300)
    for i in range(len(x)):
        u = (row[0, i] * factor - placing.mean[i]) * placing.scale[i]
        u = u if u < furthest else furthest
        out[i] = u if u > -furthest else -furthest


@_exact
def _place_all(points: np.ndarray, placing: Placing, row: np.ndarray, out: np.ndarray) -> None:
    for j in range(len(points)):
        _place(points[j], placing, row, out[j])


def placed(points: np.ndarray, placing: Placing) -> np.ndarray:
    """As float32."""
    _place_all(_packed(points), placing, _row(points), out := np.empty(points.shape, np.float32))
    return out


@_compiled
def _placed_dots(
    points: np.ndarray,
    placing: Placing,
    row: np.ndarray,
    u: np.ndarray,
    others: np.ndarray,
    owners: np.ndarray,
    out: np.ndarray,
) -> None:
    for j in range(len(points)):
        _place(points[j], placing, row, u)
        first, second = others[0, owners[j]], others[-1, owners[j]]
        own = with_first = with_second = np.float32(0)
        for i in range(len(u)):
            own += u[i] * u[i]
            with_first += u[i] * first[i]
            with_second += u[i] * second[i]
        out[0, j], out[1, j], out[2, j] = own, with_first, with_second


def placed_dots(
    points: np.ndarray, placing: Placing, others: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """(3, m): the products of each placed point with itself, and with its owner's row of the first
    and the last of `others`. No placed point leaves the processor's cache."""
    u, out = np.empty(points.shape[1], np.float32), np.empty((3, len(points)))
    _placed_dots(_packed(points), placing, _row(points), u, others, owners, out)
    return out


def _row(points: np.ndarray) -> np.ndarray:
    return np.zeros((1, -(-points.shape[1] // STRIP) * STRIP))


def _packed(points: np.ndarray) -> np.ndarray:
    return np.require(points, requirements=["C", "W"])


@_compiled
def _dots(
    a: np.ndarray, of_a: np.ndarray, b: np.ndarray, of_b: np.ndarray, out: np.ndarray
) -> None:
    for j in range(len(out)):
        x, y, product = a[of_a[j]], b[of_b[j]], np.float32(0)
        for i in range(len(x)):
            product += x[i] * y[i]
        out[j] = product


def dots(a: np.ndarray, of_a: np.ndarray, b: np.ndarray, of_b: np.ndarray) -> np.ndarray:
    """The products of a[of_a] and b[of_b], row by row, for float32 rows."""
    _dots(a, of_a, b, of_b, out := np.empty(len(of_a)))
    return out


@_compiled
def add_rows(
    a: np.ndarray,
    of_a: np.ndarray,
    kept: np.ndarray,
    b: np.ndarray,
    of_b: np.ndarray,
    added: np.ndarray,
) -> None:
    """a[of_a] = kept·a[of_a] + added·b[of_b], one row after another, for float32 rows."""
    for j in range(len(of_a)):
        x, y, old, new = a[of_a[j]], b[of_b[j]], np.float32(kept[j]), np.float32(added[j])
        for i in range(len(x)):
            x[i] = old * x[i] + new * y[i]
