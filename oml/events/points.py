"""A column of points, each of which is a vector, a record of named values, or an id."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np

from oml.core.ids import NO_ID, id_texts, text_codes
from oml.events.groups import groups_of, objects
from oml.records.table import Records

NO_BLOCK = -1
_FEW = 128
"""So many rows are copied sooner than they are found to be consecutive."""


@dataclass(slots=True, eq=False)
class Points:
    """Their values lie in blocks, which slices share: they are copied when they are used.

    >>> points = Points.concat([Points.of(np.eye(2)), Points.of_ids([7])])
    >>> points[np.array([2, 0])].tolist()
    ['7', [1.0, 0.0]]
    """

    blocks: tuple[Any, ...]
    """Each gives its rows by `block[rows]`: an (r, n) array of floats, or `Records`."""
    block: np.ndarray
    """(p,) int32: the block of each point; `NO_BLOCK` for a bare id, or where there is no point."""
    row: np.ndarray
    """(p,) int64: its row there."""
    id: np.ndarray | None = None
    """(p,) uint64 from `id_codes`, or `NO_ID`. None if no point is an id."""
    name: np.ndarray | None = None
    """(p,) object: the text of each id. None if `id` is."""

    @classmethod
    def of(cls, block: np.ndarray | Records) -> Self:
        return cls((block,), np.zeros(len(block), np.int32), np.arange(len(block)))

    @classmethod
    def of_ids(cls, ids: Sequence[Any]) -> Self:
        points, names = cls.absent(len(ids)), id_texts(ids)
        points.id, points.name = text_codes(names), objects(names)
        return points

    @classmethod
    def absent(cls, count: int) -> Self:
        return cls((), np.full(count, NO_BLOCK, np.int32), np.zeros(count, np.int64))

    @classmethod
    def concat(cls, parts: Sequence["Points"]) -> "Points":
        if len(parts) == 1:
            return parts[0]
        firsts = accumulate((len(part.blocks) for part in parts), initial=0)
        block = [
            np.where(part.block == NO_BLOCK, NO_BLOCK, part.block + first)
            for part, first in zip(parts, firsts, strict=False)
        ]
        blocks = tuple(each for part in parts for each in part.blocks)
        points = cls(blocks, np.concatenate(block), np.concatenate([part.row for part in parts]))
        if any(part.id is not None for part in parts):
            points.id = np.concatenate([part.ids() for part in parts])
            names = [np.full(len(p), None) if p.name is None else p.name for p in parts]
            points.name = np.concatenate(names)
        return points

    @classmethod
    def placed(cls, count: int, parts: Sequence[tuple[np.ndarray, "Points"]]) -> "Points":
        """Each part's points at its rows, and none at any other."""
        order = np.zeros(count, np.int64)
        rows = np.concatenate([order[:0], *(rows for rows, _ in parts)])
        order[rows] = np.arange(1, len(rows) + 1)
        return cls.concat([cls.absent(1), *(points for _, points in parts)])[order]

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, at: slice | np.ndarray) -> "Points":
        if self.id is None or self.name is None:
            return Points(self.blocks, self.block[at], self.row[at])
        return Points(self.blocks, self.block[at], self.row[at], self.id[at], self.name[at])

    def ids(self) -> np.ndarray:
        return np.full(len(self), NO_ID, np.uint64) if self.id is None else self.id

    def groups(self) -> Iterator[tuple[np.ndarray, Any]]:
        """For each block, which of these points are in it, and their values."""
        if len(self.block) and not np.count_nonzero(self.block != self.block[0]):
            found = [(int(self.block[0]), np.arange(len(self)))]
        else:
            found = groups_of(self.block.tolist())
        for number, at in found:
            if number == NO_BLOCK:
                continue
            block, rows = self.blocks[number], self.row if len(found) == 1 else self.row[at]
            is_run = (
                len(rows) > _FEW and isinstance(block, np.ndarray) and (np.diff(rows) == 1).all()
            )
            yield at, block[rows[0] : rows[-1] + 1] if is_run else block[rows]

    def compact(self) -> "Points":
        """The same points with one block for each form, which holds nothing else."""
        forms: dict[Any, list[tuple[np.ndarray, Any]]] = {}
        for at, values in self.groups():
            form = None if isinstance(values, Records) else (values.shape[1], values.dtype)
            forms.setdefault(form, []).append((at, values))
        points = Points.absent(len(self))
        for number, (form, parts) in enumerate(forms.items()):
            at, blocks = np.concatenate([at for at, _ in parts]), [values for _, values in parts]
            points.blocks += (np.concatenate(blocks) if form else Records.concat(blocks),)
            points.block[at], points.row[at] = number, np.arange(len(at))
        if self.id is not None and self.name is not None:
            points.id, points.name = self.id.copy(), self.name.copy()
        return points

    def tolist(self) -> list[Any]:
        """Each as a user writes it: a list, a dict or an id; None where there is none."""
        points = np.full(len(self), None)
        for at, values in self.groups():
            points[at] = objects(values.dicts() if isinstance(values, Records) else values.tolist())
        return (points if self.name is None else np.where(self.ids(), self.name, points)).tolist()

    def state(self) -> dict[str, Any]:
        own = self.compact()
        blocks = [list(b.dicts()) if isinstance(b, Records) else b for b in own.blocks]
        return {
            "blocks": {str(number): block for number, block in enumerate(blocks)},
            "block": own.block,
            "row": own.row,
            "id": own.id,
            "name": None if own.name is None else own.name.tolist(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        saved = [state["blocks"][str(number)] for number in range(len(state["blocks"]))]
        blocks = tuple(Records.of_dicts(each) if isinstance(each, list) else each for each in saved)
        names = None if state["name"] is None else objects(state["name"])
        return cls(blocks, state["block"], state["row"], state["id"], names)
