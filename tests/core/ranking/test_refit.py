"""Refits and regret, on the latest blocks."""

import pickle

import numpy as np
import pytest

from oml.core.ranking import Ranker
from oml.core.refit.job import RefitJob
from tests.core.ranking.world import World, learned, matrix


@pytest.fixture
def drifted():
    ranker, later = learned(World().triplets(12_000), budget=200_000), World(1, first=4)
    ranker.learn(later.triplets(800))
    return ranker, later


def test_a_refit_is_adopted_after_a_change_of_taste(drifted):
    ranker, later = drifted
    before = later.accuracy(ranker.metric())
    result = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(RefitJob(ranker.refit()))).run()))
    assert (result.outcome.reason, ranker.adopt(result.winner)) == ("adopted", None)
    assert later.accuracy(ranker.metric()) > max(before + 0.1, 0.87)


def test_a_refit_is_stale_once_features_are_added(drifted):
    ranker, _ = drifted
    result = RefitJob(ranker.refit()).run()
    ranker.grow(1)
    assert "Features were added" in ranker.adopt(result.winner)


def test_a_refit_on_useless_feedback_changes_nothing():
    ranker = learned(World().triplets(3000, wrong=0.5))
    before = matrix(ranker)
    assert RefitJob(ranker.refit()).run().outcome.reason == "not_better"
    np.testing.assert_array_equal(matrix(ranker), before)


def test_a_refit_needs_events():
    assert learned(World().triplets(100)).refit() is None


def test_the_bound_on_regret_is_near_the_regret_against_the_true_metric():
    world, ranker = World(), Ranker(8)
    feedback = world.triplets(2000, wrong=0.1)
    _, served, _, at = ranker.learn(feedback)
    near, far = (world.true(feedback.x, feedback.others[start::2])[at] for start in (0, 1))
    regret = ranker.regret().solve().lifetime
    assert (regret.events, regret.upper) == (len(at), served.sum())
    assert 0.3 < regret.lower / (served.sum() - (near > far).sum()) < 1.3
