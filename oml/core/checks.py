"""Checks of what callers of the library pass. Each error names the value that is wrong."""

import math
from collections.abc import Callable, Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np

from oml.core.arrays import Floats
from oml.core.kinds import DISSIMILAR, EXACT, SCORE, SIMILAR
from oml.core.limits import MAX_TARGET
from oml.core.metric import as_numbers


def number(value: Any, what: str, least: float, most: float) -> float:
    """`value` as a float. Text is refused, even if it spells a number."""
    try:
        result = math.nan if isinstance(value, str | bytes | complex) else float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not least <= result <= most:
        raise ValueError(f"{what} is {value!r}; it must be a number from {least:g} to {most:g}.")
    return result


def within(values: Floats, what: Callable[..., str], least: float, most: float) -> Floats:
    """`values`, if all are in range: ±most, or from 0. `what` names one from its indices."""
    if least and values.flags.c_contiguous and np.vdot(values, values) < most**2:
        return values  # one pass where the extremes would take two
    if values.size and not (values.min() >= least and values.max() <= most):  # NaN fails too
        at = tuple(np.argwhere(~((values >= least) & (values <= most)))[0])
        limits = f"within ±{most:g}" if least else f"from 0 to {most:g}"
        raise ValueError(f"{what(*at)} is {values[at]}; it must be a finite number {limits}")
    return values


def positive_integer(value: Any, name: str) -> Any:
    """`value`, if it is a whole number above zero."""
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a positive integer, not {value!r}.")
    return value


def targets(d: Any, similar: Any, score: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, Floats]:
    """The kinds and values of pairs, as flat arrays."""
    given = {"d": d, "similar": similar, "score": score}
    names = [name for name, values in given.items() if values is not None]
    if len(names) != 1:
        raise ValueError(
            "give either d, the target squared distance, or similar, or score"
            + f", but not both {' and '.join(names[:2])}" * bool(names)
        )
    values = as_numbers(given[name := names[0]], name)
    if values.shape != shape:
        raise ValueError(f"{name} must have one value a pair: shape {shape}, not {values.shape}")
    values = values.flatten()
    if name == "similar":
        if not ((values == 1) | (values == 0) | (values == -1)).all():
            raise ValueError("similar must be true or 1 for similar, and false, 0 or -1 otherwise")
        return np.where(values == 1, SIMILAR, DISSIMILAR).astype(np.int8), np.zeros(len(values))
    if name == "d" and np.asarray(d).dtype == bool:
        raise ValueError("d is a squared distance; pass true and false as similar=")
    if name == "d" and len(values) and values.min() < 0:
        raise ValueError(
            f"d of pair {values.argmin()} is {values.min()}; it must be a finite number from 0 to "
            f"{MAX_TARGET:g}. If higher means closer, pass it as score"
        )
    kind, least = (EXACT, 0) if name == "d" else (SCORE, -MAX_TARGET)
    within(values, f"{name} of pair {{}}".format, least, MAX_TARGET)
    return np.full(len(values), kind, np.int8), values


def clicks(clicked: Any, count: int) -> np.ndarray:
    """Which of `count` results were clicked, from their places."""
    places = np.asarray(clicked).reshape(-1)
    if not count:
        raise ValueError("shown is empty; a page needs at least one result")
    if len(places) and not (
        places.dtype.kind in "iu" and 0 <= places.min() <= places.max() < count
    ):
        raise ValueError(
            f"clicked must list places in shown, from 0 to {count - 1}, not {clicked!r:.80}; "
            "for a mask, pass np.flatnonzero(mask)"
        )
    mask = np.zeros(count, bool)
    mask[places.astype(int)] = True
    return mask


def ids(values: Any, count: int | None, of: str) -> list[Any]:
    """Text or whole numbers: `count` of them, if that is given."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise ValueError(f"ids must be a list, not {values!r:.80}")
    listed = plain_list(values)
    if count not in (None, len(listed)):
        raise ValueError(f"ids has {len(listed)} entries, but {of} has {count} rows")
    if not set(map(type, listed)) <= {str, int}:
        for at, value in enumerate(listed):
            if value is None or not isinstance(value, Hashable) or str(value == value) != "True":
                raise ValueError(f"ids[{at}] is {value!r:.80}; an id is text or a whole number")
    return listed


def teams(values: Iterable[str], count: int) -> np.ndarray:
    """1 for each result that the learned order picked, and −1 for the base's."""
    signs = [{"learned": 1, "base": -1}.get(str(team), 0) for team in plain_list(values)]
    if len(signs) != count or 0 in signs:
        raise ValueError(f"teams must hold 'learned' or 'base' for each of the {count} results")
    return np.array(signs, np.int8)


def plain_list(values: Any) -> list[Any]:
    """The entries of a list, an array, or a column of pandas, Polars or Arrow."""
    for method in ("tolist", "to_pylist"):
        if hasattr(values, method):
            return getattr(values, method)()
    return list(values)


def label(value: Any, what: str) -> Hashable:
    """`value`, if it can name a class. None, NaN and pandas' NA mark a missing label."""
    if value is None or not isinstance(value, Hashable) or str(value == value) != "True":
        raise ValueError(f"{what} is {value!r}; it must be a class, such as a str or an int.")
    return value


def labels(values: Iterable[Any], count: int) -> list[Hashable]:
    """A label for each of `count` points."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    listed = plain_list(values) if is_list else None
    if listed is None or len(listed) != count:
        raise ValueError(f"labels must hold one label for each of the {count} points")
    return [label(value, f"The label of point {at}") for at, value in enumerate(listed)]
