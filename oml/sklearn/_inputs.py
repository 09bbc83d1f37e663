"""What users pass, checked and made into float64 arrays."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import check_array, check_random_state
from sklearn.utils.multiclass import check_classification_targets

from oml.core.arrays import Floats
from oml.core.divergence import cholesky
from oml.core.limits import MAX_VALUE
from oml.core.pairs.sampling import Indices, inverse_covariance_root
from oml.records.encoding import Encoding

PAPER_GAMMAS = (0.01, 0.1, 1.0, 10.0)


def tuples(values: Any, size: int, name: str, width: int | None = None) -> Floats:
    """Pairs or triplets of points, shaped (n, size, n_features)."""
    if issparse(values) or (isinstance(values, list | tuple) and any(map(issparse, values))):
        raise TypeError(f"Sparse {name} are not supported: convert the points with .toarray().")
    array = check_array(values, dtype=np.float64, ensure_2d=False, allow_nd=True, input_name=name)
    if array.ndim != 3 or array.shape[1] != size or not array.shape[2]:
        raise ValueError(
            f"{name} must have shape (n, {size}, n_features), not {array.shape}. Build them with "
            f"np.stack([...], axis=1) from {size} arrays of points, or as X[indices]. "
            "For points with class labels, see ITMLSupervised and pairs_from_labels."
        )
    if width is not None and array.shape[2] != width:
        raise ValueError(f"{name} have {array.shape[2]} features, but {width} are expected.")
    return within_limit(array, name)


def points(values: ArrayLike, width: int) -> Floats:
    """Points in rows, for an estimator that was fitted on pairs and so knows no feature names."""
    array = check_array(values, dtype=np.float64, input_name="X")
    if array.shape[1] != width:
        raise ValueError(f"The points have {array.shape[1]} features, but {width} are expected.")
    return array


def within_limit(points: Floats, name: str) -> Floats:
    """`points`, if their squared distances are safe from overflow."""
    if max(points.max(), -points.min()) > MAX_VALUE:
        raise ValueError(f"A value in {name} is beyond ±{MAX_VALUE:g}: rescale the features.")
    return points


def encoding_of(points: Floats) -> Encoding:
    """Features without names, and evenly spaced points for their medians and spreads."""
    return Encoding(points.shape[1], sample=list(points[:: 1 + len(points) // 64].copy()))


def similarities(y: ArrayLike | None, count: int) -> NDArray[np.bool_]:
    """Which of `count` pairs are similar, from labels of ±1."""
    if y is None:
        raise ValueError("Pairs need labels y: 1 for similar and -1 for dissimilar.")
    labels = np.asarray(y)
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"y must hold one label for each of {count} pairs, not {labels.shape}.")
    similar = labels.ravel() == 1
    if not (similar | (labels.ravel() == -1)).all():
        raise ValueError(
            "y must be 1 for similar pairs and -1 for dissimilar ones. "
            "Convert 0/1 or booleans with np.where(y, 1, -1)."
        )
    return similar


def classes(y: Any) -> Indices:
    """Class labels as integer codes."""
    check_classification_targets(y)
    names, codes = np.unique(y, return_inverse=True)
    if len(names) < 2:
        raise ValueError("y holds only one class; learning a metric takes at least two.")
    return codes


def linear(constraints: Any, width: int | None) -> tuple[Floats, Floats]:
    """The matrices C, shaped (m, d, d), and the bounds b of tr(AC) ≤ b."""
    shape = "linear must be (C, b), with C shaped (m, n_features, n_features) and b shaped (m,)"
    try:
        matrices, limits = (np.asarray(part, dtype=np.float64) for part in constraints)
    except (TypeError, ValueError):
        raise ValueError(f"{shape}, both dense.") from None
    if matrices.ndim == 2 and limits.ndim == 0:
        matrices, limits = matrices[None], limits[None]
    side = width or (matrices.shape[-1] if matrices.ndim == 3 else 0) or 1
    if limits.ndim != 1 or matrices.shape != (len(limits), side, side):
        raise ValueError(f"{shape}; got {matrices.shape} and {limits.shape} for {side} features.")
    if not (np.isfinite(matrices).all() and np.isfinite(limits).all()):
        raise ValueError("linear holds NaN or infinity.")
    if (~(matrices + matrices.transpose(0, 2, 1)).any(axis=(1, 2)) & (limits < 0)).any():
        raise ValueError("A linear constraint has tr(AC) = 0 for every A, but b < 0: remove it.")
    return matrices, limits


def bounds(values: Any) -> tuple[float, float]:
    """(u, ℓ) as the user gave them."""
    try:
        upper, lower = map(float, np.ravel(values))
    except (TypeError, ValueError):
        upper = lower = np.nan
    if not 0 < upper <= lower < np.inf:
        raise ValueError(
            f"bounds must be (u, l) with 0 < u <= l, not {values!r}: similar pairs should end "
            "within squared distance u, and dissimilar pairs beyond l."
        )
    return upper, lower


def gammas(gamma: Any) -> list[float]:
    """The values of γ to choose from; usually one."""
    given = PAPER_GAMMAS if isinstance(gamma, str) and gamma == "cv" else gamma
    values = np.ravel(np.asarray(given, dtype=object)).tolist()
    if not values or not all(isinstance(value, Real) and float(value) > 0 for value in values):
        raise ValueError(
            "gamma must be a positive number, np.inf for hard constraints, or 'cv' or a list of "
            f"such numbers to cross-validate, not {gamma!r}."
        )
    return [float(value) for value in values]


def finite_number(value: Any, name: str, *, may_be_zero: bool = False) -> float:
    """`value`, if it is finite and positive."""
    number = float(value) if isinstance(value, Real) else np.nan
    if not 0 <= number < np.inf or not (number or may_be_zero):
        least = "zero or more" if may_be_zero else "above zero"
        raise ValueError(f"{name} must be a finite number, {least}, not {value!r}.")
    return number


def prior_root(prior: Any, points: Floats) -> Floats:
    """L with LLᵀ = A₀, so that `points @ L` is in the prior's coordinates."""
    width = points.shape[1]
    if isinstance(prior, str) or prior is None:
        if prior == "identity":
            return np.eye(width)
        if prior != "covariance":
            raise ValueError(f"prior must be 'identity', 'covariance' or a matrix, not {prior!r}.")
        if not len(points):
            raise ValueError("prior='covariance' needs points: pass pairs, triplets or a matrix.")
        return inverse_covariance_root(points)
    if hasattr(prior, "get_mahalanobis_matrix"):
        prior = prior.get_mahalanobis_matrix()
    root = cholesky(prior, "prior")
    if len(root) != width:
        raise ValueError(f"prior has shape {root.shape}, but the data has {width} features.")
    return root


def generator(random_state: Any) -> np.random.Generator:
    """A NumPy generator from any of scikit-learn's ways to give a seed."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
