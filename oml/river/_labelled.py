"""Estimators that learn a metric from labelled points."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from river import base

from oml.core import checks
from oml.core.arrays import Floats
from oml.core.pairs.window import Window
from oml.river._base import NamedLearner
from oml.river._features import Sample


@dataclass(eq=False, repr=False, kw_only=True)
class _FromLabels(NamedLearner):
    """Pairs each labelled point with points of a window, and learns from the pairs."""

    n_pairs: int = 4
    frozen: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and (self.prior is None or isinstance(self.prior, str)):
            raise ValueError("frozen=True needs a metric to keep: pass prior=oml.load(...).")
        checks.positive_integer(self.n_pairs, "n_pairs")
        self._rng = np.random.default_rng(self.seed)
        # Each subclass declares its own window_size, since their positions differ.
        size = checks.positive_integer(vars(self)["window_size"], "window_size")
        self._window = Window(size, len(self._features))

    def _learn(self, x: Sample, y: Any) -> Floats:
        """Learn from a point and keep it. Returns it as a vector, with NaN for what it lacks."""
        checks.label(y, "The label y")
        point, new = self._features.read(x, np.nan)
        if new and not self.frozen:
            point = np.append(point, [new[name] for name in self._admit(new)])
            self._window.grow(len(new))
        if len(point) and not self.frozen:
            self._learner.learn(*self._window.pairs(point, y, self.n_pairs, self._rng))
        self._window.add(point, y)
        return point


# A Pipeline passes on what a step transforms only if the step is a `Transformer`, and passes it
# the label only if it is supervised. The first base class decides that.
@dataclass(eq=False, repr=False)
class MetricTransformer(_FromLabels, base.SupervisedTransformer, base.Transformer):
    """Map points to coordinates in which Euclidean distance is a metric learned from labels.

    The map is x ↦ L(x − c), with A = LᵀL and c the median of recent points. Outputs keep the
    names of the inputs. No scaler is needed in front.

    The map moves as it learns, but points that a later step has stored keep their old
    coordinates. `MetricKNNClassifier` has no such lag.

    Parameters
    ----------
    window_size
        How many recent points are kept, to be paired with new ones.
    n_pairs
        How many similar pairs, and how many dissimilar ones, each new point is learned in.
    prior, features, max_features
        As in `OMLRegressor`.
    frozen
        Keep the prior as it is, and learn nothing.
    seed
        Seeds the choice of pairs.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics, neighbors
    >>> search = neighbors.LazySearch(window_size=200)
    >>> model = MetricTransformer(seed=0) | neighbors.KNNClassifier(engine=search)
    >>> stream = datasets.ImageSegments().take(1000)
    >>> evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.8
    True
    """

    window_size: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._centre, self._count = np.zeros(len(self._features)), 0
        if getattr(self.prior, "centre", None) is not None:  # it counts for a window of points
            self._centre[:], self._count = self.prior.centre, self.window_size

    def learn_one(self, x: Sample, y: Any = None) -> None:
        """Learn from a point and its class. A point without one is checked, but teaches nothing."""
        if y is None or self.frozen:
            self._features.read(x, np.nan)
            return
        point = self._learn(x, y)
        # Centred points move least when L does, and a missing feature then has a neutral value.
        self._centre = np.append(self._centre, point[len(self._centre) :])
        self._count += 1
        doubled = self._count < self.window_size and self._count.bit_count() == 1
        if len(point) and (doubled or self._count % self.window_size == 0):
            median = self._window.median()
            self._centre = np.where(np.isnan(median), self._centre, median)

    def transform_one(self, x: Sample) -> dict[Any, float]:
        """The coordinates of a point. A missing feature counts as its median."""
        offset = self._window.completed(self._features.read(x, np.nan)[0]) - self._centre
        if not len(offset):
            return {}
        offset[np.isnan(offset)] = 0
        mapped = self._learner.metric().components_ @ offset
        return dict(zip(self._features.places, mapped.tolist(), strict=True))


@dataclass(eq=False, repr=False)
class MetricKNNClassifier(_FromLabels, base.Classifier):
    """Nearest neighbours under a metric that is learned from the same labels.

    It keeps the raw points of a window, and searches all of them under the current matrix.
    No scaler is needed in front.

    Parameters
    ----------
    n_neighbors
        How many neighbours vote.
    window_size
        How many recent points are kept, to be searched and to be paired with new ones.
    weighted
        Weigh each vote by one over the distance.
    n_pairs, frozen, seed
        As in `MetricTransformer`.
    prior, features, max_features
        As in `OMLRegressor`.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> model = MetricKNNClassifier(seed=0)
    >>> stream = datasets.ImageSegments().take(1000)
    >>> evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get() > 0.88
    True
    """

    n_neighbors: int = 5
    window_size: int = 1000
    _: KW_ONLY
    weighted: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.positive_integer(self.n_neighbors, "n_neighbors")

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Sample, y: Any) -> None:
        """Learn from a point and its class, and keep the point."""
        self._learn(x, y)

    def predict_proba_one(self, x: Sample, **kwargs: Any) -> dict[Any, float]:
        """Each recent class's share of the vote. The nearest comes first, and so wins a tie."""
        point = self._features.read(x, np.nan)[0]
        if not self._window.labels:
            return {}
        squared = np.zeros(len(self._window.labels))
        if len(point):
            squared = self._window.squared_distances(point, self._learner.metric())
        nearest = np.argsort(squared, kind="stable")[: self.n_neighbors]
        distances = np.sqrt(squared[nearest])
        if not self.weighted:
            weights = np.ones(len(nearest))
        elif distances[0] == 0:
            weights = (distances == 0).astype(float)
        else:
            weights = distances[0] / distances
        votes: dict[Any, float] = {}
        for row, weight in zip(nearest, weights.tolist(), strict=True):
            label = self._window.labels[row]
            votes[label] = votes.get(label, 0.0) + weight
        total = sum(votes.values())
        return {label: votes.get(label, 0.0) / total for label in votes | self._window.classes}
