"""Events of every kind as arrays: what learners take."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Self

import numpy as np

from oml.core.kinds import CLICKS, LABEL, TRIPLET


@dataclass(slots=True, eq=False)
class Feedback:
    """k events in order. Each has a point x, and others: y; near and far; those shown; or none.

    Nobody changes it or its arrays. It is not frozen only because that makes it slower to create.
    """

    x: np.ndarray
    """(k, n) float64."""
    others: np.ndarray
    """(m, n) float64, event after event."""
    kind: np.ndarray
    """(k,) int8."""
    value: np.ndarray
    """(k,) float64: d, the score or the label's code; otherwise 0."""
    starts: np.ndarray | None = None
    """(k + 1,) int64, from 0 to m: where each event's others start. None if all are pairs."""
    chosen: np.ndarray | None = None
    """(m,) bool: which of the others are near, or were clicked. None if `starts` is."""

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
        x, others, kind, value = (
            a if a.flags.carray else a.copy() for a in (x, others, kind, value)
        )
        return Feedback(x, others, kind, value, self.starts, self.chosen)

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, at: slice | np.ndarray) -> "Feedback":
        """Some of the events, by a slice, a mask or indices."""
        if self.starts is None or self.chosen is None:
            return Feedback(self.x[at], self.others[at], self.kind[at], self.value[at])
        first, last = self.starts[:-1][at], self.starts[1:][at]
        rows: slice | np.ndarray
        if isinstance(at, slice) and at.step is None and len(first):
            rows, starts = slice(first[0], last[-1]), np.concatenate((first, last[-1:])) - first[0]
        else:
            starts = np.concatenate(([0], np.cumsum(last - first)))
            rows = np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)
        others, chosen = self.others[rows], self.chosen[rows]
        return Feedback(self.x[at], others, self.kind[at], self.value[at], starts, chosen)


def label_code(label: Hashable) -> float:
    """A number for a label, the same in every process. A whole number is its decimal text.

    >>> label_code(3) == label_code(3.0) == label_code("3") != label_code("oak")
    True
    """
    text = str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label)
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return float(int.from_bytes(digest) >> 11)  # the 53 bits that a float holds exactly
