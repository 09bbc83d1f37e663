"""From a batch to the arrays that a model learns, leaving out each event that it cannot."""

import logging
import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS, DISSIMILAR, EXACT, LABEL, TRIPLET
from oml.core.limits import MAX_DIM, MAX_TARGET
from oml.events.batch import Batch
from oml.events.columns import Faults
from oml.events.faults import Fault
from oml.events.points import Points
from oml.events.roles import MAX_SHOWN
from oml.features.lookup import look_up
from oml.features.vectors import Vectors
from oml.records.encoder import Encoder
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit, out_of_range
from oml.records.table import Records
from oml.records.values import looks_continuous
from oml.records.watch import MOST_ADDED

log = logging.getLogger(__name__)

_PIECE_NUMBERS = 1 << 22
"""This bounds the arrays of one piece of feedback, even where short ids stand for wide vectors."""
_MOST_NOTES = 1000
_IS_RAGGED = np.isin([*range(LABEL + 1), DISSIMILAR], (TRIPLET, CLICKS, LABEL))
"""By kind: whether its events may have other than one point beside x."""
_LABELS_JUDGED = 32
_CONTINUOUS = (
    "The labels look like measurements, but each is taken for a class. Put them into a few "
    "classes, or send pairs of points with the squared difference of their values as d."
)
_NO_ORDER = "is an array, but this model's features have names; --features gives an order"


class Assembler:
    """`start` is the encoding that the settings give a new model, if they give one."""

    def __init__(
        self, settings: Settings, start: Encoding | None = None, vectors: Vectors | None = None
    ) -> None:
        self._settings, self._start, self._vectors = settings, start, vectors
        self._noted: set[str] = set()
        self._labels: set[str] = set()

    def prepare(self, batch: Batch) -> tuple[Batch, int]:
        """What is the same for every model: check targets and sizes, and `look_up` the ids."""
        most_d = math.sqrt(MAX_TARGET) if self._settings.plain_distances else MAX_TARGET
        value, is_d = batch.value, batch.kind == EXACT
        is_good = np.where(is_d, (value >= 0) & (value <= most_d), np.abs(value) <= MAX_TARGET)
        faults = {
            at: _target_fault(value[at], *(("d", most_d) if is_d[at] else ("score", MAX_TARGET)))
            for at in np.flatnonzero(~is_good).tolist()
        }
        for at in np.flatnonzero((batch.counts > MAX_SHOWN) & (batch.kind == CLICKS)).tolist():
            detail = f"{batch.counts[at]} results have this page's id; the limit is {MAX_SHOWN}"
            faults[at] = Fault("too_large", detail)
        if batch.label is not None and len(self._labels) < _LABELS_JUDGED:
            self._judge(batch.label[:_LABELS_JUDGED])
        batch, left_out = look_up(batch, self._vectors)
        return batch.rejected(faults), left_out

    def first(self, event: Batch) -> Encoder | Fault:
        """The encoder of a model that would begin with this prepared event, if that is valid."""
        if isinstance(encoder := self._encoder_for(event), Fault):
            return encoder
        faults: Faults = {}
        if not list(self._piece(event, Encoder.like(encoder.encoding), faults)):
            return faults[0]
        self._note_changes(Encoding(0), encoder.encoding)
        return encoder

    def feedback(self, batch: Batch, encoder: Encoder, faults: Faults) -> Iterator[Feedback]:
        """The valid events of a prepared batch, in order, a piece of one width at a time.

        `faults` gets, by index, what is wrong with those that do not fit the model.
        """
        (at,) = batch.is_feedback.nonzero()
        batch, before = batch if len(at) == len(batch) else batch[at], encoder.encoding
        width = encoder.dim + MOST_ADDED * (not before.is_plain or before.may_lapse)
        cuts = []
        if (len(batch) + len(batch.others)) * width > _PIECE_NUMBERS:
            numbers = (batch.starts[1:] + np.arange(len(batch))) * width
            cuts = (np.flatnonzero(np.diff(numbers // _PIECE_NUMBERS)) + 1).tolist()
        for start, end in pairwise([0, *cuts, len(batch)]) if len(batch) else ():
            found: Faults = {}
            yield from self._piece(batch[start:end] if cuts else batch, encoder, found)
            faults.update((int(at[start + event]), fault) for event, fault in found.items())
        self._note_changes(before, encoder.encoding)

    def _piece(self, batch: Batch, encoder: Encoder, faults: Faults) -> Iterator[Feedback]:
        encoding = encoder.encoding
        x, x_misfits = self._vectors_of(batch.x, encoding)
        others, misfits = self._vectors_of(batch.others, encoding)
        at = np.arange(len(batch))
        if x_misfits or misfits:
            for event, misfit in x_misfits.items():
                faults[event] = Fault(misfit.reason, misfit.detail("x"))
            owners, places = batch.owners, batch.places
            for row, misfit in sorted(misfits.items()):
                name = batch.point_name(event := int(owners[row]), places[row] + 1)
                faults.setdefault(event, Fault(misfit.reason, misfit.detail(name)))
            at = np.delete(at, list(faults))
            if encoding.features is None:
                x, others = x[at], others[np.isin(owners, at)]
            batch = batch[at]
        if len(batch) and encoding.features is None:
            yield self._feedback(batch, x, others)
        elif len(batch):
            yield from self._of_records(batch, encoder, at, faults)

    def _vectors_of(
        self, points: Points, encoding: Encoding
    ) -> tuple[np.ndarray, dict[int, Misfit]]:
        """A row for each point if the model has no names, and the vectors that do not fit it.

        Where it has names, records are left to its encoder.
        """
        named, parts = encoding.features is not None, []
        misfits: dict[int, Misfit] = {}
        # Arrays are no use where the order of the names is an accident of the first event.
        has_order = not named or (self._settings.features and encoding.is_plain)
        if named and all(isinstance(block, Records) for block in points.blocks):
            return np.empty((0, encoding.dim)), {}
        for at, block in points.groups():
            if isinstance(block, Records):
                wrong = {} if named else encoding.read(block, strict=True).misfits
            elif not has_order:
                wrong = dict.fromkeys(range(len(at)), Misfit("wrong_type", "", _NO_ORDER))
            elif block.shape[1] != encoding.dim:
                wrong = encoding.read(block, strict=True).misfits
            else:
                parts.append((at, block if block.itemsize > 2 else block.astype(np.float32)))
                if points.id is not None and points.id[at].all():  # a catalogue has checked them
                    continue
                wrong = out_of_range(parts[-1][1], encoding.features, gaps=False)
            misfits |= {int(at[row]): misfit for row, misfit in wrong.items()}
        if parts and len(parts[0][0]) == len(points):
            return parts[0][1], misfits
        rows = np.zeros((len(points), encoding.dim))
        with np.errstate(invalid="ignore"):  # a signalling NaN is rejected like any other
            for at, block in parts:
                rows[at] = block
        return rows, misfits

    def _of_records(
        self, batch: Batch, encoder: Encoder, at: np.ndarray, faults: Faults
    ) -> Iterator[Feedback]:
        """The encoder takes each event's points in turn, and may find new features in them."""
        starts, names = batch.starts + np.arange(len(batch) + 1), encoder.encoding.features or ()
        places = np.concatenate([starts[:-1], np.delete(np.arange(starts[-1]), starts[:-1])])
        groups = list(Points.concat([batch.x, batch.others]).groups())
        blocks = [b if isinstance(b, Records) else Records.of_matrix(b, names) for _, b in groups]
        order = places[np.concatenate([rows for rows, _ in groups])].argsort(kind="stable")
        records = Records.concat(blocks)[order] if len(batch.others) or groups[1:] else blocks[0]
        runs, misfits = encoder.learn(records, starts, self._settings.allow_feature_changes)
        for event, (point, misfit) in misfits.items():
            name = batch.point_name(event, point)
            faults[int(at[event])] = Fault(misfit.reason, misfit.detail(name))
        for events, rows in runs:
            run = batch if len(events) == len(batch) else batch[events]
            firsts = run.starts[:-1] + np.arange(len(run))
            yield self._feedback(run, rows[firsts], np.delete(rows, firsts, axis=0))

    def _feedback(self, batch: Batch, x: np.ndarray, others: np.ndarray) -> Feedback:
        kind, value = batch.kind, batch.value
        if self._settings.plain_distances:
            value = np.where(kind == EXACT, value * value, value)
        if x.dtype != others.dtype:
            x, others = x.astype(np.float64, copy=False), others.astype(np.float64, copy=False)
        ids = {"x_id": batch.x.id, "other_id": batch.others.id, "other_name": batch.others.name}
        if not np.count_nonzero(_IS_RAGGED[kind]):
            return Feedback(x, others, kind, value, **ids)
        if (position := batch.position) is not None:
            position = np.where(position < 0, batch.places, position).astype(np.int16)
        ragged = batch.starts, batch.column("chosen")
        return Feedback(x, others, kind, value, *ragged, position=position, team=batch.team, **ids)

    def _encoder_for(self, event: Batch) -> Encoder | Fault:
        start = self._start
        ((_, x),) = event.x.groups()
        is_named = isinstance(x, Records)
        names, width = start and start.features, len(x.names if is_named else x[0])
        if start and names and (self._settings.prior or not is_named):
            return Encoder.like(start)
        if width > MAX_DIM:
            return Fault("too_wide", f"x has {width} features; the limit is {MAX_DIM}")
        dim = start.dim if start and not names else None
        if not width or dim not in (None, width):
            return Fault("wrong_length", f"x has {width} features, not {dim or 'at least 1'}")
        if not is_named:
            return Encoder(width)
        others = [block for _, block in event.others.groups() if isinstance(block, Records)]
        try:  # the settings may fix the names, or how many there are
            records, chosen = Records.concat([x, *others]), names or (x.names if dim else None)
            return Encoder.first(records, chosen, self._settings.allow_feature_changes)
        except Misfit as misfit:
            return Fault(misfit.reason, misfit.detail("x"))

    def _note_changes(self, before: Encoding, after: Encoding) -> None:
        """Say it once, however many models meet it."""
        for text in after.news(before):
            self._note(text)

    def _judge(self, labels: np.ndarray) -> None:
        """A continuous target stops a table, but a stream only gets a warning."""
        if new := set(filter(None, labels)) - self._labels:
            self._labels |= new
            if looks_continuous(self._labels):
                self._note(_CONTINUOUS)

    def _note(self, text: str) -> None:
        if text not in self._noted and len(self._noted) < _MOST_NOTES:
            self._noted.add(text)
            log.warning("%s", text)


def _target_fault(value: float, name: str, most: float) -> Fault:
    if not math.isfinite(value):
        return Fault("not_finite", f"{name} holds NaN or infinity")
    if name == "d" and value < 0:
        return Fault("negative_target", "d is below 0; if higher means closer, call it score")
    return Fault("out_of_range", f"{name} is beyond the limit of {most:g}")
