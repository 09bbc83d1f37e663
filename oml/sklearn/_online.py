"""The online learner on class labels."""

import os
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from oml.core.arrays import Floats
from oml.core.metric import Metric
from oml.core.verdict import Verdict
from oml.library.online_metric import OnlineMetric
from oml.migrations import estimators
from oml.records.table import Records
from oml.sklearn import _inputs
from oml.sklearn._labelled import LabelTransformerMixin, encoded


@dataclass(eq=False, repr=False)
class OnlineITML(LabelTransformerMixin, BaseEstimator):
    """`oml.OnlineMetric.learn_points` as a transformer, in bounded memory, with `partial_fit`.

    It starts from standardised Euclidean distance, or cosine for embeddings, and leaves that only
    as far as the labels show a gain. No scaler or one-hot encoder is needed in front.

    Parameters
    ----------
    prior, base, kernel
        As in `oml.OnlineMetric`.
    random_state
        Seeds the order in which `fit` takes the points.

    Attributes
    ----------
    metric_
        The `OnlineMetric`, which can also rank and make an index.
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
    base: str = "auto"
    kernel: str | None = None
    random_state: Any = None

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Start again from the prior, and learn each point once, in a random order."""
        return self._learn(X, y, restart=True, shuffle=True)

    def partial_fit(self, X: Any, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more points, in order. `classes` is ignored: a new class may come at any time."""
        return self._learn(X, y, restart=not hasattr(self, "metric_"), shuffle=False)

    def verdict(self) -> Verdict:
        """Whether it beats the distance that it started from, on points scored before learning."""
        return self._fitted().verdict()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the metric as an export, .json or .npz, for `oml.load` or the service."""
        self._fitted().save(path)

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The learned distance, not squared, of each pair in an array shaped (n, 2, n_features)."""
        points = _inputs.tuples(pairs, 2, "pairs", self._fitted().dim)
        return self.metric_.distance(points[:, 0], points[:, 1])

    def pair_score(self, pairs: ArrayLike) -> Floats:
        """The negative of `pair_distance`: higher for more similar pairs."""
        return -self.pair_distance(pairs)

    def get_mahalanobis_matrix(self) -> Floats:
        """A, as a new array."""
        return self._fitted().get_mahalanobis_matrix()

    def get_metric(self) -> partial[float]:
        """A picklable function `metric(u, v, squared=False)` that later fits do not change."""
        return partial(_distance, self._fitted().frozen())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(estimators.of_online_itml(state))

    def _learn(self, X: Any, y: ArrayLike, *, restart: bool, shuffle: bool) -> Self:
        given, labels = self._checked(X, y)
        if restart:
            settings: Any = {"prior": self.prior, "base": self.base, "kernel": self.kernel}
            metric = OnlineMetric(objective="ranking", **settings)
        else:
            metric = self._fitted()
            if not isinstance(given.points, Records):
                validate_data(self, X, reset=False, skip_check_array=True)
        order: Any = slice(None)
        if shuffle:
            _inputs.classes(labels)  # one batch of a stream may hold a single class; all may not
            encoded(given, self.prior)  # so that an error names the row where the user has it
            order = _inputs.generator(self.random_state).permutation(len(labels))
        metric.learn_points(given.points[order], labels[order].tolist())
        self.metric_: OnlineMetric = metric
        self._encoding = metric.encoding
        self.components_ = metric.components_.copy()
        if restart:
            self._note_columns(X, given)
        return self

    def _fitted(self) -> OnlineMetric:
        check_is_fitted(self)
        return self.metric_

    def _mapped(self, points: Floats) -> Floats:
        return self.metric_.transform(points)

    @property
    def _n_features_out(self) -> int:
        return len(self._mapped(self.metric_.encoding.fill))


def _distance(metric: Metric, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
    return float(metric.squared_distance(u, v) ** (1 if squared else 0.5))
