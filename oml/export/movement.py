"""How far a metric has moved, in terms of what that does to an index built with the old one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oml.core.metric import as_points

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
    found, wanted = _neighbours(sample @ before.T), _neighbours(sample @ after.T)
    kept = (found[:, :, None] == wanted[:, None, :]).any(axis=2).mean()
    return Movement(float(kept), greatest / least, least, greatest)


def _ratios(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The extremes of ‖after·z‖ / ‖before·z‖. From the factors, since A squares the condition."""
    units = np.linalg.norm(before, axis=0)
    triangle: Any = np.linalg.qr(before / units, mode="r")
    values = np.linalg.svd(np.linalg.solve(triangle.T, (after / units).T), compute_uv=False)
    return float(max(values[-1], values[0] * 1e-17)), float(values[0])


def sample_of(spread: np.ndarray, points: ArrayLike | None) -> np.ndarray:
    """Centred points in a random but repeatable order."""
    rng = np.random.default_rng(0)
    if points is None:
        return rng.normal(size=(_SIMULATED, len(spread))) * spread
    rows = np.atleast_2d(as_points(points, len(spread), "points"))
    if len(rows) <= NEIGHBOURS + 1:
        raise ValueError(f"points must have more than {NEIGHBOURS + 1} rows, not {len(rows)}")
    if not np.isfinite(rows).all():
        raise ValueError("points holds NaN or infinity")
    rows = rows[rng.permutation(len(rows))[:_MOST_POINTS]]
    return rows - np.median(rows, axis=0)


def _neighbours(points: np.ndarray) -> np.ndarray:
    """The nearest other points of each of the first few."""
    scores = (points**2).sum(axis=1) - 2 * points[:_QUERIES] @ points.T
    np.fill_diagonal(scores, np.inf)
    return np.argpartition(scores, NEIGHBOURS, axis=1)[:, :NEIGHBOURS]
