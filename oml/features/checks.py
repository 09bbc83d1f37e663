"""Whether points and targets fit a model and its limits: one at a time, or many at once."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from oml.core.kinds import EXACT
from oml.core.limits import MAX_TARGET, MAX_VALUE
from oml.core.native.jit import cached_jit
from oml.events.event import Event, Rows
from oml.events.faults import Fault
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit


def row_of(point: Any, encoding: Encoding, takes_arrays: bool) -> np.ndarray:
    """A point's features, with NaN for each missing number of a record."""
    if isinstance(point, dict):
        raise Misfit("wrong_type", "", "has named features, but this model takes arrays")
    if not takes_arrays:
        text = "is an array, but this model's features have names; --features gives an order"
        raise Misfit("wrong_type", "", text)
    if len(point) != encoding.dim:
        raise Misfit("wrong_length", "", f"has {len(point)} features, not {encoding.dim}")
    with np.errstate(invalid="ignore"):
        row = np.asarray(point, np.float64)
    if not np.abs(row).max() <= MAX_VALUE:  # written so that NaN fails
        at = int(np.argmin(np.abs(row) <= MAX_VALUE))
        feature = repr(encoding.features[at]) if encoding.features else at
        if not math.isfinite(row[at]):
            raise Misfit("not_finite", "", f"holds NaN or infinity in feature {feature}")
        text = f"has {row[at]:g} in feature {feature}; the limit is ±{MAX_VALUE:g}"
        raise Misfit("out_of_range", "", text)
    return row


def value_fault(event: Event, plain_distances: bool) -> Fault | None:
    value, is_d = event.value, event.kind == EXACT
    name, most = ("d", _most_d(plain_distances)) if is_d else ("score", MAX_TARGET)
    if not math.isfinite(value):
        return Fault("not_finite", f"{name} holds NaN or infinity")
    if is_d and value < 0:
        return Fault("negative_target", f"d is {value:g}; if higher means closer, call it score")
    if abs(value) > most:
        return Fault("out_of_range", f"{name} is {value:g}; the limit is {most:g}")
    return None


def rows_out_of_range(rows: Rows, plain_distances: bool) -> np.ndarray | None:
    """Which events have a number that the two checks above refuse; None if none has."""
    wrong, most = np.empty(len(rows.kind), np.bool_), _most_d(plain_distances)
    return wrong if compiled()(rows.x, rows.others, rows.kind, rows.value, most, wrong) else None


def _most_d(plain_distances: bool) -> float:
    return math.sqrt(MAX_TARGET) if plain_distances else MAX_TARGET


def _mark(
    x: np.ndarray,
    others: np.ndarray,
    kind: np.ndarray,
    value: np.ndarray,
    most_d: float,
    wrong: np.ndarray,
) -> bool:
    for t in range(len(x)):
        good = 0 <= value[t] <= most_d if kind[t] == EXACT else abs(value[t]) <= MAX_TARGET
        for i in range(x.shape[1]):
            good &= abs(x[t, i]) <= MAX_VALUE
        for j in range(others.shape[1]):
            for i in range(x.shape[1]):
                good &= abs(others[t, j, i]) <= MAX_VALUE
        wrong[t] = not good
    return bool(wrong.any())


@cache
def compiled() -> Callable[..., bool]:
    """One version for arrays of any layout, so that nothing is compiled in mid-stream."""

    def given(ndim: int, item: Any = types.float64) -> Any:
        return types.Array(item, ndim, "A", readonly=True)

    arrays = given(2), given(3), given(1, types.int8), given(1)
    return cached_jit(types.bool_(*arrays, types.float64, types.bool_[::1]))(_mark)
