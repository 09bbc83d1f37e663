"""The matrix that is learned, whether or not it is served: LogDet steps on a ranking loss."""

from math import sqrt

import numpy as np

from oml.core.kinds import DISSIMILAR, SIMILAR, TRIPLET
from oml.core.ranking.block import FLOOR, Block
from oml.core.ranking.saved import Saved

SHARPNESS = 5.0
"""A point is picked with odds in proportion to its squared distance to the power −SHARPNESS."""
FAR_ODDS = 15.0
"""A triplet's own far point counts as this many strangers."""
HOPELESS = 0.05
"""Feedback that the matrix gives less than this chance is probably wrong, and counts for less."""
PULL = 0.1
"""The weight on the log distance of a close pair itself, which whitens their differences."""
EVENNESS = 3.0
"""The weight on keeping points equally far from their mean, from `WIDE` features on."""
WIDE = 384
CLOSE = (0.75, 0.95)
"""Partners begin to count as close, and do so fully, when these shares of strangers are further."""
CONTEST = 3.0
"""The log odds that a typical margin gives, where two distances are compared."""
PAIR_WEIGHT = 1.5
"""The weight on the order of pairs."""
RATE = 0.5
"""The first η/2, from 64 features on."""
SETTLING, OLDEST = 2000, 30_000
"""The rate falls as 1/√(1 + rows/SETTLING), until there have been `OLDEST` rows."""
LONGEST_STEP = 0.9
RETURN = 1.5e-4
"""How far each row draws the matrix back to the base, at the first rate."""
AVERAGED = 0.25
"""The average follows about this share of the rows so far."""


class Candidate(Saved):
    """A = LLᵀ in the base's coordinates, with a trace of n; and the average of the iterates L."""

    def __init__(self, dim: int) -> None:
        self.latest, self.average = np.eye(dim, dtype=np.float32), np.eye(dim, dtype=np.float32)
        self.rows = 0.0

    def step(self, block: Block) -> None:
        """Learn triplets and pairs."""
        mapped = block.points @ self.latest
        self.descend(block.points, mapped, _slopes(block, mapped), block.weight)

    def descend(
        self, points: np.ndarray, mapped: np.ndarray, slopes: np.ndarray, weights: np.ndarray
    ) -> None:
        """A⁻¹ ← A⁻¹ + η∇, to first order: L ← L(I − ηG/2), where G = Lᵀ∇L.

        `slopes` is the loss's derivative by `mapped`, which is points·L, for rows of these weights
        as if their mean were 1. The step is shortened so that ‖ηG/2‖ < 1, which keeps L invertible.
        A feature in which no two points differ keeps its row, so one that has lapsed comes back
        with its weight.
        """
        latest, dim = self.latest, len(self.latest)
        weight, rows = float(weights.mean()), float(weights.sum())
        self.rows = min(self.rows + rows, OLDEST)
        pace = 1 / sqrt(1 + self.rows / SETTLING)
        gradient = mapped.T @ slopes
        longest = LONGEST_STEP / (float(np.linalg.norm(gradient)) + 1e-30)
        gradient *= weight * min(RATE * pace * sqrt(min(dim / 64, 1)), longest)
        kept = latest[idle := (points == points[0]).all(axis=0)]
        latest -= latest @ gradient

        back = RETURN * pace * rows
        latest[idle], trace = 0, max(dim - float(np.vdot(kept, kept)), 1e-6)
        latest *= (1 - back) * sqrt(trace) / (float(np.linalg.norm(latest)) or 1)
        latest.flat[:: dim + 1] += back
        latest[idle] = kept
        change = np.subtract(latest, self.average, out=gradient)
        change *= rows / (AVERAGED * self.rows + rows)
        self.average += change

    def grow(self, count: int) -> None:
        """Add features, at the base."""
        old, grown = len(self.latest), Candidate(len(self.latest) + count)
        grown.latest[:old, :old], grown.average[:old, :old] = self.latest, self.average
        self.latest, self.average = grown.latest, grown.average


def _slopes(block: Block, mapped: np.ndarray) -> np.ndarray:
    """The loss's derivative by each mapped point, up to a constant."""
    k = len(block)
    distances = block.distances(mapped)
    close = _closeness(block, distances)
    by_log = picking(block, distances) * close[:, None]
    by_log.flat[:: by_log.shape[1] + 1] += PULL * close + _ordering(block, distances.diagonal())
    if len(near := block.triplets):
        far = k + np.arange(len(near))
        margins = np.log(distances[near, far] / distances[near, near])
        slopes = (1 - close[near]) * _contest(margins, np.sqrt(np.mean(margins**2)))
        by_log[near, near] += slopes
        by_log[near, far] -= slopes

    by_log *= (block.weight / block.weight.mean())[:, None]
    lengths = float(close.sum()) * evenness(mapped)
    return distance_slopes(by_log / distances, mapped) + lengths[:, None] * mapped


def distance_slopes(by_square: np.ndarray, mapped: np.ndarray) -> np.ndarray:
    """By each point, from the derivative by the squared distance from each x to each other."""
    k = len(by_square)
    slopes = np.concatenate([-by_square @ mapped[k:], -by_square.T @ mapped[:k]])
    slopes += np.concatenate([by_square.sum(axis=1), by_square.sum(axis=0)])[:, None] * mapped
    return slopes


def _closeness(block: Block, distances: np.ndarray) -> np.ndarray:
    """From 0 to 1, how far each row's partner should be taken as closer than strangers are.

    A result that was shown is. The nearer of two random points is not, and it is learned only
    against the other. A match with nothing to set against it can mean nothing else.
    """
    close = (block.kind == SIMILAR) | (block.kind == TRIPLET)
    share = nearness(block.strangers & close[:, None], distances)
    bare = (block.kind == SIMILAR) & (DISSIMILAR not in block.kind)
    return np.maximum(share * close, bare).astype(np.float32)


def nearness(rivals: np.ndarray, distances: np.ndarray) -> float:
    """From 0 to 1, how far the rows' partners are closer than these rivals."""
    beyond = np.count_nonzero(rivals & (distances > distances.diagonal()[:, None]))
    return float(np.interp(beyond / (np.count_nonzero(rivals) or 1), CLOSE, (0, 1)))


def picking(block: Block, distances: np.ndarray) -> np.ndarray:
    """The derivative of −log(p + HOPELESS) by each log distance, over `SHARPNESS`.

    p is the chance that x picks its own partner from among the block's other points.
    """
    odds = block.strangers.astype(np.float32)
    odds[block.triplets, len(block) + np.arange(len(block.triplets))] = FAR_ODDS
    odds *= np.clip(distances.diagonal()[:, None] / distances, 1e-2, 1e2) ** SHARPNESS
    chance = 1 / (1 + odds.sum(axis=1))
    belief = chance / (chance + HOPELESS)
    odds *= -(belief * chance)[:, None]
    odds.flat[:: odds.shape[1] + 1] = belief * (1 - chance)
    return odds


def _ordering(block: Block, own: np.ndarray) -> np.ndarray | float:
    """The same by each pair's log distance, for the chance that two pairs are in their order."""
    if not block.order.any():
        return 0.0
    logs, rivals = np.log(own), int(np.abs(block.order).sum(axis=1).max())
    slopes = block.order * _contest(block.order * (logs - logs[:, None]), logs.std())
    return PAIR_WEIGHT / rivals * slopes.sum(axis=1)


def _contest(margins: np.ndarray, typical: float) -> np.ndarray:
    """The derivative of log(p + HOPELESS) by the log odds of p, which are the scaled margins."""
    chance = 1 / (1 + np.exp(margins * (-CONTEST / (typical + 1e-3))))
    return (1 - chance) * chance / (chance + HOPELESS)


def evenness(mapped: np.ndarray) -> np.ndarray:
    """The derivative of half the variance of log squared lengths, by each squared length, with
    the weight that it has for one row.

    In many dimensions a point near the mean is near everything, and turns up in every search.
    """
    squares = np.vecdot(mapped, mapped)
    squares += FLOOR * squares.mean() + 1e-20
    logs = np.log(squares)
    weight = EVENNESS * min(mapped.shape[1] / WIDE, 1)
    return weight * (logs - logs.mean()) / squares / len(squares)
