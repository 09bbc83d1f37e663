"""The public online learner: checks its input, then hands arrays to a learner."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oml.core import checks
from oml.core.feedback import Feedback
from oml.core.learners import learn_and_advise, make_learner, restore_learner
from oml.core.limits import MAX_VALUE
from oml.core.metric import as_numbers, check_order, labels_of
from oml.core.online.learner import Learner
from oml.core.options import LearnerOptions
from oml.core.verdict import Verdict
from oml.migrations.learner import around_update, with_objective


class OnlineMetric:
    """Learn a Mahalanobis distance from feedback, one event at a time.

    An event is a pair with a target **squared** distance `d`, a similar/dissimilar flag or a score;
    a triplet; a page of results with clicks; or a labelled point. The update is the LogDet step of
    Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric Learning" (ICML 2007), at
    O(dim²) an event. A call with any invalid value raises ValueError and learns nothing.

    Parameters
    ----------
    dim
        The number of features.
    rule
        "auto" finds its own scales and learning rate. "paper" is Algorithm 2 as printed, which
        needs ‖x − y‖ ≤ 1 and a best matrix below the identity.
    prior
        The matrix to start from: "diagonal" (the default under "auto"), "identity", "covariance",
        a positive definite matrix, or an earlier metric.
    bounds
        (u, ℓ): similar pairs should end within squared distance u, and dissimilar pairs beyond ℓ.
        Without bounds or `d`, only the order of distances is learned.
    objective
        "distances" fits `d` and bounds, and "ranking" only an order. "auto" takes what most of the
        first 100 events ask for.
    base
        The distance to start from and to beat: "cosine", "standardised", or "auto" to tell them
        apart by the points.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(2, 5000, 2))
    >>> metric = OnlineMetric(2)
    >>> predicted = metric.learn_pairs(x, y, (x - y) ** 2 @ [4.0, 1.0])
    >>> round(metric.squared_distance([1, 1], [0, 0]), 1)
    5.0
    """

    def __init__(
        self,
        dim: int,
        rule: str = "auto",
        *,
        prior: Any = None,
        bounds: tuple[float, float] | None = None,
        objective: str = "auto",
        base: str = "auto",
    ) -> None:
        self._learner = make_learner(dim, LearnerOptions(objective, rule, prior, bounds, base))

    @property
    def dim(self) -> int:
        """The number of features."""
        return self._learner.dim

    @property
    def rule(self) -> str:
        """The rule for the learning rate: "auto" or "paper"."""
        return self._learner.rule

    def learn_pairs(
        self,
        X: ArrayLike,
        Y: ArrayLike,
        d: ArrayLike | None = None,
        *,
        similar: ArrayLike | None = None,
        score: ArrayLike | None = None,
    ) -> np.ndarray:
        """Learn the pairs (X[i], Y[i]) in order; return the squared distance before each update.

        Give one of `d`, `similar` and `score`, with a value for each pair. A score has any scale,
        and higher means closer.
        """
        x, y = self._points(2, "pair", X=X, Y=Y)
        return self._learn_pairs(Feedback(x, y, *checks.targets(d, similar, score, (len(x),))))

    def learn_pair(
        self,
        x: ArrayLike,
        y: ArrayLike,
        d: float | None = None,
        *,
        similar: bool | None = None,
        score: float | None = None,
    ) -> float:
        """Learn one pair; return its squared distance before the update."""
        first, second = self._points(1, "pair", x=x, y=y)
        pair = Feedback(first, second, *checks.targets(d, similar, score, ()))
        return float(self._learn_pairs(pair)[0])

    def learn_triplets(self, anchor: ArrayLike, near: ArrayLike, far: ArrayLike) -> None:
        """Learn, in order, that each anchor[i] is closer to near[i] than to far[i]."""
        points = self._points(2, "triplet", anchor=anchor, near=near, far=far)
        learn_and_advise(self._learner, Feedback.triplets(*points))

    def learn_triplet(self, anchor: ArrayLike, near: ArrayLike, far: ArrayLike) -> None:
        """Learn that `anchor` is closer to `near` than to `far`."""
        points = self._points(1, "triplet", anchor=anchor, near=near, far=far)
        learn_and_advise(self._learner, Feedback.triplets(*points))

    def learn_clicks(self, query: ArrayLike, shown: ArrayLike, clicked: ArrayLike) -> None:
        """Learn one page: the rows of `shown`, and the places of those clicked, from 0, if any."""
        check_order(labels_of(query), shown, "shown")
        (point,), (rows,) = self._points(1, "row", query=query), self._points(2, "row", shown=shown)
        learn_and_advise(
            self._learner, Feedback.page(point[0], rows, checks.clicks(clicked, len(rows)))
        )

    def learn_points(self, X: ArrayLike, labels: Iterable[Hashable]) -> None:
        """Learn that points with the same label belong together. They may come in any order."""
        (points,) = self._points(2, "point", X=X)
        learn_and_advise(
            self._learner, Feedback.labelled(points, checks.labels(labels, len(points)))
        )

    def verdict(self) -> Verdict:
        """Whether it beats the distance that it started from, on events scored before learning."""
        return self._learner.verdict()

    def squared_distance(self, x: ArrayLike, y: ArrayLike) -> Any:
        """(x − y)ᵀA(x − y): a float for one pair, an array for rows of pairs."""
        return self._learner.metric().squared_distance(x, y)

    def distance(self, x: ArrayLike, y: ArrayLike) -> Any:
        """The square root of `squared_distance`."""
        return self._learner.metric().distance(x, y)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """A in the user's units, as a new array."""
        return self._learner.metric().get_mahalanobis_matrix()

    @property
    def components_(self) -> np.ndarray:
        """L, with A = LᵀL."""
        return self._learner.metric().components_

    def transform(self, X: ArrayLike) -> np.ndarray:
        """X @ Lᵀ: points whose Euclidean distances are the learned distances."""
        return self._learner.metric().transform(X)

    def __repr__(self) -> str:
        return f"OnlineMetric({self.dim}, rule={self.rule!r})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(released := state["_learner"], Learner):
            self._learner = restore_learner(with_objective(around_update(released.state())))

    def _points(self, ndim: int, event: str, **given: ArrayLike) -> list[np.ndarray]:
        """Single points or rows of points, all of one shape, as checked rows."""
        names, arrays = labels_of(next(iter(given.values()))), []
        for name, values in given.items():
            check_order(names, values, name)
            arrays.append(as_numbers(values, name))
        shapes = [array.shape for array in arrays]
        if len(set(shapes)) > 1 or shapes[0][ndim - 1 :] != (self.dim,):
            wanted = f"(rows, {self.dim})" if ndim == 2 else f"({self.dim},)"
            found = " and ".join(map(str, shapes))
            raise ValueError(f"{' and '.join(given)} must have shape {wanted}, not {found}")
        rows = [array.reshape(-1, self.dim) for array in arrays]
        for name, points in zip(given, rows, strict=True):
            what = f"feature {{1}} of {name.lower()} in {event} {{0}}"
            checks.within(points, what.format, -MAX_VALUE, MAX_VALUE)
        return rows

    def _learn_pairs(self, pairs: Feedback) -> np.ndarray:
        predicted = np.empty(len(pairs))
        learn_and_advise(self._learner, pairs, predicted)
        return predicted
