"""Whether a candidate beats the live model by more than chance."""

from dataclasses import dataclass
from math import sqrt

import numpy as np

from oml.core.arrays import Floats

NEEDED = 2.5
"""The standard errors by which a candidate must win."""
_MEMORY = 0.8  # the weight that earlier refits' scores keep at each refit
_MOST = 3.0  # the largest score that is remembered


def compare(live: Floats, candidate: Floats, shared: Floats | float = 1.0) -> tuple[float, float]:
    """The share of the live model's loss that the candidate saves, and its standard score.

    The score is Σg / √Σg² for the gains g on each event. Unlike Student's t it needs no light
    tails: no single event can add more than 1 to it.
    """
    gain = live - candidate
    if not gain.any():
        return 0.0, 0.0
    unit = gain / np.abs(gain).max()
    saved = gain.sum() / max(live.sum(), 1e-3 * candidate.sum())
    return float(saved), float(unit.sum() / np.linalg.norm(shared * unit))


@dataclass(frozen=True, slots=True)
class TrackRecord:
    """The scores of a model's refits, pooled by Stouffer's method with the older ones fading.

    A few hundred events seldom prove a gain of 5%, but several such wins in a row do.
    """

    total: float = 0.0
    variance: float = 0.0

    def after(self, score: float, fresh: float) -> "TrackRecord":
        """With one more score. `fresh` is the share of its events that no earlier score used."""
        keep = _MEMORY**fresh
        return TrackRecord(
            keep * self.total + fresh * min(max(score, -_MOST), _MOST),
            keep**2 * self.variance + fresh,
        )

    @property
    def score(self) -> float:
        """The pooled score, in standard errors."""
        return self.total / sqrt(self.variance) if self.variance else 0.0

    def convinces(self, latest: float) -> bool:
        """Whether the latest score is enough, alone or with the others. It must be a win itself."""
        return latest > NEEDED or (latest > 0 and self.score > NEEDED)
