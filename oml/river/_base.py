"""What the river estimators share: an `OnlineMetric` whose columns may come and go."""

import os
import pickle
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oml.core.arrays import Floats
from oml.core.checks import positive_integer
from oml.core.limits import MAX_DIM
from oml.core.options import LearnerOptions
from oml.core.verdict import Verdict
from oml.library.online_metric import OnlineMetric
from oml.migrations import estimators
from oml.records.points import Given
from oml.river._dicts import Keys, Sample, listed, samples


@dataclass(eq=False, repr=False, kw_only=True)
class MetricEstimator:
    """`metric` is the `OnlineMetric` that it learns, which can also rank and make an index."""

    prior: Any = None
    features: Sequence[Hashable] | None = None
    max_features: int = 1024

    def __post_init__(self) -> None:
        # As a prior, an estimator would be reset by river's `clone`.
        self.prior, self.features = as_it_stands(self.prior, self.features)
        if positive_integer(self.max_features, "max_features") > MAX_DIM:
            raise ValueError(f"max_features can be {MAX_DIM} at most, not {self.max_features}.")
        self.metric, self._keys = named_metric(self._options(), self.features, self.max_features)
        self._check_room(0)

    @property
    def feature_names(self) -> list[Hashable]:
        """The features so far, in the order of the matrix's rows. A category's is "soil=clay"."""
        return self._keys.of(self.metric.features)

    def get_mahalanobis_matrix(self) -> Floats:
        """A, as a new array, with a row and a column for each of `feature_names`."""
        return self.metric.get_mahalanobis_matrix() if self.metric.dim else np.empty((0, 0))

    def verdict(self) -> Verdict:
        """Whether it beats the distance that it started from, on events scored before learning."""
        return self.metric.verdict()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the metric as an export, .json or .npz, for `oml.load` or the service."""
        self.metric.save(path)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(estimators.of_river(state))

    def _options(self) -> LearnerOptions:
        raise NotImplementedError

    def _checked(self, x: Sample) -> Sample:
        """A point that is about to be learned."""
        ordered = self._keys.ordered(x)
        if ordered is not x:
            self._check_room(sum(not self.metric.encoding.column_for(key) for key in x))
        return ordered

    def _check_room(self, count: int) -> None:
        if (total := (self.metric.dim or 0) + count) > self.max_features:
            raise ValueError(
                f"That makes {total} features, but max_features is {self.max_features}. Select or "
                "hash the features, or raise max_features: time and memory grow with its square."
            )

    def _admit(self, **points: Sample) -> list[Floats]:
        """Let one event's columns and categories join. Gives a filled row (1, dim) a point."""
        given = []
        for name, x in points.items():
            row = self._keys.numbers(x, self.metric.encoding)
            given.append(Given.of(self._checked(x) if row is None else row, name))
        ((_, rows),) = self.metric._runs(given, "event")
        for each, x in zip(given, points.values(), strict=True):
            if not isinstance(each.points, np.ndarray):
                self._keys.add(x)
        return rows

    def _named(self, mapped: Floats) -> dict[Any, float]:
        """Coordinates by the features' names. A kernel's own come first."""
        names = self.feature_names
        more = [f"rbf{at}" for at in range(len(mapped) - len(names))]
        return dict(zip(more + names, mapped.tolist(), strict=True))


def learn_rows(model: Any, X: Any, y: Any) -> None:
    """`learn_one` on each row of a frame; or on none, if one is bad."""
    rows = samples(X)
    targets, before = listed(y, len(rows)), pickle.dumps(vars(model))
    for at, (x, target) in enumerate(zip(rows, targets, strict=True)):
        try:
            model.learn_one(x, target)
        except ValueError as error:
            state = pickle.loads(before)
            vars(model.metric).update(vars(state["metric"]))  # an index may follow this object
            vars(model).update(state, metric=model.metric)
            raise ValueError(f"Row {at}: {error}") from None


def as_it_stands(metric: Any, features: Sequence[Hashable] | None) -> tuple[Any, Any]:
    """For what is still learning, its present metric and keys. Anything else passes through."""
    if isinstance(metric, MetricEstimator):
        if features is None:
            features = metric._keys.of(metric.metric.encoding.columns)
        metric = metric.metric
    metric = getattr(metric, "metric_", metric)
    return metric.frozen() if isinstance(metric, OnlineMetric) else metric, features


def named_metric(
    options: LearnerOptions, features: Sequence[Hashable] | None, limit: int = 0
) -> tuple[OnlineMetric, Keys]:
    """A new metric. Its prior's features go by `features`, their own names, or else by number."""
    prior, numbered = options.prior, False
    if not (prior is None or isinstance(prior, str)):
        if not hasattr(prior, "get_mahalanobis_matrix") and np.ndim(prior) != 2:
            raise ValueError(f"Expected a metric from oml.load or a square matrix, not {prior!r}.")
        own = OnlineMetric(prior=prior)
        if numbered := features is None and not own.features:
            features = range(own.dim or 0)
        elif features is not None and not own.features and len(features) != own.dim:
            raise ValueError(f"features has {len(features)} names, but the metric has {own.dim}.")
    metric = OnlineMetric._of(options, features, may_change=True, limit=limit)
    keys = metric.encoding.known if features is None else features
    return metric, Keys(keys, numbered=numbered)
