"""Between the three forms of events: one by one, as rows of one shape, and as feedback."""

import struct
from collections.abc import Sequence
from itertools import starmap
from operator import itemgetter
from typing import Any

import numpy as np

from oml.core.feedback import Feedback, label_code
from oml.core.kinds import CLICKS, EXACT, TRIPLET
from oml.events.event import Event, Rows
from oml.events.faults import Fault


def name_of(event: Event, point: int) -> str:
    """What the user calls an event's point, counting x as 0."""
    if not point:
        return "x"
    if event.kind == CLICKS:
        return f"shown[{point - 1}]"
    return ("near", "far")[point - 1] if event.kind == TRIPLET else "y"


def rows_of(events: Sequence[Any]) -> Rows | None:
    """At C speed, if all are events of one shape whose points are numbers in one form."""
    if Fault in set(map(type, events)):
        return None
    kind = np.array([event.kind for event in events], np.int8)
    if (kind == CLICKS).any() or len({len(event.others) for event in events}) != 1:
        return None
    points = [event.x for event in events] + [each for event in events for each in event.others]
    if len(set(map(type, points))) != 1 or len(set(map(len, points))) != 1 or not len(points[0]):
        return None
    dim, names = len(points[0]), tuple(points[0]) if isinstance(points[0], dict) else None
    try:
        numbers = _numbers(points, names)
    except (KeyError, struct.error):
        return None
    x, others = numbers[: len(events)], numbers[len(events) :]
    shape = len(events), len(events[0].others), dim
    return Rows(x, others.reshape(shape), kind, _values(events), names)


def _numbers(points: list[Any], names: tuple[str, ...] | None) -> np.ndarray:
    if isinstance(points[0], np.ndarray):
        with np.errstate(invalid="ignore"):  # a signalling NaN is rejected like any other
            return np.array(points, np.float64)
    pack = struct.Struct(f"{len(points[0])}d").pack  # unlike NumPy, it refuses text and None
    values = map(itemgetter(*names), points) if names else points
    packed = map(pack, values) if names and len(names) == 1 else starmap(pack, values)
    return np.frombuffer(bytearray().join(packed)).reshape(len(points), -1)


def feedback_of_rows(rows: Rows, plain_distances: bool) -> Feedback:
    count, each, dim = rows.others.shape
    others = rows.others.reshape(count * each, dim)
    value = _squared(rows.kind, rows.value) if plain_distances else rows.value
    if each == 1:
        return Feedback(rows.x, others, rows.kind, value)
    chosen = np.tile(np.arange(each) == 0, count)
    return Feedback(rows.x, others, rows.kind, value, np.arange(count + 1) * each, chosen)


def feedback_of(taken: Sequence[tuple[Event, np.ndarray]], plain_distances: bool) -> Feedback:
    """From events, each with a row for each of its points."""
    events = [event for event, _ in taken]
    x = np.array([rows[0] for _, rows in taken])
    others = np.concatenate([rows[1:] for _, rows in taken])
    kind, value = np.array([event.kind for event in events], np.int8), _values(events)
    value = _squared(kind, value) if plain_distances else value
    if all(len(event.others) == 1 and event.kind != CLICKS for event in events):
        return Feedback(x, others, kind, value)
    starts = np.cumsum([0, *(len(event.others) for event in events)])
    chosen = np.zeros(len(others), bool)
    chosen[[at + place for at, e in zip(starts, events, strict=False) for place in e.chosen]] = True
    return Feedback(x, others, kind, value, starts, chosen)


def _values(events: Sequence[Event]) -> np.ndarray:
    return np.array([e.value if e.label is None else label_code(e.label) for e in events], float)


def _squared(kind: np.ndarray, value: np.ndarray) -> np.ndarray:
    return np.where(kind == EXACT, value * value, value)
