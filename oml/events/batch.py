"""Events in columns: the one form that they have, from the decoder to the encoder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from oml.core.ids import NO_ID
from oml.core.kinds import CLICKS, LABEL, TRIPLET
from oml.events.faults import Fault
from oml.events.groups import factorize, objects, sorted_by, starts_of
from oml.events.points import Points

# The kinds that no learner sees. Those that it does are in `core.kinds`, and are all lower.
PAGE = LABEL + 1
"""A page that waits for its clicks: x, the others that were shown, `page` and `time`."""
CLICK = LABEL + 2
"""A click on the only other point, with `page` and `time`, and no x."""
IMPRESSION = LABEL + 3
"""One result of a page: x, the only other point, `page`, `time`, `position` and `chosen`."""
FAULT = LABEL + 4
"""A record that is rejected. Only its `fault`, its `key` and its place mean anything."""
SKIPPED = LABEL + 5
"""A tombstone, a blank line, an empty list or a deletion."""

# The optional columns, each with what stands in it for an event or a point that has no such thing.
_OF_EVENTS: dict[str, Any] = {
    "element": np.int64(-1),
    "key": None,
    "time": np.float64("nan"),
    "page": np.uint64(NO_ID),
    "page_name": None,
    "label": None,
    "fault": None,
    "readings": np.uint8(0),
}
_OF_OTHERS: dict[str, Any] = {
    "chosen": np.False_,
    "position": np.int16(-1),
    "team": np.int8(0),
    "marks": np.uint8(0),
}
_OPTIONAL = _OF_EVENTS | _OF_OTHERS


@dataclass(slots=True, eq=False)
class Batch:
    """k events in order. Each has a point x, and others: y; near and far; those shown; or none.

    The types are right, but widths, names and ranges are not checked. An optional column is None
    where no event has such a thing. Once a batch has been handed on, nobody changes its arrays.
    """

    kind: np.ndarray
    """(k,) int8."""
    value: np.ndarray
    """(k,) float64: d as it was sent, the score, the label's code, or 0."""
    x: Points
    others: Points
    """m of them, event after event."""
    starts: np.ndarray
    """(k + 1,) int64, from 0 to m: where each event's others start."""
    record: np.ndarray
    """(k,) int64: which of its chunk's messages or rows held the event; −1 if none did."""
    element: np.ndarray | None = None
    """(k,) int64: its place in a message that is a list of events; else −1."""
    key: np.ndarray | None = None
    """(k,) object: bytes."""
    time: np.ndarray | None = None
    """(k,) float64: Unix seconds."""
    page: np.ndarray | None = None
    """(k,) uint64: the code of the page's id."""
    page_name: np.ndarray | None = None
    """(k,) object: the text of that id."""
    label: np.ndarray | None = None
    """(k,) object: the text of the label."""
    fault: np.ndarray | None = None
    """(k,) object: why the event is rejected."""
    readings: np.ndarray | None = None
    """(k,) uint8: the ways in which a page's `clicked` can be read, until `Clicks` picks one."""
    chosen: np.ndarray | None = None
    """(m,) bool: which of the others are near, or were clicked."""
    position: np.ndarray | None = None
    """(m,) int16: a result's position; for an impression or a click, as it was sent."""
    team: np.ndarray | None = None
    """(m,) int8: on an interleaved page, 1 for the learned order's pick and −1 for the base's."""
    marks: np.ndarray | None = None
    """(m,) uint8: the `readings` under which a result was clicked."""

    @classmethod
    def of(cls, kind: Any, x: Points, others: Points, counts: Any, **columns: Any) -> Self:
        """`kind`, and the `counts` of others, are each one for all events or one for each."""
        size = len(x)
        starts = starts_of(counts) if np.ndim(counts) else np.arange(size + 1) * counts
        columns = {"value": np.zeros(size), "record": np.arange(size)} | columns
        return cls(np.full(size, kind, np.int8), x=x, others=others, starts=starts, **columns)

    @classmethod
    def of_points(cls, kind: Any, x: Points, others: Sequence[Points], **columns: Any) -> Self:
        """Events that have one other point from each of `others`: y; near and far; or none."""
        if len(others) < 2:
            return cls.of(kind, x, others[0] if others else x[:0], len(others), **columns)
        in_turn = np.arange(2 * len(x)).reshape(2, -1).T.ravel()
        chosen = np.tile([True, False], len(x))
        return cls.of(kind, x, Points.concat(others)[in_turn], 2, chosen=chosen, **columns)

    @classmethod
    def skipped(cls, records: Sequence[int] | np.ndarray) -> Self:
        record = np.array(records, np.int64)
        return cls.of_points(SKIPPED, Points.absent(len(record)), [], record=record)

    @classmethod
    def of_faults(cls, faults: Mapping[int, Fault]) -> "Batch":
        """Those of some records."""
        return cls.skipped(list(faults)).rejected(dict(enumerate(faults.values())))

    @classmethod
    def concat(cls, parts: Sequence["Batch"]) -> "Batch":
        """One after another."""
        parts = [part for part in parts if len(part)]
        if len(parts) < 2:
            return parts[0] if parts else cls.skipped([])
        names = [name for name in _OPTIONAL if any(getattr(p, name) is not None for p in parts)]
        return cls(
            x=Points.concat([part.x for part in parts]),
            others=Points.concat([part.others for part in parts]),
            starts=starts_of(np.concatenate([part.counts for part in parts])),
            **{
                name: np.concatenate([part.column(name) for part in parts])
                for name in ("kind", "value", "record", *names)
            },
        )

    @classmethod
    def merge(cls, parts: Sequence["Batch"]) -> "Batch":
        """In the order of their records, which each of the parts is in already."""
        if len(batch := cls.concat(parts)) in map(len, parts):
            return batch
        return batch[np.lexsort((batch.column("element"), batch.record))]

    def __len__(self) -> int:
        return len(self.kind)

    def __getitem__(self, at: slice | np.ndarray) -> "Batch":
        """Some of the events, by a slice, a mask or indices."""
        first, last = self.starts[:-1][at], self.starts[1:][at]
        rows: slice | np.ndarray
        if isinstance(at, slice) and at.step is None and len(first):
            rows, starts = slice(first[0], last[-1]), np.concatenate((first, last[-1:])) - first[0]
        else:
            starts = starts_of(last - first)
            rows = np.arange(starts[-1]) + np.repeat(first - starts[:-1], last - first)
        events = self.kind[at], self.value[at], self.x[at]
        columns = self._columns(_OF_EVENTS, at) | self._columns(_OF_OTHERS, rows)
        return Batch(*events, self.others[rows], starts, self.record[at], **columns)

    def _columns(self, names: Mapping[str, Any], at: slice | np.ndarray) -> dict[str, Any]:
        return {name: each[at] for name in names if (each := getattr(self, name)) is not None}

    @property
    def counts(self) -> np.ndarray:
        """How many others each event has."""
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> np.ndarray:
        """The event of each of the others."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def places(self) -> np.ndarray:
        """The place of each of the others among those of its event."""
        return np.arange(len(self.others)) - np.repeat(self.starts[:-1], self.counts)

    @property
    def is_feedback(self) -> np.ndarray:
        """Which events are of a kind that a model can learn."""
        return self.kind <= LABEL

    def column(self, name: str) -> np.ndarray:
        """A column, filled in if it is None."""
        if (column := getattr(self, name)) is not None:
            return column
        return np.full(len(self.others if name in _OF_OTHERS else self), _OPTIONAL[name])

    def faults(self) -> dict[int, Fault]:
        if self.fault is None:
            return {}
        at = np.flatnonzero(self.kind == FAULT)
        return dict(zip(at.tolist(), self.fault[at], strict=True))

    def rejected(self, faults: Mapping[int, Fault]) -> "Batch":
        """With these faults as well. An event keeps the first that it got."""
        if not faults:
            return self
        kind, fault = self.kind.copy(), self.column("fault").copy()
        at = np.fromiter(faults, np.int64)
        new = kind[at] != FAULT
        kind[at], fault[at[new]] = FAULT, objects(faults.values())[new]
        return replace(self, kind=kind, fault=fault)

    def with_others(self, kept: np.ndarray) -> "Batch":
        """With only the others that a mask keeps. Those keep their positions."""
        position = np.where(self.column("position") < 0, self.places, self.column("position"))
        columns = self._columns(_OF_OTHERS, kept) | {"position": position[kept].astype(np.int16)}
        starts = starts_of(kept)[self.starts]
        return replace(self, others=self.others[kept], starts=starts, **columns)

    def by_key(self) -> Iterator[tuple[bytes | None, np.ndarray, "Batch"]]:
        """Each key, in the order of their first events, with its events and where they are."""
        codes, keys = factorize(self.column("key").tolist())
        order, spans = sorted_by(codes, len(keys))
        together = self[order] if len(keys) > 1 else self
        for key, span in zip(keys, spans, strict=True):
            yield key, order[span], together[span]

    def point_name(self, event: int, point: int) -> str:
        """What users call an event's point, counting x as 0."""
        if not point:
            return "x"
        at = self.starts[event] + point - 1
        if self.kind[event] == TRIPLET:
            return "near" if self.column("chosen")[at] else "far"
        return f"shown[{point - 1}]" if self.kind[event] == CLICKS else "y"

    def compact(self) -> "Batch":
        """A copy that keeps no other events' memory alive."""
        own = self[np.arange(len(self))]
        return replace(own, x=own.x.compact(), others=own.others.compact())

    def state(self) -> dict[str, Any]:
        """As arrays and plain values, but for any faults."""
        names = ("kind", "value", "starts", "record", *_OPTIONAL)
        columns = self._columns(dict.fromkeys(set(names) - {"fault"}), slice(None))
        state = {n: each.tolist() if each.dtype == object else each for n, each in columns.items()}
        if self.key is not None:
            state["key"] = [None if key is None else key.hex() for key in self.key]
        return dict(sorted(state.items())) | {"x": self.x.state(), "others": self.others.state()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        own: dict[str, Any] = {
            n: objects(each) if isinstance(each, list) else each for n, each in state.items()
        }
        if "key" in state:
            own["key"] = objects(None if key is None else bytes.fromhex(key) for key in own["key"])
        points: dict[str, Any] = {side: Points.from_state(state[side]) for side in ("x", "others")}
        return cls(**own | points)
