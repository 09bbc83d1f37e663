"""Products of padded float64 matrices. Each entry is summed in one fixed order.

A wide matrix has a multiple of DEPTH rows, and LANES more columns than that. Those last columns
hold zeros: they keep the rows from falling into the same few cache sets.

The *upper part* of a wide matrix is its DEPTH × DEPTH squares on and above the diagonal. Keeping
only that part of a symmetric matrix up to date halves the work of an update, and the memory read.
"""

from typing import Any

import numpy as np

from oml.core.native.simd import (
    LANES,
    STRIP,
    fma,
    item,
    kernel,
    load,
    load_strip,
    load_tile,
    outlined,
    store,
    tile,
    total,
    transpose,
    zeros,
)

DEPTH = STRIP
"""Rows of the right operand that are used at a time, so that they stay in the cache."""

Span = tuple[Any, Any]
Corner = tuple[Any, Any]
"""A row and a column. Give a constant as `np.intp`, or Numba compiles a version just for it."""


@kernel
def dot(a: np.ndarray, i: int, b: np.ndarray, k: int) -> float:
    """a[i] · b[k]."""
    lanes = fma(load(a, i, 0), load(b, k, 0), 0.0)
    for j in range(1, a.shape[1] // LANES):
        lanes = fma(load(a, i, j * LANES), load(b, k, j * LANES), lanes)
    return total(lanes)


@kernel
def four_dots(a: np.ndarray, i: int, b: np.ndarray, k: int) -> tuple[float, float, float, float]:
    """`dot` for the four rows of a from i on. One at a time, each step would wait for the last."""
    c0 = c1 = c2 = c3 = zeros()
    for j in range(0, a.shape[1], LANES):
        row = load(b, k, j)
        c0, c1 = fma(load(a, i, j), row, c0), fma(load(a, i + 1, j), row, c1)
        c2, c3 = fma(load(a, i + 2, j), row, c2), fma(load(a, i + 3, j), row, c3)
    return total(c0), total(c1), total(c2), total(c3)


@kernel
def _four_rows(
    read: Any, c: np.ndarray, a: np.ndarray, b: np.ndarray, at: Corner, ks: Span, b_at: Corner
) -> None:
    """c += a[:, ks] @ b, on four rows of one vector, with `read` setting its width.

    They start at `at` in c. The rows of b start at `b_at`.
    """
    i, j = at
    c0, c1, c2, c3 = read(c, i, j), read(c, i + 1, j), read(c, i + 2, j), read(c, i + 3, j)
    for step in range(ks[1] - ks[0]):
        k, row = ks[0] + step, read(b, b_at[0] + step, b_at[1])
        c0, c1 = fma(item(a, i, k), row, c0), fma(item(a, i + 1, k), row, c1)
        c2, c3 = fma(item(a, i + 2, k), row, c2), fma(item(a, i + 3, k), row, c3)
    store(c, i, j, c0)
    store(c, i + 1, j, c1)
    store(c, i + 2, j, c2)
    store(c, i + 3, j, c3)


@outlined
def set_product(c: np.ndarray, a: np.ndarray, b: np.ndarray, depth: int) -> None:
    """`add_product`, to a c of zeros."""
    _clear(c, (np.intp(0), len(c)))
    add_product(c, a, b, depth)


@outlined
def add_product(c: np.ndarray, a: np.ndarray, b: np.ndarray, depth: int) -> None:
    """c += a[:, :depth] @ b[:depth]. c has whole fours of rows and whole lanes."""
    tiled, zero = c.shape[1] - c.shape[1] % tile(), np.intp(0)
    ks = (zero, depth)
    for i in range(0, len(c), 4):
        for j in range(0, tiled, tile()):
            _four_rows(load_tile, c, a, b, (i, j), ks, (zero, j))
        for j in range(tiled, c.shape[1], LANES):
            _four_rows(load, c, a, b, (i, j), ks, (zero, j))


@outlined
def add_square(
    c: np.ndarray, a: np.ndarray, b: np.ndarray, rows: Span, place: Corner, corner: Corner
) -> None:
    """c[rows] += a[rows] @ M, where M is zero but for one square, which b holds at `corner`.

    `place` is that square's corner in M.
    """
    (first, last), (top, left), (b_top, b_left) = rows, place, corner
    fours = last - (last - first) % 4
    for shift in range(0, DEPTH, tile()):
        j, b_at = left + shift, (b_top, b_left + shift)
        for i in range(first, fours, 4):
            _four_rows(load_tile, c, a, b, (i, j), (top, top + DEPTH), b_at)
    for i in range(fours, last):
        c0 = load_strip(c, i, left)
        for step in range(DEPTH):
            c0 = fma(item(a, i, top + step), load_strip(b, b_top + step, b_left), c0)
        store(c, i, left, c0)


@outlined
def multiply(c: np.ndarray, u: np.ndarray, m: np.ndarray, rows: Span) -> None:
    """c[rows] = u[rows] @ m, for a wide m."""
    _clear(c, rows)
    for top in range(0, len(m), DEPTH):
        for left in range(0, len(m), DEPTH):
            add_square(c, u, m, rows, (top, left), (top, left))


@outlined
def multiply_upper(
    c: np.ndarray, u: np.ndarray, m: np.ndarray, rows: Span, spare: np.ndarray
) -> None:
    """`multiply`, to the last bit, from the upper part of a symmetric m. `spare` holds a square."""
    _clear(c, rows)
    origin = (np.intp(0), np.intp(0))
    for top in range(0, len(m), DEPTH):
        for left in range(top, len(m), DEPTH):
            add_square(c, u, m, rows, (top, left), (top, left))
            if left > top:
                _transpose_square(spare, origin, m, (top, left))
                add_square(c, u, spare, rows, (left, top), origin)


@outlined
def multiply_for_forms(c: np.ndarray, u: np.ndarray, m: np.ndarray, rows: Span) -> None:
    """Make c[i] · u[i] = u[i]ᵀm·u[i] for each of the rows, from the upper part of a symmetric m.

    This is half the work of `multiply`: the squares above the diagonal are counted twice.
    """
    _clear(c, rows)
    for top in range(0, len(m), DEPTH):
        for i in range(rows[0], rows[1]):
            for j in range(top, top + DEPTH, tile()):
                store(c, i, j, fma(2.0, load_tile(c, i, j), 0.0))
        for left in range(top, len(m), DEPTH):
            add_square(c, u, m, rows, (top, left), (top, left))


@outlined
def multiply_narrow(c: np.ndarray, u: np.ndarray, m: np.ndarray, rows: Span) -> None:
    """c[rows] = u[rows] @ m, for a narrow m."""
    _clear(c, rows)
    fours, zero = rows[1] - (rows[1] - rows[0]) % 4, np.intp(0)
    for j in range(0, m.shape[1], LANES):
        for i in range(rows[0], fours, 4):
            _four_rows(load, c, u, m, (i, j), (zero, len(m)), (zero, j))
        for i in range(fours, rows[1]):
            lanes = zeros()
            for k in range(len(m)):
                lanes = fma(item(u, i, k), load(m, k, j), lanes)
            store(c, i, j, lanes)


@outlined
def mirror(m: np.ndarray) -> None:
    """Make a wide m symmetric, from its upper part."""
    for top in range(0, len(m), DEPTH):
        for left in range(top + DEPTH, len(m), DEPTH):
            _transpose_square(m, (left, top), m, (top, left))


@outlined
def _transpose_square(target: np.ndarray, to: Corner, source: np.ndarray, at: Corner) -> None:
    for i in range(0, DEPTH, LANES):
        for j in range(0, DEPTH, LANES):
            transpose(target, to[0] + j, to[1] + i, source, at[0] + i, at[1] + j)


@kernel
def _clear(c: np.ndarray, rows: Span) -> None:
    for i in range(rows[0], rows[1]):
        for j in range(0, c.shape[1], LANES):
            store(c, i, j, zeros())
