"""The online learner on class labels."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from oml.core.checks import positive_integer
from oml.core.online.learner import Learner
from oml.core.pairs.window import Window
from oml.sklearn import _inputs
from oml.sklearn._base import LabelTransformerMixin, MahalanobisMixin


@dataclass(eq=False, repr=False)
class OnlineITML(MahalanobisMixin, LabelTransformerMixin, BaseEstimator):
    """The online LogDet learner on labelled points, in bounded memory, with `partial_fit`.

    Each point is paired with random recent points of its own class and of others, and the pairs
    update the learner of `oml.OnlineMetric`. No scaler is needed in front.

    Parameters
    ----------
    prior
        Where to start: a metric from `oml.load`, or any other prior of `oml.OnlineMetric`.
    n_pairs
        How many similar pairs, and how many dissimilar ones, each point is learned in.
    window_size
        How many recent points are kept, to be paired with new ones.
    random_state
        Seeds the choice of pairs, and the order in which `fit` takes the points.

    Attributes
    ----------
    components_
        L, with A = LᵀL.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.utils import shuffle
    >>> X, y = shuffle(*load_wine(return_X_y=True), random_state=0)
    >>> online = OnlineITML(random_state=0)
    >>> for start in range(0, len(X), 50):
    ...     online = online.partial_fit(X[start : start + 50], y[start : start + 50])
    >>> online.transform(X).shape
    (178, 13)
    """

    prior: Any = None
    _: KW_ONLY
    n_pairs: int = 4
    window_size: int = 1000
    random_state: Any = None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start again from the prior, and learn each point once, in a random order."""
        return self._learn(X, y, restart=True, shuffle=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more points, in order. `classes` is ignored: a new class may come at any time."""
        return self._learn(X, y, restart=not hasattr(self, "components_"), shuffle=False)

    def _learn(self, X: ArrayLike, y: ArrayLike, *, restart: bool, shuffle: bool) -> Self:
        points, labels = validate_data(self, X, y, dtype=np.float64, reset=restart)
        _inputs.within_limit(points, "X")
        check_classification_targets(labels)
        if shuffle:
            _inputs.classes(labels)  # one batch of a stream may hold a single class; all may not
        n_pairs = positive_integer(self.n_pairs, "n_pairs")
        if restart:
            size, dim = positive_integer(self.window_size, "window_size"), points.shape[1]
            self._learner, self._window = Learner(dim, prior=self.prior), Window(size, dim)
            self._rng = _inputs.generator(self.random_state)
        self._learner.repeats = None  # a pair that is drawn twice is meant to count twice
        for row in self._rng.permutation(len(points)) if shuffle else range(len(points)):
            self._learner.learn(*self._window.pairs(points[row], labels[row], n_pairs, self._rng))
            self._window.add(points[row], labels[row])
        self.components_ = self._learner.metric().components_.copy()
        return self
