"""Events of every kind as arrays: what learners take."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields, replace
from hashlib import blake2b
from typing import Any, Self

import numpy as np

from oml.core.arrays import packed
from oml.core.kinds import CLICKS, LABEL, TRIPLET

_OF_OTHERS = ("other_id", "other_name", "position", "team")


@dataclass(slots=True, eq=False)
class Feedback:
    """k events in order. Each has a point x, and others: y; near and far; those shown; or none.

    Nobody changes it or its arrays. It is not frozen only because that makes it slower to create.
    """

    x: np.ndarray
    """(k, n) float64, or float32 from a catalogue."""
    others: np.ndarray
    """(m, n) of the same type, event after event."""
    kind: np.ndarray
    """(k,) int8."""
    value: np.ndarray
    """(k,) float64: d, the score or the label's code; otherwise 0."""
    starts: np.ndarray | None = None
    """(k + 1,) int64, from 0 to m: where each event's others start. None if all are pairs."""
    chosen: np.ndarray | None = None
    """(m,) bool: which of the others are near, or were clicked. None if `starts` is."""
    x_id: np.ndarray | None = None
    """(k,) uint64 from `id_codes`, or 0. This column and the next are None if no event has them."""
    other_id: np.ndarray | None = None
    """(m,) uint64, likewise."""
    other_name: np.ndarray | None = None
    """(m,) object: the text of each id."""
    position: np.ndarray | None = None
    """(m,) int16: each result's position from 0. It skips those of results that were left out."""
    team: np.ndarray | None = None
    """(m,) int8: on an interleaved page, 1 for the learned order's pick and −1 for the base's."""

    @classmethod
    def triplets(cls, anchor: np.ndarray, near: np.ndarray, far: np.ndarray) -> Self:
        count = len(anchor)
        others = np.stack([near, far], axis=1).reshape(2 * count, anchor.shape[1])
        kind, chosen = np.full(count, TRIPLET, np.int8), np.tile([True, False], count)
        return cls(anchor, others, kind, np.zeros(count), 2 * np.arange(count + 1), chosen)

    @classmethod
    def page(cls, query: np.ndarray, shown: np.ndarray, clicked: np.ndarray) -> Self:
        """One event. `clicked` is a mask of the rows of `shown`."""
        starts = np.array([0, len(shown)])
        return cls(query[None], shown, np.full(1, CLICKS, np.int8), np.zeros(1), starts, clicked)

    @classmethod
    def labelled(cls, x: np.ndarray, labels: Sequence[Hashable]) -> Self:
        kind, codes = np.full(len(x), LABEL, np.int8), np.fromiter(map(label_code, labels), float)
        return cls(x, x[:0], kind, codes, np.zeros(len(x) + 1, np.int64), np.zeros(0, bool))

    @classmethod
    def join(cls, parts: Sequence["Feedback"]) -> "Feedback":
        """One or more runs of the same width, one after another."""
        if len(parts) == 1:
            return parts[0]
        names = "x", "others", "kind", "value"
        joined = cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))
        if any(part.starts is not None for part in parts):
            joined.starts = np.cumsum(np.concatenate([[0], *(part.counts for part in parts)]))
            joined.chosen = np.concatenate(
                [
                    np.zeros(len(part), bool) if part.chosen is None else part.chosen
                    for part in parts
                ]
            )
        for name in ("x_id", *_OF_OTHERS):
            given = [getattr(part, name) for part in parts]
            if dtypes := [column.dtype for column in given if column is not None]:
                columns = [
                    part._default(name, dtypes[0]) if column is None else column
                    for part, column in zip(parts, given, strict=True)
                ]
                setattr(joined, name, np.concatenate(columns))
        return joined

    @property
    def dim(self) -> int:
        return self.x.shape[1]

    @property
    def counts(self) -> np.ndarray:
        """How many others each event has."""
        return np.ones(len(self), np.int64) if self.starts is None else np.diff(self.starts)

    @property
    def owners(self) -> np.ndarray:
        """The event of each row of `others`."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def z(self) -> np.ndarray:
        """For each row of `others`, its event's x less that row."""
        return (self.x if self.starts is None else self.x[self.owners]) - self.others

    def packed(self) -> "Feedback":
        """With arrays of the one layout that the kernels are compiled for. Usually it is itself."""
        x, others, kind, value = self.x, self.others, self.kind, self.value
        if x.flags.carray and others.flags.carray and kind.flags.carray and value.flags.carray:
            return self
        x, others, kind, value = map(packed, (x, others, kind, value))
        return replace(self, x=x, others=others, kind=kind, value=value)

    def state(self) -> dict[str, Any]:
        """Its columns, with text as lists."""
        columns = {each.name: getattr(self, each.name) for each in fields(self)}
        return {
            name: column.tolist() if column.dtype == object else column
            for name, column in columns.items()
            if column is not None
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**{n: np.array(c, object) if type(c) is list else c for n, c in state.items()})

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, at: slice | np.ndarray) -> "Feedback":
        """Some of the events, by a slice, a mask or indices."""
        if self.starts is None or self.chosen is None:
            return self._part(at, at, None)
        first, last = self.starts[:-1][at], self.starts[1:][at]
        rows: slice | np.ndarray
        if isinstance(at, slice) and at.step is None and len(first):
            rows, starts = slice(first[0], last[-1]), np.concatenate((first, last[-1:])) - first[0]
        else:
            starts = np.concatenate(([0], np.cumsum(last - first)))
            rows = np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)
        return self._part(at, rows, starts)

    def _part(
        self, at: slice | np.ndarray, rows: slice | np.ndarray, starts: np.ndarray | None
    ) -> "Feedback":
        part = Feedback(self.x[at], self.others[rows], self.kind[at], self.value[at], starts)
        part.x_id = None if self.x_id is None else self.x_id[at]
        for name in ("chosen", *_OF_OTHERS):
            if (column := getattr(self, name)) is not None:
                setattr(part, name, column[rows])
        return part

    def _default(self, name: str, dtype: np.dtype) -> np.ndarray:
        """What stands for a column that these events lack."""
        if name == "position" and self.starts is not None:
            return (np.arange(len(self.others)) - self.starts[self.owners]).astype(dtype)
        size = len(self) if name == "x_id" else len(self.others)
        return np.full(size, None if name == "other_name" else 0, dtype)


def label_code(label: Hashable) -> float:
    """A number for a label, the same in every process. A whole number is its decimal text.

    >>> label_code(3) == label_code(3.0) == label_code("3") != label_code("oak")
    True
    """
    text = str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label)
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return float(int.from_bytes(digest) >> 11)  # the 53 bits that a float holds exactly
