"""A metric together with what its users need to know about it. This needs NumPy only."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oml.core.metric import Metric, check_order, labels_of
from oml.errors import InputError
from oml.events.names import plain_name
from oml.export.movement import Movement, movement, sample_of
from oml.records.encoding import Encoding
from oml.records.table import Records

if TYPE_CHECKING:
    from oml.model.view import ModelView


class SavedMetric(Metric):
    """What `oml.load` returns: one version of a model's metric. It can be pickled.

    Wherever it takes points, a model with named features also takes raw records: a dict, a list of
    dicts or a DataFrame, with categories and missing values. Columns that it lacks are ignored.

    Attributes
    ----------
    name
        The model's name.
    features
        The feature names in the order of the columns, or None if the events had none.
    version
        Rises whenever the model's matrix may have changed.
    centre
        A typical point. Subtract it before `transform` if the result is to be kept as float32.
    spread
        Each feature's typical difference within a pair.
    """

    def __init__(
        self,
        matrix: np.ndarray,
        root: np.ndarray,
        *,
        name: str,
        features: tuple[str, ...] | None,
        version: int,
        centre: np.ndarray,
        spread: np.ndarray,
        components: np.ndarray | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        super().__init__(matrix, root)
        self.name, self.features, self.version = name, features, version
        self.centre, self.spread = centre, spread
        if components is not None:  # an export's own L, so that every machine has the same bits
            self.components_ = components
        if encoding is not None:
            self.encoding = encoding

    @classmethod
    def of(cls, name: str, view: "ModelView") -> Self:
        """The metric of a model as it stands."""
        return cls(
            **view.metric.state(),
            name=name,
            features=view.features,
            version=view.version,
            centre=view.centre,
            spread=view.spread,
            encoding=view.encoding,
        )

    @cached_property
    def encoding(self) -> Encoding:
        """How records become rows. Without one of its own, the centre fills missing values."""
        return replace(Encoding.plain(self.dim, self.features), sample=[self.centre])

    def encode(self, records: Any) -> np.ndarray:
        """Raw records as rows of `features`: the points that `centre` and the matrices apply to."""
        return self._points(records, "records")

    @property
    def varied(self) -> np.ndarray:
        """For each feature, whether it has ever differed within a pair."""
        return np.abs(np.atleast_2d(self._root)).max(axis=0) > 0

    def moved_since(self, earlier: "SavedMetric", points: ArrayLike | None = None) -> Movement:
        """How far this metric is from the one that an index was built with.

        `points` are rows of your own data, in this metric's feature order. Without them,
        neighbours are compared on simulated points with the model's recent spread.
        """
        order = _order(earlier, self)
        points = None if points is None else self._points(points, "points")
        before, varied = earlier.components_[:, order], earlier.varied[order] | self.varied
        return movement(before, self.components_, varied, sample_of(self.spread, points))

    def _points(self, values: ArrayLike, name: str) -> np.ndarray:
        check_order(self.features, values, name)
        given: Any = values
        if self._is_raw_table(given):
            given = given.astype(object).where(given.notna(), None)
            given = given.to_dict("records") if given.ndim == 2 else given.to_dict()
        if isinstance(given, Mapping):
            return self._row(given, name)
        if isinstance(given, list | tuple) and given and isinstance(given[0], Mapping):
            return np.array([self._row(each, f"{name}[{at}]") for at, each in enumerate(given)])
        return super()._points(values, name)

    def _is_raw_table(self, values: Any) -> bool:
        """A table of numbers with the model's width is matched by position, whatever its names."""
        labels, columns = labels_of(values), self.encoding.columns
        if not labels or not columns:
            return False
        if self.encoding.is_plain and len(labels) == self.dim:
            return set(labels) == set(columns) and bool(values.isna().to_numpy().any())
        return labels != list(self.features or ()) and any(
            plain_name(str(label)) in map(plain_name, columns) for label in labels
        )

    def _row(self, record: Any, name: str) -> np.ndarray:
        if self.features is None or not isinstance(record, Mapping):
            takes = "all dicts or all rows" if self.features else f"rows of {self.dim} numbers"
            raise ValueError(f"{name} is a {type(record).__name__}, but this model takes {takes}")
        rows, misfits = self.encoding.encode(Records.of_dicts([record]), strict=False)
        if misfits:
            raise ValueError(f"{name} {misfits[0]}")
        return rows[0]

    def __repr__(self) -> str:
        return f"SavedMetric(name={self.name!r}, version={self.version}, dim={self.dim})"


def _order(old: SavedMetric, new: SavedMetric) -> list[int]:
    """Where each of the new metric's features stands in the old one."""
    if old.features and new.features and set(old.features) != set(new.features):
        odd = min(set(old.features) ^ set(new.features))
        raise InputError(
            f"Only one of the two metrics has the feature {odd!r}. Build the index anew."
        )
    if old.dim != new.dim:
        raise InputError(
            f"The earlier metric has {old.dim} features and this one has {new.dim}. "
            "Build the index anew."
        )
    if old.features and new.features:
        places = {name: place for place, name in enumerate(old.features)}
        return [places[name] for name in new.features]
    return list(range(new.dim))
