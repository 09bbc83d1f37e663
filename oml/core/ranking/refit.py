"""A refit: start again from the base on the latest blocks, and adopt that only if it wins.

It helps where the live matrix is held back by its past, as after a change of taste.
"""

from dataclasses import dataclass

import numpy as np

from oml.core.ranking.block import Block, Comparisons
from oml.core.ranking.candidate import Candidate
from oml.core.ranking.recent import Served
from oml.core.ranking.trust import TRIAL, Trust
from oml.core.refit.job import RefitOutcome

FEWEST_ROWS = 256
PASSES = 2
NEEDED = 3.0
"""The standard errors by which a refit must beat what was served."""
_FIT = 0.7  # the share of the blocks, the oldest, that are fitted. The rest judge.


@dataclass(frozen=True, slots=True)
class RefitResult:
    """How a refit ended, with what to adopt if it won."""

    outcome: RefitOutcome
    winner: tuple[Candidate, Trust] | None = None


@dataclass(frozen=True, slots=True)
class RefitJob:
    """A refit that needs nothing more from its ranker. It can be pickled."""

    served: list[Served]

    def run(self) -> RefitResult:
        """Fit on the older blocks, and compare on the newer with what was served for them."""
        blocks, cut = [served.block() for served in self.served], int(_FIT * len(self.served))
        factor, trust = _fit(blocks[:cut]).average, Trust()
        saved = variance = events = 0.0
        for block, (*_, losses, fresh) in zip(blocks[cut:], self.served[cut:], strict=True):
            comparisons, change = Comparisons(block), block.points @ factor - block.points
            short, whole = (comparisons.margins(block.points + way * change) for way in (TRIAL, 1))
            trust.add(comparisons, short, whole, fresh)
            gains = losses - comparisons.losses(whole)
            counted = fresh[comparisons.scored]
            shared = comparisons.shared[comparisons.scored]
            saved += gains[counted].sum()
            variance += ((shared * gains)[counted] ** 2).sum()
            events += counted.sum()
        score = saved / np.sqrt(variance) if variance else 0.0
        adopted = bool(score > NEEDED and trust.share == 1)
        detail = (
            f"A new start ordered {100 * saved / max(events, 1):+.1f} points more comparisons "
            f"rightly than the live model on {events:,.0f} held-out events (score {score:.1f}; "
            f"adoption needs {NEEDED:g}, and a clear lead over the base)."
        )
        outcome = RefitOutcome(adopted, "adopted" if adopted else "not_better", detail, None)
        return RefitResult(outcome, (_fit(blocks), trust) if adopted else None)


def _fit(blocks: list[Block]) -> Candidate:
    candidate = Candidate(blocks[0].points.shape[1])
    for block in PASSES * blocks:
        candidate.step(block)
    return candidate
