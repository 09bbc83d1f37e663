"""Σ ffᵀ, where f holds each product wᵢwⱼ of a row, and its d. BLAS takes twice as long."""

import numpy as np

from oml.core.native.jit import cached_jit
from oml.core.native.simd import (
    LANES,
    OPTIONS,
    aligned_zeros,
    fma,
    item,
    kernel,
    load,
    store,
    total,
    zeros,
)

_EVENTS = 128  # at a time, one to a column, so that their products stay in the cache
_WIDTH = _EVENTS + LANES  # keeps the rows from falling into the same few cache sets


def quartic_sums(w: np.ndarray, d: np.ndarray) -> np.ndarray:
    """The products are in the order of `numpy.triu_indices`, and d is last."""
    dim = w.shape[1]
    size = dim * (dim + 1) // 2 + 1
    padded = -(-size // 4) * 4
    sums, rows = np.zeros((padded, padded)), aligned_zeros(dim + padded, _WIDTH)
    _add(np.ascontiguousarray(w), np.array(d), sums, rows[:dim], rows[dim:])
    return sums[:size, :size]


@cached_jit(**OPTIONS)
def _add(
    w: np.ndarray, d: np.ndarray, sums: np.ndarray, columns: np.ndarray, f: np.ndarray
) -> None:
    dim = w.shape[1]
    for start in range(0, len(d), _EVENTS):
        for t in range(_EVENTS):
            there = start + t < len(d)
            f[dim * (dim + 1) // 2, t] = d[start + t] if there else 0.0
            for i in range(dim):
                columns[i, t] = item(w, start + t, i) if there else 0.0
        row = 0
        for i in range(dim):
            for j in range(i, dim):
                for t in range(0, _EVENTS, LANES):
                    store(f, row, t, fma(load(columns, i, t), load(columns, j, t), 0.0))
                row += 1
        for top in range(0, len(f), 4):
            for left in range(top, len(f), 2):
                _add_tile(sums, f, top, left)
    for i in range(len(f)):
        for j in range(i):
            sums[i, j] = sums[j, i]


@kernel
def _add_tile(sums: np.ndarray, f: np.ndarray, i: int, j: int) -> None:
    """Add the inner products of four rows of f, from i on, with two, from j on."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros()
    for t in range(0, _EVENTS, LANES):
        r0, r1, r2, r3 = load(f, i, t), load(f, i + 1, t), load(f, i + 2, t), load(f, i + 3, t)
        x, y = load(f, j, t), load(f, j + 1, t)
        a0, a1, a2, a3 = fma(r0, x, a0), fma(r1, x, a1), fma(r2, x, a2), fma(r3, x, a3)
        b0, b1, b2, b3 = fma(r0, y, b0), fma(r1, y, b1), fma(r2, y, b2), fma(r3, y, b3)
    for row, (a, b) in enumerate(((a0, b0), (a1, b1), (a2, b2), (a3, b3))):
        sums[i + row, j] += total(a)
        sums[i + row, j + 1] += total(b)
