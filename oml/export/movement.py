"""How far a metric has moved, in terms of what that does to an index built with the old one."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from oml.core.metric import as_points
from oml.errors import InputError

if TYPE_CHECKING:
    from oml.export.saved import SavedMetric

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


def movement(old: "SavedMetric", new: "SavedMetric", points: ArrayLike | None) -> Movement:
    order = _order(old, new)
    before, after = old.components_[:, order], new.components_
    varied = old.varied[order] | new.varied
    least, greatest = _ratios(before[:, varied], after[:, varied]) if varied.any() else (1.0, 1.0)
    sample = _sample(new, points)
    found, wanted = _neighbours(sample @ before.T), _neighbours(sample @ after.T)
    kept = (found[:, :, None] == wanted[:, None, :]).any(axis=2).mean()
    return Movement(float(kept), greatest / least, least, greatest)


def _order(old: "SavedMetric", new: "SavedMetric") -> list[int]:
    """Where each of the new metric's features stands in the old one."""
    if old.features and new.features and set(old.features) != set(new.features):
        odd = min(set(old.features) ^ set(new.features))
        raise InputError(
            f"Only one of the two metrics has the feature {odd!r}. Build the index anew."
        )
    if old.dim != new.dim:
        raise InputError(
            f"The earlier metric has {old.dim} features and this one has {new.dim}. "
            "Build the index anew."
        )
    if old.features and new.features:
        places = {name: place for place, name in enumerate(old.features)}
        return [places[name] for name in new.features]
    return list(range(new.dim))


def _ratios(before: np.ndarray, after: np.ndarray) -> tuple[float, float]:
    """The extremes of ‖after·z‖ / ‖before·z‖. From the factors, since A squares the condition."""
    units = np.linalg.norm(before, axis=0)
    triangle: Any = np.linalg.qr(before / units, mode="r")
    values = np.linalg.svd(np.linalg.solve(triangle.T, (after / units).T), compute_uv=False)
    return float(max(values[-1], values[0] * 1e-17)), float(values[0])


def _sample(metric: "SavedMetric", points: ArrayLike | None) -> np.ndarray:
    """Centred points in a random but repeatable order."""
    rng = np.random.default_rng(0)
    if points is None:
        return rng.normal(size=(_SIMULATED, metric.dim)) * metric.spread
    rows = np.atleast_2d(as_points(points, metric.dim, "points"))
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
