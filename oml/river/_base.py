"""What the river estimators share: a learner whose features have names and can grow."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oml.core.arrays import Floats
from oml.core.checks import positive_integer
from oml.core.limits import MAX_DIM
from oml.core.online.learner import Learner
from oml.river._features import Features


@dataclass(eq=False, repr=False, kw_only=True)
class NamedLearner:
    """Holds the learner, which comes into being with the first feature."""

    prior: Any = None
    features: Sequence[Hashable] | None = None
    max_features: int = 1024

    def __post_init__(self) -> None:
        # As a prior, an estimator would be reset by river's `clone`.
        self.prior, self.features = as_it_stands(self.prior, self.features)
        if positive_integer(self.max_features, "max_features") > MAX_DIM:
            raise ValueError(f"max_features can be {MAX_DIM} at most, not {self.max_features}.")
        self._features = Features.of(self.prior, self.features)
        self._check_room(0)
        # Until there is a feature, a learner of one stands in, and checks the settings.
        self._learner = self._new_learner(max(len(self._features), 1))

    @property
    def feature_names(self) -> list[Hashable]:
        """The features so far, in the order of the matrix's rows."""
        return list(self._features.places)

    def get_mahalanobis_matrix(self) -> Floats:
        """A, as a new array, with a row and a column for each of `feature_names`."""
        if not self._features:
            return np.empty((0, 0))
        return self._learner.metric().get_mahalanobis_matrix()

    def _new_learner(self, dim: int) -> Any:
        learner = Learner(dim, getattr(self, "rule", "auto"), prior=self.prior)
        learner.repeats = None  # in river, to repeat a sample is the way to give it weight
        return learner

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(self._learner, Learner):  # one from the first release looks for repeats
            self._learner.repeats = None

    def _admit(self, names: Collection[Hashable]) -> list[Hashable]:
        """Add new features at the prior. Returns them in their order, whatever order they had."""
        self._check_room(len(names))
        ordered = sorted(names, key=lambda n: (0, n) if isinstance(n, int) else (1, repr(n)))
        if self._features:
            self._learner.grow(len(ordered))
        else:
            self._learner = self._new_learner(len(ordered))
        for name in ordered:
            self._features.places[name] = len(self._features)
        return ordered

    def _check_room(self, count: int) -> None:
        if len(self._features) + count > self.max_features:
            raise ValueError(
                f"That makes {len(self._features) + count} features, but max_features is "
                f"{self.max_features}. Select or hash the features, or raise max_features: "
                "time and memory grow with its square."
            )


def as_it_stands(
    metric: Any, features: Sequence[Hashable] | None
) -> tuple[Any, Sequence[Hashable] | None]:
    """For one of these estimators, its present metric and names. Anything else passes through."""
    if not isinstance(metric, NamedLearner):
        return metric, features
    if not metric.feature_names:
        raise ValueError(f"This {type(metric).__name__} has learned nothing yet.")
    return metric._learner.metric(), metric.feature_names if features is None else features
