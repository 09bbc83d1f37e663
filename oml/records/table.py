"""Points with named values, read a column at a time, whether they came as dicts or as a table."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import numpy as np

from oml.records.values import Category, Code, category_of, real_number

Names = tuple[Hashable, ...]


class Records(ABC):
    """Cells are kept as they came. Nobody changes them."""

    @staticmethod
    def of_dicts(dicts: Sequence[Mapping[Any, Any]]) -> "Records":
        """They need not have the same names."""
        return _Dicts(dicts)

    @staticmethod
    def of_matrix(matrix: np.ndarray, names: Sequence[Hashable]) -> "Records":
        """Numbers with NaN for a gap, or objects."""
        if matrix.dtype == object:
            columns = dict(zip(names, matrix.T, strict=True))
            return _Table(tuple(names), np.empty((len(matrix), 0)), columns)
        return _Table(tuple(names), np.asarray(matrix, np.float64), {})

    @staticmethod
    def of_columns(columns: Mapping[Any, Any]) -> "Records":
        """One or more of the same length: arrays of numbers, with NaN for a gap, or any cells."""
        count, numbers, others = len(next(iter(columns.values()))), [], {}
        for name, column in columns.items():
            if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "fiu":
                numbers.append(column)
            else:
                others[name] = np.fromiter(column, object, count)
        matrix = np.array(numbers, np.float64).reshape(len(numbers), count).T
        return _Table(tuple(columns), matrix, others)

    @staticmethod
    def of_frame(frame: Any) -> "Records":
        """A pandas, Polars or Arrow table. A categorical column stays one, whatever its codes."""
        import narwhals

        if hasattr(frame, "num_rows"):  # narwhals takes Arrow's tables, but not its batches
            table = narwhals.from_arrow(frame, backend="pyarrow")
        else:
            table = narwhals.from_native(frame, eager_only=True)
        if all(kind.is_float() for kind in table.schema.values()):
            return Records.of_matrix(table.to_numpy(), table.columns)
        columns: dict[Hashable, Any] = {}
        for name, kind in table.schema.items():
            column = table.get_column(name)
            if kind.is_numeric():
                columns[name] = column.to_numpy()
            elif kind in (narwhals.Categorical, narwhals.Enum):
                cells = column.to_list()
                declared = {cell: _declared(cell) for cell in set(cells)}
                columns[name] = [declared[cell] for cell in cells]
            else:
                gap = Category("") if kind == narwhals.String or kind.is_temporal() else None
                pairs = zip(column.to_list(), column.is_null().to_list(), strict=True)
                columns[name] = _marked([gap if is_null else cell for cell, is_null in pairs])
        return Records.of_columns(columns)

    @staticmethod
    def concat(parts: Sequence["Records"]) -> "Records":
        """One after another."""
        if len(parts) == 1:
            return parts[0]
        tables = [part for part in parts if isinstance(part, _Table)]
        if len(tables) < len(parts) or len({(each.names, *each.others) for each in tables}) != 1:
            return _Dicts([record for part in parts for record in part.dicts()])
        first = tables[0]
        others = {name: np.concatenate([t.others[name] for t in tables]) for name in first.others}
        return _Table(first.names, np.concatenate([each.matrix for each in tables]), others)

    @property
    @abstractmethod
    def names(self) -> Names:
        """Those that any record has, in order."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, at: slice | np.ndarray) -> "Records":
        """Some of them, by a slice, a mask or indices."""

    @abstractmethod
    def copy(self) -> "Records":
        """One that stays as it is when the caller's dicts or frame change."""

    @abstractmethod
    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        """One for each record."""

    @abstractmethod
    def groups(self) -> Iterator[tuple[Names, np.ndarray, "Records"]]:
        """For each list of names, the places of the records that have it, and those records."""

    @abstractmethod
    def cells(self, name: Hashable) -> list[Any]:
        """A column that every record has."""

    @abstractmethod
    def numbers(self, names: Names) -> np.ndarray | None:
        """Such columns side by side, if every cell is a number as it stands. Read-only."""


def _declared(cell: Any) -> str:
    return (Category if real_number(cell) is None else Code)(category_of(cell) or "")


def _marked(cells: list[Any]) -> list[Any]:
    """Whole numbers that a frame holds as text were made so on purpose."""
    if all(isinstance(cell, str) and (not cell or cell.isdecimal()) for cell in cells):
        return [cell and Code(cell) for cell in cells]
    return cells


class _Dicts(Records):
    def __init__(self, dicts: Sequence[Mapping[Any, Any]]) -> None:
        self._dicts = dicts

    @property
    def names(self) -> Names:
        return tuple(dict.fromkeys(chain.from_iterable(self._dicts)))

    def __len__(self) -> int:
        return len(self._dicts)

    def __getitem__(self, at: slice | np.ndarray) -> Records:
        if isinstance(at, slice):
            return _Dicts(self._dicts[at])
        return _Dicts([self._dicts[row] for row in np.arange(len(self))[at].tolist()])

    def copy(self) -> Records:
        return _Dicts(list(map(dict, self._dicts)))

    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        return self._dicts

    def groups(self) -> Iterator[tuple[Names, np.ndarray, Records]]:
        shapes = list(map(tuple, self._dicts))
        if shapes and shapes.count(shapes[0]) == len(shapes):
            yield shapes[0], np.arange(len(shapes)), self
            return
        rows: dict[Names, list[int]] = {}
        for row, names in enumerate(shapes):
            rows.setdefault(names, []).append(row)
        for names, some in rows.items():
            yield names, np.array(some), _Dicts([self._dicts[row] for row in some])

    def cells(self, name: Hashable) -> list[Any]:
        return list(map(itemgetter(name), self._dicts))

    def numbers(self, names: Names) -> np.ndarray | None:
        pack = struct.Struct(f"{len(names)}d").pack  # unlike NumPy, it refuses text and None
        cells = map(itemgetter(*names), self._dicts)
        try:
            packed = b"".join(starmap(pack, cells) if len(names) > 1 else map(pack, cells))
        except struct.error:
            return None
        return np.frombuffer(packed).reshape(-1, len(names))


class _Table(Records):
    """`matrix` has the columns that are not among `others`, in the order of `names`."""

    def __init__(self, names: Names, matrix: np.ndarray, others: dict[Any, np.ndarray]) -> None:
        self._names, self.matrix, self.others = names, matrix, others

    @property
    def names(self) -> Names:
        return self._names

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, at: slice | np.ndarray) -> Records:
        others = {name: column[at] for name, column in self.others.items()}
        return _Table(self.names, self.matrix[at], others)

    def copy(self) -> Records:
        return self[np.arange(len(self))]

    def dicts(self) -> Sequence[Mapping[Any, Any]]:
        columns = dict(zip(self._places(), self.matrix.T.tolist(), strict=True)) | self.others
        rows = zip(*(columns[name] for name in self.names), strict=True)
        return [dict(zip(self.names, row, strict=True)) for row in rows]

    def groups(self) -> Iterator[tuple[Names, np.ndarray, Records]]:
        if len(self):
            yield self.names, np.arange(len(self)), self

    def cells(self, name: Hashable) -> list[Any]:
        if name in self.others:
            return self.others[name].tolist()
        return self.matrix[:, self._places()[name]].tolist()

    def numbers(self, names: Names) -> np.ndarray | None:
        if names == self.names and not self.others:
            return self.matrix
        if not self.others.keys().isdisjoint(names):
            return None
        return self.matrix[:, list(map(self._places().__getitem__, names))]

    def _places(self) -> dict[Hashable, int]:
        numeric = (name for name in self.names if name not in self.others)
        return {name: place for place, name in enumerate(numeric)}
