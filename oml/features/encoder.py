"""Finding a model's encoding from its events. It depends on their order, and on nothing else."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np

from oml.core.limits import MAX_DIM
from oml.features.encoding import Encoding, Misfit, category_of, number_of
from oml.features.tally import LONGEST, Tally

MAX_NAME_LENGTH = 256
MOST_CATEGORIES = 48
"""In one column. Further ones count as unseen."""
MOST_ADDED = 256
"""The most features that join a model after its first event, categories included."""
_SAMPLE_SIZE = 32
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:uu|gu)?id)|.*[a-z](?:Id|ID)")
_STRAYS = 4  # a column with no more words than this, all different, may yet turn out to be numbers

Record = Mapping[str, Any]


class Encoder:
    """One thread uses it. `encoding` is replaced and never changed, so any thread may read that."""

    def __init__(self, dim: int, names: Sequence[str] | None = None) -> None:
        self.encoding = Encoding.plain(dim, names)
        self._limit = min(dim + MOST_ADDED, MAX_DIM)
        self._tallies: dict[str, Tally] = {}
        self._events, self._stride = 0, 1

    @classmethod
    def like(cls, encoding: Encoding) -> Self:
        """One that goes on from an earlier model's encoding."""
        encoder = cls(encoding.dim)
        encoder.encoding = encoding
        return encoder

    @classmethod
    def first(cls, records: Sequence[Record], names: Sequence[str] | None = None) -> Self:
        """For a model that begins with these points. `names` fixes its first features."""
        encoding = Encoding(0, ())
        for name in names or records[0]:
            encoding = _with_column(encoding, name, records, chosen=bool(names))
            if names and name in encoding.categories:
                encoding = _with_first_category(encoding, name, records)
        if not encoding.dim and encoding.categories:
            encoding = _with_first_category(encoding, next(iter(encoding.categories)), records)
        if not encoding.dim:
            text = "has only ids and missing values; for an id, send it bare and give --vectors"
            raise Misfit("wrong_type", "", text)
        return cls.like(encoding)

    @property
    def dim(self) -> int:
        return self.encoding.dim

    def most_features(self, may_change: bool) -> int:
        """The most that `dim` can become."""
        encoding = self.encoding
        if may_change and encoding.features:
            return self._limit
        texts = len(encoding.categories) + len(encoding.empty)
        return min(self.dim + MOST_CATEGORIES * texts, self._limit)

    def proposal(self, records: Sequence[Record], may_change: bool) -> Encoding:
        """The encoding with the columns that these points would add. Nothing changes yet."""
        encoding = self.encoding
        if encoding.may_lapse != may_change:
            encoding = replace(encoding, may_lapse=may_change)
        open_names = [*encoding.empty, *filter(self._is_in_doubt, encoding.categories)]
        if may_change:
            open_names += sorted({name for record in records for name in record} - encoding.known)
        for name in open_names:
            encoding = _with_column(encoding, name, records)
            if max(encoding.dim, len(encoding.known) - MOST_ADDED) > self._limit:
                text = f"would add the feature {name!r:.80}, but no more than {MOST_ADDED} can join"
                raise Misfit("too_wide", name, text)
        return encoding

    def accept(self, proposal: Encoding, records: Sequence[Record]) -> None:
        """Take a valid event's columns, and count its categories."""
        self.encoding = proposal
        for name in proposal.categories:
            # A value counts once in an event: its points are often alike for a reason.
            for value in dict.fromkeys(category_of(record.get(name)) for record in records):
                if value is not None and name not in self.encoding.left_out:
                    self._count(name, value)

    def observe(self, x: np.ndarray) -> None:
        """Keep evenly spaced rows of the events' first points, for the columns' medians."""
        first, self._events = self._events, self._events + len(x)
        at = -first % self._stride
        while at < len(x):
            sample = [*self.encoding.sample, x[at].copy()]
            if len(sample) > 2 * _SAMPLE_SIZE:
                sample, self._stride = sample[::2], 2 * self._stride
            self.encoding = replace(self.encoding, sample=sample)
            at += self._stride - (first + at) % self._stride

    def state(self) -> dict[str, Any]:
        encoding = self.encoding
        if encoding.features is None:
            return {"dim": self.dim, "features": None}
        tallies = [
            {**asdict(replace(tally, others=Counter())), "others": [*tally.others.items()]}
            for tally in self._tallies.values()
        ]
        return {
            "dim": self.dim,
            "features": list(encoding.features),
            "layout": encoding.layout(),
            "sample": encoding.sample_rows()[: len(encoding.sample)],
            "tallies": [*zip(self._tallies, tallies, strict=True)],
            "counts": [self._limit, self._events, self._stride],
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        encoder = cls(state["dim"], state["features"])
        if "layout" in state:
            sample = list(state["sample"])
            encoder.encoding = Encoding.from_layout(state["features"], state["layout"], sample)
            encoder._limit, encoder._events, encoder._stride = state["counts"]
            for name, tally in state["tallies"]:
                encoder._tallies[name] = Tally(**tally | {"others": Counter(dict(tally["others"]))})
        return encoder

    def _is_in_doubt(self, name: str) -> bool:
        tally = self._tallies.get(name)
        return tally is not None and tally.values <= _STRAYS and not self.encoding.categories[name]

    def _count(self, name: str, value: str) -> None:
        tally, known = self._tallies.setdefault(name, Tally()), self.encoding.categories[name]
        if value in known:
            tally.add_known()
        elif tally.add(value) and len(known) < MOST_CATEGORIES and self.dim < self._limit:
            del tally.others[value]
            self.encoding = _with_category(self.encoding, name, value)
        elif tally.is_hopeless:
            del self._tallies[name]
            self.encoding = replace(self.encoding, left_out=(*self.encoding.left_out, name))


class FixedEncoder(Encoder):
    """One that learns nothing, for events that are only scored."""

    def proposal(self, records: Sequence[Record], may_change: bool) -> Encoding:
        return self.encoding

    def accept(self, proposal: Encoding, records: Sequence[Record]) -> None:
        pass

    def observe(self, x: np.ndarray) -> None:
        pass


def looks_like_id(name: str) -> bool:
    """
    >>> [looks_like_id(name) for name in ("ID", "user_id", "PassengerId", "uuid", "paid", "GRID")]
    [True, True, True, True, False, False]
    """
    return bool(_ID_NAME.fullmatch(name))


def _with_column(
    encoding: Encoding, name: str, records: Sequence[Record], chosen: bool = False
) -> Encoding:
    """Settle what a column holds, as far as these values tell. A `chosen` one is always used."""
    if len(name) > MAX_NAME_LENGTH:
        raise Misfit("too_large", name, f"has a feature name of over {MAX_NAME_LENGTH} characters")
    if not chosen and looks_like_id(name):
        return replace(encoding, left_out=(*encoding.left_out, name))
    values = [number_of(record.get(name)) for record in records]
    is_number = any(value is not None and not math.isnan(value) for value in values)
    quoted = any(isinstance(record.get(name), str) for record in records)
    if name in encoding.categories and (quoted or not is_number):
        return encoding
    empty = tuple(other for other in encoding.empty if other != name)
    categories = {other: known for other, known in encoding.categories.items() if other != name}
    if is_number or (chosen and None not in values):
        numbers = {**encoding.numbers, name: encoding.dim}
        return _grown(replace(encoding, numbers=numbers, categories=categories, empty=empty), name)
    if None in values:
        return replace(encoding, categories=categories | {name: {}}, empty=empty)
    return encoding if name in encoding.empty else replace(encoding, empty=(*empty, name))


def _with_first_category(encoding: Encoding, name: str, records: Iterable[Record]) -> Encoding:
    value = next(filter(None, (category_of(record.get(name)) for record in records)), "?")
    return _with_category(encoding, name, value[:LONGEST])


def _with_category(encoding: Encoding, name: str, value: str) -> Encoding:
    known = {**encoding.categories[name], value: encoding.dim}
    with_it = replace(encoding, categories={**encoding.categories, name: known})
    return _grown(with_it, f"{name}={value}")


def _grown(encoding: Encoding, feature: str) -> Encoding:
    return replace(encoding, dim=encoding.dim + 1, features=(*(encoding.features or ()), feature))
