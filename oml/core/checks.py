"""Checks of what callers of the library pass. Each error names the value that is wrong."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from oml.core.arrays import Floats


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
