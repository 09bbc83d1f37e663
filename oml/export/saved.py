"""A metric together with what its users need to know about it. This needs NumPy only."""

from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from oml.core.metric import Metric, check_order
from oml.errors import InputError
from oml.export.movement import Movement, movement, sample_of

if TYPE_CHECKING:
    from oml.model.view import ModelView


class SavedMetric(Metric):
    """What `oml.load` returns: one version of a model's metric. It can be pickled.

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
    ) -> None:
        super().__init__(matrix, root)
        self.name, self.features, self.version = name, features, version
        self.centre, self.spread = centre, spread
        if components is not None:  # an export's own L, so that every machine has the same bits
            self.components_ = components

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
        )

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
        before, varied = earlier.components_[:, order], earlier.varied[order] | self.varied
        return movement(before, self.components_, varied, sample_of(self.spread, points))

    def _points(self, values: ArrayLike, name: str) -> np.ndarray:
        check_order(self.features, values, name)
        return super()._points(values, name)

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
