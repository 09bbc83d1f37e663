"""Rows that a source has cut into columns itself, and their way to arrays."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from oml.core.feedback import label_code
from oml.core.kinds import EXACT, LABEL, TRIPLET
from oml.events import values
from oml.events.event import Rows
from oml.events.faults import Reject
from oml.events.layout import Layout
from oml.events.mapping import read_label, read_target

Column = np.ndarray | list[Any]
"""Floats with none missing, in one axis or as a vector for each row; or else any cells."""


@dataclass(frozen=True, slots=True)
class Table:
    layout: Layout
    columns: dict[str, Column]
    """Those that the layout uses."""
    blank: Collection[int] = ()
    """Rows to skip."""

    def record(self, row: int) -> dict[str, Any]:
        cells = ((name, column[row]) for name, column in self.columns.items())
        return {name: cell.item() if isinstance(cell, np.generic) else cell for name, cell in cells}

    def rows(self, wanted: np.ndarray) -> tuple[Rows, np.ndarray] | None:
        """Those of the wanted rows that need no closer look, and their places."""
        roles = self.layout.roles
        sides = [role for role in ("x", "y", "near", "far") if role in roles]
        if "shown" in roles or len(sides) == 4 or any(p[1:] for r in roles for p in roles[r]):
            return None
        points = [found for role in sides if (found := self._points(role)) is not None]
        if len(points) < len(sides) or len({each.shape for each in points}) > 1:
            return None
        kind, value = np.full(len(points[0]), TRIPLET, np.int8), np.zeros(len(points[0]))
        if "near" not in roles:
            wanted = self._targets(wanted, kind, value)
        stacked = np.stack(points, axis=1, dtype=np.float64)
        rows = Rows(stacked[:, 0], stacked[:, 1:], kind, value, self.layout.features)
        return rows[wanted], wanted

    def keys(self, at: np.ndarray) -> list[bytes | None] | None:
        if "key" not in self.layout.roles:
            return None
        column = self.columns[self.layout.roles["key"][0][0]]
        return [values.key(column[row]) for row in at.tolist()]

    def _points(self, role: str) -> np.ndarray | None:
        columns = [self.columns[name] for name, *_ in self.layout.roles[role]]
        axes = 1 if self.layout.spread else 2
        if not all(isinstance(each, np.ndarray) and each.ndim == axes for each in columns):
            return None
        return np.column_stack(columns)

    def _targets(self, wanted: np.ndarray, kind: np.ndarray, value: np.ndarray) -> np.ndarray:
        """Fills in the kinds and values, and returns the rows that have one."""
        roles = self.layout.roles
        d = self.columns[roles["d"][0][0]] if "d" in roles and "d_t" not in roles else None
        if isinstance(d, np.ndarray) and d.ndim == 1 and not np.isnan(d).any():
            kind[:], value[:] = EXACT, d
            return wanted
        names = [p[0] for role in roles if role not in ("x", "y") for p in roles[role]]
        targets = Table(self.layout, {name: self.columns[name] for name in names})
        good = []
        for row in wanted.tolist():
            record = targets.record(row)
            try:
                if "y" in roles:
                    kind[row], value[row] = read_target(record, self.layout)
                else:
                    kind[row], value[row] = LABEL, label_code(read_label(record, self.layout))
            except Reject:
                continue
            good.append(row)
        return np.array(good, np.int64)
