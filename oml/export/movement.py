"""How far a metric has moved, in terms of what that does to an index built with the old one."""

from dataclasses import dataclass
from typing import Any

import numpy as np

NEIGHBOURS = 10
_SIMULATED, _MOST_POINTS, _QUERIES = 2000, 20_000, 200


@dataclass(frozen=True)
class Movement:
    """None of these figures depends on the units of the features."""

    neighbours_kept: float
    """The mean share of a point's 10 nearest neighbours that the two metrics agree on."""
    distortion: float
    """The old k-th neighbour is at most this many times as far as the true one. At least 1."""
    least_ratio: float
    """Every new distance is at least this times the old one."""
    greatest_ratio: float
    """And at most this times."""


def movement(
    before: np.ndarray, after: np.ndarray, varied: np.ndarray, sample: np.ndarray
) -> Movement:
    """Between two factors L with the same features, of which only the `varied` count."""
    least, greatest = _ratios(before[:, varied], after[:, varied]) if varied.any() else (1.0, 1.0)
    sample = sample - np.median(sample, axis=0)
    return Movement(_kept(sample @ before.T, sample @ after.T), greatest / least, least, greatest)


def measured(before: np.ndarray, after: np.ndarray) -> Movement:
    """Between two maps of the same points. The ratios are only those that pairs of them show."""
    old, new = (np.linalg.norm(np.diff(mapped, axis=0), axis=1) for mapped in (before, after))
    apart = (old > 0) & (new > 0)
    ratios = new[apart] / old[apart] if apart.any() else np.ones(1)
    least, greatest = float(ratios.min()), float(ratios.max())
    return Movement(_kept(before - before[0], after - after[0]), greatest / least, least, greatest)


def _kept(before: np.ndarray, after: np.ndarray) -> float:
    found, wanted = _neighbours(before), _neighbours(after)
    return float((found[:, :, None] == wanted[:, None, :]).any(axis=2).mean())


def _ratios(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The extremes of ‖after·z‖ / ‖before·z‖. From the factors, since A squares the condition."""
    units = np.linalg.norm(before, axis=0)
    triangle: Any = np.linalg.qr(before / units, mode="r")
    values = np.linalg.svd(np.linalg.solve(triangle.T, (after / units).T), compute_uv=False)
    return float(max(values[-1], values[0] * 1e-17)), float(values[0])


def simulated(spread: np.ndarray) -> np.ndarray:
    """Points about the origin, with independent features."""
    return np.random.default_rng(0).normal(size=(_SIMULATED, len(spread))) * spread


def sample_of(rows: np.ndarray) -> np.ndarray:
    """In a random but repeatable order."""
    if len(rows) <= NEIGHBOURS + 1:
        raise ValueError(f"points must have more than {NEIGHBOURS + 1} rows, not {len(rows)}")
    return rows[np.random.default_rng(0).permutation(len(rows))[:_MOST_POINTS]]


def _neighbours(points: np.ndarray) -> np.ndarray:
    """The nearest other points of each of the first few."""
    scores = (points**2).sum(axis=1) - 2 * points[:_QUERIES] @ points.T
    np.fill_diagonal(scores, np.inf)
    return np.argpartition(scores, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
