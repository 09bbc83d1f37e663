"""Nearest neighbours under a metric that is learned from the same cases."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from river import base

from oml.core import checks
from oml.core.search import smallest
from oml.river._cases import FromCases
from oml.river._dicts import Sample, frame_like, samples, series_like

_LEAST_CLASSES = 100  # however small the window, a classifier reports on this many recent classes


class Neighbor(NamedTuple):
    """A case that was learned, and its distance, not squared, from the query."""

    x: Sample
    y: Any
    distance: float


@dataclass(eq=False, repr=False)
class _Neighbors(FromCases):
    n_neighbors: int = 5
    window_size: int = 1000
    _: KW_ONLY
    weighted: bool = True
    kernel: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive_integer(self.n_neighbors, "n_neighbors")

    def nearest(self, x: Sample, k: int | None = None) -> list[Neighbor]:
        """The `k` nearest cases of the window, nearest first: by default those that would vote."""
        count = self.n_neighbors if k is None else checks.positive_integer(k, "k")
        encoding, window = self.metric.encoding, self._window
        point, squares = self._keys.row(x, encoding), np.zeros(len(window))
        if len(point) and len(window):
            squares = window.squared_distances(point, encoding, self._served())
        return [
            Neighbor(dict(window.records[at]), window.targets[at], float(np.sqrt(squares[at])))
            for at in smallest(squares, count).tolist()
        ]

    def _votes(self, x: Sample) -> list[tuple[Any, float]]:
        """Each neighbour's target, and its share of the vote."""
        if not (nearest := self.nearest(x)):
            return []
        distances = np.array([each.distance for each in nearest])
        if not self.weighted:
            weights = np.ones(len(nearest))
        else:
            weights = distances[0] / distances if distances[0] else (distances == 0) * 1.0
        shares = (weights / weights.sum()).tolist()
        return [(each.y, share) for each, share in zip(nearest, shares, strict=True)]


@dataclass(eq=False, repr=False)
class MetricKNNClassifier(_Neighbors, base.MiniBatchClassifier):
    """Nearest neighbours under a metric that is learned from the same labels.

    It keeps the raw points of a window, and searches all of them under the current metric.
    No scaler or one-hot encoder is needed in front.

    Parameters
    ----------
    n_neighbors
        How many neighbours vote.
    window_size
        How many recent points are kept.
    weighted
        Weigh each vote by one over the distance.
    kernel
        As in `oml.OnlineMetric`.
    frozen, seed
        As in `MetricTransformer`.
    prior, features, max_features
        As in `OMLRegressor`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = MetricKNNClassifier()
    >>> stream = datasets.ImageSegments().take(1000)
    >>> evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.88
    True
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._classes: dict[Any, float] = {}  # the recent ones, oldest first, without a vote

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Sample, y: Any) -> None:
        """Learn from a point and its class, and keep the point."""
        if self._looks_like_a_quantity(y):
            raise ValueError(
                f"The label y is {y!r}, one of many different floats, so it is a quantity and not "
                "a class. Use MetricKNNRegressor; or if these are classes, pass them as text."
            )
        self._learn_class(x, y)
        self._classes[y] = self._classes.pop(y, 0.0)
        if len(self._classes) > max(self.window_size, _LEAST_CLASSES):
            del self._classes[next(iter(self._classes))]

    def predict_proba_one(self, x: Sample, **kwargs: Any) -> dict[Any, float]:
        """Each recent class's share of the vote. The nearest comes first, and so wins a tie."""
        shares: dict[Any, float] = {}
        for label, share in self._votes(x):
            shares[label] = min(shares.get(label, 0.0) + share, 1.0)
        return shares | self._classes | shares

    def predict_proba_many(self, X: Any) -> Any:
        """A frame of the same library as `X`, with a column for each recent class."""
        return frame_like(X, [self._classes | self.predict_proba_one(x) for x in samples(X)])

    def predict_many(self, X: Any) -> Any:
        """`predict_one` on each row of a frame, as a column of the same library."""
        return series_like(X, [self.predict_one(dict(x)) for x in samples(X)])


@dataclass(eq=False, repr=False)
class MetricKNNRegressor(_Neighbors, base.MiniBatchRegressor):
    """The mean target of the nearest neighbours, under a metric learned from the same targets.

    Each point is paired with a few random ones of the window, and the metric learns to put pairs
    in the order of their targets' differences.

    Parameters
    ----------
    n_neighbors, window_size, weighted, kernel, frozen, seed, prior, features, max_features
        As in `MetricKNNClassifier`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = MetricKNNRegressor(seed=0)
    >>> evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 0.4
    True
    """

    def learn_one(self, x: Sample, y: Any) -> None:
        """Learn from a point and its target, and keep the point."""
        self._learn_quantity(x, y)

    def predict_one(self, x: Sample) -> float:
        """Before the first point it is 0."""
        return float(sum(target * share for target, share in self._votes(x)))

    def predict_many(self, X: Any) -> Any:
        """`predict_one` on each row of a frame, as a column of the same library."""
        return series_like(X, [self.predict_one(x) for x in samples(X)])
