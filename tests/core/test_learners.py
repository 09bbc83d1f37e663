import pickle

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.learners import LearnerOptions, learn_and_advise, make_learner
from oml.core.online.logdet import LogDet
from tests.model.streams import KINDS, assert_same_state, of_kind, share_in_order, shuffled


def learned(*parts, **settings):
    learner = make_learner(6, LearnerOptions(**settings))
    for part in parts:
        learn_and_advise(learner, part)
    return learner


def matrix(learner):
    return learner.metric().get_mahalanobis_matrix()


@pytest.mark.parametrize(
    ("flags", "distances", "settings"),
    [
        (0, 500, {}),
        (700, 1, {"objective": "distances"}),
        (30, 500, {"prior": "covariance"}),
        (500, 0, {"bounds": (1, 9)}),
        (500, 0, {"rule": "paper"}),
    ],
)
def test_d_bounds_and_the_papers_rule_give_the_pair_learner_alone(flags, distances, settings):
    events = Feedback.join([of_kind("similar", flags), of_kind("d", distances, seed=1)])
    learner, predicted = learned(**settings), np.empty(len(events))
    alone = LogDet(6, **{name: value for name, value in settings.items() if name != "objective"})
    expected = alone.learn(events.z, events.value, events.kind)[0]
    learner.learn(events, predicted)
    assert (matrix(learner) == matrix(alone)).all()
    assert (predicted[2 * flags :] == expected[2 * flags :]).all()
    assert learner.objective == "distances"


@pytest.mark.parametrize("bounds", [None, (1, 9)])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_teaches_with_or_without_bounds(kind, bounds):
    learner = learned(of_kind(kind, 3000), bounds=bounds)
    assert (learner.objective == "distances") == bool(bounds)
    assert share_in_order(learner.metric()) > 0.85
    assert learner.verdict().name == "better"


@pytest.mark.parametrize("settings", [{}, {"bounds": (1, 9)}])
def test_labels_may_be_sorted(settings):
    points = of_kind("label", 2000)
    learner = learned(points[np.argsort(points.value, kind="stable")], **settings)
    assert share_in_order(learner.metric()) > 0.8


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("at", [0, 1, 60, 2000])
def test_a_stray_d_does_not_spoil_a_ranking(kind, at):
    events = of_kind(kind, 2001)
    learner = learned(events[:at], of_kind("d", 1), events[at:])
    assert (learner.objective, learner.verdict().name) == ("ranking", "better")
    assert share_in_order(learner.metric()) > 0.87


@pytest.mark.parametrize(
    ("other", "share_of_d", "objective"),
    [
        ("similar", 0.1, "ranking"),
        ("similar", 0.35, "distances"),
        ("triplet", 0.35, "ranking"),
        ("triplet", 0.65, "distances"),
    ],
)
def test_the_first_events_settle_the_objective_for_good(other, share_of_d, objective, caplog):
    with_d = int(100 * share_of_d)
    first = shuffled(of_kind("d", with_d), of_kind(other, 100 - with_d, seed=1))
    later = of_kind("d" if objective == "ranking" else "triplet", 2000, seed=2)
    learner = learned(first, later)
    assert learner.objective == objective
    assert_same_state(learner.state(), learned(first, later, objective=objective).state())
    assert "set the objective of a new model" in caplog.text
    if objective == "distances":
        assert learner.stats().unused == learned(first).stats().unused + 2000


@pytest.mark.parametrize("seed", range(6))
def test_a_close_vote_does_not_depend_on_cuts_or_restores(seed):
    rng = np.random.default_rng(seed)
    events = Feedback.join([of_kind("d", 28, seed), of_kind("similar", 112, seed + 10)])
    events = events[rng.permutation(140)]
    whole, pieces, predicted = learned(), learned(), np.empty((2, 140))
    whole.learn(events, predicted[0])
    for at in range(140):
        pieces.learn(events[at : at + 1], predicted[1, at : at + 1])
        pieces = pickle.loads(pickle.dumps(pieces))
    assert_same_state(whole.state(), pieces.state())
    np.testing.assert_allclose(*predicted, rtol=1e-9)


def test_a_ranking_takes_no_bounds():
    with pytest.raises(ValueError, match="bounds"):
        learned(objective="ranking", bounds=(1, 9))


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
@pytest.mark.parametrize(
    ("before", "count", "after"),
    [
        ("d", 200, "d"),
        ("d", 5, "label"),
        ("label", 5, "d"),
        ("triplet", 200, "d"),
        ("label", 200, "label"),
    ],
)
def test_it_grows_to_the_width_of_its_events(prior, before, count, after):
    learner = learned(of_kind(before, count), of_kind(after, 2000, seed=1, dim=8), prior=prior)
    assert learner.metric().dim == learner.base().dim == 8
    assert share_in_order(learner.metric(), dim=8) > 0.8


@pytest.mark.parametrize("kind", ["d", "similar", "triplet", "clicks", "score"])
def test_a_feature_that_lapses_comes_back_with_its_weight(kind):
    learner = learned(of_kind(kind, 4000), of_kind(kind, 4000, seed=1, lapsed=1))
    assert matrix(learner)[1, 1] / matrix(learner)[0, 0] == pytest.approx(1, abs=0.35)
