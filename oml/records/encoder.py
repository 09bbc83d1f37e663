"""Finding a model's encoding from its events. It depends on their order, and on nothing else.

Events are read many at a time under the present encoding. Only cells that it has no feature for
are looked at one by one, and when one of them changes the encoding, the rest are read again.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.limits import MAX_DIM
from oml.migrations.encoder import STEPS
from oml.migrations.runner import upgraded
from oml.records import changes
from oml.records.encoding import Encodable, Encoding
from oml.records.misfit import Misfit, lacking
from oml.records.reading import Reading
from oml.records.table import Records
from oml.records.tally import Tally
from oml.records.watch import MOST_ADDED, Cells, Watch

_SAMPLE_SIZE = 32
_FEWEST_READ, _MOST_READ = 16, 8192  # events at a time: few after a change, then ever more

Misfits = dict[int, tuple[int, Misfit]]
"""For each event that does not fit: which of its points does not, counting x as 0, and why."""


class Encoded(NamedTuple):
    """Valid events of one width."""

    events: np.ndarray
    rows: np.ndarray
    """Their points, in order."""


class Encoder:
    """One thread uses it. `encoding` is replaced and never changed, so any thread may read that."""

    def __init__(self, dim: int, names: Sequence[str] | None = None) -> None:
        self.encoding = Encoding.plain(dim, names)
        self.watch = Watch(min(dim + MOST_ADDED, MAX_DIM))
        self._events, self._stride = 0, 1

    @classmethod
    def like(cls, encoding: Encoding) -> Self:
        """One that goes on from an earlier model's encoding."""
        encoder = cls(encoding.dim)
        encoder.encoding = encoding
        return encoder

    @classmethod
    def first(
        cls, records: Records, names: Sequence[str] | None = None, may_change: bool = False
    ) -> Self:
        """For a model that begins with one event's points. `names` fixes its first features."""
        given = Encoding.plain(len(names), names) if names else Encoding(0)
        points = [
            {given.column_for(name) or str(name): cell for name, cell in record.items()}
            for record in records.dicts()
        ]
        if len(points[0]) > MAX_DIM:
            raise Misfit("too_wide", "", f"has {len(points[0])} features; the limit is {MAX_DIM}")
        cells = {name: [point.get(name) for point in points] for name in names or points[0]}
        if not may_change and (absent := cells.keys() - points[0].keys()):
            raise lacking(min(absent))
        encoding = Encoding(0, ())
        for name, some in cells.items():
            encoding = changes.with_column(encoding, name, some, first=True, chosen=bool(names))
        if not encoding.dim and (name := next(iter(encoding.categories), "")):
            encoding = changes.with_first_category(encoding, name, cells[name])
        if not encoding.dim:
            text = "has only ids, times and gaps"
            raise Misfit("wrong_type", "", text, f"{text}; send an id bare, and give --vectors")
        encoder = cls(encoding.dim)
        encoder.encoding, encoder.watch.chosen = encoding, tuple(names or ())
        return encoder

    @property
    def dim(self) -> int:
        return self.encoding.dim

    def learn(
        self, points: Encodable, starts: np.ndarray, may_change: bool = False, strict: bool = True
    ) -> tuple[list[Encoded], Misfits]:
        """Encode events in order, each with the features that it and those before it bring.

        An event has the points from its entry in `starts` to the next, x first. If columns
        `may_change`, new ones join and absent ones count as missing. Otherwise new ones are
        misfits, or unless `strict` are ignored.
        """
        if self.encoding.features and self.encoding.may_lapse != may_change:
            self.encoding = replace(self.encoding, may_lapse=may_change)
        parts: list[Encoded] = []
        misfits: Misfits = {}
        at, count = 0, len(starts) - 1
        step = count if isinstance(points, np.ndarray) else _MOST_READ
        while at < count:
            edges = starts[at : at + step + 1]
            some = points if edges[-1] - edges[0] == len(points) else points[edges[0] : edges[-1]]
            done, found = self._learn_some(some, edges - edges[0], strict, at, parts)
            misfits.update((at + event, misfit) for event, misfit in found.items())
            at, step = at + done, min(2 * step, _MOST_READ) if done == step else _FEWEST_READ
        return _joined(parts), misfits

    def observe(self, x: np.ndarray) -> None:
        """Take note of the points x of events whose rows have been checked elsewhere."""
        self._sample(x, range(len(x)), fills=False)

    def copy(self) -> Self:
        """One to go back to."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.watch = self.watch.copy()
        return twin

    def state(self) -> dict[str, Any]:
        encoding = self.encoding
        state = {"version": len(STEPS) + 1, "dim": self.dim, "features": None}
        if not (encoding.features or encoding.sample):
            return state
        return state | {
            "features": encoding.features and list(encoding.features),
            "layout": encoding.layout(),
            "sample": encoding.sample_rows()[: len(encoding.sample)],
            "chosen": list(self.watch.chosen),
            "tallies": [[name, tally.state()] for name, tally in self.watch.tallies.items()],
            "counts": [self.watch.limit, self._events, self._stride],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        encoder = cls.__new__(cls)
        encoder.__setstate__(dict(state))
        return encoder

    def __getstate__(self) -> dict[str, Any]:
        return self.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded(state, "encoder", STEPS)
        Encoder.__init__(self, state["dim"], state["features"])
        if "layout" in state:
            sample = list(state["sample"])
            self.encoding = replace(self.encoding, sample=sample)
            if state["features"]:
                self.encoding = Encoding.from_layout(state["features"], state["layout"], sample)
            self.watch.limit, self._events, self._stride = state["counts"]
            self.watch.chosen = tuple(state["chosen"])
            self.watch.tallies = {name: Tally.from_state(tally) for name, tally in state["tallies"]}

    def _learn_some(
        self, points: Encodable, starts: np.ndarray, strict: bool, offset: int, parts: list[Encoded]
    ) -> tuple[int, Misfits]:
        """Take events until the encoding changes. Returns how many were taken or refused."""
        encoding = self.encoding
        reading = encoding.read(points, strict and not encoding.may_lapse, note_novel=True)
        misfits, novel = _by_event(reading, starts)
        refused = 0
        for event in sorted(misfits.keys() | novel.keys()):
            earlier, cells = self._events + event - refused, novel.get(event, {})
            if event in misfits:
                refused += 1
                if self.watch.turns_to_text(encoding, misfits[event][1], earlier):
                    break
            else:
                is_open = any(map(encoding.is_open, cells))
                seen = {} if is_open else self.watch.count(encoding, cells, earlier + 1)
                if is_open or self.watch.revised(encoding, seen) is not encoding:
                    break
        else:
            self._take(reading.rows, starts, misfits, offset, parts)
            return len(starts) - 1, misfits

        misfits = {each: misfit for each, misfit in misfits.items() if each <= event}
        self._take(reading.rows, starts[: event + 1], misfits, offset, parts)
        own = slice(starts[event], starts[event + 1])
        if event in misfits:
            self.encoding = changes.with_text(self.encoding, misfits[event][1].column)
        elif not is_open:
            revised = self.watch.revised(self.encoding, seen)  # again, with the latest sample
            rows, wrong, _ = revised.read(points[own], strict=False)
            self.encoding, rows = (self.encoding, reading.rows[own]) if wrong else (revised, rows)
            self._take(rows, np.array([0, len(rows)]), {}, offset + event, parts)
        elif misfit := self._open(cells, points[own]):
            misfits[event] = misfit
        else:
            return event, misfits  # it is read again, now that its columns are known
        return event + 1, misfits

    def _open(self, cells: Cells, points: Encodable) -> tuple[int, Misfit] | None:
        """Take an event's new and empty columns, unless it then does not fit."""
        try:
            encoding = self.watch.opened(self.encoding, cells)
        except Misfit as misfit:
            return 0, misfit
        if wrong := encoding.read(points, strict=False).misfits:
            return min(wrong), wrong[min(wrong)]
        self.encoding = encoding
        return None

    def _take(
        self,
        rows: np.ndarray,
        starts: np.ndarray,
        misfits: Misfits,
        offset: int,
        parts: list[Encoded],
    ) -> None:
        """Pass on the valid events. Each gap gets the median as it stood at its own event."""
        events, rows = np.arange(len(starts) - 1), rows[: starts[-1]]
        if misfits:
            valid, sizes = np.isin(events, list(misfits), invert=True), np.diff(starts)
            events, rows = events[valid], rows[np.repeat(valid, sizes)]
            starts = np.concatenate([[0], np.cumsum(sizes[valid])])
        if not len(events):
            return
        if self.encoding.features:
            self._sample(rows, starts[:-1], fills=True)
        parts.append(Encoded(events + offset, rows))

    def _sample(self, rows: np.ndarray, x: Sequence[int] | np.ndarray, fills: bool) -> None:
        """Keep evenly spaced ones of the rows `x`, for the medians, and fill gaps meanwhile."""
        first, self._events = self._events, self._events + len(x)
        at, filled = -first % self._stride, 0
        while at < len(x):
            if fills:
                self.encoding.filled(rows[filled : x[at]])
            filled, sample = x[at], [*self.encoding.sample, rows[x[at]].copy()]
            if len(sample) > 2 * _SAMPLE_SIZE:
                sample, self._stride = sample[::2], 2 * self._stride
            self.encoding = replace(self.encoding, sample=sample)
            at += self._stride - (first + at) % self._stride
        if fills:
            self.encoding.filled(rows[filled:])


class FixedEncoder(Encoder):
    """One that learns nothing, for events that are only scored."""

    def learn(
        self, points: Encodable, starts: np.ndarray, may_change: bool = False, strict: bool = True
    ) -> tuple[list[Encoded], Misfits]:
        rows, wrong = self.encoding.encode(points, strict and not may_change)
        misfits, _ = _by_event(Reading(rows, wrong, []), starts)
        valid = np.isin(np.arange(len(starts) - 1), list(misfits), invert=True)
        taken = Encoded(np.flatnonzero(valid), rows[np.repeat(valid, np.diff(starts))])
        return [taken] if valid.any() else [], misfits


def _by_event(reading: Reading, starts: np.ndarray) -> tuple[Misfits, dict[int, Cells]]:
    misfits: Misfits = {}
    novel: dict[int, Cells] = {}
    if not (reading.misfits or reading.novel):
        return misfits, novel
    edges = starts.tolist()
    for row in sorted(reading.misfits):
        event = bisect_right(edges, row) - 1
        misfits.setdefault(event, (row - edges[event], reading.misfits[row]))
    for row, name, cell in sorted(reading.novel, key=itemgetter(0)):
        novel.setdefault(bisect_right(edges, row) - 1, {}).setdefault(name, []).append(cell)
    return misfits, novel


def _joined(parts: list[Encoded]) -> list[Encoded]:
    runs = (list(same) for _, same in groupby(parts, lambda part: part.rows.shape[1]))
    return [Encoded(*map(np.concatenate, zip(*r, strict=True))) if r[1:] else r[0] for r in runs]
