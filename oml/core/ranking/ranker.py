"""The learner for feedback about order."""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from operator import itemgetter
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT
from oml.core.limits import MAX_DIM
from oml.core.metric import Metric
from oml.core.protocol import RankScores, Stats
from oml.core.ranking.base import Base
from oml.core.ranking.block import Block, Comparisons, Losses, right
from oml.core.ranking.candidate import Candidate
from oml.core.ranking.clicks.learner import PageLearner
from oml.core.ranking.clicks.pages import Pages, is_page
from oml.core.ranking.intake import BLOCK, Arrival, Intake
from oml.core.ranking.recent import RankingRegret, RecentBlocks, ServedBlock
from oml.core.ranking.refit import FEWEST_ROWS, RankingRefit
from oml.core.ranking.sources import Sources
from oml.core.ranking.threshold import Threshold
from oml.core.ranking.trust import TRIAL, Trust
from oml.core.verdict import FEWEST_EVENTS, Evidence, Verdict
from oml.migrations.ranker import STEPS
from oml.migrations.runner import upgraded

BUDGET = 8 << 20
"""Bytes for past events: half for the latest blocks, and half for labelled points."""
_RIDGE = 1e-9  # keeps the served matrix positive definite whatever rounding has done
_OF_CANDIDATE = ("factor", "matrix")  # what stays in the cache until the candidate steps
_D_AS_ORDER = (
    "the metric learns an order, so d is learned for its order and not for its scale. To fit d, "
    "set the objective of a new model to distances."
)
_PARTS: dict[str, Any] = {
    "intake": Intake,
    "base": Base,
    "pages": PageLearner,
    "sources": Sources,
    "candidate": Candidate,
    "trust": Trust,
    "threshold": Threshold,
    "evidence": Evidence,
    "recent": RecentBlocks,
}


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
        self._intake, self._recent = Intake(dim, budget // 2), RecentBlocks(budget // 2)
        self._base, self._candidate = Base(dim, prior, base), Candidate(dim)
        self._trust, self._threshold, self._evidence = Trust(), Threshold(), Evidence()
        self._sources = Sources()
        self._pages: PageLearner | None = None  # until the first page
        self._cache: dict[str, Any] = {}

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
        first, done, losses = self.events, 0, [Losses.none()]
        blocks = self._page_blocks(feedback, first), self._intake.take(feedback)
        for last, block in heapq.merge(*blocks, key=itemgetter(0)):
            if predicted is not None:
                part = slice(done, done := last - first + 1)
                predicted[part] = self._predict(feedback[part])
            losses.append(self._learn(block))
        if predicted is not None:
            predicted[done:] = self._predict(feedback[done:] if done else feedback)
        return RankScores(feedback, *map(np.concatenate, zip(*losses, strict=True)))

    def calibrate(self, points: np.ndarray) -> None:
        """Take the base from a sample of the catalogue."""
        self._base.calibrate(points)
        self._cache = {}

    def metric(self) -> Metric:
        """What is served."""
        if "metric" not in self._cache:
            root = self._base.root() / self._unit()
            metric = Metric(self._matrix(), root, normalises=self._base.normalises)
            if self._pages:
                unit = (self._base.radius / self._unit()) ** 2
                metric.terms = self._pages.served(self._base.mean, unit)
            self._cache["metric"] = metric
        return self._cache["metric"]

    def base(self) -> Metric:
        """Cosine, standardised Euclidean distance, or the prior."""
        if "base" not in self._cache:
            self._cache["base"] = Metric.plain(self._base.root(), normalises=self._base.normalises)
        return self._cache["base"]

    def verdict(self) -> Verdict:
        """How what is served compares with the base."""
        if "verdict" not in self._cache:
            verdict, pages = self._evidence.verdict(self._base.name), self._pages
            if self.trust or (pages and pages.weights.any()):
                verdict = pages.evidence.verdict(verdict) if pages else verdict
            else:
                events = verdict.events + (pages.evidence.interleaved.events if pages else 0)
                if verdict.name != "too_early" or events >= FEWEST_EVENTS:
                    kept: dict[str, Any] = {"gain": 0.0, "low": 0.0, "high": 0.0, "events": events}
                    verdict = replace(verdict, name="no_better", share=verdict.base_share, **kept)
            self._cache["verdict"] = pages.explained(verdict, self.trust) if pages else verdict
        return self._cache["verdict"]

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
            if self._pages:
                for pages in self._pages.queue.flush():
                    self._learn(pages)
                for pages in self._pages.matrix.queue.flush():
                    self._step(self._pages, pages)
                self._pages.grow(count)
            for part in (self._intake, self._base, self._candidate, self._recent):
                part.grow(count)
            self._cache = {}

    def state(self) -> dict[str, Any]:
        """Everything that `from_state` needs to resume bit for bit, as copies."""
        parts = {name: (part := getattr(self, f"_{name}")) and part.state() for name in _PARTS}
        return {"objective": self.objective, "version": len(STEPS) + 1, **parts}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The ranker that gave this state."""
        ranker = cls.__new__(cls)
        ranker.__setstate__(state)
        return ranker

    def __getstate__(self) -> dict[str, Any]:
        return self.state()

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgraded(state, "ranker", STEPS)
        for name, part in _PARTS.items():
            setattr(self, f"_{name}", state[name] and part.from_state(state[name]))
        self._cache = {}

    def _page_blocks(self, feedback: Feedback, first: int) -> Iterator[tuple[int, Arrival | Pages]]:
        """The blocks of pages that these events complete, each after its last event's number."""
        if feedback.starts is not None and is_page(feedback).any():
            self._pages = self._pages or PageLearner(self.dim, 2 * self._recent.budget)
            for pages in self._pages.queue.take(Pages.of(feedback, first)):
                yield int(pages.at[-1]), pages

    def _learn(self, block: Arrival | Pages) -> Losses:
        self._cache = {name: kept for name, kept in self._cache.items() if name in _OF_CANDIDATE}
        return self._learn_pages(block) if isinstance(block, Pages) else self._learn_rows(block)

    def _learn_pages(self, pages: Pages) -> Losses:
        learner, base = self._pages, self._base
        assert learner is not None
        if not len(pages := pages.without_zeros() if base.normalises else pages):
            return Losses.none()
        blocks = list(learner.matrix.take(pages, base, learner.clock))
        losses = learner.learn(pages, base, self.trust, self._factor, self._evidence)
        for block in blocks:
            self._step(learner, block)
        return losses

    def _step(self, learner: PageLearner, pages: Pages) -> None:
        """The matrix's step on pages. Refits and regret get a triplet from each."""
        factor = self._factor().astype(np.float32) if self.trust else None
        parts = self._base, self._candidate, self._trust, self._sources
        block, new = learner.matrix.learn(pages, *parts)
        comparisons = Comparisons(block)
        served = comparisons.base if factor is None else comparisons.margins(block.points @ factor)
        self._recent.add(ServedBlock.of(block, comparisons.losses(served), new))
        self._cache = {}

    def _learn_rows(self, arrival: Arrival) -> Losses:
        self._cache = {}
        self._base.observe(arrival.new_points, arrival.new_queries)
        losses, arrival = (
            Losses.none(),
            arrival.without_zeros() if self._base.normalises else arrival,
        )
        if len(arrival.rows):
            block = self._placed(Block.of(arrival.rows, self._sources))
            losses = self._score(block, arrival)
            self._candidate.step(block)
        for start in range(0, len(arrival.rehearsal), BLOCK):
            self._candidate.step(self._placed(Block.of(arrival.rehearsal[start : start + BLOCK])))
        return losses

    def _placed(self, block: Block) -> Block:
        return replace(block, points=self._base.coordinates(block.points))

    def _score(self, block: Block, arrival: Arrival) -> Losses:
        """Gather the evidence of a block that has not been learned yet."""
        comparisons, points, own = Comparisons(block), block.points, ~arrival.rows.paged
        change = points @ self._candidate.average - points
        served, base = points + self.trust * change, comparisons.base
        short, whole = (comparisons.margins(points + way * change) for way in (TRIAL, 1))
        ours = comparisons.margins(served) if 0 < self.trust < 1 else whole if self.trust else base
        self._threshold.add(block, served)
        leads = right(ours) - comparisons.base_right
        self._evidence.add(*comparisons.gains(leads, arrival.new_rows & own)[:4])
        self._trust.add(comparisons, short, whole, arrival.new_pairs, self._sources)
        losses = comparisons.losses(ours)
        self._recent.add(ServedBlock.of(block, losses, arrival.new_pairs))
        columns = losses, comparisons.losses(base), arrival.rows.at[comparisons.scored]
        return Losses(*(column[own[comparisons.scored]] for column in columns))

    def _factor(self) -> Floats:
        """F, with FFᵀ served in the base's coordinates: between I and the candidate's average."""
        if "factor" not in self._cache:
            self._cache["factor"] = factor = self._candidate.average * np.float64(self.trust)
            factor.flat[:: self.dim + 1] += 1 - self.trust
        return self._cache["factor"]

    def _matrix(self) -> Floats:
        """FFᵀ"""
        if not self.trust:
            return self.base().state()["matrix"]
        if "matrix" not in self._cache:
            self._cache["matrix"] = matrix = self._factor() @ self._factor().T
            matrix.flat[:: self.dim + 1] += _RIDGE
        return self._cache["matrix"]

    def _unit(self) -> float:
        """The base's distance that is served as 1. It separates similar pairs from dissimilar."""
        threshold = self._threshold.distance()
        return 1.0 if threshold is None else threshold * self._base.radius

    def _predict(self, feedback: Feedback) -> Floats:
        """As `metric` would, without forming its matrix."""
        x, y = feedback.x, feedback.others
        if feedback.starts is not None:
            y, paired = x.copy(), feedback.counts > 0
            y[paired] = feedback.others[feedback.starts[:-1][paired]]
        base = self.base()
        if base.normalises and not (x.any(axis=1) & y.any(axis=1)).all():
            return self.metric().squares(x, y)
        root, z = base.state()["root"], (base.placed(x) - base.placed(y)) / self._unit()
        u = z * root if root.ndim == 1 else z @ root.T
        squares = np.vecdot(u, u)
        if not self.trust:
            return squares
        u = u @ self._factor()
        return np.vecdot(u, u) + _RIDGE * squares


def _check_dim(dim: int) -> None:
    if isinstance(dim, bool) or not isinstance(dim, Integral) or not 1 <= dim <= MAX_DIM:
        raise ValueError(f"dim must be a whole number from 1 to {MAX_DIM}, not {dim!r}")
