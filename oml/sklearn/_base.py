"""What the estimators share: the solver's settings, the choice of γ, and reading a metric."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from oml.core.arrays import Floats
from oml.core.checks import positive_integer
from oml.core.itml.constraints import Constraints, squared_norms
from oml.core.itml.solve import solve
from oml.core.metric import Metric
from oml.core.pairs.sampling import Indices
from oml.events.keys import DEFAULT_MODEL
from oml.export.saved import SavedMetric
from oml.records.encoding import Encoding
from oml.sklearn import _inputs

FOLDS = 3
_TRIAL_TOL = 1e-3  # close enough to rank the values of γ

Trial = tuple[Constraints, Callable[[Floats], float]]
"""One fold: its training constraints, and the held-out score of a factor fitted to them."""


class BatchSolver(BaseEstimator):
    """An estimator that solves problem 4.5."""

    gamma: Any
    max_iter: int
    tol: float

    def _solve(self, constraints: Constraints, trial: Callable[[int], Trial]) -> Floats:
        """The factor W of A in the prior's coordinates. Sets `gamma_` and `n_iter_`.

        `trial` builds a fold from its number, and is called only if there is a γ to choose.
        """
        max_iter = positive_integer(self.max_iter, "max_iter")
        tol = _inputs.finite_number(self.tol, "tol", may_be_zero=True)
        # A tie, as when there is too little data to hold any out, goes to the γ nearest to 1.
        gammas = sorted(_inputs.gammas(self.gamma), key=lambda gamma: max(gamma, 1 / gamma))
        scores = np.zeros(len(gammas))
        if len(gammas) > 1:
            for training, score in map(trial, range(FOLDS)):
                fits = [solve(training, g, max_iter, max(tol, _TRIAL_TOL)) for g in gammas]
                scores += [score(fit.factor) for fit in fits]
        self.gamma_ = gammas[scores.argmax()]
        outcome = solve(constraints, self.gamma_, max_iter, tol)
        self.n_iter_ = max(outcome.iterations, 1)
        if not outcome.converged:
            warnings.warn(self._why_unconverged(), ConvergenceWarning, stacklevel=3)
        return outcome.factor

    def _why_unconverged(self) -> str:
        start = f"{type(self).__name__} did not converge"
        if self.n_iter_ >= self.max_iter:
            return f"{start} in max_iter={self.max_iter} iterations. Raise max_iter or tol."
        if np.isinf(self.gamma_):
            return (
                f"{start}: with gamma=inf every constraint must hold, and these seem to "
                "contradict each other. The result is a compromise. Use a finite gamma."
            )
        return f"{start} to tol={self.tol:g}: progress stopped. Lower gamma or raise tol."


def folds(groups: NDArray[Any]) -> Indices:
    """A fold for each item, the same on every run, with each group dealt out evenly."""
    shuffled = np.random.default_rng(0).permutation(len(groups))
    numbers = np.empty(len(groups), dtype=np.int64)
    numbers[shuffled[np.argsort(groups[shuffled], kind="stable")]] = np.arange(len(groups)) % FOLDS
    return numbers


def ranking_score(z: Floats, similar: NDArray[np.bool_], factor: Floats) -> float:
    """How often a similar pair is closer than a dissimilar one: the area under the ROC curve."""
    if similar.all() or not similar.any():
        return 0.5
    return float(roc_auc_score(similar, -squared_norms(z @ factor.T)))


class MahalanobisMixin:
    """Reading a learned matrix, under the names that metric-learn uses."""

    components_: Floats
    _encoding: Encoding | None = None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def metric_(self) -> SavedMetric:
        """The metric as `oml.load` would give it, which can rank and make an index."""
        check_is_fitted(self)
        names = [*getattr(self, "feature_names_in_", ())] or None
        encoding = self._encoding or Encoding.plain(len(self.components_), names)
        spread = np.sqrt(2 * encoding.filled(encoding.sample_rows()).var(axis=0))
        about: Any = {
            "name": DEFAULT_MODEL,
            "version": 1,
            "centre": encoding.fill,
            "spread": spread,
        }
        return SavedMetric.around(Metric.plain(self.components_), encoding, **about)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the metric as an export, .json or .npz, for `oml.load` or the service."""
        self.metric_.save(path)

    def pair_distance(self, pairs: ArrayLike) -> Floats:
        """The learned distance, not squared, of each pair in an array shaped (n, 2, n_features)."""
        check_is_fitted(self)
        points = _inputs.tuples(pairs, 2, "pairs", self.components_.shape[1])
        return np.sqrt(squared_norms((points[:, 0] - points[:, 1]) @ self.components_.T))

    def pair_score(self, pairs: ArrayLike) -> Floats:
        """The negative of `pair_distance`: higher for more similar pairs."""
        return -self.pair_distance(pairs)

    def get_mahalanobis_matrix(self) -> Floats:
        """A, as a new array."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def get_metric(self) -> Callable[..., float]:
        """A picklable function `metric(u, v, squared=False)` that later fits do not change."""
        check_is_fitted(self)
        return partial(_distance, self.components_.copy())


def _distance(components: Floats, u: ArrayLike, v: ArrayLike, squared: bool = False) -> float:
    first, second = np.asarray(u, dtype=np.float64), np.asarray(v, dtype=np.float64)
    if not first.shape == second.shape == components.shape[1:]:
        raise ValueError(
            f"The metric takes two points of shape {components.shape[1:]}, "
            f"not {first.shape} and {second.shape}."
        )
    mapped = components @ (first - second)
    return float(mapped @ mapped if squared else np.sqrt(mapped @ mapped))


class PairClassifierMixin(ClassifierMixin):
    """Calling pairs similar or dissimilar by their distance."""

    pair_distance: Callable[..., Floats]
    decision: str

    def decision_function(self, pairs: ArrayLike) -> Floats:
        """Higher for more similar pairs. The parameter `decision` says where its zero is."""
        if self.decision not in ("distance", "threshold"):
            raise ValueError(f"decision must be 'distance' or 'threshold', not {self.decision!r}.")
        distances = self.pair_distance(pairs)
        if self.decision == "distance":
            return -distances
        # A pair at the threshold itself is predicted to be similar, so its score is just above 0.
        return np.nextafter(self.threshold_, np.inf) - distances

    def predict(self, pairs: ArrayLike) -> NDArray[np.int64]:
        """1 for each pair within the distance `threshold_`, and −1 for the others."""
        return np.where(self.pair_distance(pairs) <= self.threshold_, 1, -1)

    def score(self, pairs: ArrayLike, y: ArrayLike) -> float:
        """The area under the ROC curve, which does not depend on `threshold_`."""
        scores = self.decision_function(pairs)
        return float(roc_auc_score(_inputs.similarities(y, len(scores)), scores))

    def set_threshold(self, threshold: float) -> Self:
        """Set the distance, not squared, up to which `predict` calls a pair similar."""
        check_is_fitted(self)
        self.threshold_ = _inputs.finite_number(threshold, "threshold", may_be_zero=True)
        return self

    def _calibrate(
        self, squared: Floats, similar: NDArray[np.bool_], bounds: tuple[float, float]
    ) -> None:
        """Take the threshold that is right on most training pairs; without both kinds, ⁴√(uℓ)."""
        self.classes_ = np.array([-1, 1])
        self.bounds_ = np.array(bounds)
        self.threshold_ = float(np.prod(self.bounds_**0.25))
        if similar.any() and not similar.all():
            distances, position = np.unique(np.sqrt(squared), return_inverse=True)
            gain = np.cumsum(np.bincount(position, np.where(similar, 1, -1)))
            edges = np.concatenate([[0], distances, distances[-1:] * 1.01])
            best = int(np.append(0, gain).argmax())
            self.threshold_ = float(edges[best : best + 2].mean())
