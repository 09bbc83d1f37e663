"""Classes that old pickles name. An instance turns into today's object as it gets its state."""

from importlib import import_module

from oml.migrations.learner import around_update, with_objective
from oml.migrations.runner import Tree


class FeedbackLearner:
    def __setstate__(self, state: Tree) -> None:
        _become_learner(self, with_objective(state))


def online_metric(state: Tree) -> Tree:
    """It once held a learner alone: at first the bare update, and then a `FeedbackLearner`."""
    if "_inputs" in state:
        return state
    if not hasattr(learner := state["_learner"], "objective"):
        restore = import_module("oml.core.learners").restore_learner
        learner = restore(with_objective(around_update(learner.state())))
    options = import_module("oml.core.options").LearnerOptions()
    return vars(import_module("oml").OnlineMetric._of(options, learner=learner))


def _become_learner(old: object, state: Tree) -> None:
    new = import_module("oml.core.learners").restore_learner(state)
    old.__class__, old.__dict__ = type(new), vars(new)
