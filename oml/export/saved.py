"""A metric together with what its users need to know about it. This needs NumPy only."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from oml.core.metric import Metric
from oml.errors import InputError
from oml.export.movement import Movement, measured, movement, sample_of, simulated
from oml.export.queries import Queries
from oml.records.encoding import Encoding

if TYPE_CHECKING:
    from oml.model.view import ModelView


class SavedMetric(Queries, Metric):
    """What `oml.load` returns: one version of a model's metric. It can be pickled.

    Wherever it takes points, a model with named features also takes raw records: a dict, a list of
    dicts or a frame, with categories and missing values. Columns that it lacks are ignored.

    Attributes
    ----------
    name
        The model's name.
    features
        The feature names in the order of the columns, or None if the events had none.
    version
        Rises whenever the model's matrix may have changed.
    centre
        What to subtract before `transform` if the result is to be kept as float32: a typical
        point, or zero where the metric does more than take differences.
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
    ) -> None:
        super().__init__(matrix, root)
        self.name, self.features, self.version = name, features, version
        self.centre, self.spread = centre, spread

    @classmethod
    def around(
        cls,
        metric: Metric,
        encoding: Encoding,
        *,
        name: str,
        version: int,
        centre: np.ndarray,
        spread: np.ndarray,
    ) -> Self:
        """With everything that `metric` holds. `centre` is a typical point."""
        saved = cls.from_state(metric.state())
        saved.name, saved.features, saved.version = name, encoding.features, version
        saved.centre = np.zeros(metric.dim) if metric.normalises or metric.kernel else centre
        saved.spread, saved.encoding = spread, encoding
        return saved

    @classmethod
    def of(cls, name: str, view: "ModelView") -> Self:
        """The metric of a model as it stands."""
        about: Any = {"version": view.version, "centre": view.centre, "spread": view.spread}
        return cls.around(view.metric, view.encoding, name=name, **about)

    @cached_property
    def encoding(self) -> Encoding:
        """How records become rows. Without one of its own, the centre fills missing values."""
        return replace(Encoding.plain(self.dim, self.features), sample=[self.centre])

    @property
    def varied(self) -> np.ndarray:
        """For each feature, whether it has ever differed within a pair."""
        return np.abs(np.atleast_2d(self._root)).max(axis=0) > 0

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an export, as .json or .npz. The file appears whole or not at all."""
        from oml.export.formats import write_export

        write_export(self, Path(path))

    def moved_since(self, earlier: "SavedMetric", points: Any = None) -> Movement:
        """How far this metric is from the one that an index was built with.

        `points` are your own data. Without them, neighbours are compared on simulated points
        with the model's recent spread.
        """
        order = _order(earlier, self)
        if points is not None:
            sample = sample_of(np.atleast_2d(self._rows(points=points)[1][0]))
        else:
            sample = simulated(self.spread)
            if kernel := self.kernel or earlier.kernel:  # where the points lie then matters
                sample[:, : len(kernel[0].centre)] += kernel[0].centre
        if self.kernel or earlier.kernel:
            return measured(earlier.transform(sample[:, np.argsort(order)]), self.transform(sample))
        before, varied = earlier.components_[:, order], earlier.varied[order] | self.varied
        return movement(before, self.components_, varied, self.placed(sample))

    def __repr__(self) -> str:
        return f"SavedMetric(name={self.name!r}, version={self.version}, dim={self.dim})"

    def _metric(self) -> Metric:
        return self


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
