"""How one version of a model turns points into rows of numbers."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from oml.core.arrays import UNSET
from oml.records.misfit import Misfit, out_of_range
from oml.records.reading import Reading, RecordReader
from oml.records.table import Names, Records
from oml.records.values import (
    category_of,
    plain_name,
)

Encodable = Records | np.ndarray
"""With names, or as rows in the order of the features."""
_MOST_READERS = 64


@dataclass(frozen=True, eq=False)
class Encoding:
    """A number or a true/false is one feature, and each known category another, worth 0 or 1.

    A missing number counts as its column's median. A missing or unseen category is 0 in all of
    its column's features, and so equally far from each known one. A column that has held both
    words and numbers has both kinds of feature.
    """

    dim: int
    features: tuple[str, ...] | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)
    """The feature of each column of numbers."""
    categories: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """For each column of text, the feature of each known category."""
    left_out: tuple[str, ...] = ()
    """Columns that look like ids, free text or times. Any features of theirs are 0."""
    empty: tuple[str, ...] = ()
    """Columns that have had no value yet. Those among `numbers` keep their place in the order."""
    may_lapse: bool = False
    """Whether a record may lack a column, which then counts as missing."""
    sample: Sequence[np.ndarray] = field(default=(), repr=False)
    """Rows to take the medians from, with NaN for what they lacked. Older ones may be shorter."""
    times: tuple[str, ...] = ()
    """Those that are left out because they began with a date or a time."""

    @classmethod
    def plain(cls, dim: int, names: Sequence[str] | None = None) -> Self:
        """Numbers alone, with or without names."""
        if names is None:
            return cls(dim)
        return cls(dim, tuple(names), {name: place for place, name in enumerate(names)})

    def encode(
        self, points: Encodable, strict: bool = True
    ) -> tuple[np.ndarray, dict[int, Misfit]]:
        """A row for each point, and what is wrong with those that do not fit.

        Unless `strict`, columns that the model lacks are ignored. Names may be spelled as in the
        table that the model learned from: `Body Mass` is body_mass.
        """
        rows, misfits, _ = self.read(points, strict)
        return self.filled(rows) if isinstance(points, Records) else rows, misfits

    def read(self, points: Encodable, strict: bool, note_novel: bool = False) -> Reading:
        """`encode`, before gaps are filled. An array is not copied, and may have no gaps."""
        if isinstance(points, np.ndarray) and points.shape[1] == self.dim:
            with np.errstate(invalid="ignore"):  # a signalling NaN is refused like any other
                rows = np.asarray(points, np.float64)
                return Reading(rows, out_of_range(rows, self.features, gaps=False), [])
        reading = Reading(np.zeros((len(points), self.dim)), {}, [])
        if isinstance(points, np.ndarray):
            misfit = Misfit("wrong_length", "", f"has {points.shape[1]} features, not {self.dim}")
        elif self.features is None:
            misfit = Misfit("wrong_type", "", "has named features, but this model takes arrays")
        else:
            for names, at, records in points.groups():
                self._reader(names).read(records, at, reading, strict, note_novel)
            wrong = out_of_range(reading.rows, self.features, gaps=True)
            return reading._replace(misfits=wrong | reading.misfits)
        return reading._replace(misfits=dict.fromkeys(range(len(points)), misfit))

    def filled(self, rows: np.ndarray) -> np.ndarray:
        """The same rows, with their gaps filled in place."""
        if (gaps := np.isnan(rows)).any():
            np.copyto(rows, self.fill, where=gaps)
        return rows

    @cached_property
    def is_plain(self) -> bool:
        """Whether the features are the user's columns, as they are."""
        return self.features is None or (
            len(self.numbers) == len(self.known) == self.dim
            and not (self.categories or self.left_out)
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
    def category_places(self) -> dict[str, dict[str | None, int]]:
        """`categories` of the columns in use, by the text that `category_of` gives."""
        return {
            name: {category_of(value): place for value, place in known.items()}
            for name, known in self.categories.items()
            if name not in self.left_out
        }

    @cached_property
    def fill(self) -> np.ndarray:
        """What stands for each feature where it is missing.

        Where columns may lapse, one that is 1 whenever it is there is taken for a one-hot feature
        whose zeros are left out.
        """
        ordered = np.sort(self.sample_rows(), axis=0)  # NaN sorts last
        last, features = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0), np.arange(self.dim)
        may_be = self.may_lapse and len(ordered) > 1  # an export's one row is its `fill` already
        is_one_hot = may_be & (ordered[0] == 1) & (ordered[last, features] == 1)
        return np.where(is_one_hot, 0.0, np.nan_to_num(ordered[last // 2, features], nan=UNSET))

    def sample_rows(self) -> np.ndarray:
        rows = np.full((max(len(self.sample), 1), self.dim), np.nan)
        for row, values in zip(rows, self.sample, strict=False):
            row[: len(values)] = values
        return rows

    def column_for(self, name: Hashable) -> str | None:
        """The column that a record means by this name."""
        text = str(name)
        return text if text in self.known else self._spellings.get(plain_name(text))

    def is_open(self, column: str) -> bool:
        """Whether nothing is known yet about what the column holds."""
        return column not in self.known or column in self.empty

    def example(self) -> list[float] | dict[str, Any]:
        """A typical point, as a user would write it."""
        if self.columns is None:
            return [0.0] * self.dim
        numbers = {name: float(self.fill[place]) for name, place in self.numbers.items()}
        texts = {name: next(iter(known), None) for name, known in self.categories.items()}
        return {name: (texts | numbers)[name] for name in self.columns}

    def news(self, earlier: "Encoding", expects_new: bool = False) -> list[str]:
        """What a user should be told about the columns, since an earlier version."""
        if self is earlier:
            return []
        new = self.known - earlier.known if earlier.features and not expects_new else ()
        said = dict.fromkeys(sorted(new), "is new")
        said |= {name: "is in use again" for name in earlier.left_out if name not in self.left_out}
        for name in self.left_out:
            if name in self.times and name not in earlier.left_out:
                said[name] = (
                    "looks like a date or a time, and is left out. To use it, send it as a number "
                    "and name it among the features"
                )
            elif name not in earlier.left_out:
                said[name] = "looks like an id or free text, and is left out"
        return [f"The column {name!r} {what}." for name, what in said.items()]

    def layout(self) -> dict[str, Any]:
        """All but the sample and the features' names, as JSON."""
        return {
            "numbers": [[name, place] for name, place in self.numbers.items()],
            "categories": [[name, [*known.items()]] for name, known in self.categories.items()],
            "left_out": list(self.left_out),
            "empty": list(self.empty),
            "may_lapse": self.may_lapse,
        } | ({"times": list(self.times)} if self.times else {})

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
            tuple(layout.get("times", ())),
        )

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {plain_name(name): name for name in sorted(self.known)}

    @cached_property
    def _readers(self) -> dict[Names, RecordReader]:
        return {}

    def _reader(self, names: Names) -> RecordReader:
        reader = self._readers.get(names) or RecordReader(self, names)
        if len(self._readers) < _MOST_READERS:
            self._readers[names] = reader
        return reader
