"""The linear system of a Newton step: (H + diag(d))·x = r, where Hᵢⱼ = tr(CᵢCⱼ).

H has a row for each of the k constraints, but its rank is at most m = n(n+1)/2, the number of
entries in A. So the system is factored at size k or at size m, whichever costs less, and where
both are too large it is solved by conjugate gradients without being formed.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from oml.core.arrays import Floats
from oml.core.itml.constraints import Constraints, squared_norms

Solver = Callable[[Floats], Floats]

_LARGEST_FACTORED = 4096  # rows of a dense system: 128 MiB
_CHUNK = 1 << 20  # numbers in one block of outer products
_GRADIENT_STEPS = 500
# Repeated or dependent constraints make H singular, and d vanishes where hard constraints bind.
_RIDGE = 1e-13


def cost(constraints: Constraints) -> float:
    """Roughly how many multiplications one Newton step takes."""
    return min(_costs(constraints).values())


def solver(constraints: Constraints, diagonal: Floats) -> Solver:
    """A function from r to x. Raises LinAlgError if rounding has made the system indefinite."""
    costs = _costs(constraints)
    method = min(costs, key=costs.__getitem__)
    return method(constraints, diagonal + _RIDGE * constraints.sizes() ** 2)


def _costs(constraints: Constraints) -> dict[Callable[[Constraints, Floats], Solver], float]:
    rows, n = constraints.vectors.shape
    k, m = len(constraints), n * (n + 1) // 2
    costs: dict[Callable[[Constraints, Floats], Solver], float] = {}
    if rows <= _LARGEST_FACTORED:
        costs[_by_constraints] = rows**2 * n / 2 + k**3 / 6
    if m <= _LARGEST_FACTORED:
        costs[_by_entries] = k * m**2 / 2 + m**3 / 6
    return costs or {_by_gradients: 4.0 * _GRADIENT_STEPS * rows * n**2}


def _by_constraints(constraints: Constraints, diagonal: Floats) -> Solver:
    """Form H, from tr(vvᵀ·wwᵀ) = (vᵀw)²."""
    products = constraints.vectors @ constraints.vectors.T
    products *= products
    products *= constraints.signs
    products *= constraints.signs[:, None]
    system = constraints.total(constraints.total(products).T)
    system[np.diag_indices_from(system)] += diagonal
    return _factored(system)


def _by_entries(constraints: Constraints, diagonal: Floats) -> Solver:
    """Woodbury's identity, with H = FFᵀ and the entries of Cᵢ in row i of F."""
    n = constraints.vectors.shape[1]
    row, column = np.triu_indices(n)
    weight = np.where(row == column, 1.0, np.sqrt(2.0))
    edges = np.append(constraints.starts, len(constraints.vectors))
    stride = max(1, _CHUNK // (len(row) * int(constraints.ranks.max())))
    system = np.zeros((len(row), len(row)))
    for first in range(0, len(constraints), stride):
        starts = edges[first : first + stride + 1]
        vectors = constraints.vectors[starts[0] : starts[-1]].T.copy()
        entries = vectors[row]
        entries *= vectors[column]
        if entries.shape[1] >= len(starts):
            entries *= constraints.signs[starts[0] : starts[-1]]
            entries = np.add.reduceat(entries, starts[:-1] - starts[0], axis=1)
        entries /= np.sqrt(diagonal[first : first + stride])
        system += entries @ entries.T
    system *= np.outer(weight, weight)
    system[np.diag_indices_from(system)] += 1.0
    solve = _factored(system)

    def roughly(right: Floats) -> Floats:
        packed = constraints.combine(right / diagonal)[row, column] * weight
        matrix = np.empty((n, n))
        matrix[row, column] = solve(packed) / weight
        matrix[column, row] = matrix[row, column]
        return (right - constraints.measure(matrix)) / diagonal

    def refined(right: Floats) -> Floats:
        # Dividing by a small diagonal magnifies rounding; one more pass removes most of it.
        x = roughly(right)
        return x + roughly(right - _apply(constraints, diagonal, x))

    return refined


def _by_gradients(constraints: Constraints, diagonal: Floats) -> Solver:
    """Conjugate gradients on the system scaled to a unit diagonal. The answer may be rough."""
    scale = 1 / np.sqrt(diagonal + constraints.total(squared_norms(constraints.vectors) ** 2))
    system = LinearOperator(
        (len(scale), len(scale)),
        matvec=lambda x: scale * _apply(constraints, diagonal, scale * x),
        dtype=np.float64,
    )
    return lambda right: scale * cg(system, scale * right, rtol=1e-6, maxiter=_GRADIENT_STEPS)[0]


def _factored(system: Floats) -> Solver:
    # NumPy's Cholesky rather than SciPy's: each has its own BLAS threads, and they would fight.
    upper = np.linalg.cholesky(system).T
    return lambda right: cho_solve((upper, False), right, check_finite=False)


def _apply(constraints: Constraints, diagonal: Floats, x: Floats) -> Floats:
    return constraints.measure(constraints.combine(x)) + diagonal * x
