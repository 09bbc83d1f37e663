"""A learned metric as a distance between dicts."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oml.core.metric import Metric
from oml.core.options import LearnerOptions
from oml.export.saved import SavedMetric
from oml.migrations import estimators
from oml.river._base import as_it_stands, named_metric
from oml.river._dicts import Sample


class MetricDistance:
    """A fixed metric as the `dist_func` of river's neighbour searches.

    It gives the distance, not squared, between two dicts. A feature that both lack, or that the
    metric does not know, makes no difference. One that only one dict has costs its typical
    difference, which a metric from `oml.load` knows; with any other metric it is an error. Such a
    metric also takes its categories, and counts a gap as the column's median.

    It copies the metric as it is now. river's k-NN models deep-copy their `dist_func`, so it
    could not follow one that is still learning; use `MetricKNNClassifier` for that.

    Parameters
    ----------
    metric
        A metric from `oml.load`, a fitted estimator of this package, or a positive definite matrix.
    features
        The names of its features, in its order, if it has none of its own.

    Examples
    --------
    >>> distance = MetricDistance([[4, 0], [0, 1]], features=["east", "north"])
    >>> distance({"east": 2, "north": 3}, {"east": 0, "north": 0})
    5.0
    """

    def __init__(self, metric: Any, features: Sequence[Hashable] | None = None) -> None:
        metric, features = as_it_stands(metric, features)
        if metric is None or isinstance(metric, str):
            raise ValueError(f"Expected a metric from oml.load or a square matrix, not {metric!r}.")
        named, self._keys = named_metric(LearnerOptions(prior=metric), features)
        self._encoding, self._typical = named.encoding, None
        if isinstance(metric, SavedMetric):
            self.metric = Metric.from_state(metric.state(max_bytes=0))
            self._typical = metric.get_mahalanobis_matrix().diagonal() * metric.spread**2
        else:
            self.metric = named._metric()

    @property
    def features(self) -> list[Hashable]:
        """The names of the columns, in the metric's order. To print a model, river reads them."""
        return self._keys.of(self._encoding.columns)

    def __call__(self, a: Sample, b: Sample, **kwargs: Any) -> float:
        first, second = self._keys.row(a, self._encoding), self._keys.row(b, self._encoding)
        if not np.isnan(first + second).any():
            return self.metric.squares(first, second) ** 0.5
        lacks, other_lacks = self._lacking(a, first), self._lacking(b, second)
        first, second = self._encoding.filled(np.array([first, second]))
        first[lacks], second[other_lacks] = second[lacks], first[other_lacks]
        return (self.metric.squares(first, second) + self._cost(lacks != other_lacks)) ** 0.5

    def _lacking(self, x: Sample, row: np.ndarray) -> np.ndarray:
        """The features that nothing stands for. A gap has a median, if the metric was learned."""
        lacks = np.isnan(row)
        if self._typical is not None:
            given = {self._encoding.column_for(key) for key in x}
            lacks &= [column not in given for column in self._encoding.columns_of_features or ()]
        return lacks

    def _cost(self, one_sided: np.ndarray) -> float:
        """If this were nothing, an incomplete point would be every point's nearest."""
        if self._typical is not None:
            return float(self._typical @ one_sided)
        if one_sided.any():
            name = self._keys.of(self._encoding.features)[one_sided.argmax()]
            raise ValueError(
                f"Only one of the points has the feature {name!r}. Fill it in, or use "
                "MetricKNNClassifier or a metric from oml.load, which can estimate it."
            )
        return 0.0

    def __repr__(self) -> str:
        return f"MetricDistance({self._encoding.dim} features)"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(estimators.of_distance(state))
