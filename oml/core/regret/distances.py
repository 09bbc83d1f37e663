"""Regret on distances. It covers all events that carry a d, or else the latest other pairs."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from oml.core.history import Scored
from oml.core.regret.comparator import (
    Whitening,
    factor_squared,
    gram_loss,
    solve_events,
    solve_gram,
    squared,
    unknowns,
)
from oml.core.regret.hindsight import Moments, PrioritySample
from oml.core.regret.job import Regret, RegretResult
from oml.core.regret.sketch import Sketch

Hindsight = Moments | PrioritySample | Sketch
SAMPLE_PER_UNKNOWN = 4
"""A sample needs this many events for each entry of the matrix, or its bracket says nothing."""
_WINDOW_PER_UNKNOWN = 2  # likewise the recent window: with fewer, some matrix fits the noise itself
_WORK = 8e9  # events × n² × passes, over all the fits to one sample: about a second


@dataclass(frozen=True, slots=True)
class _Comparator:
    """The best matrix in the user's units, and the loss of any other on the same events."""

    matrix: np.ndarray
    loss_of: Callable[[np.ndarray], float]


@dataclass(frozen=True, slots=True)
class DistanceRegret:
    pairs: int
    """How many the learner has taken."""
    hindsight: Hindsight
    pending: Scored
    """Events with a d that `hindsight` does not hold yet."""
    window: Scored
    eta_min: float | None
    """Given only while Theorem 2's premises hold."""
    latest: np.ndarray
    """The served matrix."""
    mean: np.ndarray
    """Its mean over all events."""

    def solve(self) -> RegretResult:
        hindsight = copy.copy(self.hindsight)
        hindsight.add(self.pending)
        if not hindsight.events:
            return RegretResult.over(_against(self.window, self.latest))
        recent = _recent(self.window.with_d(), self.latest)
        if isinstance(hindsight, Sketch):
            loss = hindsight.sample.loss
            its_loss = max(loss - hindsight.saving(self.mean), 0.0)
            lifetime = Regret.against_one(loss, its_loss, hindsight.events)
            return RegretResult(lifetime, recent)
        if isinstance(hindsight, Moments):
            lifetime, best = _from_moments(hindsight)
        else:
            lifetime, best = _from_sample(hindsight)
        bound = None
        if self.eta_min and lifetime.exact and lifetime.events == self.pairs:
            bound = _theorem_2(best, self.eta_min)
        return RegretResult(lifetime, recent, bound)


def _from_moments(moments: Moments) -> tuple[Regret, _Comparator]:
    values, axes = np.linalg.eigh(moments.scatter)
    held = values > 0.5  # whitening left 1 in every direction that had data
    change = axes[:, held] / np.sqrt(values[held])
    gram, whole = moments.gram_after(change), moments.gram
    matrix = solve_gram(gram, change.shape[1])
    least = gram_loss(gram, matrix)
    regret, forward = moments.loss - least, moments.forward @ change
    return Regret(regret, regret, least, moments.events, exact=True), _Comparator(
        forward @ matrix @ forward.T,
        lambda other: gram_loss(whole, moments.back @ other @ moments.back.T),
    )


def _from_sample(sample: PrioritySample) -> tuple[Regret, _Comparator]:
    """Estimate regret from both sides, with each event weighted by 1 / its chance.

    A matrix fitted and scored on the same sample looks better than the best one is, which gives
    the upper estimate. One fitted on half is worse than the best, and the other half says how it
    does on the events that it never saw, which gives the lower.
    """
    z, d, incurred, chance = sample.drawn()
    drawn = chance < 1
    gains, halves = [], []
    if drawn.any():
        half = np.random.default_rng(0).random(len(d)) < 0.5
        for unseen in (drawn & half, drawn & ~half):
            weight = np.where(drawn, 2 / chance, 1.0)[~unseen]
            factor, _ = _fit(z[~unseen], d[~unseen], weight, _WORK / 4)
            gain = incurred - (factor_squared(z, factor) - d) ** 2
            gains.append(float(gain @ np.where(unseen, 2 / chance - 1, 1.0)))
            halves.append(factor / np.sqrt(2))
    if halves:
        factor, converged = _fit(z, d, 1 / chance, _WORK / 2, start=np.hstack(halves))
    else:
        factor, converged = _fit(z, d, 1 / chance, _WORK)
    least = (factor_squared(z, factor) - d) ** 2
    upper = min(float((incurred - least) @ (1 / chance)), sample.loss)
    lower = min(sum(gains) / 2, upper) if gains else upper
    exact = converged and not sample.threshold
    return Regret(lower, upper, float(least @ (1 / chance)), sample.events, exact), _Comparator(
        factor @ factor.T, lambda other: float(((squared(z, other) - d) ** 2).sum())
    )


def _against(events: Scored, matrix: np.ndarray) -> Regret:
    its_loss = events.loss(squared(events.z, matrix))
    return Regret.against_one(events.loss(events.predicted), its_loss, len(events))


def _recent(window: Scored, latest: np.ndarray) -> float | None:
    if not len(window):
        return None
    if len(window) < _WINDOW_PER_UNKNOWN * unknowns(len(latest)):
        return _against(window, latest).lower / len(window)
    factor, _ = _fit(window.z, window.target, np.ones(len(window)), _WORK / 4)
    least = window.loss(factor_squared(window.z, factor))
    return (window.loss(window.predicted) - least) / len(window)


def _fit(
    z: np.ndarray, d: np.ndarray, weight: np.ndarray, work: float, start: np.ndarray | None = None
) -> tuple[np.ndarray, bool]:
    """The L for which LLᵀ has the least weighted loss, and whether the solver converged.

    `start` is another such factor to begin from.
    """
    z, d = z * weight[:, None] ** 0.25, d * weight**0.5
    white = Whitening.of(z)
    forward = white.forward[:, : white.rank]
    passes = int(np.clip(work / max(z.size * z.shape[1], 1), 10, 500))
    if start is not None:
        start = white.back[: white.rank] @ start
        start = start @ start.T
    matrix, converged = solve_events(z @ forward, d, passes, start)
    values, axes = np.linalg.eigh(matrix)
    return forward @ (axes * np.sqrt(np.maximum(values, 0))), converged


def _theorem_2(best: _Comparator, eta_min: float) -> float:
    """The bound L ≤ L_U / (4·η_min·R²) + D(U, A₀) / η_min, with R = 1 and A₀ = I/n.

    The paper prints D(A*, I), but its proof starts from A₀, and holds for any 0 ≺ U ≺ I. The best
    matrix is often singular, where D is infinite. So U is the best matrix with its eigenvalues
    clipped into that range, at whichever floor gives the least bound.
    """
    dim = len(best.matrix)
    values, axes = np.linalg.eigh(best.matrix)
    bounds = []
    for floor in np.geomspace(1e-6, 1, 19) / max(dim, 2):
        clipped = np.clip(values, floor, 1 - 1e-9)
        ratio = clipped * max(dim, 2)
        divergence = (ratio - np.log(ratio) - 1).sum()
        bounds.append(best.loss_of((axes * clipped) @ axes.T) / 4 + divergence)
    return float(min(bounds)) / eta_min
