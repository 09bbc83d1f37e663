"""The learner for feedback about order."""

from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT
from oml.core.limits import MAX_DIM
from oml.core.metric import Metric
from oml.core.protocol import RankScores, Stats
from oml.core.ranking.base import Base
from oml.core.ranking.block import Block, Comparisons, right
from oml.core.ranking.candidate import Candidate
from oml.core.ranking.intake import BLOCK, Arrival, Intake
from oml.core.ranking.position import Position
from oml.core.ranking.recent import RankingRegret, Recent, Served
from oml.core.ranking.refit import FEWEST_ROWS, RankingRefit
from oml.core.ranking.threshold import Threshold
from oml.core.ranking.trust import TRIAL, Trust
from oml.core.verdict import FEWEST_EVENTS, Evidence, Verdict

STATE_VERSION = 1
BUDGET = 8 << 20
"""Bytes for past events: half for the latest blocks, and half for labelled points."""
_RIDGE = 1e-9  # keeps the served matrix positive definite whatever rounding has done
_D_AS_ORDER = (
    "the metric learns an order, so d is learned for its order and not for its scale. To fit d, "
    "set the objective of a new model to distances."
)
_PARTS: dict[str, Any] = {
    "intake": Intake,
    "base": Base,
    "position": Position,
    "candidate": Candidate,
    "trust": Trust,
    "threshold": Threshold,
    "evidence": Evidence,
    "recent": Recent,
}


class Losses(NamedTuple):
    """For each row that was scored, the share of its comparisons that were in the wrong order."""

    served: Floats
    base: Floats
    at: np.ndarray
    """The number of its event, from 0."""


_NO_LOSSES = Losses(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))


class Ranker:
    """Learns a candidate from each block, and serves it as far as it has beaten the base.

    It checks its settings but trusts its events, whose values are within `oml.core.limits`.
    Nothing depends on how the stream is cut into calls, or on a restore.
    """

    objective, rule = "ranking", "auto"
    advice: str | None = None

    def __init__(
        self, dim: int, prior: Any = None, budget: int = BUDGET, base: str = "auto"
    ) -> None:
        _check_dim(dim)
        self._intake, self._recent = Intake(dim, budget // 2), Recent(budget // 2)
        self._base, self._candidate = Base(dim, prior, base), Candidate(dim)
        self._trust, self._threshold, self._evidence = Trust(), Threshold(), Evidence()
        self._position = Position()
        self._cache: dict[str, Any] = {}

    @staticmethod
    def max_bytes(dim: int, budget: int = BUDGET) -> int:
        """The most that a ranker holds between calls, with a full matrix as its prior."""
        past = Intake.max_bytes(dim, budget // 2) + Recent.max_bytes(dim, budget // 2)
        return past + 64 * dim * (dim + 2) + 8192

    @property
    def dim(self) -> int:
        """The number of features."""
        return len(self._base.scale)

    @property
    def events(self) -> int:
        """How many events it has been given, repeats included."""
        return self._intake.events

    @property
    def trust(self) -> float:
        """How far the served metric has left the base, from 0 to 1."""
        return self._trust.share

    def learn(self, feedback: Feedback, predicted: Floats | None = None) -> RankScores:
        """Take events, and give the losses of the blocks that they complete.

        `predicted`, if given, is filled with each event's served squared distance from x to its
        first other point, before that event was learned.
        """
        if feedback.dim != self.dim:
            self.grow(feedback.dim - self.dim)
        if EXACT in feedback.kind.tobytes():
            self.advice = _D_AS_ORDER
        first, done, losses = self.events, 0, [_NO_LOSSES]
        for last, arrival in self._intake.take(feedback):
            if predicted is not None:
                part = slice(done, done := last - first + 1)
                predicted[part] = self._predict(feedback[part])
            losses.append(self._learn(arrival))
        if predicted is not None:
            predicted[done:] = self._predict(feedback[done:] if done else feedback)
        return RankScores(feedback, *map(np.concatenate, zip(*losses, strict=True)))

    def calibrate(self, points: np.ndarray) -> None:
        """Start the base from a sample of the catalogue."""
        self._base.observe(points.astype(np.float64), points[:0])
        self._cache = {}

    def metric(self) -> Metric:
        """What is served."""
        if "metric" not in self._cache:
            matrix = np.eye(self.dim)
            if self.trust:
                factor = self._factor()
                matrix = factor @ factor.T + _RIDGE * matrix
            self._cache["metric"] = Metric(matrix, self._root())
        return self._cache["metric"]

    def base(self) -> Metric:
        """Cosine, standardised Euclidean distance, or the prior."""
        if "base" not in self._cache:
            self._cache["base"] = Metric(np.eye(self.dim), self._base.root())
        return self._cache["base"]

    def verdict(self) -> Verdict:
        """How what is served compares with the base."""
        verdict = self._evidence.verdict()
        if self.trust or (verdict.name == "too_early" and verdict.events < FEWEST_EVENTS):
            return verdict
        return replace(verdict, name="no_better", gain=0.0, low=0.0, high=0.0)

    def stats(self) -> Stats:
        return Stats()

    def regret(self) -> RankingRegret | None:
        """Over the latest events, if any has been scored."""
        served = list(self._recent.served)
        return RankingRegret(served, self._candidate.average.copy()) if served else None

    def refit(self) -> RankingRefit | None:
        """On the latest blocks, if there are enough."""
        return RankingRefit(list(self._recent.served)) if self._recent.rows >= FEWEST_ROWS else None

    def adopt(self, winner: tuple[Candidate, Trust]) -> str | None:
        """Continue from a refit that won, unless features have been added meanwhile."""
        candidate, trust = winner
        if len(candidate.latest) != self.dim:
            return "Features were added during the refit."
        self._candidate = Candidate.from_state(candidate.state())
        self._trust, self._cache = Trust.from_state(trust.state()), {}
        return None

    def grow(self, count: int) -> None:
        """Add `count` features after the others. Earlier points say nothing about them."""
        if count < 0:
            raise ValueError(f"cannot add {count} features")
        _check_dim(self.dim + count)
        if count:
            for arrival in self._intake.flush():
                self._learn(arrival)
            for part in (self._intake, self._base, self._candidate, self._recent):
                part.grow(count)
            self._cache = {}

    def state(self) -> dict[str, Any]:
        """Everything that `from_state` needs to resume bit for bit, as copies."""
        parts = {name: getattr(self, f"_{name}").state() for name in _PARTS}
        return {"objective": self.objective, "version": STATE_VERSION, **parts}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The ranker that gave this state."""
        ranker = cls.__new__(cls)
        ranker.__setstate__(state)
        return ranker

    def __getstate__(self) -> dict[str, Any]:
        return self.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("version") != STATE_VERSION:
            raise ValueError(f"unknown ranker state version {state.get('version')}")
        for name, part in _PARTS.items():
            setattr(self, f"_{name}", part.from_state(state[name]))
        self._cache = {}

    def _learn(self, arrival: Arrival) -> Losses:
        self._cache, losses = {}, _NO_LOSSES
        block = Block.of(arrival.rows, self._position)
        self._base.observe(arrival.new_points, arrival.new_queries)
        if len(block):
            block = self._placed(block)
            losses = self._score(block, arrival)
            self._candidate.step(block)
        for start in range(0, len(arrival.rehearsal), BLOCK):
            block = Block.of(arrival.rehearsal[start : start + BLOCK], self._position)
            self._candidate.step(self._placed(block))
        return losses

    def _placed(self, block: Block) -> Block:
        return replace(block, points=self._base.coordinates(block.points))

    def _score(self, block: Block, arrival: Arrival) -> Losses:
        """Gather the evidence of a block that has not been learned yet."""
        comparisons, points = Comparisons(block), block.points
        change = points @ self._candidate.average - points
        served, base = points + self.trust * change, comparisons.base
        short, whole = (comparisons.margins(points + way * change) for way in (TRIAL, 1))
        ours = comparisons.margins(served) if 0 < self.trust < 1 else whole if self.trust else base
        self._threshold.add(block, served)
        leads = right(ours) - right(base)
        self._evidence.add(*comparisons.gains(leads, arrival.new_rows, arrival.rows.at))
        self._trust.add(comparisons, short, whole, arrival.new_pairs)
        self._position.add(arrival.rows.places, base.diagonal(), whole.diagonal())
        losses = comparisons.losses(ours)
        arrays = points, block.kind, block.value, block.weight
        self._recent.add(Served(*arrays, losses, arrival.new_pairs))
        return Losses(losses, comparisons.losses(base), arrival.rows.at[comparisons.scored])

    def _factor(self) -> Floats:
        """F, with FFᵀ served in the base's coordinates: between I and the candidate's average."""
        if "factor" not in self._cache:
            self._cache["factor"] = factor = self._candidate.average * np.float64(self.trust)
            factor.flat[:: self.dim + 1] += 1 - self.trust
        return self._cache["factor"]

    def _root(self) -> Floats:
        """The base's root. With flags it is scaled so that a distance of 1 separates them."""
        if "root" not in self._cache:
            threshold = self._threshold.distance()
            unit = 1.0 if threshold is None else threshold * self._base.radius
            self._cache["root"] = self._base.root() / unit
        return self._cache["root"]

    def _predict(self, feedback: Feedback) -> Floats:
        """As `metric` would, without forming its matrix."""
        if feedback.starts is None:
            z = feedback.z
        else:
            z, paired = np.zeros_like(feedback.x), feedback.counts > 0
            z[paired] = feedback.x[paired] - feedback.others[feedback.starts[:-1][paired]]
        root = self._root()
        u = z * root if root.ndim == 1 else z @ root.T
        squares = np.einsum("ij,ij->i", u, u)
        if not self.trust:
            return squares
        u = u @ self._factor()
        return np.einsum("ij,ij->i", u, u) + _RIDGE * squares


def _check_dim(dim: int) -> None:
    if isinstance(dim, bool) or not isinstance(dim, Integral) or not 1 <= dim <= MAX_DIM:
        raise ValueError(f"dim must be a whole number from 1 to {MAX_DIM}, not {dim!r}")
