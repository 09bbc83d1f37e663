"""Classes that old pickles name."""

from importlib import import_module
from typing import Any

from oml.migrations.learner import STEPS, around_update, with_objective
from oml.migrations.runner import Tree, upgraded


class Learner:
    """The bare update, which estimators once held."""

    def __setstate__(self, state: Tree) -> None:
        self._state = upgraded(state, "learner", STEPS)

    def as_learner(self, *, skip_repeats: bool) -> Any:
        update = self._state if skip_repeats else self._state | {"repeats": None}
        return _restored(with_objective(around_update(update)))


class FeedbackLearner:
    """It turns into today's learner as it gets its state."""

    def __setstate__(self, state: Tree) -> None:
        new = _restored(with_objective(state))
        self.__class__, self.__dict__ = type(new), vars(new)


def online_metric(state: Tree) -> Tree:
    """It once held a learner alone: at first the bare update, and then a `FeedbackLearner`."""
    if "_inputs" in state:
        return state
    if isinstance(learner := state["_learner"], Learner):
        learner = learner.as_learner(skip_repeats=True)
    options = import_module("oml.core.options").LearnerOptions()
    return vars(import_module("oml").OnlineMetric._of(options, learner=learner))


def _restored(state: Tree) -> Any:
    return import_module("oml.core.learners").restore_learner(state)
