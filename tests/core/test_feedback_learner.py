import pickle

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.feedback_learner import FeedbackLearner
from oml.core.online.learner import Learner
from tests.model.streams import KINDS, assert_same_state, of_kind, share_in_order, shuffled


def learned(*parts, **settings):
    learner = FeedbackLearner(6, **settings)
    for part in parts:
        learner.learn_and_advise(part)
    return learner


def matrix(learner):
    return learner.metric().get_mahalanobis_matrix()


@pytest.mark.parametrize(
    ("flags", "distances", "settings"),
    [
        (0, 500, {}),
        (700, 1, {}),
        (30, 500, {"prior": "covariance"}),
        (500, 0, {"bounds": (1, 9)}),
        (500, 0, {"rule": "paper"}),
    ],
)
def test_d_bounds_and_the_papers_rule_give_the_pair_learner_alone(flags, distances, settings):
    events = Feedback.join([of_kind("similar", flags), of_kind("d", distances, seed=1)])
    alone, learner, predicted = Learner(6, **settings), learned(**settings), np.empty(len(events))
    expected = alone.learn(events.z, events.value, events.kind)[0]
    learner.learn(events, predicted)
    assert (matrix(learner) == matrix(alone)).all()
    assert (predicted[flags:] == expected[flags:]).all()
    assert learner.ranker is None


@pytest.mark.parametrize("bounds", [None, (1, 9)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_teaches_with_or_without_bounds(kind, bounds):
    learner = learned(of_kind(kind, 3000), bounds=bounds)
    assert (learner.leading_ranker is None) == bool(bounds)
    assert share_in_order(learner.metric()) > 0.85
    assert learner.verdict().name == "better"


@pytest.mark.parametrize("settings", [{}, {"bounds": (1, 9)}, {"pairs_per_point": 4}])
def test_labels_may_be_sorted(settings):
    points = of_kind("label", 2000)
    learner = learned(points[np.argsort(points.value, kind="stable")], **settings)
    assert share_in_order(learner.metric()) > 0.8


def test_pairs_per_point_sets_how_many_pairs_a_labelled_point_makes():
    few, many = (learned(of_kind("label", 500), pairs_per_point=n).stats().events for n in (2, 20))
    assert 950 < few <= 1000
    assert 9000 < many <= 10_000
    assert learned(of_kind("triplet", 10), pairs_per_point=2).leading_ranker


@pytest.mark.parametrize("at", [0, 2000])
def test_a_stray_d_does_not_spoil_a_ranking(at):
    triplets = of_kind("triplet", 2001)
    learner = learned(triplets[:at], of_kind("d", 1), triplets[at:])
    assert learner.leading_ranker
    assert share_in_order(learner.metric()) > 0.9


def test_d_leads_while_it_is_common(caplog):
    learner = learned(of_kind("triplet", 500))
    events = shuffled(of_kind("d", 1000), of_kind("triplet", 3000, seed=1))
    learner.learn_and_advise(events)
    assert (matrix(learner) == matrix(learned(events[events.kind == 0]))).all()
    assert caplog.text.count("will not move") == 1
    learner.learn_and_advise(of_kind("triplet", 6400, seed=2))
    assert learner.leading_ranker
    assert "now rare" in caplog.text
    assert share_in_order(learner.metric()) > 0.9


@pytest.mark.parametrize("settings", [{}, {"bounds": (1, 9)}])
@pytest.mark.parametrize("kind", KINDS[1:])
def test_other_feedback_never_harms_a_stream_of_d(kind, settings, caplog):
    distances = of_kind("d", 300)
    learner = learned(distances[:200], of_kind(kind, 500), distances[200:], **settings)
    assert (matrix(learner) == matrix(learned(distances, **settings))).all()
    assert caplog.text.count("will not move") == 1


@pytest.mark.parametrize("settings", [{}, {"bounds": (1, 9)}, {"prior": np.eye(6) + 1}])
def test_cuts_and_restores_leave_no_trace(settings):
    ranking = shuffled(*(of_kind(kind, 60, seed) for seed, kind in enumerate(KINDS)))
    events = Feedback.join([ranking[:150], shuffled(ranking[150:], of_kind("d", 300, seed=9))])
    pieces = learned(**settings)
    for start in range(0, len(events), 7):
        pieces.learn(events[start : start + 7])
        pieces.verdict(), pieces.base(), pieces.stats()
        pieces = pickle.loads(pickle.dumps(pieces))
    assert_same_state(learned(events, **settings).state(), pieces.state())


@pytest.mark.parametrize("prior", [None, np.eye(6)])
@pytest.mark.parametrize("before", ["d", "triplet", "label"])
@pytest.mark.parametrize("after", ["d", "label"])
def test_it_grows_to_the_width_of_its_events(prior, before, after):
    learner = learned(of_kind(before, 200), of_kind(after, 2000, seed=1, dim=8), prior=prior)
    assert learner.metric().dim == learner.base().dim == 8
    assert share_in_order(learner.metric(), dim=8) > 0.8


@pytest.mark.parametrize("kind", ["d", "similar", "triplet", "clicks", "score"])
def test_a_feature_that_lapses_comes_back_with_its_weight(kind):
    learner = learned(of_kind(kind, 4000), of_kind(kind, 4000, seed=1, lapsed=1))
    assert matrix(learner)[1, 1] / matrix(learner)[0, 0] == pytest.approx(1, abs=0.35)
