"""A block of triplets and pairs: what it compares, and how well some coordinates order it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.kinds import DISSIMILAR, SCORE, SIMILAR, TRIPLET
from oml.core.ranking.rows import Rows
from oml.core.ranking.sources import Sources

FLOOR = 0.1
"""This share of the pairs' median is added to a squared distance before its logarithm is taken."""
SOFTNESS = 0.5
"""The share of a typical margin within which `smooth` calls a comparison close."""
TIE = 1e-4
"""A smaller margin may be the rounding of float32."""


@dataclass
class Block:
    """k rows, of which j are triplets."""

    points: np.ndarray
    """(2k + j, n): each row's x, then each row's y or near point, then the far points."""
    kind: np.ndarray
    value: np.ndarray
    weight: np.ndarray
    """What each row counts for: less than 1 where its source is too busy, or where its position
    may explain a click."""
    buckets: np.ndarray
    """(2, k): each row's sources."""

    @classmethod
    def of(cls, rows: Rows, sources: Sources | None = None) -> Self:
        """The rows, which hold no labelled points, in the user's units. `sources` counts them."""
        x, y, far = rows.points.transpose(1, 0, 2)
        points, buckets = np.concatenate([x, y, far[rows.kind == TRIPLET]]), rows.buckets()
        weight = sources.weigh(buckets, rows.prints[:, 1:]) if sources else np.ones(len(rows))
        return cls(points, rows.kind.copy(), rows.value.copy(), weight, buckets)

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def triplets(self) -> np.ndarray:
        """The rows that have a far point."""
        return np.flatnonzero(self.kind == TRIPLET)

    @cached_property
    def order(self) -> np.ndarray:
        """(k, k): 1 where pair i should be closer than pair j, −1 for the reverse, or 0."""
        closer = (self.kind == SIMILAR)[:, None] & (self.kind == DISSIMILAR)
        if (scored := self.kind == SCORE).any():
            closer |= (self.value[:, None] > self.value) & scored & scored[:, None]
        return closer.astype(np.int8) - closer.T

    @cached_property
    def strangers(self) -> np.ndarray:
        """(k, k + j): which of the other points are not known to belong with each row's x."""
        k, kind, labels = len(self), self.kind, self.value * (self.kind == TRIPLET)
        # A weighted sum tells points apart well enough. Rows that are equal give equal sums.
        marks = np.vecdot(self.points, np.sin(np.arange(1, self.points.shape[1] + 1, dtype="f4")))
        x, others = marks[:k, None], marks[k:]
        known = (others == x) | (others == others[:k, None])
        known[:, :k] |= (x == x.T) & (kind != DISSIMILAR)
        known[:, :k] |= (labels[:, None] == labels) & (labels != 0)
        return ~known

    def distances(self, mapped: np.ndarray) -> np.ndarray:
        """(k, k + j): the squared distances from each x to each other point, with the floor."""
        k, squares = len(self), np.vecdot(mapped, mapped)
        distances = squares[:k, None] + squares[k:] - 2 * (mapped[:k] @ mapped[k:].T)
        np.maximum(distances, 0, out=distances)
        # The second term covers what the subtraction has lost to rounding.
        return distances + (
            floor_of(distances.diagonal()) + 1e-6 * (squares[:k, None] + squares[k:])
        )


class Gains(NamedTuple):
    """The lead over the base of each row that compares, as `Evidence.add` takes it."""

    gains: Floats
    weights: Floats
    variances: Floats
    base_right: Floats
    rows: np.ndarray
    """Which rows those are."""


class Losses(NamedTuple):
    """For each event that was scored, the share of its comparisons that were in the wrong order."""

    served: Floats
    base: Floats
    at: np.ndarray
    """The number of the event, from 0."""

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))


class Comparisons:
    """What a block says about order, as a (k, k) table of weights.

    A triplet compares its own two points, on the diagonal. A pair is compared with each pair of
    another kind or score. If the block has no dissimilar pair, a match is compared with the other
    matches' partners.
    """

    def __init__(self, block: Block) -> None:
        self.block, k = block, len(block)
        ordered, self._matched = block.order != 0, None
        self.weights = ordered / k
        if SIMILAR in block.kind and DISSIMILAR not in block.kind:
            matches = block.kind == SIMILAR
            self._matched = matches[:, None] & matches & block.strangers[:, :k]
            self.weights += self._matched / k
        self.weights *= np.outer(block.weight, block.weight)
        self.weights[block.triplets, block.triplets] = block.weight[block.triplets]
        self.scored = self.weights.any(axis=1)
        """Which rows make a comparison."""
        self.shared = np.where(ordered.any(axis=1), 2, 1)
        """How many rows count each of a row's comparisons, which multiplies the standard error."""

    @cached_property
    def base(self) -> Floats:
        """The `margins` of the block's own points."""
        return self.margins(self.block.points)

    @cached_property
    def base_right(self) -> Floats:
        return right(self.base)

    def margins(self, mapped: np.ndarray) -> Floats:
        """(k, k): by how much each comparison is in the right order, in logarithms."""
        block, k, triplets = self.block, len(self.block), self.block.triplets
        near, far = mapped[:k] - mapped[k : 2 * k], mapped[triplets] - mapped[2 * k :]
        squares = np.vecdot(near, near)
        floor = floor_of(squares)
        own = np.log(squares + floor)
        margins = block.order * (own - own[:, None])
        margins[triplets, triplets] = np.log(np.vecdot(far, far) + floor) - own[triplets]
        if self._matched is not None:
            logs = np.log(block.distances(mapped)[:, :k])
            margins += self._matched * (logs - logs.diagonal()[:, None])
        return margins

    def losses(self, margins: Floats) -> Floats:
        """For each scored row, the share of its comparisons that are in the wrong order.

        What a row lacks in weight counts as a tie.
        """
        excess = (self.weights * (0.5 - right(margins))).sum(axis=1) * self.block.weight
        return 0.5 + excess[self.scored] / self.weights.sum(axis=1)[self.scored]

    def smooth(self, margins: Floats) -> Floats:
        """Like `right`, but it also credits a margin that has grown, which shows a gain sooner.

        It is odd in the margins and free of their scale, so random feedback favours no metric.
        """
        typical = float((self.weights * margins**2).sum() / max(self.weights.sum(), 1e-9)) ** 0.5
        return np.tanh(margins / (SOFTNESS * typical + TIE)) / 2 + 0.5

    def gains(self, leads: Floats, among: np.ndarray) -> Gains:
        """Each row's part in the (k, k) `leads`, counting only comparisons `among` these rows."""
        weights = self.weights * (among[:, None] & among)
        gains, totals = np.vecdot(weights, leads), weights.sum(axis=1)
        rows, base_right = totals > 0, np.vecdot(weights, self.base_right)
        variances = (self.shared * gains) ** 2
        return Gains(gains[rows], totals[rows], variances[rows], base_right[rows], rows)


def right(margins: Floats) -> Floats:
    """1 for a comparison in the right order, 0 for one in the wrong, and ½ for a tie."""
    return 0.5 + 0.5 * np.sign(margins) * (np.abs(margins) > TIE)


def floor_of(squares: np.ndarray) -> float:
    """What is added to these squared distances."""
    middle = len(squares) // 2
    return float(FLOOR * np.partition(squares, middle)[middle]) + 1e-12
