"""A learned Mahalanobis distance, frozen. Reading one needs NumPy only."""

import copy
from collections.abc import Mapping
from dataclasses import fields
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from oml.core.prints import ZERO_PRINT, paired, vector_prints
from oml.core.rbf.features import Nystrom
from oml.core.terms import Terms

UNSEEN_WEIGHT = 1e-12
"""An exported matrix gives a feature that never differed this share of the least other weight."""
_CANCELLED = 1e5  # where qᵀAq is this many times the distances, they are taken from differences


class Metric:
    """The squared distance zᵀAz, kept as A = RᵀWR.

    In the user's units A can have a condition number of 10¹⁶ or more, so everything is computed
    in the prior's coordinates u = Rz, where the prior is the identity and the matrix is W.

    Parameters
    ----------
    matrix
        W, symmetric and positive definite. The metric takes it over without a copy.
    root
        R: a square matrix, its diagonal alone, or None for the identity. A column of zeros marks
        a feature that has never differed, and which adds nothing to a distance.
    blank
        Nothing has been seen at all, so the exported matrix is zero, like every distance.
    normalises
        Points are scaled to length one first, as cosine does. A zero vector has no direction, and
        is put further from every other point than any two of those are from each other.

    Examples
    --------
    >>> Metric(np.diag([4.0, 1.0])).squared_distance([1, 1], [0, 0])
    5.0
    """

    normalises = False
    terms: Terms | None = None
    """What was learned about single items and queries. Only `scores` uses it."""
    kernel: "tuple[Nystrom, Metric] | None" = None
    """Features to add to the points, and a metric on the result. It then gives every distance and
    `transform`, while A and L remain those of the linear metric that it has beaten."""

    def __init__(
        self,
        matrix: np.ndarray,
        root: np.ndarray | None = None,
        *,
        blank: bool = False,
        normalises: bool = False,
    ) -> None:
        self._matrix, self._blank, self.normalises = matrix, blank, normalises
        self._root = np.ones(len(matrix)) if root is None else root

    @staticmethod
    def plain(root: np.ndarray, *, normalises: bool = False) -> "Metric":
        """Euclidean distance in the coordinates u = Rz."""
        return Metric(_identity(len(root)), root, normalises=normalises)

    def with_kernel(self, features: Nystrom, lifted: "Metric") -> Self:
        """A copy that measures with `lifted`, between points that `features` has lifted."""
        metric = copy.copy(self)
        metric.kernel = features, lifted
        vars(metric).pop("_nowhere", None)
        return metric

    def with_terms(self, terms: Terms | None) -> Self:
        """A copy whose `scores` have these terms."""
        metric = copy.copy(self)
        metric.terms = terms
        return metric

    def prior(self) -> "Metric":
        """Where it started."""
        return Metric.plain(self._root, normalises=self.normalises)

    @property
    def dim(self) -> int:
        """The number of features."""
        return len(self._matrix)

    def squared_distance(self, x: ArrayLike, y: ArrayLike) -> Any:
        """(x − y)ᵀA(x − y): a float for one pair, an array for rows of pairs.

        One point may be set against rows of points.
        """
        first, second = self._points(x, "x"), self._points(y, "y")
        if first.ndim == second.ndim and len(first) != len(second):
            raise ValueError(f"x has {len(first)} rows but y has {len(second)}")
        return self.squares(first, second)

    def scores(
        self,
        query: np.ndarray,
        candidates: np.ndarray,
        ids: np.ndarray | None = None,
        query_id: int = 0,
        prepared: np.ndarray | None = None,
    ) -> np.ndarray:
        """What to sort `candidates` by, lowest first: their squared distances from `query`, moved
        by what was learned about these items and this query.

        It trusts its input: finite arrays of shapes (dim,) and (rows, dim), in float32 or float64.
        `ids` and `query_id` are codes of `oml.core.ids`, with 0 for none. With their rows from
        `prepare`, a candidate costs O(dim); rows from an earlier version give an estimate.
        """
        if self.normalises and not query.any():
            return np.where(candidates.any(axis=1), 1.0, 2.0)
        if prepared is None and self.normalises and candidates.dtype == np.float32:
            prepared = self.prepare(candidates)
        squares = None if prepared is None else self._expanded(query, candidates, prepared)
        if squares is None:
            squares = self.squares(candidates, query)
        return self.moved(squares, query, candidates, ids, query_id, prepared)

    def moved(
        self,
        squares: np.ndarray,
        query: np.ndarray,
        candidates: np.ndarray,
        ids: np.ndarray | None,
        query_id: int,
        prepared: np.ndarray | None,
    ) -> np.ndarray:
        """`scores`, from what they are without ids."""
        if self.terms is None or ids is None:
            return squares
        prints = vector_prints(candidates) if prepared is None else prepared[:, 2].astype(np.uint64)
        away = self._rooted(self.placed(query) - self.terms.centre)
        items = paired(ids, prints)
        scores = self.terms.moved(squares, away, vector_prints(query[None]), query_id, items)
        if self.normalises and (zero := prints == ZERO_PRINT).any():
            scores[zero] += scores.max()
        return scores

    def prepare(self, points: np.ndarray) -> np.ndarray:
        """(rows, 3): what `scores` needs of candidates whatever the query.

        That is the factor that places each, 0 for a zero vector; xᵀAx; and its vector's print.
        """
        prepared = np.ones((len(points), 3))
        if self.normalises:
            lengths = np.sqrt(np.einsum("ij,ij->i", points, points, dtype=np.float64))
            prepared[:, 0] = (lengths > 0) / np.where(lengths > 0, lengths, 1)
        u, matrix = self._rooted(self.placed(points)), self._matrix
        if self.normalises and points.dtype == np.float32:
            u, matrix = u.astype(np.float32), self._single
        prepared[:, 1], prepared[:, 2] = np.vecdot(u @ matrix, u), vector_prints(points)
        return prepared

    def squares(self, x: np.ndarray, y: np.ndarray) -> Any:
        """`squared_distance` of trusted arrays, which broadcast against each other."""
        x, y = self.placed(x), self.placed(y)
        if self.kernel:
            features, lifted = self.kernel
            return lifted.squares(features.lift(x), features.lift(y))
        u = self._rooted(x - y)
        squares = np.maximum(np.vecdot(u @ self._matrix, u), 0.0)
        return squares if u.ndim > 1 else float(squares)

    def pairwise(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """`squares` from each row of x to each row of y."""
        x, y = self.placed(x), self.placed(y)
        if self.kernel:
            features, lifted = self.kernel
            return lifted.pairwise(features.lift(x), features.lift(y))
        u, v = self._rooted(x - x[:1]), self._rooted(y - x[:1])
        uw, vw = u @ self._matrix, v @ self._matrix
        return np.maximum(np.vecdot(uw, u)[:, None] + np.vecdot(vw, v) - 2 * uw @ v.T, 0.0)

    def distance(self, x: ArrayLike, y: ArrayLike) -> Any:
        """The square root of `squared_distance`."""
        return self.squared_distance(x, y) ** 0.5

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """A in the user's units, as a new array."""
        root = self._full_rank_root
        if root.ndim == 1:
            return self._matrix * np.outer(root, root)
        matrix = root.T @ self._matrix @ root
        return (matrix + matrix.T) / 2

    @cached_property
    def components_(self) -> np.ndarray:
        """L = W^½R, so that A = LᵀL. The symmetric root moves smoothly as W does. Read-only."""
        values, vectors = np.linalg.eigh(self._matrix)
        half = (vectors * np.sqrt(_floored(values))) @ vectors.T
        root = self._full_rank_root
        components = half * root if root.ndim == 1 else half @ root
        components.flags.writeable = False
        return components

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Points whose Euclidean distances are the learned ones: without a kernel, X @ Lᵀ."""
        points = self.placed(self._points(X, "X"))
        if self.kernel:
            features, lifted = self.kernel
            return features.lift(points) @ lifted.components_.T
        return points @ self.components_.T

    def condition_number(self) -> float:
        """The ratio of the extreme eigenvalues, in the prior's coordinates."""
        return float(self._spectrum[-1] / self._spectrum[0])

    def divergence_from_prior(self) -> float:
        """The LogDet divergence D(A, A₀) = tr W − log det W − n."""
        return float((self._spectrum - np.log(self._spectrum) - 1).sum())

    def state(self, max_bytes: int | None = None) -> dict[str, Any]:
        """Everything, as a flat dict of arrays and plain values. Nobody may change the arrays.

        A metric that is no more than W and R has only `matrix` and `root`. Where the arrays would
        take more than `max_bytes`, the least useful terms are left out; W and R never are.
        """
        state: dict[str, Any] = {"matrix": self._matrix, "root": self._root}
        if self.normalises:
            state["normalises"] = True
        if self.kernel:
            features, lifted = self.kernel
            state |= {f"kernel_{name}": array for name, array in vars(features).items()}
            state |= {"lifted_matrix": lifted._matrix, "lifted_root": lifted._root}
        if terms := self.terms:
            if max_bytes is not None:
                terms = terms.within(max_bytes - sum(np.asarray(v).nbytes for v in state.values()))
            state |= terms.state()
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """The metric that gave this state. It takes over the arrays without a copy.

        A subclass gets an instance on which only this class's constructor has run.
        """
        metric = cls.__new__(cls)
        normalises = bool(state.get("normalises", False))
        Metric.__init__(metric, state["matrix"], state["root"], normalises=normalises)
        if "lifted_matrix" in state:
            features = Nystrom(*(state[f"kernel_{each.name}"] for each in fields(Nystrom)))
            metric.kernel = features, Metric(state["lifted_matrix"], state["lifted_root"])
        metric.terms = Terms.from_state(state)
        return metric

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dim={self.dim})"

    def placed(self, points: np.ndarray) -> np.ndarray:
        """The float64 points whose differences A measures."""
        points = points.astype(np.float64, copy=False)
        if not self.normalises:
            return points
        lengths = np.sqrt(np.vecdot(points, points))[..., None]
        if lengths.all():
            return points / lengths
        return np.where(lengths > 0, points / np.where(lengths > 0, lengths, 1), self._nowhere)

    def _expanded(
        self, query: np.ndarray, candidates: np.ndarray, prepared: np.ndarray
    ) -> np.ndarray | None:
        """xᵀAx − 2xᵀAq + qᵀAq, unless a kernel or rounding rules that out."""
        if self.kernel or not len(candidates):
            return None
        u = self._rooted(self.placed(query))
        # At length one, float32 loses no more than it does in an index.
        is_single = self.normalises and candidates.dtype == np.float32
        pulled = u.astype(np.float32) @ self._single if is_single else u @ self._matrix
        own = pulled @ u
        pulled = pulled * self._root if self._root.ndim == 1 else pulled @ self._root
        if is_single:
            pulled = pulled.astype(np.float32)
        products = prepared[:, 0] * np.vecdot(candidates, pulled)
        if not prepared[:, 0].all():
            products[prepared[:, 0] == 0] = self._nowhere @ pulled
        squares = prepared[:, 1] - 2 * products + own
        return np.maximum(squares, 0) if own < _CANCELLED * squares.max() else None

    def _rooted(self, z: np.ndarray) -> np.ndarray:
        return z * self._root if self._root.ndim == 1 else z @ self._root.T

    @cached_property
    def _single(self) -> np.ndarray:
        return self._matrix.astype(np.float32)

    @cached_property
    def _nowhere(self) -> np.ndarray:
        """Where a zero vector goes: four times as far out as a vector of length one can be."""
        matrix, longest = self.get_mahalanobis_matrix(), 1.0
        if self.kernel:
            features, lifted = self.kernel
            matrix = lifted.get_mahalanobis_matrix()
            longest += len(features) * float(np.vdot(features.whitener, features.whitener))
        weights = matrix.diagonal()[-self.dim :]
        axis = weights.argmax()
        reach = np.sqrt(longest * np.linalg.norm(matrix) / (weights[axis] or 1))
        return 4 * reach * (np.arange(self.dim) == axis)

    @cached_property
    def _spectrum(self) -> np.ndarray:
        return _floored(np.linalg.eigvalsh(self._matrix))

    @cached_property
    def _full_rank_root(self) -> np.ndarray:
        """R with a negligible weight for unseen features, so that A is positive definite."""
        root = self._root
        sizes = root if root.ndim == 1 else np.abs(root).max(axis=0)
        unseen = sizes == 0
        if self._blank or not unseen.any():
            return root
        least = 1.0
        if not unseen.all():
            least = (sizes**2 * self._matrix.diagonal())[~unseen].min()
        fill = unseen * np.sqrt(UNSEEN_WEIGHT * least)
        return root + (fill if root.ndim == 1 else np.diag(fill))

    def _points(self, values: ArrayLike, name: str) -> np.ndarray:
        points = as_points(values, self.dim, name)
        if not np.isfinite(points).all():
            raise ValueError(f"{name} holds NaN or infinity")
        return points


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """`values` as float64, refusing text and complex numbers, which NumPy would convert."""
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and not any(isinstance(v, str | bytes) for v in array.flat):
            return array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a dense array of real numbers: {error}") from None
    if array.dtype.kind not in "fiub":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    return array.astype(np.float64, copy=False)


def as_points(values: ArrayLike, dim: int, name: str) -> np.ndarray:
    """One point or rows of points of `dim` features, as float64."""
    points = as_numbers(values, name)
    if points.ndim not in (1, 2) or points.shape[-1] != dim:
        raise ValueError(f"{name} must have shape ({dim},) or (rows, {dim}), not {points.shape}")
    return points


@lru_cache(maxsize=4)
def _identity(dim: int) -> np.ndarray:
    identity = np.eye(dim)
    identity.flags.writeable = False
    return identity


def _floored(eigenvalues: np.ndarray) -> np.ndarray:
    """Ascending eigenvalues, with those that are lost in rounding held above zero."""
    return np.maximum(eigenvalues, eigenvalues[-1] * 1e-17)
