"""The loops over every feature of every result. Each row's outcome depends on that row alone."""

from typing import NamedTuple

import numpy as np

from oml.core.arrays import packed
from oml.core.native.jit import OPTIONS, cached_jit, outlined
from oml.core.native.simd import STRIP, fma, load_strip, total

FURTHEST = np.float32(20)
"""A placed point is at most so far from the mean, along any one axis."""

_in_any_order = cached_jit(**OPTIONS, fastmath={"reassoc", "contract"})
_in_order = cached_jit(**OPTIONS)


class Placing(NamedTuple):
    """A point x, at length one if it `normalises`, is placed at (x − mean)·scale."""

    normalises: bool
    mean: np.ndarray
    scale: np.ndarray


@_in_order
def print_sums(points: np.ndarray, multipliers: np.ndarray, sums: np.ndarray) -> None:
    """The sums of `oml.core.prints.vector_prints`."""
    for row in range(len(points)):
        each = np.uint64(0)
        for i in range(points.shape[1]):
            bits = np.float32(np.float32(points[row, i]) + np.float32(0)).view(np.uint32)
            each += np.uint64(bits) * np.uint64(multipliers[i])
        sums[row] = each


@outlined
def _length(points: np.ndarray, row: int) -> float:
    """The order of the sum is fixed, so that float32 and float64 points give the same bits."""
    whole, squares = points.shape[1] // STRIP * STRIP, 0.0
    if whole:
        sums = fma(load_strip(points, row, 0), load_strip(points, row, 0), 0.0)
        for i in range(STRIP, whole, STRIP):
            sums = fma(load_strip(points, row, i), load_strip(points, row, i), sums)
        squares = total(sums)
    for i in range(whole, points.shape[1]):
        squares += np.float64(points[row, i]) ** 2
    return np.sqrt(squares)


@outlined
def _place(
    points: np.ndarray,
    row: int,
    normalises: bool,
    mean: np.ndarray,
    scale: np.ndarray,
    out: np.ndarray,
) -> None:
    x, factor = points[row], 1 / (_length(points, row) + 1e-300) if normalises else 1.0
    for i in range(len(x)):
        u = np.float32((x[i] * factor - mean[i]) * scale[i])
        u = u if u < FURTHEST else FURTHEST
        out[i] = u if u > -FURTHEST else -FURTHEST


@_in_order
def _place_all(
    points: np.ndarray, normalises: bool, mean: np.ndarray, scale: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(points)):
        _place(points, row, normalises, mean, scale, out[row])


def placed(points: np.ndarray, placing: Placing) -> np.ndarray:
    """As float32."""
    _place_all(packed(points), *placing, out := np.empty(points.shape, np.float32))
    return out


@_in_any_order
def _placed_dots(
    points: np.ndarray,
    normalises: bool,
    mean: np.ndarray,
    scale: np.ndarray,
    u: np.ndarray,
    others: np.ndarray,
    owners: np.ndarray,
    out: np.ndarray,
) -> None:
    for row in range(len(points)):
        _place(points, row, normalises, mean, scale, u)
        first, last = others[0, owners[row]], others[-1, owners[row]]
        own = with_first = with_last = np.float32(0)
        for i in range(len(u)):
            own += u[i] * u[i]
            with_first += u[i] * first[i]
            with_last += u[i] * last[i]
        out[0, row], out[1, row], out[2, row] = own, with_first, with_last


def placed_dots(
    points: np.ndarray, placing: Placing, others: np.ndarray, owners: np.ndarray
) -> np.ndarray:
    """(3, m): each placed point times itself, and times its owner's row in the first and in the
    last of `others`. It is quicker than `placed` and `dots`, since no placed point is stored."""
    u, out = np.empty(points.shape[1], np.float32), np.empty((3, len(points)))
    _placed_dots(packed(points), *placing, u, others, owners, out)
    return out


@_in_any_order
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


@_in_any_order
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
