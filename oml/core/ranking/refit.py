"""A refit: start again from the base on the latest blocks, and adopt that only if it wins.

It helps where the live matrix is held back by its past, as after a change of taste.
"""

from dataclasses import dataclass

import numpy as np

from oml.core.ranking.block import Block, Comparisons
from oml.core.ranking.candidate import Candidate
from oml.core.ranking.recent import ServedBlock
from oml.core.ranking.sources import Sources
from oml.core.ranking.trust import TRIAL, Trust
from oml.core.refit.job import Declined, Trial

FEWEST_ROWS = 256
PASSES = 2
_FIT = 0.7  # the share of the blocks, the oldest, that are fitted. The rest judge.


@dataclass(frozen=True, slots=True)
class RankingRefit:
    served: list[ServedBlock]

    def trial(self) -> Trial:
        """Fit on the older blocks, and compare on the newer with what was served for them."""
        blocks, cut = [served.block() for served in self.served], int(_FIT * len(self.served))
        factor, trust, rows = _fit(blocks[:cut]).average, Trust(), []
        sources = Sources()
        for block, served in zip(blocks[cut:], self.served[cut:], strict=True):
            losses, fresh = served.losses, served.new_pairs
            comparisons, change = Comparisons(block), block.points @ factor - block.points
            short, whole = (comparisons.margins(block.points + way * change) for way in (TRIAL, 1))
            trust.add(comparisons, short, whole, fresh, sources)
            shared = comparisons.shared[comparisons.scored]
            rows.append(np.c_[losses, comparisons.losses(whole), shared][fresh[comparisons.scored]])

        def winner() -> tuple[Candidate, Trust]:
            if trust.share < 1:
                raise Declined("it has no clear lead over the base")
            return _fit(blocks), trust

        live, candidate, shared = np.concatenate(rows).T
        return Trial("A refit", live, candidate, winner, shared)


def _fit(blocks: list[Block]) -> Candidate:
    candidate = Candidate(blocks[0].points.shape[1])
    for block in PASSES * blocks:
        candidate.step(block)
    return candidate
