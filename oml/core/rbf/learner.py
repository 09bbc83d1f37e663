"""A learner that serves a kernel's distance while that beats the linear one."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT
from oml.core.learners import VOTERS, make_learner, restore_learner
from oml.core.metric import Metric
from oml.core.online.scores import PREDICTED
from oml.core.options import LearnerOptions
from oml.core.protocol import Learner, PairScores, RankScores
from oml.core.ranking.seen import Seen, fingerprints
from oml.core.rbf import trial
from oml.core.rbf.features import Nystrom
from oml.core.rbf.sample import Sample
from oml.core.verdict import Evidence, Verdict

BLOCK = 64
"""So many events are tried, and then learned by the kernel, together."""
FIRST_FIT = BLOCK * (VOTERS // BLOCK + 1)
"""The event after which the kernel gets its features. The objective is settled by then."""
_GROWTH, _LONGEST_WAIT = 4, 32_768
_PROMISING = 1.0  # the lead, in standard errors, for which a kernel is given more time
_SEEN_BYTES = 1 << 16


class KernelLearner:
    """Two learners take every event: one as it is, and one with Nyström features added.

    The second starts from the first's metric plus the kernel's own distance. Whenever the stream
    has grown fourfold and it has no lead, it starts again, with landmarks from the stream so far.
    Refits, regret, statistics and the base are those of the linear learner.
    """

    def __init__(self, linear: Learner, options: LearnerOptions) -> None:
        self._linear = linear
        self._options = {name: getattr(options, name) for name in ("bounds", "skip_repeats")}
        self._options["buffer_bytes"] = options.buffer_bytes
        self._events, self._next_fit = 0, FIRST_FIT
        self._waiting: list[Feedback] = []
        self._sample, self._seen = Sample(np.empty((0, linear.dim)), np.empty(0)), Seen(_SEEN_BYTES)
        self._rival = self._linear.metric()
        """The linear metric as it was before the waiting events."""
        self._lifted: tuple[Nystrom, Learner] | None = None
        self._lead, self._evidence = trial.Lead(), Evidence()
        self._served: tuple[Metric, Metric] | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._linear, name)

    def learn(self, feedback: Feedback, predicted: Floats | None = None) -> PairScores | RankScores:
        if feedback.dim != self.dim:
            self.grow(feedback.dim - self.dim)
        if not len(feedback):
            return self._linear.learn(feedback)
        parts, start = [], 0
        while start < len(feedback):
            room = max(FIRST_FIT - self._events, BLOCK - self._events % BLOCK)
            part = slice(start, start := start + room)
            parts.append(
                self._learn(feedback[part], None if predicted is None else predicted[part])
            )
        return _joined(parts)

    def grow(self, count: int) -> None:
        if count:
            self._end_block()
            self._linear.grow(count)
            self._rival = self._linear.metric()
            if self._lifted:
                self._lifted[1].grow(count)

    def metric(self) -> Metric:
        linear = self._linear.metric()
        if not self._lead.wins or linear.normalises != self._rival.normalises:
            return linear
        if not self._served or self._served[0] is not linear:
            self._served = linear, self._with_kernel(linear)
        return self._served[1]

    def verdict(self) -> Verdict:
        """Interleaved pages judge whatever is served, and pages in its own order judge nothing."""
        linear = self._linear.verdict()
        if not self._lead.wins or linear.measure == "interleaving" or linear.name == "cannot_tell":
            return linear
        return replace(self._evidence.verdict(linear.base), measure=linear.measure)

    def state(self) -> dict[str, Any]:
        features, lifted = self._lifted or (None, None)
        return {
            "objective": self.objective,
            "kernel": "rbf",
            "linear": self._linear.state(),
            "options": self._options,
            "events": self._events,
            "next_fit": self._next_fit,
            "waiting": Feedback.join(self._waiting).state() if self._waiting else None,
            "sample": dict(vars(self._sample)),
            "seen": self._seen.state(),
            "rival": self._rival.state(max_bytes=0),
            "features": features and dict(vars(features)),
            "lifted": lifted and lifted.state(),
            "lead": dict(vars(self._lead)),
            "evidence": self._evidence.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], linear: Learner) -> Self:
        """The learner that gave this state, around its linear one as that has been restored."""
        self = cls.__new__(cls)
        self._linear, self._options = linear, state["options"]
        self._events, self._next_fit = state["events"], state["next_fit"]
        self._waiting = [Feedback.from_state(state["waiting"])] if state["waiting"] else []
        self._sample, self._seen = Sample(**state["sample"]), Seen.from_state(state["seen"])
        self._rival, self._served = Metric.from_state(state["rival"]), None
        features, lifted = state["features"], state["lifted"]
        self._lifted = features and (Nystrom(**features), restore_learner(lifted))
        self._lead = trial.Lead(**state["lead"])
        self._evidence = Evidence.from_state(state["evidence"])
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_learner, (self.state(),)

    def _learn(self, events: Feedback, predicted: Floats | None) -> PairScores | RankScores:
        """Events that do not pass the end of a block."""
        scores = self._linear.learn(events, predicted)
        if self._lead.wins:
            served = self._with_kernel(self._rival)
            if predicted is not None:
                predicted[:] = _squares(served, events)
            if isinstance(scores, PairScores):
                scores = scores._replace(scores=scores.scores.copy())
                scores.scores[PREDICTED] = _squares(served, scores.pairs)
        self._waiting.append(events[np.arange(len(events))])  # the caller may reuse its arrays
        self._events += len(events)
        if self._events >= FIRST_FIT and not self._events % BLOCK:
            self._end_block()
        return scores

    def _end_block(self) -> None:
        if not self._waiting:
            return
        block, self._waiting, self._served = Feedback.join(self._waiting), [], None
        linear = self._linear.metric()
        if linear.normalises != self._rival.normalises:  # the features were for other points
            self._lifted, self._lead = None, trial.Lead()
        block = _in_float64(block, without_zeros=linear.normalises)
        if len(block):
            self._sample = self._sample.widened(block)
            fresh = block[self._seen.add(_fingerprints(block))]
            if self._lifted:
                self._try(fresh)
                features, lifted = self._lifted
                x, others = (
                    features.lift(linear.placed(rows)[:, None])[:, 0]  # the same bits in any block
                    for rows in (block.x, block.others)
                )
                lifted.learn(replace(block, x=x, others=others))
            self._sample = self._sample.after(fresh)
        self._rival = linear
        if is_due := self._events >= self._next_fit:
            self._next_fit += min((_GROWTH - 1) * self._next_fit, _LONGEST_WAIT)
        if is_due and not self._lead.wins and self._lead.score < _PROMISING:
            self._fit(linear)

    def _try(self, events: Feedback) -> None:
        kernel = self._with_kernel(self._rival)
        metrics = self._linear.base(), self._rival, kernel
        base, theirs, ours = trial.right_shares(trial.without_bots(events), self._sample, metrics)
        self._evidence.add(ours - base, base_right=base)
        if self.objective == "distances" and EXACT in events.kind:
            self._lead = self._lead.after(trial.error_gains(events, self._rival, kernel))
        else:
            self._lead = self._lead.after(ours - theirs)

    def _fit(self, linear: Metric) -> None:
        """Start the kernel's learner afresh, unless the points so far give it no features."""
        self._lifted, self._lead, self._evidence = None, trial.Lead(), Evidence()
        points, rng = linear.placed(self._sample.points), np.random.default_rng(self._events)
        if len(points) and (features := Nystrom.fit(points, linear.components_, rng)):
            count, matrix = len(features), linear.get_mahalanobis_matrix()
            prior = np.eye(count + self.dim)
            prior[count:, count:] = matrix + 1e-9 * np.diag(matrix.diagonal())  # for rounding
            options = LearnerOptions(self.objective, prior=prior, **self._options)
            self._lifted = features, make_learner(len(prior), options)

    def _with_kernel(self, linear: Metric) -> Metric:
        assert self._lifted
        features, lifted = self._lifted
        return linear.with_kernel(features, lifted.metric())


def _squares(metric: Metric, pairs: Feedback) -> Floats:
    """A product for each pair, so that its bits do not depend on the others."""
    return metric.squares(pairs.x[:, None], pairs.others[:, None])[:, 0]


def _in_float64(events: Feedback, *, without_zeros: bool) -> Feedback:
    """Under cosine a zero vector has no place, and its event is left to the linear learner."""
    if without_zeros:
        zeros = np.bincount(events.owners, ~events.others.any(axis=1), len(events))
        events = events[events.x.any(axis=1) & (zeros == 0)]
    return replace(events, x=events.x.astype(np.float64), others=events.others.astype(np.float64))


def _fingerprints(events: Feedback) -> np.ndarray:
    """Of each event's points, in any order."""
    prints = fingerprints(events.x)
    np.add.at(prints, events.owners, fingerprints(events.others))
    return prints


def _joined(parts: list[Any]) -> PairScores | RankScores:
    if len(parts) == 1:
        return parts[0]
    events = Feedback.join([part.events for part in parts])
    if isinstance(parts[0], RankScores):
        columns = zip(*(part[1:] for part in parts), strict=True)
        return RankScores(events, *map(np.concatenate, columns))
    scores = np.hstack([part.scores for part in parts])
    pairs = Feedback.join([part.pairs for part in parts])
    if all(part.owners is None for part in parts):
        return PairScores(events, pairs, scores, None)
    firsts = np.cumsum([0, *(len(part.events) for part in parts[:-1])])
    owners = [
        first + (np.arange(len(part.events)) if part.owners is None else part.owners)
        for first, part in zip(firsts, parts, strict=True)
    ]
    return PairScores(events, pairs, scores, np.concatenate(owners))
