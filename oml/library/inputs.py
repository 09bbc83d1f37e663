"""From the arguments of a call to the rows that a learner takes. A bad call changes nothing."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from oml.core import checks
from oml.core.limits import MAX_DIM, MAX_VALUE
from oml.records.encoder import Encoder
from oml.records.encoding import Encoding
from oml.records.misfit import Misfit
from oml.records.points import Given
from oml.records.table import Records
from oml.records.values import is_time, looks_continuous, mostly_different

log = logging.getLogger(__name__)

_ALLOW = ". allow_feature_changes=True lets features join and lapse"

Run = tuple[slice, list[np.ndarray]]
"""Some of a call's events, all of one width, and each argument's rows for them."""


class Arguments:
    """Keeps a model's encoder, which is None until its width is known.

    Where the user has named the features, other columns are ignored. Where columns `may_change`,
    new ones join, up to `limit` features, and absent ones count as missing.
    """

    def __init__(self, encoder: Encoder | None, may_change: bool = False, limit: int = 0) -> None:
        self.encoder, self.events = encoder, 0
        self._may_change, self._limit = may_change, limit
        if encoder and limit:
            encoder.watch.limit = limit
        self._strict = not (encoder and encoder.encoding.features)
        self._fractions: set[float] = set()

    def runs(self, given: list[Given], event: str, is_page: bool = False) -> list[Run]:
        """Each event has a row of each argument; or if it `is_page`, there is one with them all."""
        count = 1 if is_page else len(given[0])
        if not count:
            return []
        arrays = []
        for each in given:
            if isinstance(each.points, np.ndarray):
                what = f"feature {{1}} of {each.name.lower()} in {event} {{0}}"
                rows = each.points[None] if each.is_one else each.points
                arrays.append(checks.within(rows, what.format, -MAX_VALUE, MAX_VALUE))
        if len(arrays) == len(given):
            encoder, runs = self._for_arrays(given, arrays), [(slice(count), arrays)]
            encoder.observe(arrays[0])
        else:
            encoder, runs = self._encoded(given, count, is_page)
        self.encoder, self.events = encoder, self.events + count
        return runs

    def trial(self, given: Given) -> Encoder:
        """The encoder that a model would begin with if these were its first points."""
        if isinstance(given.points, np.ndarray):
            return Encoder(max(given.points.shape[-1] if given.points.ndim else 1, 1))
        return self._first(given.points[:1], given)

    def labels(self, values: Iterable[Hashable], count: int) -> tuple[list[Hashable], set[float]]:
        """Checked labels, and what to pass to `note_labels` once they have been learned."""
        labels = checks.labels(values, count)
        floats = {label for label in set(labels) if isinstance(label, float | np.floating)}
        fractions = self._fractions | {float(label) for label in floats if label % 1}
        if looks_continuous(fractions):
            raise ValueError(
                f"labels holds many different fractions, such as {min(fractions):g}, so it is a "
                "quantity and not a class. Cut it into classes, or give learn_pairs the squared "
                "differences as d. If they are classes, pass them as text"
            )
        if count > 1 and not self.events and mostly_different(Counter(labels)):
            log.warning("Few points share a label. If it is a quantity, cut it into classes.")
        return labels, fractions

    def note_labels(self, fractions: set[float]) -> None:
        self._fractions = fractions

    def _for_arrays(self, given: list[Given], arrays: list[np.ndarray]) -> Encoder:
        encoder = self.encoder or self.trial(given[0])
        if encoder.dim > MAX_DIM:
            raise ValueError(f"{given[0].name} has {encoder.dim} features; the limit is {MAX_DIM}")
        if any(array.shape[1] != encoder.dim for array in arrays):
            raise shape_error(given, encoder.dim)
        return encoder

    def _encoded(self, given: list[Given], count: int, is_page: bool) -> tuple[Encoder, list[Run]]:
        parts = [self._records(each, given) for each in given]
        points = Records.concat(parts)
        if not is_page and count > 1 < len(given):  # from argument after argument to event by event
            points = points[np.arange(len(points)).reshape(len(given), count).T.ravel()]
        size = len(points) // count
        before = self.encoder.encoding if self.encoder else Encoding(0)
        encoder = self._for_records(points[:size], given[0])
        starts = size * np.arange(count + 1)
        found, misfits = encoder.learn(points, starts, self._may_change, self._strict)
        if misfits:
            point, misfit = misfits[row := min(misfits)]
            wrong, row = (given[min(point, 1)], point - 1) if is_page else (given[point], row)
            is_change = misfit.reason in ("unknown_feature", "missing_feature")
            raise ValueError(f"{wrong.refusal(row, misfit)}{_ALLOW * is_change}")
        for text in encoder.encoding.news(before, expects_new=self._may_change):
            log.warning("%s", text)
        runs: list[Run] = []
        for events, rows in found:
            apart = [rows[:1], rows[1:]] if is_page else [rows[i::size] for i in range(size)]
            runs.append((slice(events[0], events[-1] + 1), apart))
        return encoder, runs

    def _records(self, one: Given, given: list[Given]) -> Records:
        """An array beside records has the model's columns, or else theirs."""
        if isinstance(one.points, Records):
            return one.points
        encoding = self.encoder.encoding if self.encoder else Encoding(0)
        if not encoding.is_plain:
            raise ValueError(f"{one.name} is an array; give all points as records, or encode all")
        others = (each.points.names for each in given if isinstance(each.points, Records))
        names = encoding.features or next(others)
        if one.points.shape[-1] != len(names):
            raise shape_error([one], len(names))
        return Records.of_matrix(np.atleast_2d(one.points), names)

    def _for_records(self, first: Records, given: Given) -> Encoder:
        """A new encoder, or a copy to try the call on. `first` has the first event's points."""
        if self.encoder is None:
            return self._first(first, given)
        encoding = self.encoder.encoding
        names = encoding.features or self._names(first[:1], given, encoding.dim)
        if not (self.events or encoding.sample):
            return self._first(first, given, names)
        encoder = self.encoder.copy()
        if not encoding.features:
            encoder.encoding = replace(Encoding.plain(encoding.dim, names), sample=encoding.sample)
        return encoder

    def _names(self, first: Records, given: Given, dim: int) -> tuple[str, ...]:
        """For a model that had only a width. All of them are features."""
        if len(names := tuple(map(str, first.names))) != dim:
            raise ValueError(
                f"{given.name} has {len(names)} columns, but the model has {dim} features. "
                "OnlineMetric() takes its features from the first points"
            )
        for name, cell in first.dicts()[0].items():
            if is_time(cell, str(name)):
                log.warning("The column %r looks like a time, but is used as dim counts it.", name)
        return names

    def _first(self, first: Records, given: Given, names: Sequence[str] | None = None) -> Encoder:
        try:
            encoder = Encoder.first(first, names, self._may_change)
        except Misfit as misfit:
            raise given.refusal(0, misfit) from None
        encoder.watch.limit = self._limit or encoder.watch.limit
        return encoder


def arguments(is_one: bool, dim: int | None, **values: Any) -> list[Given]:
    """Single points, or the same number of rows of each. A frame's only row is a point too."""
    given = [Given.of(each, name) for name, each in values.items()]
    for each in given:
        if isinstance(each.points, np.ndarray):
            fits = each.points.ndim == 2 - is_one
        else:
            fits = len(each) == 1 if is_one else not each.is_one
        if not fits or len(each) != len(given[0]):
            raise shape_error(given, dim, is_one)
    return given


def shape_error(given: list[Given], dim: int | None, is_one: bool | None = None) -> ValueError:
    width = dim or "features"
    wanted = (
        f"({width},)" if (given[0].is_one if is_one is None else is_one) else f"(rows, {width})"
    )
    names = " and ".join(each.name for each in given)
    return ValueError(f"{names} must have shape {wanted}, not {' and '.join(map(_shape, given))}")


def _shape(given: Given) -> str:
    if isinstance(given.points, np.ndarray):
        return str(given.points.shape)
    return "one record" if given.is_one else f"{len(given)} records"
