"""ITML on pairs, triplets and linear constraints."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted

from oml.core.arrays import Floats
from oml.core.itml import constraints
from oml.core.itml.constraints import Constraints, squared_norms
from oml.core.pairs.sampling import percentile_bounds
from oml.sklearn import _inputs
from oml.sklearn._base import (
    BatchSolver,
    MahalanobisMixin,
    PairClassifierMixin,
    Trial,
    folds,
    ranking_score,
)


@dataclass(eq=False, repr=False)
class ITML(MahalanobisMixin, PairClassifierMixin, BatchSolver):
    """The Mahalanobis matrix closest to a prior that keeps similar pairs near and others far.

    Solves problem 4.5 of Davis, Kulis, Jain, Sra and Dhillon, "Information-Theoretic Metric
    Learning" (ICML 2007).

    Parameters
    ----------
    gamma
        The weight of the constraints against the prior. `np.inf` makes them hard. A list is
        cross-validated, and "cv" stands for the paper's list: 0.01, 0.1, 1 and 10.
    prior
        "identity", "covariance" (the inverse covariance of the distinct points), a positive
        definite matrix, or a metric from `oml.load`.
    max_iter
        The most sweeps and Newton steps, together. Stopping short gives a `ConvergenceWarning`.
    tol
        The relative error allowed in the conditions for the optimum.
    decision
        What `decision_function` gives. "distance" is the negative distance, as in metric-learn.
        "threshold" is `threshold_` less the distance: positive just where `predict` gives 1, as
        scikit-learn expects.

    Attributes
    ----------
    components_
        L, with A = LᵀL.
    bounds_
        (u, ℓ), as squared distances.
    gamma_
        The γ that was used.
    threshold_
        The distance, not squared, up to which `predict` calls a pair similar.
    n_iter_
        The sweeps and Newton steps taken.

    Examples
    --------
    >>> pairs = [[[0, 0], [2, 0]], [[0, 0], [0, 1]]]
    >>> itml = ITML(gamma=np.inf).fit(pairs, [1, -1], bounds=(1, 9))
    >>> itml.pair_distance(pairs).round(6)
    array([1., 3.])
    >>> itml.predict([[[5, 5], [8, 5]], [[5, 5], [5, 6]]])
    array([ 1, -1])
    """

    gamma: Any = 1.0
    prior: Any = "identity"
    _: KW_ONLY
    max_iter: int = 1000
    tol: float = 1e-8
    decision: str = "distance"

    def fit(
        self,
        pairs: ArrayLike | None = None,
        y: ArrayLike | None = None,
        bounds: ArrayLike | None = None,
        *,
        triplets: ArrayLike | None = None,
        margin: float | None = None,
        linear: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Self:
        """Learn from any mix of pairs, triplets and linear constraints.

        Parameters
        ----------
        pairs, y
            Points shaped (n, 2, n_features), labelled 1 if similar and −1 if dissimilar. Pairs of
            identical points are ignored: no matrix can move them.
        bounds
            (u, ℓ): similar pairs should end within **squared** distance u, and dissimilar ones
            beyond ℓ. By default, the 5th and 95th percentiles of the squared distances between
            the distinct points under the prior.
        triplets
            Points shaped (n, 3, n_features); the first should be closer to the second than to the
            third.
        margin
            By how much closer, in squared distance. By default, ℓ − u.
        linear
            (C, b), shaped (m, n_features, n_features) and (m,), for tr(A·C[i]) ≤ b[i].
        """
        pairs, similar, triplets, matrices, limits = _checked(pairs, y, triplets, linear)
        width = pairs.shape[2]
        points = np.empty((0, width))
        if bounds is None or (isinstance(self.prior, str) and self.prior == "covariance"):
            points = np.unique(np.vstack([a.reshape(-1, width) for a in (pairs, triplets)]), axis=0)
        root = _inputs.prior_root(self.prior, points)
        upper, lower = (
            percentile_bounds(points @ root) if bounds is None else _inputs.bounds(bounds)
        )
        margin = lower - upper if margin is None else margin
        problem = _Problem(
            z=(pairs[:, 0] - pairs[:, 1]) @ root,
            similar=similar,
            bounds=(upper, lower),
            near=(triplets[:, 0] - triplets[:, 1]) @ root,
            far=(triplets[:, 0] - triplets[:, 2]) @ root,
            margin=_inputs.finite_number(margin, "margin", may_be_zero=True),
            linear=constraints.from_matrices(root.T @ matrices @ root, limits),
        )
        factor = self._solve(problem.constraints(), problem.trial)
        self.components_ = factor @ root.T
        self.n_features_in_ = width
        self._encoding = _inputs.encoding_of(np.vstack([pairs[:, 0], triplets[:, 0]]))
        self._calibrate(squared_norms(problem.z @ factor.T), similar, problem.bounds)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        """X @ Lᵀ: points whose Euclidean distances are the learned distances."""
        check_is_fitted(self)
        return _inputs.points(X, self.n_features_in_) @ self.components_.T


def _checked(
    pairs: Any, y: Any, triplets: Any, linear: Any
) -> tuple[Floats, NDArray[np.bool_], Floats, Floats, Floats]:
    """Pairs, whether each is similar, triplets, C and b, with empty arrays for those not given."""
    width, similar = None, np.zeros(0, dtype=bool)
    if pairs is not None:
        if y is None and np.shape(pairs)[1:2] == (3,) and np.ndim(pairs) == 3:
            raise ValueError("Pass triplets by name: fit(triplets=...).")
        pairs = _inputs.tuples(pairs, 2, "pairs")
        width, similar = pairs.shape[2], _inputs.similarities(y, len(pairs))
    elif y is not None:
        raise ValueError("y labels pairs, but no pairs were given. Triplets take no labels.")
    if triplets is not None:
        triplets = _inputs.tuples(triplets, 3, "triplets", width)
        width = triplets.shape[2]
    if linear is not None:
        matrices, limits = _inputs.linear(linear, width)
        width = matrices.shape[2]
    elif width is None:
        raise ValueError("There is nothing to learn from: pass pairs and y, triplets or linear.")
    else:
        matrices, limits = np.empty((0, width, width)), np.empty(0)
    pairs = np.empty((0, 2, width)) if pairs is None else pairs
    triplets = np.empty((0, 3, width)) if triplets is None else triplets
    return pairs, similar, triplets, matrices, limits


@dataclass(frozen=True)
class _Problem:
    """The constraints of one fit, in the prior's coordinates."""

    z: Floats
    similar: NDArray[np.bool_]
    bounds: tuple[float, float]
    near: Floats
    far: Floats
    margin: float
    linear: Constraints

    def constraints(self) -> Constraints:
        pairs = constraints.from_pairs(self.z, self.similar, self.bounds)
        triplets = constraints.from_triplets(self.near, self.far, self.margin)
        return constraints.join([pairs, triplets, self.linear])

    def trial(self, fold: int) -> Trial:
        """Hold out some pairs and triplets. Linear constraints always stay."""
        kinds = np.append(self.similar, np.full(len(self.near), 2))
        held = folds(kinds) == fold
        return self._select(~held).constraints(), self._select(held).score

    def score(self, factor: Floats) -> float:
        """The pairs' area under the ROC curve, plus the share of triplets in the right order."""
        total = ranking_score(self.z, self.similar, factor)
        if len(self.near):
            near, far = squared_norms(self.near @ factor.T), squared_norms(self.far @ factor.T)
            total += float(np.mean(near < far))
        return total

    def _select(self, chosen: NDArray[np.bool_]) -> Self:
        pairs, triplets = chosen[: len(self.z)], chosen[len(self.z) :]
        return replace(
            self,
            z=self.z[pairs],
            similar=self.similar[pairs],
            near=self.near[triplets],
            far=self.far[triplets],
        )
