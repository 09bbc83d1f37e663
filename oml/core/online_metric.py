"""The public online learner: checks its input, then hands arrays to `Learner`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oml.core.checks import within
from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.core.limits import MAX_TARGET, MAX_VALUE
from oml.core.metric import as_numbers, check_order, labels_of
from oml.core.online.learner import Learner


class OnlineMetric:
    """Learn a Mahalanobis distance from pairs, one event at a time.

    Each event is a pair of points with either a target **squared** distance `d`, or a flag that
    says whether the two are similar. The update is the LogDet step of Davis, Kulis, Jain, Sra and
    Dhillon, "Information-Theoretic Metric Learning" (ICML 2007), at O(dim²) an event.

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
    ) -> None:
        self._learner = Learner(dim, rule, prior=prior, bounds=bounds)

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
    ) -> np.ndarray:
        """Learn the pairs (X[i], Y[i]) in order; return the prediction made before each update.

        Give either `d` or `similar`, with one value for each pair. If any value is invalid, this
        raises ValueError and learns nothing.
        """
        first, second = self._points(2, X=X, Y=Y)
        return self._learn(first, second, *_targets(d, similar, (len(first),)))

    def learn_pair(
        self, x: ArrayLike, y: ArrayLike, d: float | None = None, *, similar: bool | None = None
    ) -> float:
        """Learn one pair; return the prediction made before the update."""
        first, second = self._points(1, x=x, y=y)
        return float(self._learn(first[None], second[None], *_targets(d, similar, ()))[0])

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

    def _points(self, ndim: int, **given: ArrayLike) -> list[np.ndarray]:
        """Checked points, or rows of points, all of one shape."""
        names, arrays = labels_of(next(iter(given.values()))), []
        for name, values in given.items():
            check_order(names, values, name)
            arrays.append(as_numbers(values, name))
        shapes = [array.shape for array in arrays]
        if len(set(shapes)) > 1 or shapes[0][ndim - 1 :] != (self.dim,):
            wanted = f"(rows, {self.dim})" if ndim == 2 else f"({self.dim},)"
            raise ValueError(f"{' and '.join(given)} must have shape {wanted}, not {shapes}")
        return arrays

    def _learn(self, x: np.ndarray, y: np.ndarray, d: np.ndarray, kind: np.ndarray) -> np.ndarray:
        within(x, "feature {1} of x in pair {0}".format, -MAX_VALUE, MAX_VALUE)
        within(y, "feature {1} of y in pair {0}".format, -MAX_VALUE, MAX_VALUE)
        return self._learner.learn(np.subtract(x, y, order="C"), d, kind)[0]


def _targets(
    d: ArrayLike | None, similar: ArrayLike | None, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The checked targets and kinds of the events, as flat arrays."""
    given, name = (similar, "similar") if d is None else (d, "d")
    if given is None or (d is not None and similar is not None):
        raise ValueError("give either d, the target squared distance, or similar, but not both")
    values = as_numbers(given, name)
    if values.shape != shape:
        raise ValueError(f"{name} must have one value a pair: shape {shape}, not {values.shape}")
    values = values.flatten()
    if d is None:
        if not ((values == 1) | (values == 0) | (values == -1)).all():
            raise ValueError("similar must be true or 1 for similar, and false, 0 or -1 otherwise")
        return np.zeros(len(values)), np.where(values == 1, SIMILAR, DISSIMILAR).astype(np.int8)
    if np.asarray(d).dtype == bool:
        raise ValueError("d is a squared distance; pass true and false as similar=")
    return within(values, "d of pair {}".format, 0, MAX_TARGET), np.zeros(len(values), np.int8)
