"""A learned metric as a distance between dicts."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from oml.core.divergence import cholesky
from oml.core.metric import Metric
from oml.river._base import as_it_stands
from oml.river._features import Features, Sample, matrix_of


class MetricDistance:
    """A fixed metric as the `dist_func` of river's neighbour searches.

    It gives the distance, not squared, between two dicts. A feature that both lack, or that the
    metric does not know, makes no difference. One that only one dict has costs its typical
    difference, which a metric from `oml.load` knows; with any other metric it is an error.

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
        if hasattr(metric, "components_"):
            self._components = np.array(metric.components_)
        else:
            self._components = cholesky(matrix_of(metric), "metric").T
        self._features = Features.of(metric, features)
        self._typical = None
        if hasattr(metric, "spread"):
            self._typical = np.square(self._components * metric.spread).sum(axis=0)

    @property
    def metric(self) -> Metric:
        """Its copy of the metric. To print a model, river reads each parameter by its name."""
        return Metric(np.eye(len(self._components)), self._components)

    @property
    def features(self) -> list[Hashable]:
        """The names of the features, in the metric's order."""
        return list(self._features.places)

    def __call__(self, a: Sample, b: Sample, **kwargs: Any) -> float:
        first, second = self._features.read(a, np.nan)[0], self._features.read(b, np.nan)[0]
        z, doubt = first - second, 0.0
        if (missing := np.isnan(z)).any():
            z[missing] = 0
            doubt = self._cost(np.isnan(first) != np.isnan(second))
        mapped = self._components @ z
        return float(np.sqrt(mapped @ mapped + doubt))

    def _cost(self, one_sided: np.ndarray) -> float:
        """If this were nothing, an incomplete point would be every point's nearest."""
        if self._typical is not None:
            return float(self._typical @ one_sided)
        if one_sided.any():
            name = list(self._features.places)[one_sided.argmax()]
            raise ValueError(
                f"Only one of the points has the feature {name!r}. Fill it in, or use "
                "MetricKNNClassifier or a metric from oml.load, which can estimate it."
            )
        return 0.0

    def __repr__(self) -> str:
        return f"MetricDistance({len(self._features)} features)"
