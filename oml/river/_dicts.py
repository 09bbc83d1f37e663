"""river's dicts and frames, as the encoder takes them."""

import math
from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals
import numpy as np

from oml.core.arrays import Floats
from oml.core.limits import MAX_VALUE
from oml.records.encoding import Encoding
from oml.records.table import Records

Sample = Mapping[Any, Any]


class Keys:
    """The user's key for each column, since the encoder knows columns by text alone.

    Args:
        keys: Those that are known so far.
        numbered: They are a matrix's row numbers, for want of names. A key of another kind then
            means that the user has names and forgot to give them.
    """

    def __init__(self, keys: Iterable[Hashable] = (), *, numbered: bool = False) -> None:
        self._by_column = {str(key): key for key in keys}
        self._numbered = numbered

    def add(self, x: Sample) -> None:
        self._by_column.update((str(key), key) for key in x)

    def of(self, names: Sequence[str] | None) -> list[Hashable]:
        return [self._by_column.get(name, name) for name in names or ()]

    def ordered(self, x: Sample) -> Sample:
        """`x`, with new columns in an order that does not depend on the dict's."""
        if not isinstance(x, Mapping):
            raise ValueError(f"Expected a dict of features, not {type(x).__name__}.")
        if not (new := [key for key in x if str(key) not in self._by_column]):
            return x
        for key in new:
            if self._numbered and not isinstance(key, int | np.integer):
                raise ValueError(
                    f"The metric's features have no names, so {key!r} cannot be matched to one. "
                    f"Pass features=[...] in the metric's order, or use the keys 0, 1, 2 and so on."
                )
        order = sorted(x, key=lambda key: (0, key) if isinstance(key, int) else (1, repr(key)))
        return {key: x[key] for key in order}

    def numbers(self, x: Sample, encoding: Encoding) -> Floats | None:
        """The row of a dict that has a valid number for each feature, and no more. It is quick."""
        if type(x) is dict and len(x) == encoding.dim and encoding.is_plain and not encoding.empty:
            try:
                values = [x[self._by_column[name]] for name in encoding.features or ()]
                if math.hypot(*values) <= MAX_VALUE:  # false for NaN
                    return np.frombuffer(array("d", values))
            except (KeyError, TypeError, OverflowError):
                pass
        return None

    def row(self, x: Sample, encoding: Encoding) -> Floats:
        """With NaN for each missing number. Columns that the encoding lacks are ignored."""
        if (row := self.numbers(x, encoding)) is not None:
            return row
        rows, misfits, _ = encoding.read(Records.of_dicts([self.ordered(x)]), strict=False)
        if misfits and encoding.dim:
            raise ValueError(f"x {misfits[0]}")
        return rows[0]


def samples(X: Any) -> Sequence[Sample]:
    """The rows of a pandas, Polars or Arrow frame."""
    return Records.of_frame(X).dicts()


def listed(y: Any, count: int) -> list[Any]:
    """A column of targets."""
    column = narwhals.from_native(y, series_only=True, pass_through=True)
    if isinstance(column, narwhals.Series):
        y = column.to_list()
    targets = y.tolist() if isinstance(y, np.ndarray) else list(y)
    if len(targets) != count:
        raise ValueError(f"y has {len(targets)} targets, but X has {count} rows.")
    return targets


def series_like(X: Any, values: Any) -> Any:
    """A column of the library that `X` belongs to, with its index if it has one."""
    library = narwhals.get_native_namespace(X)
    if hasattr(X, "axes"):
        return library.Series(values, index=X.index)
    return narwhals.new_series("", values, backend=library).to_native()


def frame_like(X: Any, rows: Sequence[Sample]) -> Any:
    """A frame likewise, from dicts that have the same keys."""
    library = narwhals.get_native_namespace(X)
    columns = {key: [row[key] for row in rows] for key in (rows[0] if rows else ())}
    if hasattr(X, "axes"):
        return library.DataFrame(columns, index=X.index)
    return narwhals.from_dict({str(k): v for k, v in columns.items()}, backend=library).to_native()
