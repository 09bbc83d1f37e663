"""Flats in mixed units, judged by a taste that changes now and then."""

from typing import Any

import numpy as np

DRIFT_EVERY = 12_000
_BROKEN_EVERY = 5_000
_FEATURES = {  # mean and spread
    "price_eur": (420_000, 90_000),
    "area_m2": (85, 20),
    "rooms": (3.5, 0.8),
    "age_years": (45, 12),
    "latitude": (52.52, 0.04),
    "longitude": (13.40, 0.07),
}
_MEAN, _SPREAD = np.array(list(_FEATURES.values())).T


def _taste(period: int) -> np.ndarray:
    """The true matrix for standardised features."""
    dim = len(_FEATURES)
    basis, _ = np.linalg.qr(np.random.default_rng([0, period]).normal(size=(dim, dim)))
    return (basis * np.geomspace(1, 0.02, dim)) @ basis.T


def _flats(standardised: np.ndarray) -> list[dict[str, float]]:
    rows = (_MEAN + _SPREAD * standardised).round(5).tolist()
    return [dict(zip(_FEATURES, row, strict=True)) for row in rows]


def events(first: int, count: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng([1, first // count])
    x, y = rng.normal(size=(2, count, len(_FEATURES)))
    d = np.einsum("ij,jk,ik->i", x - y, _taste(first // DRIFT_EVERY), x - y)
    d *= rng.lognormal(0, 0.1, count)
    rows = zip(_flats(x), _flats(y), d.tolist(), strict=True)
    pairs = [{"x": a, "y": b, "d": target} for a, b, target in rows]
    if (first + count) % _BROKEN_EVERY == 0:
        pairs[-1]["d"] = -1.0
    return pairs
