"""From river's dicts to vectors."""

import math
from array import array
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from oml.core.arrays import Floats
from oml.core.checks import number
from oml.core.limits import MAX_VALUE

Sample = Mapping[Any, Any]


class Features:
    """The place of each feature in a vector.

    Args:
        names: The features so far.
        numbered: They are a matrix's row numbers, for want of names. A key of another kind then
            means that the user has names and forgot to give them.
    """

    def __init__(self, names: Iterable[Hashable] = (), *, numbered: bool = False) -> None:
        self.places = {name: place for place, name in enumerate(names)}
        self._numbered = numbered

    @classmethod
    def of(cls, metric: Any, names: Sequence[Hashable] | None) -> "Features":
        """The features of a matrix or metric: `names`, else its own, else its row numbers."""
        if isinstance(names, str) or (names is not None and len(set(names)) != len(names)):
            raise ValueError(f"features must be a list of distinct names, not {names!r}.")
        if metric is None or isinstance(metric, str):
            return cls(() if names is None else names)
        dim = metric.dim if hasattr(metric, "dim") else len(matrix_of(metric))
        if names is None:
            names = getattr(metric, "feature_names_in_", getattr(metric, "features", None))
        if names is None:
            return cls(range(dim), numbered=True)
        if len(names) != dim:
            raise ValueError(f"features has {len(names)} names, but the metric has {dim} features.")
        return cls(names)

    def __len__(self) -> int:
        return len(self.places)

    def read(self, x: Sample, missing: float) -> tuple[Floats, dict[Hashable, float]]:
        """The known features of `x` as a vector, and the others by name. Every value is checked."""
        if type(x) is dict and x.keys() == self.places.keys():
            values = [x[name] for name in self.places]
            try:
                if math.hypot(*values) <= MAX_VALUE:  # false for NaN
                    return np.frombuffer(array("d", values)), {}
            except (TypeError, OverflowError):
                pass  # the loop below names the culprit
        if not isinstance(x, Mapping):
            raise ValueError(f"Expected a dict of features, not {type(x).__name__}.")
        vector, others = np.full(len(self), missing), {}
        for name, value in x.items():
            checked = number(value, f"Feature {name!r}", -MAX_VALUE, MAX_VALUE)
            if name in self.places:
                vector[self.places[name]] = checked
            else:
                others[name] = checked
        self.check_names(others)
        return vector, others

    def difference(self, x: Sample, y: Sample) -> tuple[Floats, dict[Hashable, float]]:
        """`read` for x − y. A feature that either point lacks makes no difference."""
        (first, first_others), (second, second_others) = self.read(x, np.nan), self.read(y, np.nan)
        z = first - second
        z[np.isnan(z)] = 0
        both = [name for name in first_others if name in second_others]
        return z, {name: first_others[name] - second_others[name] for name in both}

    def check_names(self, unknown: Iterable[Hashable]) -> None:
        """Refuse names where the features are known by number only."""
        for name in unknown:
            if self._numbered and not isinstance(name, int | np.integer):
                raise ValueError(
                    f"The metric's features have no names, so {name!r} cannot be matched to one. "
                    f"Pass features=[...] in the metric's order, or use the keys 0, 1, 2 and so on."
                )


def matrix_of(metric: Any) -> Floats:
    """The matrix of anything that has one, or the matrix itself."""
    if hasattr(metric, "get_mahalanobis_matrix"):
        return metric.get_mahalanobis_matrix()
    if np.ndim(metric) != 2:
        raise ValueError(f"Expected a metric from oml.load or a square matrix, not {metric!r}.")
    return np.asarray(metric)
