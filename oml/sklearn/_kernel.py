"""ITML in the feature space of a kernel."""

import copy
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist
from sklearn.utils.validation import check_is_fitted

from oml.core.arrays import Floats
from oml.core.checks import positive_integer
from oml.core.itml import kernel
from oml.core.itml.constraints import from_pairs, squared_norms
from oml.core.pairs.sampling import percentile_bounds
from oml.sklearn import _inputs
from oml.sklearn._base import BatchSolver, PairClassifierMixin, Trial, folds, ranking_score
from oml.sklearn._kernels import RBF, Kernel, Linear, Precomputed

_CHUNK = 4096  # pairs whose kernel values are held at once


@dataclass(eq=False, repr=False)
class KernelITML(PairClassifierMixin, BatchSolver):
    """`ITML` in the feature space of a kernel, for distances that no linear map gives.

    Sections 4.2 and 4.3 of Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric
    Learning" (ICML 2007). The prior is the kernel's own distance, and the learned distance is
    defined between any two points, seen in training or not.

    Parameters
    ----------
    gamma
        The weight of the constraints, as in `ITML`. It is not the width of the RBF kernel.
    kernel
        "rbf", "linear" or "precomputed". With "precomputed", a point is a row number of the
        kernel matrix that is passed to `fit` as `gram`.
    kernel_gamma
        The g of the RBF kernel exp(−g·‖x − y‖²). By default, one over the sum of the variances
        of the features of the training points.
    max_rank
        If the training points span more dimensions of the feature space than this, the kernel is
        replaced by a Nyström approximation of this rank. Time grows with its square.
    max_iter, tol, decision
        As in `ITML`.

    Attributes
    ----------
    bounds_, gamma_, threshold_, n_iter_
        As in `ITML`. Distances are those of the feature space.

    Examples
    --------
    The ends of a line belong together, and its middle does not:

    >>> pairs = [[[-1.0], [1.0]], [[-1.0], [0.0]], [[1.0], [0.0]]]
    >>> model = KernelITML().fit(pairs, [1, -1, -1], bounds=(0.1, 4))
    >>> model.predict([[[-0.9], [1.1]], [[0.1], [1.1]]])
    array([ 1, -1])
    """

    gamma: Any = 1.0
    kernel: str = "rbf"
    _: KW_ONLY
    kernel_gamma: float | None = None
    max_rank: int = 256
    max_iter: int = 1000
    tol: float = 1e-8
    decision: str = "distance"

    def fit(
        self,
        pairs: ArrayLike,
        y: ArrayLike,
        bounds: ArrayLike | None = None,
        *,
        gram: ArrayLike | None = None,
    ) -> Self:
        """Learn from pairs labelled 1 if similar and −1 if dissimilar.

        Parameters
        ----------
        pairs
            Points shaped (n, 2, n_features), or for a precomputed kernel, row numbers of `gram`
            shaped (n, 2).
        bounds
            As in `ITML.fit`, in the feature space. RBF's own squared distances are at most 2.
        gram
            The precomputed kernel matrix. It may hold points that are in no pair.
        """
        if (self.kernel == "precomputed") != (gram is not None):
            raise ValueError("kernel='precomputed' and fit(..., gram=K) go together.")
        given = None if gram is None else Precomputed(gram)
        ends = _inputs.tuples(pairs, 2, "pairs") if given is None else given.pairs(pairs)
        similar = _inputs.similarities(y, len(ends))
        points, index = np.unique(ends.reshape(2 * len(ends), -1), axis=0, return_inverse=True)
        function = given or self._kernel_for(points)
        span, features = kernel.factorise(
            function.paired(points, points),
            lambda j: function.between(points, points[j : j + 1])[:, 0],
            function.precision,
            positive_integer(self.max_rank, "max_rank"),
        )
        first, second = index.reshape(-1, 2).T
        z = features[first] - features[second]
        limits = percentile_bounds(features) if bounds is None else _inputs.bounds(bounds)

        def trial(fold: int) -> Trial:
            held = folds(similar) == fold
            training = from_pairs(z[~held], similar[~held], limits)
            return training, partial(ranking_score, z[held], similar[held])

        self._factor = self._solve(from_pairs(z, similar, limits), trial)
        self._kernel, self._span, self._landmarks = function, span, points[span.landmarks]
        if given is None:
            self.n_features_in_ = points.shape[1]
        self._calibrate(squared_norms(z @ self._factor.T), similar, limits)
        return self

    def pair_distance(self, pairs: ArrayLike, *, gram: ArrayLike | None = None) -> Floats:
        """The learned distance, not squared, of each pair.

        To reach points that a precomputed kernel did not hold in `fit`, pass a larger `gram`
        with the new points after the old ones.
        """
        function = self._fitted_kernel(gram)
        ends, squared = function.pairs(pairs), []
        for start in range(0, len(ends), _CHUNK):
            first, second = ends[start : start + _CHUNK].transpose(1, 0, 2)
            before = function.paired(first, first) + function.paired(second, second)
            before -= 2 * function.paired(first, second)
            z = self._coordinates(function, first) - self._coordinates(function, second)
            outside = self._span.outside(before, squared_norms(z))
            squared.append(outside + squared_norms(z @ self._factor.T))
        return np.sqrt(np.concatenate(squared))

    def pair_score(self, pairs: ArrayLike, *, gram: ArrayLike | None = None) -> Floats:
        """The negative of `pair_distance`: higher for more similar pairs."""
        return -self.pair_distance(pairs, gram=gram)

    def pairwise_distances(
        self, X: ArrayLike, Y: ArrayLike | None = None, *, gram: ArrayLike | None = None
    ) -> Floats:
        """The learned distance from each point of X to each of Y, or of X again.

        The result suits any estimator that takes `metric="precomputed"`. `gram` is as in
        `pair_distance`.
        """
        function = self._fitted_kernel(gram)
        rows, columns = function.points(X), function.points(X if Y is None else Y)
        before = np.add.outer(function.paired(rows, rows), function.paired(columns, columns))
        before -= 2 * function.between(rows, columns)
        first, second = self._coordinates(function, rows), self._coordinates(function, columns)
        squared = self._span.outside(before, cdist(first, second, "sqeuclidean"))
        squared += cdist(first @ self._factor.T, second @ self._factor.T, "sqeuclidean")
        if Y is None:
            np.fill_diagonal(squared, 0)
        return np.sqrt(squared)

    def transform(self, X: ArrayLike, *, gram: ArrayLike | None = None) -> Floats:
        """At most `max_rank` coordinates, whose Euclidean distances are the learned distances.

        Where the training points span no more than `max_rank` dimensions, a new point can have a
        part outside their span. `pair_distance` counts it, and these coordinates cannot.
        """
        function = self._fitted_kernel(gram)
        return self._coordinates(function, function.points(X)) @ self._factor.T

    def get_metric(self) -> Callable[..., float]:
        """A picklable function `metric(u, v, squared=False)` that later fits do not change."""
        check_is_fitted(self)
        return partial(_distance, copy.copy(self))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_")

    def _kernel_for(self, points: Floats) -> Kernel:
        if self.kernel == "linear":
            return Linear(points.mean(axis=0))
        if self.kernel != "rbf":
            raise ValueError(
                f"kernel must be 'rbf', 'linear' or 'precomputed', not {self.kernel!r}."
            )
        if self.kernel_gamma is None:
            return RBF(points.shape[1], 1 / (points.var(axis=0).sum() or 1.0))
        return RBF(points.shape[1], _inputs.finite_number(self.kernel_gamma, "kernel_gamma"))

    def _fitted_kernel(self, gram: ArrayLike | None) -> Kernel:
        check_is_fitted(self)
        if gram is None:
            return self._kernel
        if not isinstance(self._kernel, Precomputed):
            raise ValueError("gram is only for kernel='precomputed'.")
        return self._kernel.extended(gram)

    def _coordinates(self, function: Kernel, points: Floats) -> Floats:
        return self._span.coordinates(function.between(points, self._landmarks))


def _distance(model: KernelITML, u: Any, v: Any, squared: bool = False) -> float:
    return float(model.pair_distance([[u, v]])[0] ** (2 if squared else 1))
