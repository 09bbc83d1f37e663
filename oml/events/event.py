"""What an event is, whichever format, topic or file it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from oml.core.kinds import TRIPLET

Named = dict[str, float | str | bool | None]
Point = list[float] | np.ndarray | Named | str | int
"""A vector, named features, or an id. An array has one axis and any float type."""


class Event(msgspec.Struct, gc=False):
    """One piece of feedback, with the right types. Lengths, names and ranges are not checked."""

    x: Point
    others: Sequence[Point]
    """y; or near and far; or those shown; or none, beside a label."""
    kind: int
    value: float = 0.0
    """d as it was sent, or the score."""
    chosen: Sequence[int] = ()
    """The places in `others` of near or of those clicked: in range, rising and distinct."""
    label: str | None = None
    key: bytes | None = None
    """Set only if a field holds the key."""


@dataclass(slots=True)
class Rows:
    """k events of one form whose points are all numbers, unchecked as those of `Event` are."""

    x: np.ndarray
    """(k, n) float64."""
    others: np.ndarray
    """(k, m, n) float64, where m is 1 for pairs, 2 for near and far, and 0 for labelled points."""
    kind: np.ndarray
    """(k,) int8."""
    value: np.ndarray
    """(k,) float64: d as it was sent, the score, the label's code, or 0."""
    names: tuple[str, ...] | None = None
    """The features' names, if the points have them."""

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, at: slice | np.ndarray) -> "Rows":
        return Rows(self.x[at], self.others[at], self.kind[at], self.value[at], self.names)

    def events(self, keys: Sequence[bytes | None] | None = None) -> list[Event]:
        """Labelled points keep their label's code as their value."""
        x, others = self.x.tolist(), self.others.tolist()
        if names := self.names:
            x = [dict(zip(names, point, strict=True)) for point in x]
            others = [[dict(zip(names, point, strict=True)) for point in some] for some in others]
        columns = x, others, self.kind.tolist(), self.value.tolist(), keys or [None] * len(self)
        return [
            Event(first, rest, kind, value, (0,) if kind == TRIPLET else (), None, key)
            for first, rest, kind, value, key in zip(*columns, strict=True)
        ]
