"""The steps from one encoding to the next. No feature ever moves, and none is taken away."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oml.records.encoding import Encoding
from oml.records.misfit import Misfit
from oml.records.tally import LONGEST
from oml.records.values import (
    Category,
    Code,
    category_of,
    is_gap,
    is_time,
    is_unicode,
    looks_like_id,
    real_number,
)

MAX_NAME_LENGTH = 256


def with_column(
    encoding: Encoding, name: str, cells: Sequence[Any], *, chosen: bool, first: bool = False
) -> Encoding:
    """With a column that is new or was empty, as what these cells of one event suggest.

    In a model's `first` event, a gap keeps its column's place among the features. A `chosen`
    column is never left out, and has a feature from the start.
    """
    if len(name) > MAX_NAME_LENGTH:
        raise Misfit("too_large", name, f"has a feature name of over {MAX_NAME_LENGTH} characters")
    if not is_unicode(name):
        raise Misfit("malformed", "", "has a feature name that is not valid Unicode")
    if not chosen and looks_like_id(name):
        return replace(encoding, left_out=(*encoding.left_out, name))
    values = [cell for cell in cells if not is_gap(cell)]
    if not values:
        encoding = replace(encoding, empty=(*encoding.empty, name))
        may_be_numbers = first and not any(isinstance(cell, Category) for cell in cells)
        return _with_number_feature(encoding, name) if chosen or may_be_numbers else encoding
    encoding = replace(encoding, empty=_without(encoding.empty, name))
    if not chosen and all(is_time(cell, name) for cell in values):
        return replace(encoding, left_out=(*encoding.left_out, name), times=(*encoding.times, name))
    uncoded = (cell for cell in values if not isinstance(cell, Code))
    numbers = [number for cell in uncoded if (number := real_number(cell)) is not None]
    if len(numbers) < len(values):
        encoding = replace(encoding, categories={**encoding.categories, name: {}})
    if numbers:
        sampled = first and real_number(cells[0]) is not None
        return with_numbers(encoding, name, None if sampled else numbers[0])
    if chosen or name in encoding.numbers:
        return with_first_category(encoding, name, values)
    return encoding


def with_numbers(encoding: Encoding, name: str, first: float | None) -> Encoding:
    """With a feature for the column's numbers. `first` fills gaps until there is a median."""
    encoding = _in_use(_with_number_feature(encoding, name), name)
    if first is None:
        return encoding
    sample = encoding.sample_rows()
    sample[:, encoding.numbers[name]] = np.nan
    sample[0, encoding.numbers[name]] = first  # the one row that thinning always keeps
    return replace(encoding, sample=list(sample))


def with_first_category(encoding: Encoding, name: str, cells: Sequence[Any]) -> Encoding:
    """The first value gets a feature at once: the one that was kept for the column, if any."""
    texts = (category_of(cell) for cell in cells if not is_gap(cell))
    value = (next(filter(None, texts), "")[:LONGEST]).encode(errors="replace").decode() or "?"
    if name not in encoding.numbers:
        return with_category(encoding, name, value)
    numbers = dict(encoding.numbers)
    place = numbers.pop(name)
    categories = {**encoding.categories, name: {value: place}}
    renamed = _named(encoding, place, f"{name}={value}")
    return replace(renamed, numbers=numbers, categories=categories)


def with_category(encoding: Encoding, name: str, value: str) -> Encoding:
    known = {**encoding.categories.get(name, {}), value: encoding.dim}
    grown = _named(encoding, encoding.dim, f"{name}={value}")
    return replace(grown, categories={**encoding.categories, name: known})


def with_text(encoding: Encoding, name: str) -> Encoding:
    """In which the column is in use, and may hold words."""
    categories = {**encoding.categories, name: encoding.categories.get(name, {})}
    return replace(_in_use(encoding, name), categories=categories)


def _in_use(encoding: Encoding, name: str) -> Encoding:
    left_out, times = _without(encoding.left_out, name), _without(encoding.times, name)
    return replace(encoding, left_out=left_out, times=times)


def _with_number_feature(encoding: Encoding, name: str) -> Encoding:
    if name in encoding.numbers:
        return encoding
    numbers = {**encoding.numbers, name: encoding.dim}
    return replace(_named(encoding, encoding.dim, name), numbers=numbers)


def _named(encoding: Encoding, place: int, feature: str) -> Encoding:
    """With a new name for the feature at `place`, which may be one past the last."""
    before = encoding.features or ()
    features = (*before[:place], feature, *before[place + 1 :])
    return replace(encoding, dim=len(features), features=features)


def _without(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)
