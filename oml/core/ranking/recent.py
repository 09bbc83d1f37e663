"""The latest blocks, with the losses that were served on them: what refits and regret work on."""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.ranking.block import Block, Comparisons
from oml.core.regret.job import Regret, RegretResult

LEAST_ROWS, MOST_ROWS = 384, 4096


class ServedBlock(NamedTuple):
    """A block's arrays, the loss served on each scored row, and which rows held new pairs."""

    points: np.ndarray
    kind: np.ndarray
    value: Floats
    weight: Floats
    losses: Floats
    new_pairs: np.ndarray
    buckets: np.ndarray
    """(k, 2)"""

    @classmethod
    def of(cls, block: Block, losses: Floats, new_pairs: np.ndarray) -> Self:
        arrays = block.points, block.kind, block.value, block.weight
        return cls(*arrays, losses, new_pairs, block.buckets.T)

    def block(self) -> Block:
        """A new block, so that the tables that it builds are not kept."""
        return Block(self.points, self.kind, self.value, self.weight, self.buckets.T)


@dataclass(frozen=True, slots=True)
class RankingRegret:
    """Over the latest blocks, against the better of the base and the matrix factor · factorᵀ."""

    served: list[ServedBlock]
    factor: np.ndarray

    def solve(self) -> RegretResult:
        losses, fixed = np.concatenate([served.losses for served in self.served]), np.zeros(2)
        for block in map(ServedBlock.block, self.served):
            comparisons = Comparisons(block)
            for place, mapped in enumerate((block.points, block.points @ self.factor)):
                fixed[place] += comparisons.losses(comparisons.margins(mapped)).sum()
        loss, least = float(losses.sum()), float(fixed.min())
        return RegretResult.over(Regret.against_one(loss, least, len(losses)))


class RecentBlocks:
    """As many blocks as fit in `budget` bytes, from what a refit needs up to `MOST_ROWS` rows."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.served: deque[ServedBlock] = deque()
        self.rows = 0

    def add(self, served: ServedBlock) -> None:
        """Keep a block, in place of the oldest if there is no room."""
        self.served.append(served)
        self.rows += len(served.kind)
        affordable = self.budget // _row_bytes(served.points.shape[1])
        while self.rows > min(max(affordable, LEAST_ROWS), MOST_ROWS):
            self.rows -= len(self.served.popleft().kind)

    def grow(self, count: int) -> None:
        """Add features, in which the kept points do not differ."""
        kept, self.served, self.rows = self.served, deque(), 0
        for served in kept:
            self.add(served._replace(points=np.pad(served.points, ((0, 0), (0, count)))))

    def state(self) -> dict[str, Any]:
        """What `from_state` takes: the blocks' arrays end to end, and their lengths."""
        lengths = np.array([list(map(len, served)) for served in self.served], np.int64)
        arrays = map(np.concatenate, zip(*self.served, strict=True))
        joined = dict(zip(ServedBlock._fields, arrays, strict=False))
        return {"budget": self.budget, "lengths": lengths, **joined}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The blocks that gave this state."""
        recent, ends = cls(state["budget"]), state["lengths"].cumsum(axis=0)
        for starts, stops in zip(ends - state["lengths"], ends, strict=True):
            spans = zip(ServedBlock._fields, starts, stops, strict=True)
            recent.add(
                ServedBlock(*(state[name][start:stop].copy() for name, start, stop in spans))
            )
        return recent


def _row_bytes(dim: int) -> int:
    return 12 * dim + 56
