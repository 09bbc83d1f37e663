"""Making a learner, and settling its objective."""

import logging
from dataclasses import replace
from typing import Any, cast

import numpy as np

from oml.core.arrays import Floats
from oml.core.distance.learner import DistanceLearner
from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, SIMILAR
from oml.core.options import LearnerOptions
from oml.core.protocol import Learner, PairScores, RankScores
from oml.core.ranking import Ranker

log = logging.getLogger(__name__)

VOTERS = 100
"""How many of its first events settle a learner's objective."""
SIMILAR_VOTE = 0.25
"""A similar or dissimilar pair counts for less than other events, since both learners take it."""


def make_learner(dim: int, options: LearnerOptions | None = None) -> Learner:
    """The learner that the options ask for, or else the one that its first events will."""
    options = options or LearnerOptions()
    if options.base == "auto" and getattr(options.prior, "normalises", False):
        options = replace(options, base="cosine")
    if options.kernel == "rbf":
        return _kernel_learner()(make_learner(dim, replace(options, kernel=None)), options)
    if options.objective == "ranking":
        return Ranker(dim, options.prior, options.buffer_bytes, options.base)
    learner = DistanceLearner(dim, options)
    if options.objective == "distances" or options.needs_distances:
        return learner
    prior = options.prior
    if hasattr(prior, "get_mahalanobis_matrix"):
        prior = prior.get_mahalanobis_matrix()
    if not (prior is None or isinstance(prior, str)):
        prior = np.array(prior, np.float64)
    return cast(Learner, Undecided(learner, replace(options, prior=prior), learner.dim))


def restore_learner(state: dict[str, Any], options: LearnerOptions | None = None) -> Learner:
    """The learner that gave this state. It takes the sizes of `options`, and gains their kernel."""
    linear = options and replace(options, kernel=None)
    if "kernel" in state:
        return _kernel_learner().from_state(state, restore_learner(state["linear"], linear))
    if options and options.kernel == "rbf":
        return _kernel_learner()(restore_learner(state, linear), options)
    if state["objective"] == "ranking":
        return Ranker.from_state(state)
    if state["objective"] == "distances":
        return DistanceLearner.from_state(state, options)
    own = LearnerOptions(**state["options"] | (options.sizes() if options else {}))
    undecided = Undecided(restore_learner(state["learner"], options), own, state["first_dim"])
    undecided.first = state["first"] and Feedback.from_state(state["first"])
    undecided.sample = state["sample"]
    return cast(Learner, undecided)


def learn_and_advise(learner: Learner, feedback: Feedback, predicted: Floats | None = None) -> None:
    """`learn`, with any new advice logged."""
    before = learner.advice
    learner.learn(feedback, predicted)
    if learner.advice != before:
        log.warning("%s", learner.advice)


def _kernel_learner() -> Any:
    from oml.core.rbf.learner import KernelLearner  # which makes its second learner here

    return KernelLearner


class Undecided:
    """Stands for the learner that most of the events so far ask for, until that is settled.

    A d votes for distances, and any other event for a ranking. When the lead changes hands, the
    other learner starts from the first event, so the result is as if it had been asked for.
    """

    def __init__(self, learner: Learner, options: LearnerOptions, first_dim: int) -> None:
        self._learner, self._options, self._first_dim = learner, options, first_dim
        self._is_settled = False
        self.first: Feedback | None = None
        """The events so far, until it is settled."""
        self.sample: np.ndarray | None = None
        """Likewise what `calibrate` was given."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_learner, (self.state(),)

    @property
    def advice(self) -> str | None:
        return self._learner.advice if self._is_settled else None

    def learn(self, feedback: Feedback, predicted: Floats | None = None) -> PairScores | RankScores:
        """If the lead has changed hands, the scores are those of all the events since the first."""
        if self._is_settled or not len(feedback):
            return self._learner.learn(feedback, predicted)
        if feedback.dim != self.dim:
            self.grow(feedback.dim - self.dim)
        earlier = [self.first] if self.first else []
        count = sum(map(len, earlier))
        kinds = np.concatenate([*(part.kind for part in earlier), feedback.kind[: VOTERS - count]])
        lead = np.where(kinds == EXACT, 1, np.where(kinds > SIMILAR, -1, -SIMILAR_VOTE)).cumsum()
        ranks = np.append(False, lead < 0)[count:]  # before these events, and after each
        if len(changes := np.flatnonzero(ranks[1:] != ranks[:-1])) and (at := changes[-1]):
            self.learn(feedback[:at], None if predicted is None else predicted[:at])
            return self.learn(feedback[at:], None if predicted is None else predicted[at:])

        if len(changes):
            self._start_again("ranking" if ranks[-1] else "distances")
            anew = None if predicted is None else np.empty(count + len(feedback))
            scores = self._learner.learn(Feedback.join([*earlier, feedback]), anew)
            if predicted is not None and anew is not None:
                predicted[:] = anew[count:]
        else:
            scores = self._learner.learn(feedback, predicted)
        left = VOTERS - len(kinds)
        if not -left <= lead[-1] < left:  # the rest could not change the result
            self._is_settled, self.first, self.sample = True, None, None
        else:  # a copy, since the caller may use its arrays again
            self.first = Feedback.join([*earlier, feedback[np.arange(len(feedback))]])
        return scores

    def grow(self, count: int) -> None:
        self._learner.grow(count)
        if first := self.first:
            x, others = (np.pad(rows, [(0, 0), (0, count)]) for rows in (first.x, first.others))
            self.first = replace(first, x=x, others=others)

    def calibrate(self, points: np.ndarray) -> None:
        self._learner.calibrate(points)
        self.sample = None if self._is_settled else points

    def state(self) -> dict[str, Any]:
        if self._is_settled:
            return self._learner.state()
        kept = {name: getattr(self._options, name) for name in ("prior", "base", "skip_repeats")}
        return {
            "objective": "auto",
            "learner": self._learner.state(),
            "options": kept | self._options.sizes(),
            "first_dim": self._first_dim,
            "first": self.first.state() if self.first else None,
            "sample": self.sample,
        }

    def _start_again(self, objective: str) -> None:
        added = self.dim - self._first_dim
        self._learner = make_learner(self._first_dim, replace(self._options, objective=objective))
        if self.sample is not None:
            self._learner.calibrate(self.sample)
        self._learner.grow(added)
