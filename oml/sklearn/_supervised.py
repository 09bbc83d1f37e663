"""ITML on class labels."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import column_or_1d

from oml.core.arrays import Floats
from oml.core.checks import positive_integer
from oml.core.itml.constraints import Constraints, from_pairs
from oml.core.pairs.neighbours import majority
from oml.core.pairs.sampling import Indices, labelled_pairs, percentile_bounds
from oml.sklearn import _inputs
from oml.sklearn._base import BatchSolver, MahalanobisMixin, Trial, folds
from oml.sklearn._kernel import KernelITML
from oml.sklearn._labelled import LabelTransformerMixin, encoded

_NEIGHBOURS = 4  # as in the paper's experiments
_MOST_SCORED = 2000  # held-out points of one fold
_WIDTHS = (0.25, 1.0, 4.0, 16.0)  # the g to try, times the total variance
_PAIRS_PER_POINT, _MOST_KERNEL_PAIRS = 4, 20_000


def pairs_from_labels(
    y: ArrayLike, n_constraints: int | None = None, *, random_state: Any = None
) -> tuple[Indices, NDArray[np.int64]]:
    """Draw the pairs that `ITMLSupervised` learns from, for use with `ITML` or `KernelITML`.

    Parameters
    ----------
    y
        The class of each point.
    n_constraints
        How many distinct pairs to draw, half of them similar, as far as there are so many. By
        default the paper's 20c² for c classes, up to 100,000.
    random_state
        Seeds the draw.

    Returns
    -------
    indices
        Row numbers shaped (n, 2), so that `X[indices]` are the pairs.
    labels
        1 where the two rows share a class, and −1 elsewhere.

    Examples
    --------
    >>> indices, labels = pairs_from_labels(["a", "a", "b"], random_state=0)
    >>> indices[labels == 1]
    array([[0, 1]])
    """
    codes = _inputs.classes(column_or_1d(y))
    indices, similar = labelled_pairs(codes, _count(n_constraints), _inputs.generator(random_state))
    return indices, np.where(similar, 1, -1)


def _count(n_constraints: Any) -> int | None:
    return None if n_constraints is None else positive_integer(n_constraints, "n_constraints")


@dataclass(eq=False, repr=False)
class ITMLSupervised(MahalanobisMixin, LabelTransformerMixin, BatchSolver):
    """`ITML` on random pairs of labelled points: similar within a class, dissimilar across classes.

    Parameters
    ----------
    gamma
        The weight of the constraints against the prior. `np.inf` makes them hard. A list is
        cross-validated on 4-nearest-neighbour accuracy. The default, "cv", stands for the paper's
        list: 0.01, 0.1, 1 and 10. A single number fits several times faster.
    prior
        "identity", "covariance" (the inverse covariance of X), a positive definite matrix, or a
        metric from `oml.load`.
    n_constraints
        How many distinct pairs to draw, half of them similar. By default the paper's 20c² for
        c classes, up to 100,000.
    max_iter, tol
        As in `ITML`.
    random_state
        Seeds the draw of the pairs.

    Attributes
    ----------
    components_, bounds_, gamma_, n_iter_
        As in `ITML`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.model_selection import cross_val_score
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> X, y = load_wine(return_X_y=True)
    >>> model = make_pipeline(ITMLSupervised(random_state=0), KNeighborsClassifier())
    >>> print(cross_val_score(model, X, y).mean() > 0.9)
    True
    """

    gamma: Any = "cv"
    prior: Any = "identity"
    _: KW_ONLY
    n_constraints: int | None = None
    max_iter: int = 1000
    tol: float = 1e-8
    random_state: Any = None

    def fit(self, X: Any, y: ArrayLike, bounds: ArrayLike | None = None) -> Self:
        """Learn from points and their classes. `bounds` is as in `ITML.fit`."""
        given, labels = self._checked(X, y)
        points, encoding = encoded(given, self.prior)
        codes, count = _inputs.classes(labels), _count(self.n_constraints)
        root = _inputs.prior_root(self.prior, points)
        white = (points - points[0]) @ root
        limits = percentile_bounds(white) if bounds is None else _inputs.bounds(bounds)
        rng = _inputs.generator(self.random_state)

        def draw(rows: Indices) -> Constraints:
            indices, similar = labelled_pairs(codes[rows], count, rng)
            first, second = rows[indices].T
            return from_pairs(white[first] - white[second], similar, limits)

        def trial(fold: int) -> Trial:
            train, test = _split(codes, fold, rng)
            return draw(train), lambda factor: _accuracy(white @ factor.T, codes, train, test)

        self.components_ = self._solve(draw(np.arange(len(points))), trial) @ root.T
        self.bounds_, self._encoding = np.array(limits), encoding
        self._note_columns(X, given)
        return self


@dataclass(eq=False, repr=False)
class KernelITMLSupervised(LabelTransformerMixin, BaseEstimator):
    """`KernelITML` with an RBF kernel, on random pairs of labelled points.

    It standardises the features, so no scaler is needed in front.

    Parameters
    ----------
    gamma, max_rank, max_iter, tol
        As in `KernelITML`.
    kernel_gamma
        The g of the kernel exp(−g·‖x − y‖²) on standardised points. By default the kernel starts
        wide, and narrows while that raises 4-nearest-neighbour accuracy on a held-out third.
    n_constraints
        How many distinct pairs to draw, half of them similar. By default 20c² for c classes or
        four for each point, whichever is more, up to 20,000.
    random_state
        Seeds the draw of the pairs.

    Attributes
    ----------
    kernel_gamma_
        The g that was used.
    n_iter_
        As in `ITML`.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> X, ring = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    >>> mapped = KernelITMLSupervised(random_state=0).fit_transform(X, ring)
    >>> distances = np.linalg.norm(mapped - mapped[0], axis=1)
    >>> print(distances[ring == ring[0]].max() < distances[ring != ring[0]].min())
    True
    """

    gamma: Any = 1.0
    _: KW_ONLY
    kernel_gamma: float | None = None
    max_rank: int = 256
    n_constraints: int | None = None
    max_iter: int = 1000
    tol: float = 1e-3
    random_state: Any = None

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Learn from points and their classes."""
        given, labels = self._checked(X, y)
        points, encoding = encoded(given)
        codes, rng = _inputs.classes(labels), _inputs.generator(self.random_state)
        scaler = StandardScaler().set_output(transform="default")
        points = scaler.fit_transform(points)
        g = self._width(points, codes, rng) if self.kernel_gamma is None else self.kernel_gamma
        self._scaler, self._itml = scaler, self._fitted(points, codes, g, rng)
        self.kernel_gamma_, self.n_iter_ = g, self._itml.n_iter_
        self._encoding = encoding
        self._note_columns(X, given)
        return self

    def _width(self, points: Floats, codes: Indices, rng: np.random.Generator) -> float:
        widths = np.divide(_WIDTHS, points.var(axis=0).sum() or 1.0).tolist()
        train, test = _split(codes, 0, rng)
        chosen, best = widths[0], 0.0
        for g in widths if len(train) > 1 else ():
            mapped = self._fitted(points[train], codes[train], g, rng).transform(points)
            if (accuracy := _accuracy(mapped, codes, train, test)) <= best:
                break
            chosen, best = g, accuracy
        return chosen

    def _fitted(
        self, points: Floats, codes: Indices, g: float, rng: np.random.Generator
    ) -> KernelITML:
        usual = max(20 * len(np.unique(codes)) ** 2, _PAIRS_PER_POINT * len(points))
        count = _count(self.n_constraints) or min(usual, _MOST_KERNEL_PAIRS)
        indices, similar = labelled_pairs(codes, count, rng)
        itml = KernelITML(
            self.gamma, kernel_gamma=g, max_rank=self.max_rank, max_iter=self.max_iter, tol=self.tol
        )
        return itml.fit(points[indices], np.where(similar, 1, -1))

    def _mapped(self, points: Floats) -> Floats:
        return self._itml.transform(self._scaler.transform(points))

    @property
    def _n_features_out(self) -> int:
        return len(self._itml._factor)


def _split(codes: Indices, fold: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """The rows to learn from and those to score, in one fold."""
    held = folds(codes) == fold
    return np.flatnonzero(~held), rng.permutation(np.flatnonzero(held))[:_MOST_SCORED]


def _accuracy(points: Floats, codes: Indices, train: Indices, test: Indices) -> float:
    if not len(test):
        return 0.0
    index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(train))).fit(points[train])
    nearest = index.kneighbors(points[test], return_distance=False)
    return float(np.mean(majority(codes[train][nearest]) == codes[test]))
