"""The compiled loop: score each event, then take one Sherman–Morrison step on A and on B.

Adding c·uuᵀ to M⁻¹ is M ← M − k·vvᵀ, with v = Mu and k = c / (1 + c·uᵀv). Narrow models apply
each step at once. Wide ones form UM for a block of events in one product, correct each v for
the block's earlier steps, and apply the block as one rank-k update. Blocks are cut by the
learner's clock, and an unfinished one is part of the state, so batches leave no trace. While the
loop runs, it keeps only the upper part of a wide matrix up to date.
"""

from collections.abc import Callable
from functools import cache
from math import sqrt
from typing import Any

import numpy as np

from oml.core.native.jit import cached_jit
from oml.core.native.products import (
    DEPTH,
    add_square,
    dot,
    four_dots,
    mirror,
    multiply,
    multiply_for_forms,
    multiply_narrow,
    multiply_upper,
)
from oml.core.native.simd import (
    LANES,
    OPTIONS,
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
)
from oml.core.online import paper
from oml.core.online.auto import rule as auto
from oml.core.online.auto import scales
from oml.core.online.auto.step import Event
from oml.core.online.scalars import CHECK, MILESTONE, ROOT, SCALARS
from oml.core.online.scores import BASELINE, OWED, PREDICTED, PRIOR, REPEAT, SKIPPED, TARGET
from oml.core.online.targets import baseline, baseline_scale, target_of, track_typical, violation

PREDICT, LEARN, RELEARN = range(3)
"""Score and count only; also update; or update on events that were counted before."""
_NO_DIFFERENCE = 1e-150  # the square of a smaller ‖u‖² would underflow


@kernel
def _to_coordinates(
    rows: np.ndarray, matrices: np.ndarray, features: np.ndarray, first: int, last: int, wide: bool
) -> None:
    """Turn rows of z into u = root · (z @ basis). The basis, if any, is a fourth matrix."""
    u, spare, mixed = rows[0], rows[3], len(matrices) == 4
    if mixed and wide:
        multiply(spare, u, matrices[3], (first, last))
    elif mixed:
        multiply_narrow(spare, u, matrices[3], (first, last))
    for row in range(first, last):
        for j in range(0, u.shape[1], LANES):
            raw = load(spare, row, j) if mixed else load(u, row, j)
            store(u, row, j, fma(load(features, ROOT, j), raw, 0.0))


@kernel
def _multiply_columns(
    read: Any, rows: np.ndarray, matrices: np.ndarray, row: int, j: int, sign: float
) -> None:
    """`_multiply_both` for one vector of columns from j on, with `read` setting its width."""
    u, v, w, a, b = rows[0], rows[1], rows[2], matrices[0], matrices[1]
    au = bu = fma(0.0, read(a, 0, j), 0.0)
    if sign == 0:
        for k in range(len(a)):
            x = item(u, row, k)
            au, bu = fma(x, read(a, k, j), au), fma(x, read(b, k, j), bu)
    else:
        to_a, to_b = fma(sign, read(v, row - 1, j), 0.0), fma(sign, read(w, row - 1, j), 0.0)
        for k in range(len(a)):
            of_a = fma(item(v, row - 1, k), to_a, read(a, k, j))
            of_b = fma(item(w, row - 1, k), to_b, read(b, k, j))
            x = item(u, row, k)
            au, bu = fma(x, of_a, au), fma(x, of_b, bu)
            store(a, k, j, of_a)
            store(b, k, j, of_b)
    store(v, row, j, au)
    store(w, row, j, bu)


@kernel
def _multiply_both(rows: np.ndarray, matrices: np.ndarray, row: int, sign: float) -> None:
    """Au and Bu. If the row above left a step with this sign, the same pass applies that first."""
    tiled = rows.shape[2] - rows.shape[2] % tile()
    for j in range(0, tiled, tile()):
        _multiply_columns(load_tile, rows, matrices, row, j, sign)
    for j in range(tiled, rows.shape[2], LANES):
        _multiply_columns(load, rows, matrices, row, j, sign)


@outlined
def _catch_up(
    v: np.ndarray, signs: np.ndarray, u: np.ndarray, row: int, overlaps: np.ndarray
) -> None:
    """Correct v[row] = Mu for the steps that wait in the rows above it."""
    for first in range(0, row, 4):
        dots = four_dots(v, first, u, row)
        for step in range(4):
            overlaps[0, first + step] = signs[first + step] * dots[step]
    for j in range(0, v.shape[1] - LANES, STRIP):
        corrected = load_strip(v, row, j)
        for step in range(row):
            corrected = fma(item(overlaps, 0, step), load_strip(v, step, j), corrected)
        store(v, row, j, corrected)


@kernel
def _to_step(v: np.ndarray, row: int, c: float, form: float) -> None:
    """Scale v[row] by √|k|, so that the step is ±vvᵀ and stays exactly symmetric."""
    size = sqrt(abs(c / (1 + c * form)))
    for j in range(0, v.shape[1], LANES):
        store(v, row, j, fma(size, load(v, row, j), 0.0))


@kernel
def _apply_step(m: np.ndarray, v: np.ndarray, row: int, sign: float) -> None:
    for j in range(0, m.shape[1], LANES):
        step = fma(sign, load(v, row, j), 0.0)
        for i in range(len(m)):
            store(m, i, j, fma(item(v, row, i), step, load(m, i, j)))


@outlined
def _apply_block(m: np.ndarray, v: np.ndarray, signs: np.ndarray, columns: np.ndarray) -> None:
    """Add the block's steps to the upper part of m."""
    for top in range(0, len(m), DEPTH):
        for i in range(top, top + DEPTH):
            for step in range(len(signs)):
                columns[i, step] = signs[step] * item(v, step, i)
        for left in range(top, len(m), DEPTH):
            corner = (np.intp(0), left)
            add_square(m, columns, v, (top, top + DEPTH), corner, corner)


@kernel
def _learn_event(
    s: Any, e: Event, features: np.ndarray, rows: np.ndarray, row: int, fresh: bool
) -> float:
    """Choose the step, and leave it in v[row] for A and w[row] for B. Return its sign."""
    u, v, w = rows[0], rows[1], rows[2]
    q, c = dot(w, row, u, row), 0.0
    if e.norm < _NO_DIFFERENCE:
        pass
    elif not (0 < e.p < s.ceiling * e.norm and q > 0):
        s.due |= CHECK  # rounding has taken A out of its range
    elif s.paper:
        c = paper.step(s, violation(e.p, e.target, e.kind), e.p, q, e.norm, dot(w, row, w, row))
    else:
        c = auto.choose_step(s, e, q, features, u, row, fresh)
    _to_step(v, row, c, e.p)
    _to_step(w, row, c, q)
    return 0.0 if c == 0 else -1.0 if c > 0 else 1.0


def _run(
    z: np.ndarray,
    d: np.ndarray,
    kind: np.ndarray,
    out: np.ndarray,
    t: int,
    mode: int,
    scalars: np.ndarray,
    matrices: np.ndarray,
    features: np.ndarray,
    rows: np.ndarray,
    signs: np.ndarray,
    columns: np.ndarray,
) -> int:
    """Take events from t on, until they end or a chore is due. Return the next index.

    `out` gets the scores, and says already which events are repeats.
    """
    s = scalars[0]
    a, b, average = matrices[0], matrices[1], matrices[2]
    u, v, w, spare = rows[0], rows[1], rows[2], rows[3]
    dim, block, wide = s.dim, len(signs), len(columns) > 0
    upper_only = due = False
    while t < len(d) and not due:
        first = s.clock & (block - 1)
        last = min(block, first + len(d) - t)
        offset = t - first

        for row in range(first, last):
            for i in range(dim):
                u[row, i] = item(z, offset + row, i)
            out[BASELINE, offset + row] = dot(u, row, u, row)
        _to_coordinates(rows, matrices, features, first, last, wide)
        if wide and not s.paper:
            multiply_for_forms(spare, u, average, (first, last))
        elif not s.paper:
            multiply_narrow(spare, u, average, (first, last))
        if upper_only:
            multiply_upper(v, u, a, (first, last), columns)
            multiply_upper(w, u, b, (first, last), columns)
        elif wide and mode != PREDICT:
            multiply(v, u, a, (first, last))
            multiply(w, u, b, (first, last))
        waiting = 0.0  # the sign of a narrow model's last step, until it is applied
        for row in range(first, last):
            t, norm = offset + row, dot(u, row, u, row)
            out[TARGET, t] = target_of(s, d[t], kind[t])
            s.age = max(s.age - out[OWED, t], 0.0)
            out[PRIOR, t], skipped = norm, out[REPEAT, t] == SKIPPED
            s.events += mode != RELEARN
            if skipped:
                out[BASELINE, t] *= baseline_scale(s)
            elif mode != RELEARN:
                s.max_squared_norm = max(s.max_squared_norm, out[BASELINE, t])
                out[BASELINE, t] = baseline(s, out[BASELINE, t], out[TARGET, t], kind[t])
                track_typical(s, d[t], kind[t], norm)
                if s.unjoined:
                    scales.note_unjoined(s, features, z, t)
            if not wide:
                _multiply_both(rows, matrices, row, waiting)
                waiting = 0.0
            elif not skipped:
                _catch_up(v, signs, u, row, columns)
                _catch_up(w, signs, u, row, columns)
            p = dot(v, row, u, row)
            mean = max(p if s.paper else dot(spare, row, u, row), 0.0)
            out[PREDICTED, t] = mean * s.gain * s.unit
            if mode == PREDICT:
                continue
            if skipped:
                s.skipped += 1
                signs[row] = 0.0
                continue
            target, served = out[TARGET, t] / s.unit, s.gain * mean
            miss = violation(served, target, kind[t])
            event = Event(p, mean, served, target, miss, kind[t], norm, sqrt(s.power))
            sign = _learn_event(s, event, features, rows, row, mode == LEARN)
            if wide:
                signs[row] = sign
            else:
                waiting = sign
        if waiting != 0:
            _apply_step(a, v, last - 1, waiting)
            _apply_step(b, w, last - 1, waiting)
        t = offset + last
        if mode == PREDICT:
            continue

        s.clock += last - first
        if last < block:
            break
        if wide:
            _apply_block(a, v, signs, columns)
            _apply_block(b, w, signs, columns)
            upper_only = True
        if not s.paper:
            auto.end_block(s, matrices, features, block, wide)
        if s.clock >= s.next_check:
            s.due |= CHECK
        if s.events >= s.next_milestone:
            s.due |= MILESTONE
        due = s.due != 0
    if upper_only:
        mirror(a)
        mirror(b)
        mirror(average)
    return -t if due else t


@cache
def compiled_loop() -> Callable[..., int]:
    """The loop, loaded from Numba's cache or compiled. A negative result means a chore is due."""
    from numba import from_dtype, types

    def array(ndim: int, item: Any = types.float64, readonly: bool = False) -> Any:
        return types.Array(item, ndim, "C", readonly=readonly)

    events = (array(2, readonly=True), array(1, readonly=True), array(1, types.int8, True))
    state = (array(1, from_dtype(SCALARS)), array(3), array(2), array(3), array(1), array(2))
    signature = types.intp(*events, array(2), types.intp, types.intp, *state)
    return cached_jit(signature, **OPTIONS)(_run).made
