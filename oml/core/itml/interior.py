"""Problem 4.5 by a primal–dual interior-point method, for where projections crawl.

Projections need a number of sweeps that grows with γ; Newton's method needs a few dozen steps at
any γ. With the constraints in the form of `oml.core.itml.constraints`, the optimum satisfies

    tr(A·Cᵢ) + tᵢ = boundᵢ + δᵢ(ξᵢ − 1)        tᵢ·λᵢ = 0
    S = I + Σ λᵢCᵢ                             A·S = I
    ωᵢ = 1 − δᵢλᵢ/γ                            ξᵢ·ωᵢ = 1

with A and S positive definite and t, λ, ξ and ω positive. Each step is Newton's on these
equations, with tᵢ·λᵢ aimed at a value that falls to zero (Mehrotra's predictor and corrector).
A and S are held in Nesterov–Todd form, A = R·diag(σ)·Rᵀ and S = R⁻ᵀ·diag(σ)·R⁻¹, and steps are
taken in R's coordinates, where both are close to I however ill-conditioned A is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
from oml.core.itml import schur
from oml.core.itml.constraints import Constraints

_TO_BOUNDARY = 0.95  # the share of the way to the edge of the positive cone that a step may go
_FAIR_STEP = 0.3
_SHORTEST_STEP = 1e-8
_COARSEST = 1e-5  # rounding excuses no larger error than this


class Outcome(NamedTuple):
    """Where a solver ended."""

    factor: Floats
    """W, with A = WᵀW."""
    iterations: int
    converged: bool


@dataclass(frozen=True)
class _Point:
    root: Floats  # R
    sigma: Floats
    t: Floats
    lam: Floats
    xi: Floats
    omega: Floats


@dataclass(frozen=True)
class _Step:
    a: Floats  # the changes in A and S, in R's coordinates
    s: Floats
    t: Floats
    lam: Floats
    xi: Floats
    omega: Floats


def minimise(constraints: Constraints, gamma: float, max_steps: int, tol: float) -> Outcome:
    """Take Newton steps until every equation holds to `tol`, or no more progress can be made."""
    point = _start(constraints, gamma)
    steps, converged = 0, False
    # Hard constraints that only a singular A meets send λ to infinity, which ends the loop.
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        try:
            while True:
                equations = _Equations(constraints, gamma, point)
                converged = equations.hold(tol)
                if converged or steps == max_steps or equations.show_contradiction():
                    break
                step = equations.newton_step()
                length = min(1.0, _TO_BOUNDARY * _reach(point, step))
                if length < _SHORTEST_STEP:
                    break
                point = _advance(point, step, length)
                steps += 1
        except (np.linalg.LinAlgError, FloatingPointError):
            pass
    return Outcome((point.root * np.sqrt(point.sigma)).T, steps, converged)


def _start(constraints: Constraints, gamma: float) -> _Point:
    """A point with equal products that need not satisfy the equations.

    A and S start larger than they are likely to end: they shrink quickly, but grow slowly.
    """
    k, n = len(constraints), constraints.vectors.shape[1]
    padded = np.pad(constraints.vectors, ((0, n), (0, 0)))  # so that there are n axes
    _, singular, right = np.linalg.svd(padded, full_matrices=False)
    # The constraints' mean square along each axis; they ask for A of the order of its inverse.
    spread = np.where(singular > 1e-12 * singular[0], singular**2 / k, 1.0)
    a = 1e3 * np.maximum(1.0, 1 / spread)
    s = 10 * np.maximum(1.0, spread) * max(1.0, gamma if np.isfinite(gamma) else 1e6)
    product = float((a * s).max())
    a_root = right.T * np.sqrt(a)
    t = 1 + constraints.mapped(a_root).sizes()
    xi = np.where((constraints.side > 0) & np.isfinite(gamma), t, np.ones(k))
    omega = max(product / gamma, 1.0) / xi
    sigma = np.full(n, np.sqrt(product))
    return _Point(a_root / np.sqrt(sigma), sigma, t, product / t, xi, omega)


class _Equations:
    """The conditions for the optimum, linearised at one point."""

    def __init__(self, constraints: Constraints, gamma: float, point: _Point) -> None:
        self.gamma, self.point = gamma, point
        self.constraints = scaled = constraints.mapped(point.root)
        diagonal = np.diag(point.sigma)
        allowed = scaled.bound - scaled.side + scaled.side * point.xi
        self.primal_residual = allowed - point.t - scaled.measure(diagonal)
        self.prior = point.root.T @ point.root
        self.s_residual = self.prior + scaled.combine(point.lam) - diagonal
        self.omega_residual = 1 - scaled.side * point.lam / gamma - point.omega

    def hold(self, tol: float) -> bool:
        """Whether every equation holds to a relative error of `tol`, or to rounding."""
        point, sizes = self.point, self.constraints.sizes()
        magnitude = sizes + point.xi
        # A constraint is either tight, or its multiplier has no effect on A or ξ.
        effect = point.lam * (sizes + point.xi / self.gamma)
        # At a huge γ, S is a small difference of huge terms.
        terms = self.prior.max() + point.lam @ sizes
        rounding = terms * np.finfo(float).eps
        error = float(
            max(
                np.abs(point.sigma**2 - 1).max(),
                np.abs(point.xi * point.omega - 1).max(),
                np.abs(self.primal_residual / (magnitude + point.t)).max(),
                np.abs(self.s_residual).max() / (1 + 1e-6 * terms),
                np.abs(self.omega_residual / (1 + point.omega)).max(),
                np.minimum(point.t / magnitude, effect).max(),
            )
        )
        return error <= max(tol, min(rounding, _COARSEST))

    def show_contradiction(self) -> bool:
        """Whether λ proves that no A meets hard constraints: Σ λC ⪰ 0 although Σ λ·bound < 0."""
        if np.isfinite(self.gamma) or self.point.lam @ self.constraints.bound >= 0:
            return False
        values = np.linalg.eigvalsh(self.constraints.combine(self.point.lam))
        return bool(values[0] >= -1e-14 * values[-1])

    def newton_step(self) -> _Step:
        """Aim at the optimum, see how far that gets, and aim again at a product t·λ in reach."""
        point = self.point
        solve = schur.solver(
            self.constraints, point.t / point.lam + point.xi / point.omega / self.gamma
        )
        trial = self._towards(0.0, solve, None)
        shortfall = 1 - min(1.0, _reach(point, trial))
        target = float(np.mean(point.t * point.lam)) * max(shortfall**2, 1e-3)
        step = self._towards(target, solve, trial)
        if _reach(point, step) >= _FAIR_STEP:
            return step
        # Far from the optimum, the correction can do more harm than good.
        return max(step, self._towards(target, solve, None), key=lambda s: _reach(point, s))

    def _towards(self, target: float, solve: schur.Solver, trial: _Step | None) -> _Step:
        """Newton's step to t·λ = target, less the second-order error of a trial step.

        While the target is large, the other two products aim as high, to stay clear of the edge.
        """
        point, constraints, side = self.point, self.constraints, self.constraints.side
        matrix_gap = np.diag(max(target, 1.0) - point.sigma**2)
        xi_gap = max(target / self.gamma, 1.0) - point.xi * point.omega
        t_gap = target - point.t * point.lam
        if trial is not None:
            matrix_gap -= (trial.a @ trial.s + trial.s @ trial.a) / 2
            xi_gap -= trial.xi * trial.omega
            t_gap -= trial.t * trial.lam
        both = 2 * matrix_gap / np.add.outer(point.sigma, point.sigma)  # ΔA + ΔS

        lam = solve(
            constraints.measure(both - self.s_residual)
            + t_gap / point.lam
            - side * (xi_gap - point.xi * self.omega_residual) / point.omega
            - self.primal_residual
        )
        s = constraints.combine(lam) + self.s_residual
        omega = self.omega_residual - side * lam / self.gamma
        t = (t_gap - point.t * lam) / point.lam
        return _Step(both - s, s, t, lam, (xi_gap - point.xi * omega) / point.omega, omega)


def _reach(point: _Point, step: _Step) -> float:
    """The multiple of `step` at which some variable stops being positive."""
    scale = np.sqrt(np.outer(point.sigma, point.sigma))
    steepest = min(
        np.linalg.eigvalsh(step.a / scale)[0],
        np.linalg.eigvalsh(step.s / scale)[0],
        (step.t / point.t).min(),
        (step.lam / point.lam).min(),
        (step.xi / point.xi).min(),
        (step.omega / point.omega).min(),
    )
    return -1 / float(steepest) if steepest < 0 else np.inf


def _advance(point: _Point, step: _Step, length: float) -> _Point:
    """Move, and find the coordinates in which the new A and S are again equal and diagonal."""
    a_root = np.linalg.cholesky(np.diag(point.sigma) + length * step.a)
    s_root = np.linalg.cholesky(np.diag(point.sigma) + length * step.s)
    _, sigma, right = np.linalg.svd(s_root.T @ a_root)
    return _Point(
        point.root @ a_root @ right.T / np.sqrt(sigma),
        sigma,
        point.t + length * step.t,
        point.lam + length * step.lam,
        point.xi + length * step.xi,
        point.omega + length * step.omega,
    )
