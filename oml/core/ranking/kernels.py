"""The loops over every feature of every result. Each row's outcome depends on that row alone."""

import numpy as np

from oml.core.native.jit import cached_jit

_compiled = cached_jit(error_model="numpy", _nrt=False, fastmath={"reassoc", "contract"})
_exact = cached_jit(error_model="numpy", _nrt=False)


@_exact
def print_sums(points: np.ndarray, multipliers: np.ndarray, sums: np.ndarray) -> None:
    """The sums of `oml.core.prints.vector_prints`."""
    for row in range(len(points)):
        total = np.uint64(0)
        for i in range(points.shape[1]):
            bits = np.float32(np.float32(points[row, i]) + np.float32(0)).view(np.uint32)
            total += np.uint64(bits) * np.uint64(multipliers[i])
        sums[row] = total


@_exact
def place(
    points: np.ndarray,
    normalises: bool,
    mean: np.ndarray,
    scale: np.ndarray,
    furthest: float,
    out: np.ndarray,
) -> None:
    """out = (x − mean)·scale within ±furthest, for x at length one if it `normalises`.

    The order of the sums is fixed, so that float32 and float64 points give the same bits.
    """
    dim = points.shape[1]
    for row in range(len(points)):
        x, factor = points[row], 1.0
        if normalises:
            a = b = c = d = 0.0
            for i in range(dim // 4):
                a += np.float64(x[4 * i]) ** 2
                b += np.float64(x[4 * i + 1]) ** 2
                c += np.float64(x[4 * i + 2]) ** 2
                d += np.float64(x[4 * i + 3]) ** 2
            for i in range(dim // 4 * 4, dim):
                a += np.float64(x[i]) ** 2
            factor = 1 / (np.sqrt(a + b + c + d) + 1e-300)
        for i in range(dim):
            u = (x[i] * factor - mean[i]) * scale[i]
            u = u if u < furthest else furthest
            out[row, i] = u if u > -furthest else -furthest


@_compiled
def _dots(
    a: np.ndarray, of_a: np.ndarray, b: np.ndarray, of_b: np.ndarray, out: np.ndarray
) -> None:
    for j in range(len(out)):
        x, y, total = a[of_a[j]], b[of_b[j]], np.float32(0)
        for i in range(len(x)):
            total += x[i] * y[i]
        out[j] = total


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
