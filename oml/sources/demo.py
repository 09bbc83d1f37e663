"""A built-in stream: flats in mixed units, judged by a taste that changes now and then."""

import time
from collections.abc import Mapping

import msgspec
import numpy as np

from oml.sources.base import Source
from oml.sources.chunk import Chunk, Position

DRIFT_EVERY = 12_000
_STREAM = "demo"
_BLOCK = 100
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


def _block(number: int) -> list[bytes | None]:
    rng, first = np.random.default_rng([1, number]), number * _BLOCK
    x, y = rng.normal(size=(2, _BLOCK, len(_FEATURES)))
    d = np.einsum("ij,jk,ik->i", x - y, _taste(first // DRIFT_EVERY), x - y)
    d *= rng.lognormal(0, 0.1, _BLOCK)
    rows = zip(_flats(x), _flats(y), d.tolist(), strict=True)
    events = [{"x": a, "y": b, "d": target} for a, b, target in rows]
    if (first + _BLOCK) % _BROKEN_EVERY == 0:
        events[-1]["d"] = -1.0
    return [msgspec.json.encode(event) for event in events]


class DemoSource(Source):
    """Endless and seeded, at `rate` events a second."""

    is_live = True

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._next_block = 0
        self._due = 0.0

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        self._next_block = positions.get(_STREAM, {}).get("events", 0) // _BLOCK
        return dict(positions)

    def poll(self, timeout: float) -> list[Chunk]:
        time.sleep(max(min(self._due - time.monotonic(), timeout), 0))
        if time.monotonic() < self._due:
            return []
        self._due = max(self._due, time.monotonic() - 0.1) + _BLOCK / self._rate
        values, first = _block(self._next_block), self._next_block * _BLOCK
        self._next_block += 1
        offsets = range(first, first + _BLOCK)
        return [Chunk(_STREAM, "demo event", values, offsets, {"events": offsets.stop})]
