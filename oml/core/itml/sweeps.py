"""The compiled loops of Algorithm 1: Bregman projections onto one pair at a time.

Everything here is in the prior's coordinates, with each pair divided by the root of its bound,
so that A₀ = I and ξ₀ = 1. The loops keep a factor W of A = WᵀW rather than A itself: A then
cannot turn indefinite, and rounding costs half as many digits.

`dual` holds δλ, the signed multipliers, and `inverse_slack` holds 1/ξ. Throughout,
A⁻¹ = I + Σ δλ·zzᵀ and 1/ξ = 1 − δλ/γ.
"""

import numpy as np
from numpy.typing import NDArray

from oml.core.arrays import Floats
from oml.core.native.jit import cached_jit
from oml.core.native.products import add_product, set_product
from oml.core.native.simd import LANES, aligned_zeros, fma, item, load, store, total, zeros

# One step shrinks a squared distance by this factor at most. Beyond it the update of W would
# cancel to nothing; the next sweep takes the rest of the step.
_LARGEST_SHRINK = 1e8
# A block ends early where its steps have cancelled all but this share of the next p.
_LEAST_SURVIVING = 1e-4

_compiled = cached_jit(error_model="numpy", fastmath={"reassoc", "contract"})


@cached_jit(error_model="numpy")
def _step(
    p: float, i: int, kind: NDArray[np.int8], dual: Floats, inverse_slack: Floats, gamma: float
) -> tuple[float, float]:
    """Steps 3.3 to 3.7 for constraint i, whose squared distance is now p.

    The projection adds c·zzᵀ to A⁻¹, where c = −δα = γ/(γ+1) · (1/ξ − 1/p). Returns the s for
    which W ← (I + s·vvᵀ)W with v = Wz does so, and the relative gap between p and ξ that it closes.
    """
    if not 1e-290 < p < 1e290:
        return 0.0, 0.0
    share = 1.0 / (1.0 + 1.0 / gamma)
    c = share * (inverse_slack[i] - 1.0 / p)
    shrink = 1.0 / (1.0 + gamma) + share * p * inverse_slack[i]  # 1 + cp, free of cancellation
    if kind[i] * (dual[i] + c) < 0.0:  # λ stops at zero
        c = -dual[i]
        if c == 0.0:
            return 0.0, 0.0
        shrink = max(1.0 + c * p, min(shrink, 1.0))
        after = 1.0
    else:
        after = shrink / p
    if shrink > _LARGEST_SHRINK:
        shrink = _LARGEST_SHRINK
        c = (shrink - 1.0) / p
        after = max(after, inverse_slack[i] - c / gamma)
    dual[i] += c
    inverse_slack[i] = after
    root = np.sqrt(shrink)
    return -c / (root * (1.0 + root)), abs(c) * p / share


@cached_jit()
def shuffle(order: NDArray[np.int64], seed: int) -> None:
    """Fisher–Yates on Knuth's 64-bit linear congruential generator: the same on every machine."""
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for i in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = ((state >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        order[i], order[j] = order[j], order[i]


@_compiled
def sweep(
    factor: Floats,
    z: Floats,
    order: NDArray[np.int64],
    kind: NDArray[np.int8],
    dual: Floats,
    inverse_slack: Floats,
    gamma: float,
) -> float:
    """Project onto the constraints in `order`, in place. Returns the largest gap that it met.

    With V = ZWᵀ for a block of constraints, its steps multiply W by Π(I + s·vvᵀ) = I + VᵀMV, and
    the small matrix M follows from VVᵀ alone.
    """
    n = len(factor)
    size, width = (8 if n < 192 else 32), -(-n // LANES) * LANES
    w = aligned_zeros(-(-n // 4) * 4, width)
    w[:n, :n] = factor
    columns, v = aligned_zeros(n, size), aligned_zeros(len(w), size)
    moved, spare = aligned_zeros(size, width), aligned_zeros(size, width)
    gram, m, work = aligned_zeros(size, size), aligned_zeros(size, size), aligned_zeros(2, size)
    start, largest = 0, 0.0
    while start < len(order):
        block = order[start : start + size]
        for j in range(len(block)):
            for b in range(n):
                columns[b, j] = item(z, block[j], b)
        set_product(v, w, columns, n)  # Vᵀ
        set_product(gram, v.T, v, n)
        done, gap = _steps_of_block(gram, m, work, block, kind, dual, inverse_slack, gamma)
        start += done
        if gap > 0.0:
            largest = max(largest, gap)
            set_product(spare, v.T, w, n)
            set_product(moved, m, spare, size)
            add_product(w, v, moved, size)
    factor[:] = w[:n, :n]
    return largest


@_compiled
def _steps_of_block(
    gram: Floats,
    m: Floats,
    work: Floats,
    block: NDArray[np.int64],
    kind: NDArray[np.int8],
    dual: Floats,
    inverse_slack: Floats,
    gamma: float,
) -> tuple[int, float]:
    """Build M from G = VVᵀ. Returns how many constraints it dealt with, and the largest gap.

    By the time of step j, row j of V has become Vᵀt with t = eⱼ + MGeⱼ. So p = tᵀGt, and the step
    adds s·t(t + MᵀGt)ᵀ to M, within its first j + 1 rows and columns.
    """
    t, gt = 0, 1  # the rows of `work`
    m[:] = work[:] = 0.0
    largest = 0.0
    for j in range(len(block)):
        for a in range(j):
            lanes = zeros()
            for b in range(0, j, LANES):
                lanes = fma(load(m, a, b), load(gram, j, b), lanes)
            work[t, a] = total(lanes)
        work[t, j] = 1.0
        for b in range(0, j + 1, LANES):
            lanes = zeros()
            for a in range(j + 1):
                lanes = fma(item(work, t, a), load(gram, a, b), lanes)
            store(work, gt, b, lanes)
        p = terms = 0.0
        for a in range(j + 1):
            weight = item(work, t, a)
            p += item(work, gt, a) * weight
            terms += item(gram, a, a) * weight * weight
        if j > 0 and not p >= _LEAST_SURVIVING * terms:
            return j, largest
        s, gap = _step(p, block[j], kind, dual, inverse_slack, gamma)
        if s == 0.0:
            continue
        largest = max(largest, gap)
        for b in range(0, j + 1, LANES):
            lanes = load(work, t, b)
            for a in range(j):
                lanes = fma(item(work, gt, a), load(m, a, b), lanes)
            for a in range(j + 1):
                store(m, a, b, fma(s * item(work, t, a), lanes, load(m, a, b)))
    return len(block), largest
