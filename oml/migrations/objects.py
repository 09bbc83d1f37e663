"""Classes that old pickles name. An instance turns into today's object as it gets its state."""

from importlib import import_module

from oml.migrations.learner import with_objective
from oml.migrations.runner import Tree


class FeedbackLearner:
    def __setstate__(self, state: Tree) -> None:
        _become_learner(self, with_objective(state))


def _become_learner(old: object, state: Tree) -> None:
    new = import_module("oml.core.learners").restore_learner(state)
    old.__class__, old.__dict__ = type(new), vars(new)
