"""Regression of squared distances."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from river import base

from oml.core.arrays import Floats
from oml.core.checks import number, within
from oml.core.kinds import EXACT
from oml.core.limits import MAX_TARGET, MAX_VALUE
from oml.core.metric import as_numbers
from oml.river._base import NamedLearner
from oml.river._features import Sample

if TYPE_CHECKING:
    import pandas as pd

_ONE_EXACT = np.full(1, EXACT, dtype=np.int8)
_RANGE = -MAX_VALUE, MAX_VALUE


@dataclass(eq=False, repr=False)
class OMLRegressor(NamedLearner, base.MiniBatchRegressor):
    """Predict the **squared** distance of a pair as zᵀAz, and learn A from the true one.

    A sample is either a flat dict of the differences z, or the two points, as
    `{"x": {...}, "y": {...}}`. A new feature joins at the prior, and a missing one counts as no
    difference. A bad value raises `ValueError` and changes nothing. Put no scaler in front: the
    learner finds the scales itself, and centred differences are no longer differences.

    Parameters
    ----------
    rule
        "auto" finds its own scales and learning rate. "paper" is the paper's Algorithm 2, which
        needs ‖z‖ ≤ 1 and a best matrix below the identity.
    prior
        Where to start: a metric from `oml.load`, or any other prior of `oml.OnlineMetric`.
    features
        The names of the prior's features, in its order, if it has none of its own.
    max_features
        A sample that would bring more features than this is refused.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> model = OMLRegressor()
    >>> for _ in range(3000):
    ...     z = {"east": rng.gauss(0, 1), "north": rng.gauss(0, 1)}
    ...     model.learn_one(z, 4 * z["east"] ** 2 + z["north"] ** 2)
    >>> round(model.predict_one({"x": {"east": 3, "north": 1}, "y": {"east": 2, "north": 0}}), 1)
    5.0

    References
    ----------
    Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric Learning", ICML 2007.
    """

    rule: str = "auto"

    def learn_one(self, x: Sample, y: float) -> None:
        """Learn that the pair `x` is at squared distance `y`."""
        target = number(y, "The squared distance y", 0, MAX_TARGET)
        z, new = self._difference(x)
        if new:
            z = np.append(z, [new[name] for name in self._admit(new)])
        if len(z):
            self._learner.learn(z[None], np.array([target]), _ONE_EXACT)

    def predict_one(self, x: Sample) -> float:
        """The squared distance of the pair. Features that were never learned add nothing."""
        return float(self._squared_lengths(self._difference(x)[0]))

    def learn_many(self, X: "pd.DataFrame", y: "pd.Series") -> None:
        """`learn_one` on each row of differences, in order; or on none, if one is bad."""
        values, targets = self._table(X), as_numbers(y, "y").copy()
        if targets.shape != (len(values),):
            raise ValueError(f"y must hold {len(values)} squared distances, not {targets.shape}.")
        within(targets, "The squared distance y in row {}".format, 0, MAX_TARGET)
        if not values.size:
            return
        if new := [name for name in X.columns if name not in self._features.places]:
            self._admit(new)
        kind = np.full(len(targets), EXACT, dtype=np.int8)
        self._learner.learn(self._arranged(values, X.columns), targets, kind)

    def predict_many(self, X: "pd.DataFrame") -> "pd.Series":
        """`predict_one` on each row of differences."""
        import pandas as pd

        z = self._arranged(self._table(X), X.columns)
        return pd.Series(self._squared_lengths(z), index=X.index)

    def _squared_lengths(self, z: Floats) -> Any:
        """zᵀAz for one difference or for rows of them."""
        if not self._features:
            return np.zeros(z.shape[:-1])
        return self._learner.metric().squared_distance(z, np.zeros(z.shape[-1]))

    def _difference(self, x: Sample) -> tuple[Floats, dict[Hashable, float]]:
        if isinstance(x, Mapping) and isinstance(x.get("x"), Mapping) and "y" in x:
            return self._features.difference(x["x"], x["y"])
        return self._features.read(x, 0.0)

    def _table(self, X: "pd.DataFrame") -> Floats:
        """The checked values of a table of differences."""
        if not hasattr(X, "columns") or len(set(X.columns)) != len(X.columns):
            raise ValueError("X must be a DataFrame of differences, with distinct column names.")
        self._features.check_names(n for n in X.columns if n not in self._features.places)
        values = as_numbers(X, "X")
        return within(values, lambda i, j: f"Feature {X.columns[j]!r} in row {i}", *_RANGE)

    def _arranged(self, values: Floats, names: Sequence[Hashable]) -> Floats:
        """The known columns in the learner's order, with zeros for those that are missing."""
        z = np.zeros((len(values), len(self._features)))
        for column, name in enumerate(names):
            if name in self._features.places:
                z[:, self._features.places[name]] = values[:, column]
        return z
