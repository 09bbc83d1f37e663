"""How one version of a model turns a record into numbers. Using one needs NumPy only."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from oml.core.limits import MAX_VALUE
from oml.events.names import plain_name

_BLANKS = frozenset(["", "na", "n/a", "nan", "null", "?"])
_ALLOW = " --allow-feature-changes lets features join and lapse."
_LEAVE = " If it holds codes, leave it out with --field, or for a file with --ignore-columns."


class Category(str):
    """Text that is known to be a category, even if it spells a number."""


class Misfit(ValueError):
    """A record does not fit. The message reads on from the record's name."""

    def __init__(self, reason: str, column: str, text: str) -> None:
        super().__init__(text)
        self.reason, self.column = reason, column

    def detail(self, point: str) -> str:
        """For an event's reject."""
        if self.reason in ("unknown_feature", "missing_feature"):
            return f"{point} {self}.{_ALLOW}"
        if self.reason == "wrong_type" and self.column:
            return f"{point} {self}.{_LEAVE}"
        return f"{point} {self}"


@dataclass(frozen=True, eq=False)
class Encoding:
    """A number or a true/false is one feature, and each known category another, worth 0 or 1.

    A missing number counts as its column's median. A missing or unseen category is 0 in all of
    its column's features, and so equally far from each known one.
    """

    dim: int
    features: tuple[str, ...] | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)
    """The feature of each column of numbers."""
    categories: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each column of text, the feature of each known category."""
    left_out: tuple[str, ...] = ()
    """Columns that look like ids or free text."""
    empty: tuple[str, ...] = ()
    """Columns that have had no value yet."""
    may_lapse: bool = False
    """Whether a record may lack a column, which then counts as missing."""
    sample: Sequence[np.ndarray] = field(default=(), repr=False)
    """Rows to take the medians from, with NaN for what they lacked. Older ones may be shorter."""

    @classmethod
    def plain(cls, dim: int, names: Sequence[str] | None = None) -> Self:
        """Numbers alone, with or without names."""
        if names is None:
            return cls(dim)
        return cls(dim, tuple(names), {name: place for place, name in enumerate(names)})

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are the user's columns, as they are."""
        return self.features is None or (
            len(self.numbers) == self.dim and not (self.categories or self.left_out or self.empty)
        )

    @cached_property
    def columns_of_features(self) -> tuple[str, ...] | None:
        """The user's column behind each feature."""
        owners = {place: name for name, place in self.numbers.items()}
        owners |= {at: name for name, known in self.categories.items() for at in known.values()}
        return self.features and tuple(owners[place] for place in range(self.dim))

    @cached_property
    def columns(self) -> tuple[str, ...] | None:
        """The columns that are used."""
        named = dict.fromkeys([*(self.columns_of_features or ()), *self.categories])
        return self.features and tuple(name for name in named if name not in self.left_out)

    @cached_property
    def known(self) -> frozenset[str]:
        """Every column that a record may have."""
        return frozenset([*self.numbers, *self.categories, *self.left_out, *self.empty])

    @cached_property
    def fill(self) -> np.ndarray:
        """What stands for each feature where it is missing."""
        ordered = np.sort(self.sample_rows(), axis=0)  # NaN sorts last
        middle = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0) // 2
        return np.nan_to_num(ordered[middle, np.arange(self.dim)])

    def sample_rows(self) -> np.ndarray:
        rows = np.full((max(len(self.sample), 1), self.dim), np.nan)
        for row, values in zip(rows, self.sample, strict=False):
            row[: len(values)] = values
        return rows

    def row(self, record: Mapping[str, Any], strict: bool = True) -> np.ndarray:
        """A query's features. Unless `strict`, columns that the model lacks are ignored.

        Names may be spelled as in the table that the model learned from: `Body Mass` is body_mass.
        """
        if not record.keys() <= self.known:
            spelled = {self._spellings.get(plain_name(str(name)), name): name for name in record}
            exact = {name: value for name, value in record.items() if name in self.known}
            record = {name: record[given] for name, given in spelled.items()} | exact
        return self.filled(self.with_gaps(record, strict))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {plain_name(name): name for name in sorted(self.known)}

    def filled(self, rows: np.ndarray) -> np.ndarray:
        gaps = np.isnan(rows)
        return np.where(gaps, self.fill, rows) if gaps.any() else rows

    def with_gaps(self, record: Mapping[str, Any], strict: bool = True) -> np.ndarray:
        """`row`, with NaN for each missing number."""
        if strict and (unknown := record.keys() - self.known):
            name = min(unknown)
            raise Misfit("unknown_feature", name, f"has the unknown feature {name!r:.80}")
        row = [0.0] * self.dim
        for name in self.columns or ():
            if name not in record and not self.may_lapse:
                raise Misfit("missing_feature", name, f"lacks the feature {name!r:.80}")
            value = record.get(name)
            if name in self.numbers:
                row[self.numbers[name]] = _number(name, value)
            elif (place := self.categories[name].get(category_of(value) or "")) is not None:
                row[place] = 1.0
        return np.array(row)

    def example(self) -> list[float] | dict[str, Any]:
        """A typical point, as a user would write it."""
        if self.columns is None:
            return [0.0] * self.dim
        numbers = {name: float(self.fill[place]) for name, place in self.numbers.items()}
        texts = {name: next(iter(known), None) for name, known in self.categories.items()}
        return {name: (numbers | texts)[name] for name in self.columns}

    def layout(self) -> dict[str, Any]:
        """All but the sample and the features' names, as JSON."""
        return {
            "numbers": [[name, place] for name, place in self.numbers.items()],
            "categories": [[name, [*known.items()]] for name, known in self.categories.items()],
            "left_out": list(self.left_out),
            "empty": list(self.empty),
            "may_lapse": self.may_lapse,
        }

    @classmethod
    def from_layout(
        cls, features: Sequence[str], layout: Mapping[str, Any], sample: Sequence[np.ndarray]
    ) -> Self:
        return cls(
            len(features),
            tuple(features),
            dict(layout["numbers"]),
            {name: dict(known) for name, known in layout["categories"]},
            tuple(layout["left_out"]),
            tuple(layout["empty"]),
            layout["may_lapse"],
            sample,
        )


def number_of(value: Any) -> float | None:
    """NaN if the value is missing, and None if it is text.

    >>> number_of(True), number_of(" 1.5 "), number_of("N/A"), number_of("clay")
    (1.0, 1.5, nan, None)
    """
    if isinstance(value, str):
        if isinstance(value, Category) or "_" in value:  # Python alone reads 1_0 as ten
            return None
        if value.strip().lower() in _BLANKS:
            return math.nan
    try:
        return math.nan if value is None else float(value)
    except OverflowError:
        return math.inf
    except (ValueError, TypeError):
        return None


def category_of(value: Any) -> str | None:
    """None if the value is missing. A number is the same category however it is typed.

    >>> category_of(3.0), category_of("3"), category_of(" clay"), category_of(float("nan"))
    ('3', '3', 'clay', None)
    """
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    number = number_of(value)
    if number is None:
        return str(value)
    return None if math.isnan(number) else repr(number).removesuffix(".0")


def _number(name: str, value: Any) -> float:
    number = value if type(value) is float else number_of(value)
    if number is None:
        raise Misfit("wrong_type", name, f"has {value!r:.80} in {name!r:.80}, a feature of numbers")
    if math.isinf(number):
        raise Misfit("not_finite", name, f"has infinity in the feature {name!r:.80}")
    if abs(number) > MAX_VALUE:
        text = f"has {number:g} in the feature {name!r:.80}; the limit is ±{MAX_VALUE:g}"
        raise Misfit("out_of_range", name, text)
    return number
