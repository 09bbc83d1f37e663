"""The kernels of `KernelITML`, each with the form in which it takes points."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.utils import check_array

from oml.core.arrays import Floats
from oml.core.itml.constraints import squared_norms
from oml.sklearn import _inputs

Points = NDArray[Any]


class Kernel(ABC):
    """κ(x, y) on points in rows."""

    width: int
    precision = float(np.finfo(np.float64).eps)
    """The relative rounding error of a value."""

    @abstractmethod
    def between(self, first: Points, second: Points) -> Floats:
        """κ of each row of `first` with each row of `second`."""

    @abstractmethod
    def paired(self, first: Points, second: Points) -> Floats:
        """κ of each row of `first` with the same row of `second`."""

    def pairs(self, values: ArrayLike) -> Points:
        """A user's pairs, checked and shaped (n, 2, width)."""
        return _inputs.tuples(values, 2, "pairs", self.width)

    def points(self, values: ArrayLike) -> Points:
        """A user's points, checked and shaped (n, width)."""
        return _inputs.points(values, self.width)


class Linear(Kernel):
    """xᵀy about a centre, which changes no distance but keeps a large offset out of the sums."""

    def __init__(self, centre: Floats) -> None:
        self.width, self.centre = len(centre), centre

    def between(self, first: Points, second: Points) -> Floats:
        return (first - self.centre) @ (second - self.centre).T

    def paired(self, first: Points, second: Points) -> Floats:
        return np.einsum("ij,ij->i", first - self.centre, second - self.centre)


class RBF(Kernel):
    """exp(−g·‖x − y‖²)."""

    def __init__(self, width: int, g: float) -> None:
        self.width, self.g = width, g

    def between(self, first: Points, second: Points) -> Floats:
        return np.exp(-self.g * cdist(first, second, "sqeuclidean"))

    def paired(self, first: Points, second: Points) -> Floats:
        return np.exp(-self.g * squared_norms(first - second))


class Precomputed(Kernel):
    """A kernel matrix. A point is its row number."""

    width = 1

    def __init__(self, gram: ArrayLike) -> None:
        self.gram = check_array(gram, dtype=[np.float64, np.float32], copy=True, input_name="gram")
        self.precision = float(np.finfo(self.gram.dtype).eps)
        if len(self.gram) != self.gram.shape[1] or not self._matches(self.gram.T):
            raise ValueError(
                "gram must be the square, symmetric kernel matrix of all the points; "
                f"this one, of shape {self.gram.shape}, is not."
            )

    def extended(self, gram: ArrayLike) -> "Precomputed":
        """The kernel of a larger matrix that starts with this one."""
        larger, count = Precomputed(gram), len(self.gram)
        if len(larger.gram) < count or not self._matches(larger.gram[:count, :count]):
            raise ValueError(
                f"gram must start with the {count} × {count} matrix that was given to fit: "
                "put new points after the old ones."
            )
        return larger

    def between(self, first: Points, second: Points) -> Floats:
        return self.gram[np.ix_(first[:, 0], second[:, 0])].astype(np.float64)

    def paired(self, first: Points, second: Points) -> Floats:
        return self.gram[first[:, 0], second[:, 0]].astype(np.float64)

    def pairs(self, values: ArrayLike) -> Points:
        return self._row_numbers(values, (2,), "pairs must be row numbers of gram, shaped (n, 2)")

    def points(self, values: ArrayLike) -> Points:
        return self._row_numbers(values, (), "points must be row numbers of gram, shaped (n,)")

    def _row_numbers(self, values: ArrayLike, tail: tuple[int, ...], rule: str) -> Points:
        rows = np.asarray(values)
        if rows.dtype.kind not in "iu" or not rows.ndim or rows.shape[1:] != tail or not rows.size:
            raise ValueError(f"With a precomputed kernel, {rule}, not {rows.dtype} {rows.shape}.")
        if rows.min() < 0 or rows.max() >= len(self.gram):
            raise ValueError(
                f"Row numbers must be from 0 to {len(self.gram) - 1}. For new points, pass a "
                "larger kernel matrix as gram."
            )
        return rows[..., None]

    def _matches(self, other: Floats) -> bool:
        return bool(np.abs(self.gram - other).max() <= 1e-5 * np.abs(self.gram).max())
