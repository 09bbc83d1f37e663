"""From events to the arrays that a model learns, leaving out each event that it cannot."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.limits import MAX_DIM
from oml.events.event import Event, Rows
from oml.events.faults import Fault
from oml.events.shares import Run
from oml.features import checks
from oml.features.arrays import feedback_of, feedback_of_rows, name_of, rows_of
from oml.features.ids import Ids
from oml.features.vectors import Vectors
from oml.records.encoder import Encoder
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit
from oml.records.table import Records

log = logging.getLogger(__name__)

_RUN_NUMBERS, _RUN_EVENTS = 1 << 18, 2048
"""These bound the arrays of one run, even where short ids stand for wide vectors."""
_MOST_NOTES = 1000

Faults = dict[int, Fault]


class Assembler:
    """`start` is the encoding that the settings give a new model, if they give one."""

    def __init__(
        self, settings: Settings, start: Encoding | None = None, vectors: Vectors | None = None
    ) -> None:
        self._settings, self._start = settings, start
        self._plain, self._may_change = settings.plain_distances, settings.allow_feature_changes
        self._ids = Ids(vectors)
        self._noted: set[str] = set()

    def first(self, event: Event) -> Encoder | Fault:
        """The encoder of a model that would begin with this event, if the event is valid."""
        (found,) = self._ids.resolve([event])
        if isinstance(found, Fault):
            return found
        if isinstance(encoder := self._encoder_for(found), Fault):
            return encoder
        if isinstance(tried := self._one(found, Encoder.like(encoder.encoding)), Fault):
            return tried
        self._note_changes(Encoding(0), encoder.encoding)
        return encoder

    def runs(self, runs: Iterable[Run], encoder: Encoder, faults: Faults) -> Iterator[Feedback]:
        """`events` or `rows` on each run, with its faults filed under the run's own numbers."""
        for run, items in runs:
            found: Faults = {}
            if isinstance(run, Rows):
                yield from self.rows(run, encoder, found)
            else:
                yield from self.events(run, encoder, found)
            for index, fault in found.items():
                faults[int(items[index])] = fault

    def events(
        self, events: Sequence[Event], encoder: Encoder, faults: Faults
    ) -> Iterator[Feedback]:
        """The valid events in order. `faults` gets, by index, what is wrong with the others."""
        points = 1 + max((len(event.others) for event in events), default=0)
        step = min(max(_RUN_NUMBERS // (points * encoder.dim), 1), _RUN_EVENTS)
        for start in range(0, len(events), step):
            some = self._ids.resolve(events[start : start + step])
            found: Faults = {}
            rows = rows_of(some)
            yield from self.rows(rows, encoder, found) if rows else self._each(some, encoder, found)
            faults.update((start + index, fault) for index, fault in found.items())

    def rows(self, rows: Rows, encoder: Encoder, faults: Faults) -> Iterable[Feedback]:
        """`events`, for arrays. Where they fit the model as they are, nothing is copied."""
        encoding = encoder.encoding
        fitting = self._in_order(rows, encoding)
        if fitting is None:
            return self._each(rows.events(), encoder, faults)
        if (wrong := checks.rows_out_of_range(fitting, self._plain)) is not None:
            if rows.names and (np.isnan(rows.x).any() or np.isnan(rows.others).any()):
                return self._each(rows.events(), encoder, faults)  # these are missing values
            found: Faults = {}
            list(self._each(rows[wrong].events(), encoder, found))
            faults.update(zip(np.flatnonzero(wrong).tolist(), found.values(), strict=True))
            fitting = fitting[~wrong]
        if encoding.features:
            encoder.learn(fitting.x, np.arange(len(fitting) + 1), self._may_change)
        return (feedback_of_rows(fitting, self._plain),) if len(fitting) else ()

    def _in_order(self, rows: Rows, encoding: Encoding) -> Rows | None:
        """The rows with their columns as the model has them, if that is all it takes."""
        if rows.x.shape[1] != encoding.dim or not encoding.is_plain:
            return None
        if rows.names is None:
            return rows if self._takes_arrays(encoding) else None
        if encoding.may_lapse != self._may_change:
            return None
        if rows.names == encoding.features:
            return rows
        if encoding.known != set(rows.names):
            return None
        order = np.argsort([encoding.numbers[name] for name in rows.names])
        x, others = rows.x.take(order, -1), rows.others.take(order, -1)
        return Rows(x, others, rows.kind, rows.value, encoding.features)

    def _each(
        self, events: Iterable[Event | Fault], encoder: Encoder, faults: Faults
    ) -> Iterator[Feedback]:
        """One by one. A run ends where a feature joins."""
        before, taken = encoder.encoding, []
        for index, event in enumerate(events):
            if isinstance(event, Fault):
                faults[index] = event
            elif isinstance(found := self._one(event, encoder), Fault):
                faults[index] = found
            else:
                taken.append((event, found))
        self._note_changes(before, encoder.encoding)
        for _, run in groupby(taken, lambda each: each[1].shape[1]):
            yield feedback_of(list(run), self._plain)

    def _one(self, event: Event, encoder: Encoder) -> np.ndarray | Fault:
        """A row for each of its points. Only a valid event changes the encoder."""
        points: list[Any] = [event.x, *event.others]
        encoding, at = encoder.encoding, 0
        try:
            for at, point in enumerate(points):
                if not isinstance(point, dict) or not encoding.features:
                    row = checks.row_of(point, encoding, self._takes_arrays(encoding))
                    names = encoding.features
                    points[at] = dict(zip(names, row.tolist(), strict=True)) if names else row
        except Misfit as misfit:
            return Fault(misfit.reason, misfit.detail(name_of(event, at)))
        if fault := checks.value_fault(event, self._plain):
            return fault
        if encoding.features is None:
            return np.array(points)
        starts = np.array([0, len(points)])
        runs, misfits = encoder.learn(Records.of_dicts(points), starts, self._may_change)
        for at, why in misfits.values():
            return Fault(why.reason, why.detail(name_of(event, at)))
        return runs[0].rows

    def _takes_arrays(self, encoding: Encoding) -> bool:
        """Not where the order of the names is an accident of the first event."""
        return encoding.features is None or (bool(self._settings.features) and encoding.is_plain)

    def _encoder_for(self, event: Event) -> Encoder | Fault:
        start = self._start
        x: Any = event.x
        names = start and start.features
        if start and names and (self._settings.prior or not isinstance(x, dict)):
            return Encoder.like(start)
        if len(x) > MAX_DIM:
            return Fault("too_wide", f"x has {len(x)} features; the limit is {MAX_DIM}")
        dim = start.dim if start and not names else None
        if not len(x) or dim not in (None, len(x)):
            return Fault("wrong_length", f"x has {len(x)} features, not {dim or 'at least 1'}")
        if not isinstance(x, dict):
            return Encoder(len(x))
        records = [point for point in (x, *event.others) if isinstance(point, dict)]
        try:  # the settings may fix the names, or how many there are
            return Encoder.first(Records.of_dicts(records), names or (list(x) if dim else None))
        except Misfit as misfit:
            return Fault(misfit.reason, misfit.detail("x"))

    def _note_changes(self, before: Encoding, after: Encoding) -> None:
        """Say it once, however many models meet it."""
        for text in after.news(before):
            self._note(text)

    def _note(self, text: str) -> None:
        if text not in self._noted and len(self._noted) < _MOST_NOTES:
            self._noted.add(text)
            log.warning("%s", text)
