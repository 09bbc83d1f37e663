"""The SIMD vector that the kernels compute with.

Numba's own vectoriser does little for loops of 8 or 32 steps, and BLAS sums in an order that
depends on the number of rows. With explicit vectors the order of every sum is fixed, so results
do not depend on how a stream is cut into batches. LLVM maps the vectors to the machine's registers.
"""

from importlib import import_module
from typing import Any

import numpy as np

from oml.core.native.jit import OPTIONS, Deferred, allocating, kernel, outlined

__all__ = ["OPTIONS", "kernel", "outlined"]

LANES = 8
"""Every row is padded with zeros to a multiple of this."""
STRIP = 32
"""One sum of this width has enough registers under way to hide the latency of each step."""


@allocating
def aligned_zeros(*shape: int) -> np.ndarray:
    """A float64 array that starts on a cache line, so that no vector straddles two."""
    size = np.array(shape).prod()
    memory = np.zeros(size + LANES)
    start = -np.intp(memory.ctypes.data) // 8 % LANES
    return memory[start : start + size].reshape(shape)


def _intrinsic(name: str) -> Any:
    return Deferred(lambda: getattr(import_module("oml.core.native.intrinsics"), name))


load = _intrinsic("load")
"""load(array, i, j) is array[i, j : j + LANES], as float64. Nothing checks the bounds."""
tile = _intrinsic("tile")
"""tile() is a width of which four vectors fit in the registers. It never changes a result."""
load_tile = _intrinsic("load_tile")
"""load_tile(array, i, j) is array[i, j : j + tile()]."""
load_strip = _intrinsic("load_strip")
"""load_strip(array, i, j) is array[i, j : j + STRIP]."""
zeros = _intrinsic("zeros")
"""zeros() is LANES zeros."""
item = _intrinsic("item")
"""item(array, i, j) is array[i, j], without the test for a negative index."""
store = _intrinsic("store")
"""store(array, i, j, vector) sets array[i, j : j + width]."""
fma = _intrinsic("fma")
"""fma(a, b, c) is a·b + c in each lane, where a and c are vectors or floats."""
total = _intrinsic("total")
"""total(vector) is the sum of the lanes, by halving."""
transpose = _intrinsic("transpose")
"""transpose(target, i, j, source, k, m) transposes a square of LANES from (k, m) to (i, j)."""
