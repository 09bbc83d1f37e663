"""Regression of squared distances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from river import base

from oml.core.arrays import Floats
from oml.core.checks import number, within
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT
from oml.core.limits import MAX_TARGET
from oml.core.metric import as_numbers
from oml.core.options import LearnerOptions
from oml.records.encoding import Encoding
from oml.records.table import Records
from oml.river._base import MetricEstimator, learn_rows
from oml.river._dicts import Sample, listed, series_like

_BOTH_POINTS = '. For categories, give both points and not differences: {"x": {...}, "y": {...}}'


@dataclass(eq=False, repr=False)
class OMLRegressor(MetricEstimator, base.MiniBatchRegressor):
    """Predict the **squared** distance of a pair as zᵀAz, and learn A from the true one.

    A sample is either a flat dict of the differences z, or the two points, as
    `{"x": {...}, "y": {...}}`. Points may have categories and gaps. A new feature joins at the
    prior, and one that a dict lacks makes no difference. A bad value raises `ValueError` and
    changes nothing. Put no scaler in front: the learner finds the scales itself, and centred
    differences are no longer differences.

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
        if not _is_pair(x):
            self._learn_differences(self._difference(x, join=True), np.array([target]))
        elif (points := self._points(x))[0] or self.metric.dim:
            first, second = self._admit(x=points[0], y=points[1])
            self.metric._learn(
                Feedback(first, second, np.full(1, EXACT, np.int8), np.array([target]))
            )

    def predict_one(self, x: Sample) -> float:
        """The squared distance of the pair. Features that were never learned add nothing."""
        if not _is_pair(x):
            return float(self._squared_lengths(self._difference(x, join=False))[0])
        encoding = self.metric.encoding
        first, second = (encoding.filled(self._keys.row(p, encoding)) for p in self._points(x))
        return self.metric._metric().squares(first, second) if len(first) else 0.0

    def learn_many(self, X: Any, y: Any) -> None:
        """`learn_one` on each row of a frame, in order; or on none, if one is bad."""
        records = Records.of_frame(X)
        if _has_pairs(records):
            return learn_rows(self, X, y)
        targets = as_numbers(listed(y, len(records)), "y").reshape(len(records))
        within(targets, "The squared distance y in row {}".format, 0, MAX_TARGET)
        return self._learn_differences(self._differences(records, join=True), targets)

    def predict_many(self, X: Any) -> Any:
        """`predict_one` on each row of a frame, as a column of the same library."""
        records = Records.of_frame(X)
        if _has_pairs(records):
            return series_like(X, [self.predict_one(x) for x in records.dicts()])
        return series_like(X, self._squared_lengths(self._differences(records, join=False)))

    def _options(self) -> LearnerOptions:
        # In river, to repeat a sample is the way to give it weight.
        return LearnerOptions("distances", self.rule, self.prior, skip_repeats=False)

    def _points(self, pair: Sample) -> tuple[Sample, Sample]:
        """Each takes the other's value for a known key that it lacks."""
        x, y = pair["x"], self._keys.ordered(pair["y"])
        if x.keys() == y.keys():
            return x, y
        is_known = self.metric.encoding.column_for
        keys = [key for key in {**x, **y} if (key in x and key in y) or is_known(key)]
        return {k: (x if k in x else y)[k] for k in keys}, {
            k: (y if k in y else x)[k] for k in keys
        }

    def _difference(self, x: Sample, *, join: bool) -> Floats:
        if (z := self._keys.numbers(x, self.metric.encoding)) is not None:
            return z[None]
        return self._differences(Records.of_dicts([self._keys.ordered(x)]), join=join)

    def _differences(self, records: Records, *, join: bool) -> Floats:
        """As rows of the features, with 0 for a gap. New columns `join`, or are ignored."""
        keys = self._keys.ordered(dict.fromkeys(records.names, 0.0))
        values, misfits, _ = Encoding.plain(len(keys), [*map(str, keys)]).read(records, strict=True)
        if misfits and keys:
            row, misfit = min(misfits.items())
            where = f"Row {row}" if len(records) > 1 else "x"
            raise ValueError(f"{where} {misfit}{_BOTH_POINTS * (misfit.reason == 'wrong_type')}")
        if join and len(records) and not all(map(self.metric.encoding.column_for, keys)):
            self._admit(x=keys)
        encoding = self.metric.encoding
        z = np.zeros((len(records), encoding.dim))
        for key, column in zip(keys, np.nan_to_num(values).T, strict=True):
            if (place := encoding.numbers.get(encoding.column_for(key) or "")) is not None:
                z[:, place] = column
        return z

    def _learn_differences(self, z: Floats, d: Floats) -> None:
        """They are no points, and so say nothing of the columns' medians."""
        if z.size:
            self.metric._inputs.events += len(d)
            self.metric._learn(Feedback(z, np.zeros(z.shape), np.full(len(d), EXACT, np.int8), d))

    def _squared_lengths(self, z: Floats) -> Floats:
        return (
            self.metric._metric().squares(z, np.zeros(z.shape[1])) if z.size else np.zeros(len(z))
        )


def _is_pair(x: Any) -> bool:
    return isinstance(x, Mapping) and isinstance(x.get("x"), Mapping) and "y" in x


def _has_pairs(records: Records) -> bool:
    """Whether a frame has its two points in columns of structs or dicts."""
    return any(map(_is_pair, records[:1].dicts()))
