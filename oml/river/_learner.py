"""Feedback of every kind, as the events that the service reads."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from river.base import Estimator

from oml.core.options import LearnerOptions
from oml.river._base import MetricEstimator
from oml.river._dicts import Sample, samples

_FORMS = ("y d", "y similar", "y score", "near far", "shown clicked", "label")


@dataclass(eq=False, repr=False)
class MetricLearner(MetricEstimator, Estimator):
    """`oml.OnlineMetric` on dicts: learn a metric from any feedback, and rank by it.

    An event is a dict with the point `x` and one of: `y` with `d`, `similar` or `score`; `near` and
    `far`; `shown` and `clicked`; or `label`. A point is a dict of numbers and categories. A new
    feature joins at the prior, and a missing number counts as its median.

    Parameters
    ----------
    rule, bounds, objective, base, kernel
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
    objective: str = "auto"
    base: str = "auto"
    kernel: str | None = None

    def learn_one(self, event: Mapping[str, Any]) -> None:
        """Learn an event. A bad one raises `ValueError` and changes nothing."""
        if not isinstance(event, Mapping) or {*event} not in [{"x", *f.split()} for f in _FORMS]:
            forms = "; ".join(form.replace(" ", " and ") for form in _FORMS)
            found = list(event) if isinstance(event, Mapping) else type(event).__name__
            raise ValueError(
                f"An event is a dict of x and one of: {forms}. This is {found!s:.200}."
            )
        shown = _listed(event.get("shown", ()), "shown")
        given = [event[role] for role in ("x", "y", "near", "far") if role in event]
        x, *others = points = [self._checked(each) for each in (*given, *shown)]
        if not (x or self.metric.dim):
            return
        if "label" in event:
            self.metric.learn_points([x], [event["label"]])
        elif "near" in event:
            self.metric.learn_triplet(x, *others)
        elif "shown" in event:
            self.metric.learn_clicks(x, others, event["clicked"])
        else:
            target = {name: event.get(name) for name in ("d", "similar", "score")}
            self.metric.learn_pair(x, others[0], **target)
        for point in points:
            self._keys.add(point)

    def rank(self, x: Sample, candidates: Sequence[Sample]) -> list[int]:
        """The indices of the candidates, nearest to `x` first. Ties keep their order."""
        query, *rest = map(self._keys.ordered, [x, *_listed(candidates, "candidates")])
        return self.metric.rank(query, rest).tolist() if self.metric.dim else [*range(len(rest))]

    def transform_one(self, x: Sample) -> dict[Any, float]:
        """Coordinates in which Euclidean distance is the learned one. They move as it learns."""
        point = self._keys.ordered(x)
        return self._named(self.metric.transform(point)) if self.metric.dim else {}

    def _options(self) -> LearnerOptions:
        settings = self.objective, self.rule, self.prior, self.bounds, self.base, self.kernel
        return LearnerOptions(*settings)


def _listed(points: Any, name: str) -> Sequence[Sample]:
    if hasattr(points, "columns"):
        return samples(points)
    if not isinstance(points, Sequence):
        raise ValueError(
            f"{name} must be a list of points or a frame, not {type(points).__name__}."
        )
    return points
