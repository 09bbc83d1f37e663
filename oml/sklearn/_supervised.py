"""ITML on class labels."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.validation import column_or_1d, validate_data

from oml.core.arrays import Floats
from oml.core.checks import positive_integer
from oml.core.itml.constraints import Constraints, from_pairs
from oml.core.pairs.neighbours import majority
from oml.core.pairs.sampling import Indices, labelled_pairs, percentile_bounds
from oml.sklearn import _inputs
from oml.sklearn._base import BatchSolver, LabelTransformerMixin, Trial, folds

_NEIGHBOURS = 4  # as in the paper's experiments
_MOST_SCORED = 2000  # held-out points of one fold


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
class ITMLSupervised(LabelTransformerMixin, BatchSolver):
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

    def fit(self, X: ArrayLike, y: ArrayLike, bounds: ArrayLike | None = None) -> Self:
        """Learn from points and their classes. `bounds` is as in `ITML.fit`."""
        points, labels = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        codes, count = _inputs.classes(labels), _count(self.n_constraints)
        root = _inputs.prior_root(self.prior, _inputs.within_limit(points, "X"))
        white = (points - points[0]) @ root
        limits = percentile_bounds(white) if bounds is None else _inputs.bounds(bounds)
        rng = _inputs.generator(self.random_state)

        def draw(rows: Indices) -> Constraints:
            indices, similar = labelled_pairs(codes[rows], count, rng)
            first, second = rows[indices].T
            return from_pairs(white[first] - white[second], similar, limits)

        def trial(fold: int) -> Trial:
            held = folds(codes) == fold
            train, test = np.flatnonzero(~held), rng.permutation(np.flatnonzero(held))
            test = test[:_MOST_SCORED]
            return draw(train), lambda factor: _accuracy(white @ factor.T, codes, train, test)

        self.components_ = self._solve(draw(np.arange(len(points))), trial) @ root.T
        self.bounds_ = np.array(limits)
        return self


def _accuracy(points: Floats, codes: Indices, train: Indices, test: Indices) -> float:
    if not len(test):
        return 0.0
    index = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(train))).fit(points[train])
    nearest = index.kneighbors(points[test], return_distance=False)
    return float(np.mean(majority(codes[train][nearest]) == codes[test]))
