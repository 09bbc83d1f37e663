"""Points as Python's callers give them: arrays, dicts, and pandas, Polars or Arrow frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oml.core.metric import as_numbers
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit
from oml.records.table import Records


@dataclass(slots=True)
class Given:
    """One argument of a call."""

    name: str
    points: Records | np.ndarray
    """An array has the shape that it came in."""
    is_one: bool
    """Whether it is one point, and not rows of them."""
    is_frame: bool = False
    """Whether its columns have an order, so that it can stand for an array."""

    @classmethod
    def of(cls, values: Any, name: str) -> "Given":
        """A frame of numbers alone, whose columns are merely numbered 0, 1, 2, is an array."""
        if isinstance(values, np.ndarray) and not values.dtype.names:
            return cls(name, as_numbers(values, name), values.ndim < 2)
        if isinstance(values, Records):
            return cls(name, values, False)
        if isinstance(values, Mapping):
            return cls(name, Records.of_dicts([values]), True)
        if isinstance(values, list | tuple) and values and isinstance(values[0], Mapping):
            if not all(isinstance(each, Mapping) for each in values):
                raise ValueError(f"{name} mixes dicts with other points; give all as dicts")
            return cls(name, Records.of_dicts(values), False)
        if isinstance(values, np.ndarray):
            columns = {each: values[each].reshape(-1) for each in values.dtype.names or ()}
            return cls(name, Records.of_columns(columns), not values.ndim, True)
        if hasattr(values, "collect"):
            raise ValueError(f"{name} is a lazy frame; collect() it first")
        if len(getattr(values, "axes", ())) == 1 and not _is_array(values):
            return cls(name, Records.of_dicts([values.to_dict()]), True, True)  # a row of pandas
        if hasattr(values, "columns") and not _is_array(values):
            return cls(name, Records.of_frame(values), False, True)
        array = as_numbers(values, name)
        return cls(name, array, array.ndim < 2)

    def __len__(self) -> int:
        return 1 if self.is_one else len(self.points)

    def rows(self, encoding: Encoding) -> np.ndarray:
        """For a query: one row, or rows. Columns that the model does not use are ignored."""
        points = self.points if encoding.features else self.as_array().points
        if isinstance(points, np.ndarray):
            return self._checked(points, encoding.dim)
        if not encoding.is_plain and points.names == encoding.features:
            encoding = Encoding.plain(encoding.dim, encoding.features)  # these are encoded already
        if self.is_frame and encoding.columns and not any(map(encoding.column_for, points.names)):
            raise ValueError(
                f"{self.name} has none of the model's columns, such as {encoding.columns[0]!r}. "
                "Rename them, or pass an array to go by position"
            )
        rows, misfits = encoding.encode(points, strict=False)
        if misfits:
            raise self.refusal(min(misfits), misfits[min(misfits)])
        return rows[0] if self.is_one else rows

    def as_array(self, order: Sequence[Any] | None = None) -> "Given":
        """For a model without names: a frame's numbers, in `order` if it has those columns."""
        if not isinstance(records := self.points, Records):
            return self
        if not self.is_frame:
            raise ValueError(f"{self.name} has named features, but this model takes arrays")
        names = order if order and set(order) == set(records.names) else records.names
        rows, misfits, _ = Encoding.plain(len(names), [*map(str, names)]).read(records, True)
        if misfits:
            raise self.refusal(min(misfits), misfits[min(misfits)])
        return replace(self, points=rows[0] if self.is_one else rows)

    def refusal(self, row: int, misfit: Misfit) -> ValueError:
        return ValueError(f"{self.name}{'' if self.is_one else f'[{row}]'} {misfit}")

    def _checked(self, array: np.ndarray, dim: int) -> np.ndarray:
        if array.shape == (0,):
            return array.reshape(0, dim)
        if array.ndim not in (1, 2) or array.shape[-1] != dim:
            wanted = f"({dim},) or (rows, {dim})"
            raise ValueError(f"{self.name} must have shape {wanted}, not {array.shape}")
        if not np.isfinite(array).all():
            raise ValueError(f"{self.name} holds NaN or infinity")
        return array


def query_rows(encoding: Encoding, given: list[Given]) -> list[np.ndarray]:
    """`Given.rows` of each argument. Without names in the model, frames follow the first one."""
    if not encoding.features and isinstance(first := given[0].points, Records):
        given = [each.as_array(first.names) for each in given]
    return [each.rows(encoding) for each in given]


def _is_array(frame: Any) -> bool:
    """Only pandas has frames and rows without names."""
    if not hasattr(frame, "axes") or any(name != at for at, name in enumerate(frame.axes[-1])):
        return False
    kinds = frame.dtypes if frame.ndim == 2 else [frame.dtype]
    return all(kind.kind in "fiub" for kind in kinds) and not frame.isna().to_numpy().any()
