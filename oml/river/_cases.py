"""Learning a metric from cases: points with a class or a quantity."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from oml.core import checks
from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import SCORE
from oml.core.limits import MAX_VALUE
from oml.core.metric import Metric
from oml.core.options import LearnerOptions
from oml.records.values import looks_continuous, mostly_different
from oml.river._base import MetricEstimator, learn_rows
from oml.river._dicts import Sample
from oml.river._window import Window

_PARTNERS = 4  # how many earlier cases a quantity is compared with


@dataclass(eq=False, repr=False, kw_only=True)
class FromCases(MetricEstimator):
    """A class goes to the ranker as a label. A quantity gives pairs, scored by its differences."""

    frozen: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.frozen and (self.prior is None or isinstance(self.prior, str)):
            raise ValueError("frozen=True needs a metric to keep: pass prior=oml.load(...).")
        # Each subclass declares its own window_size, since their positions differ.
        self._window = Window(checks.positive_integer(vars(self)["window_size"], "window_size"))
        self._rng = np.random.default_rng(self.seed)
        self._fractions: frozenset[float] = frozenset()

    def learn_many(self, X: Any, y: Any) -> None:
        """`learn_one` on each row of a frame, in order; or on none, if one is bad."""
        learn_rows(self, X, y)

    def _options(self) -> LearnerOptions:
        return LearnerOptions("ranking", prior=self.prior, kernel=getattr(self, "kernel", None))

    def _served(self) -> Metric:
        """A frozen prior keeps its kernel, which a learner does not take from a prior."""
        return (
            self.prior if self.frozen and isinstance(self.prior, Metric) else self.metric._metric()
        )

    def _with_fraction(self, y: Any) -> frozenset[float]:
        """The different labels so far that are not whole numbers, if `y` were learned."""
        is_fraction = isinstance(y, float | np.floating) and y % 1
        return self._fractions | {float(y)} if is_fraction else self._fractions

    def _looks_like_a_quantity(self, y: Any) -> bool:
        """Many different fractions do, and so do floats that few cases share."""
        if not isinstance(y, float | np.floating):
            return False
        is_due = self._window.added.bit_count() == 1
        is_rare = is_due and mostly_different(Counter(self._window.targets))
        return is_rare or looks_continuous(self._with_fraction(y))

    def _learn_class(self, x: Sample, y: Any) -> Floats:
        """Returns the point as a row, with NaN for what it lacks."""
        checks.label(y, "The label y")
        if (point := self._point_to_learn(x)) is not None:
            self.metric._learn(Feedback.labelled(point, [y]))
            self._fractions = self._with_fraction(y)
        return self._keep(x, y)

    def _learn_quantity(self, x: Sample, y: Any) -> Floats:
        target, window = checks.number(y, "The target y", -MAX_VALUE, MAX_VALUE), self._window
        if (point := self._point_to_learn(x)) is not None and len(window):
            encoding, drawn = self.metric.encoding, self._rng.integers(len(window), size=_PARTNERS)
            partners = encoding.filled(window.rows(encoding)[drawn])
            score = -np.abs([window.targets[at] - target for at in drawn])
            kind = np.full(_PARTNERS, SCORE, np.int8)
            self.metric._learn(Feedback(point.repeat(_PARTNERS, axis=0), partners, kind, score))
        return self._keep(x, target)

    def _point_to_learn(self, x: Sample) -> Floats | None:
        is_blank = not self.metric.dim and not self._keys.ordered(x)
        return None if self.frozen or is_blank else self._admit(x=x)[0]

    def _keep(self, x: Sample, y: Any) -> Floats:
        encoding = self.metric.encoding
        self._window.add(x, y, row := self._keys.row(x, encoding), encoding)
        return row
