"""What is kept of the events of a wide model, so that the loss of any one matrix can be found.

With e = p − d for the predictions that were made, and Δ = zᵀMz − p, a matrix M has Σ (e + Δ)² as
its loss. So it saves −2 Σ eΔ − Σ Δ². The first sum is the noisy one, but it is linear in M, and
Σ e·zzᵀ holds it in O(n²) memory. The second has terms of one sign, so a small sample gives it.
"""

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from oml.core.history import Scored
from oml.core.regret.comparator import squared
from oml.core.regret.hindsight import PrioritySample, uniform

_FEWEST, _MOST = 128, 2048  # events in the sample; more would not improve the estimate
_SHARE = 3  # it takes a third of the budget; a wide model is large anyway, and may keep
_PER_FEATURE, _ENOUGH = 4, 512  # so many events a feature, up to so many
_ALL_UNTIL, _LEAST_CHANCE = 2048, 1 / 16  # Σ e·zzᵀ takes ever fewer events, to cost little


@dataclass
class Sketch:
    """Σ e·zzᵀ and Σ e·p from a share of the events, and a sample of z and p."""

    sample: PrioritySample
    pull: np.ndarray
    level: float = 0.0

    @classmethod
    def empty(cls, dim: int, budget: int) -> Self:
        """The sketch of no events, in a model that has `budget` bytes for a sample."""
        sample = PrioritySample(dim, _capacity(dim, budget), favours_early=True)
        return cls(sample, np.broadcast_to(0.0, (dim, dim)))

    @property
    def events(self) -> int:
        return self.sample.events

    def add(self, events: Scored) -> None:
        """Include events with a d. Arrays are replaced, so a shallow copy is independent."""
        if not len(events):
            return
        counts = np.arange(self.events, self.events + len(events), dtype=np.uint64)
        self.sample = copy.copy(self.sample)
        # The loss is the same either way round, and so the sample holds p in the place of d.
        size = self.sample.add(Scored(events.z, events.predicted, events.target, events.kind))
        chance = np.minimum(size * np.maximum(_ALL_UNTIL / (counts + 1.0), _LEAST_CHANCE), 1.0)
        drawn = uniform(~counts) <= chance
        taken = events[drawn]
        weight = (taken.predicted - taken.target) / chance[drawn]
        pull = (taken.z.T * weight) @ taken.z
        pull += self.pull
        self.pull, self.level = pull, self.level + float(weight @ taken.predicted)

    def saving(self, matrix: np.ndarray) -> float:
        """An unbiased estimate of how much less loss this matrix has than the predictions had."""
        z, predicted, _, chance = self.sample.drawn()
        apart = float((squared(z, matrix) - predicted) ** 2 @ (1 / chance))
        return 2 * (self.level - float(np.vdot(matrix, self.pull))) - apart

    def grown(self, count: int) -> Self:
        """With more features, in which no event so far differed."""
        return type(self)(self.sample.grown(count), np.pad(self.pull, (0, count)), self.level)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        return self.sample.state() | {"method": "sketch", "pull": self.pull, "level": self.level}

    @classmethod
    def from_state(cls, state: dict[str, Any], budget: int) -> Self:
        """The sketch that gave this state, thinned if `budget` is now smaller."""
        sample = PrioritySample.from_state(state, _capacity(len(state["pull"]), budget))
        sample.favours_early = True
        return cls(sample, np.array(state["pull"]), state["level"])


def _capacity(dim: int, budget: int) -> int:
    fewest = min(_PER_FEATURE * dim, _ENOUGH)
    return min(max(budget // (_SHARE * PrioritySample.row_bytes(dim)), fewest, _FEWEST), _MOST)
