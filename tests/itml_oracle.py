"""Problem 4.5 as docs/method.md states it, for a convex solver. Shares no code with the package."""

import cvxpy as cp
import numpy as np


def squared(z, matrix):
    return np.einsum("ij,jk,ik->i", z, matrix, z)


def optimum(prior, gamma, *, pairs=None, linear=None):
    """The best A.

    `pairs` is (z, bound, kind), with kind +1 for ≤, −1 for ≥ and 0 for =. `linear` is a list of
    (C, b, ξ₀), for tr(AC) ≤ b + ξ − ξ₀.
    """
    a = cp.Variable(prior.shape, PSD=True)
    cost, rules = cp.trace(a @ np.linalg.inv(prior)) - cp.log_det(a), []

    def slack(count):
        nonlocal cost
        if np.isinf(gamma):
            return np.ones(count)
        ratio = cp.Variable(count)
        cost = cost + gamma * cp.sum(ratio - cp.log(ratio) - 1)
        return ratio

    if pairs is not None:
        z, bound, kind = pairs
        gap = cp.sum(cp.multiply(z @ a, z), axis=1) / bound - slack(len(z))
        rules += [cp.multiply(kind, gap) <= 0, cp.multiply(kind == 0, gap) == 0]
    if linear is not None:
        ratio = slack(len(linear))
        rules += [
            (cp.trace(a @ c) - b) / unit <= ratio[i] - 1 for i, (c, b, unit) in enumerate(linear)
        ]
    problem = cp.Problem(cp.Minimize(cost), rules)
    # At a large γ the optimum is so flat that the default tolerances leave the matrix 0.3% off.
    problem.solve(solver=cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    assert problem.status == cp.OPTIMAL
    return a.value


def objective(matrix, prior, gamma, z, bound, kind):
    """The value of problem 4.5 at A, with the least slack that A needs."""
    ratio = squared(z, matrix) / bound
    ratio = np.where(kind * (ratio - 1) < 0, 1, ratio)
    relative = matrix @ np.linalg.inv(prior)
    divergence = np.trace(relative) - np.linalg.slogdet(relative).logabsdet - len(prior)
    return divergence + gamma * (ratio - np.log(ratio) - 1).sum()


def assert_same_metric(matrix, expected, tolerance=1e-3):
    """Every squared distance agrees to a relative `tolerance`."""
    back = np.linalg.inv(np.linalg.cholesky(expected))
    assert np.abs(np.linalg.eigvalsh(back @ matrix @ back.T) - 1).max() <= tolerance


def planted_pairs(seed, count=60, width=4, noise=0.0):
    """Pairs, their labels and (u, ℓ). Without noise, one matrix meets every constraint."""
    rng = np.random.default_rng(seed)
    pairs = rng.normal(size=(2 * count, 2, width))
    distances = (((pairs[:, 0] - pairs[:, 1]) @ rng.normal(size=(width, width))) ** 2).sum(axis=1)
    distances *= np.exp(noise * rng.normal(size=len(distances)))
    upper, lower = np.percentile(distances, [25, 75])
    kept = (distances < upper) | (distances > lower)
    return pairs[kept], np.where(distances[kept] < upper, 1, -1), (upper, lower)


def as_differences(pairs, y, bounds):
    return pairs[:, 0] - pairs[:, 1], np.where(y == 1, *bounds), y.astype(np.int8)
