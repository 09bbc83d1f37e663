"""Feedback of every kind, as the events that the service reads."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from river import base

from oml.core import checks
from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.learners import Learner, LearnerOptions, learn_and_advise, make_learner
from oml.core.pairs.window import Window
from oml.core.verdict import Verdict
from oml.river._base import NamedLearner
from oml.river._features import Sample

_FORMS = ("y d", "y similar", "y score", "near far", "shown clicked", "label")
_RECENT = 100  # points, whose medians stand in for missing values


@dataclass(eq=False, repr=False)
class MetricLearner(NamedLearner, base.Estimator):
    """`oml.OnlineMetric` on dicts: learn a metric from any feedback, and rank by it.

    An event is a dict with the point `x` and one of: `y` with `d`, `similar` or `score`; `near` and
    `far`; `shown` and `clicked`; or `label`. A point is a dict of numbers. A new feature joins at
    the prior, and a missing one counts as its recent median.

    Parameters
    ----------
    rule, bounds
        As in `oml.OnlineMetric`.
    prior, features, max_features
        As in `OMLRegressor`.

    Examples
    --------
    >>> import random
    >>> rng = random.Random(0)
    >>> model = MetricLearner()
    >>> for _ in range(2000):
    ...     x, *shown = ({"price": rng.random(), "size": rng.random()} for _ in range(6))
    ...     best = min(range(5), key=lambda at: abs(shown[at]["size"] - x["size"]))
    ...     model.learn_one({"x": x, "shown": shown, "clicked": [best]})
    >>> model.verdict().name
    'better'
    >>> model.rank({"price": 0, "size": 0}, [{"price": 0, "size": 0.5}, {"price": 0.9, "size": 0}])
    [1, 0]
    """

    rule: str = "auto"
    _: KW_ONLY
    bounds: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._recent = Window(_RECENT, len(self._features))

    def learn_one(self, event: Mapping[str, Any]) -> None:
        """Learn an event. A bad one raises `ValueError` and changes nothing."""
        others, make = _understood(event)
        points = [event["x"], *others]
        if new := {name for point in points for name in self._features.read(point, np.nan)[1]}:
            self._recent.grow(len(self._admit(new)))
        if self._features:
            rows = self._rows(points)
            for row in rows:
                self._recent.add(row, None)
            learn_and_advise(self._learner, make(self._filled(rows)))

    def rank(self, x: Sample, candidates: Sequence[Sample]) -> list[int]:
        """The places of the candidates, nearest to `x` first. Ties keep their order."""
        rows = self._filled(self._rows([x, *candidates]))
        if not self._features:
            return list(range(len(candidates)))
        squared = self._learner.metric().squared_distance(rows[0], rows[1:])
        return np.argsort(squared, kind="stable").tolist()

    def transform_one(self, x: Sample) -> dict[Any, float]:
        """Coordinates in which Euclidean distance is the learned one. They move as it learns."""
        (row,) = self._filled(self._rows([x]))
        mapped = self._learner.metric().transform(row) if self._features else row
        return dict(zip(self._features.places, mapped.tolist(), strict=True))

    def verdict(self) -> Verdict:
        """Whether it beats the distance that it started from, on events scored before learning."""
        return self._learner.verdict()

    def _new_learner(self, dim: int) -> Learner:
        return make_learner(dim, LearnerOptions("auto", self.rule, self.prior, self.bounds))

    def _rows(self, points: Sequence[Sample]) -> Floats:
        return np.array([self._features.read(point, np.nan)[0] for point in points])

    def _filled(self, rows: Floats) -> Floats:
        rows = self._recent.completed(rows)
        if not (gaps := np.isnan(rows)).any():
            return rows
        usual = np.nan_to_num(self._recent.median()) if self._recent.labels else 0.0
        return np.where(gaps, usual, rows)


def _understood(event: Any) -> tuple[list[Sample], Any]:
    """An event's other points, and what makes its feedback from the rows of all its points."""
    if not isinstance(event, Mapping) or {*event} not in [{"x", *f.split()} for f in _FORMS]:
        forms = "; ".join(form.replace(" ", " and ") for form in _FORMS)
        found = list(event) if isinstance(event, Mapping) else type(event).__name__
        raise ValueError(f"An event is a dict of x and one of: {forms}. This is {found!s:.200}.")
    if "label" in event:
        label = checks.label(event["label"], "The label")
        return [], lambda rows: Feedback.labelled(rows, [label])
    if "near" in event:
        return [event["near"], event["far"]], lambda rows: Feedback.triplets(*rows[:, None])
    if "shown" in event:
        if not isinstance(shown := event["shown"], Sequence):
            raise ValueError(f"shown must be a list of points, not {type(shown).__name__}.")
        clicked = checks.clicks(event["clicked"], len(shown))
        return list(shown), lambda rows: Feedback.page(rows[0], rows[1:], clicked)
    kind, value = checks.targets(event.get("d"), event.get("similar"), event.get("score"), ())
    return [event["y"]], lambda rows: Feedback(rows[:1], rows[1:], kind, value)
