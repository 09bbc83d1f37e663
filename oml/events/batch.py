"""From typed events to arrays that a model can learn, leaving out each event that it cannot."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from oml.core.kinds import DISSIMILAR, EXACT, SIMILAR
from oml.core.limits import MAX_DIM, MAX_TARGET, MAX_VALUE
from oml.events.decode import Event, Vector
from oml.events.faults import Fault

MAX_NAME_LENGTH = 256
_RAW = np.dtype("<f4")


@dataclass(frozen=True, slots=True)
class Schema:
    """What a model's points look like."""

    dim: int
    features: tuple[str, ...] | None = None
    takes_arrays: bool = True
    """False where the order of the names is an accident of the first event."""


class Batch(NamedTuple):
    x: np.ndarray
    z: np.ndarray
    d: np.ndarray
    kind: np.ndarray


def schema_of(event: Event, dim: int | None = None) -> Schema | Fault:
    """The schema that this event would give a new model, whose `dim` the settings may fix."""
    width = _width(event.x)
    if width > MAX_DIM:
        return Fault("too_wide", f"x has {width} features; the limit is {MAX_DIM}")
    if not width or dim not in (None, width):
        return Fault("wrong_length", f"x has {width} features, not {dim or 'at least 1'}")
    if not isinstance(event.x, dict):
        return Schema(width)
    for name in event.x:
        if len(name) > MAX_NAME_LENGTH or len(name.encode(errors="ignore").decode()) < len(name):
            return Fault("too_large", f"feature names are at most {MAX_NAME_LENGTH} characters")
    return Schema(width, tuple(event.x), takes_arrays=False)


def assemble(
    events: Sequence[Event], schema: Schema, plain_distances: bool = False
) -> tuple[Batch, dict[int, Fault]]:
    """The valid events in order, and by index what is wrong with each of the others."""
    faults: dict[int, Fault] = {}
    x = _points([event.x for event in events], "x", schema, faults)
    y = _points([event.y for event in events], "y", schema, faults)
    d, kind = _targets(events, faults)
    most = math.sqrt(MAX_TARGET) if plain_distances else MAX_TARGET
    # Written so that NaN fails.
    valid = (np.abs(x) <= MAX_VALUE).all(axis=1) & (np.abs(y) <= MAX_VALUE).all(axis=1)
    valid &= (d >= 0) & (d <= most)
    if faults or not valid.all():
        for index in np.flatnonzero(~valid).tolist():
            faults.setdefault(index, _range_fault(x[index], y[index], d[index], most))
        valid[list(faults)] = False
        x, y, d, kind = x[valid], y[valid], d[valid], kind[valid]
    return Batch(x, x - y, d * d if plain_distances else d, kind), faults


def _points(vectors: list[Any], name: str, schema: Schema, faults: dict[int, Fault]) -> np.ndarray:
    """One row for each vector; zeros for those that do not fit."""
    if (rows := _uniform_points(vectors, schema)) is not None:
        return rows
    rows = np.zeros((len(vectors), schema.dim))
    for index, vector in enumerate(vectors):
        if fault := _shape_fault(vector, name, schema):
            faults.setdefault(index, fault)
        else:
            rows[index] = _uniform_points([vector], schema)
    return rows


def _uniform_points(vectors: list[Any], schema: Schema) -> np.ndarray | None:
    """Convert at C speed, if all vectors have one form and fit the schema."""
    forms, lengths = set(map(type, vectors)), set(map(len, vectors))
    dim = schema.dim
    if forms == {bytes} and lengths == {dim * _RAW.itemsize} and schema.takes_arrays:
        with np.errstate(invalid="ignore"):  # a signalling NaN is rejected like any other
            return np.frombuffer(b"".join(vectors), _RAW).astype(np.float64).reshape(-1, dim)
    if forms == {dict} and lengths == {dim} and schema.features:
        try:
            return np.array(list(map(itemgetter(*schema.features), vectors))).reshape(-1, dim)
        except KeyError:
            return None
    if forms == {list} and lengths == {dim} and schema.takes_arrays:
        return np.array(vectors)
    return None


def _width(vector: Vector) -> int:
    return len(vector) // _RAW.itemsize if isinstance(vector, bytes) else len(vector)


def _shape_fault(vector: Vector, name: str, schema: Schema) -> Fault | None:
    if isinstance(vector, dict):
        if schema.features is None:
            return Fault("wrong_type", f"{name} has named features, but this model takes arrays")
        if unknown := vector.keys() - schema.features:
            return Fault("unknown_feature", f"{name} has the unknown feature {min(unknown)!r:.80}")
        if len(vector) < schema.dim:
            absent = next(feature for feature in schema.features if feature not in vector)
            return Fault("missing_feature", f"{name} lacks the feature {absent!r:.80}")
    elif not schema.takes_arrays:
        return Fault(
            "wrong_type",
            f"{name} is an array, but this model's features have names; --features gives an order",
        )
    elif isinstance(vector, bytes) and len(vector) % _RAW.itemsize:
        return Fault("wrong_length", f"{name} has {len(vector)} bytes, which is not float32")
    elif _width(vector) != schema.dim:
        return Fault("wrong_length", f"{name} has {_width(vector)} features, not {schema.dim}")
    return None


def _targets(events: Sequence[Event], faults: dict[int, Fault]) -> tuple[np.ndarray, np.ndarray]:
    targets = [event.d if event.d_t is None else None for event in events]
    kind = np.full(len(events), EXACT, np.int8)
    if None in targets:
        for index, event in enumerate(events):
            if event.d_t is not None:
                targets[index] = event.d_t
                if event.d not in (None, event.d_t):
                    faults.setdefault(index, Fault("conflicting_target", "d and d_t differ"))
            elif event.d is None:
                targets[index] = 0.0
                kind[index] = SIMILAR if event.similar else DISSIMILAR
                if event.similar is None:
                    faults.setdefault(index, Fault("no_target", "needs d, d_t or similar"))
    return np.array(targets, np.float64), kind


def _range_fault(x: np.ndarray, y: np.ndarray, d: float, most: float) -> Fault:
    for name, values in (("x", x), ("y", y), ("d", d)):
        if not np.isfinite(values).all():
            return Fault("not_finite", f"{name} holds NaN or infinity")
    if d < 0:
        return Fault("negative_target", f"d is {d:g}")
    if d > most:
        return Fault("out_of_range", f"d is {d:g}; the limit is {most:g}")
    largest = max(np.abs(x).max(), np.abs(y).max())
    return Fault("out_of_range", f"a feature has size {largest:g}; the limit is {MAX_VALUE:g}")
