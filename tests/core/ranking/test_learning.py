"""Useful feedback of every kind is learned, and useless feedback changes nothing."""

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.kinds import EXACT, SIMILAR
from oml.core.ranking import Ranker, evaluate
from tests.core.ranking.world import KINDS, World, learned, matrix, pairs


def shuffled_labels(world, count):
    return Feedback.labelled(world.points(count), world.rng.integers(4, size=count).tolist())


USELESS = {
    "triplets": lambda world, count: world.triplets(count, wrong=0.5),
    "flags": lambda world, count: world.flags(count, wrong=0.5),
    "matches": lambda world, count: world.matches(count, random=True),
    "clicks": lambda world, count: world.pages(count, by="chance"),
    "position": lambda world, count: world.pages(count, by="position"),
    "labels": shuffled_labels,
}


@pytest.mark.parametrize("kind", [*KINDS, "mixed"])
def test_every_kind_is_learned(kind):
    world = World()
    ranker = learned(getattr(world, kind)(1800))
    assert world.accuracy(ranker.base()) < 0.7
    assert world.accuracy(ranker.metric()) > 0.87
    assert ranker.verdict().name == "better"


@pytest.mark.parametrize("kind", USELESS)
def test_useless_feedback_leaves_the_base_served(kind):
    world = World()
    ranker, feedback, names = Ranker(8), USELESS[kind](world, 4000), set()
    for start in range(0, 4000, 50):
        ranker.learn(feedback[start : start + 50])
        names.add(ranker.verdict().name)
    assert "better" not in names
    assert ranker.verdict().name == "no_better"
    assert world.accuracy(ranker.metric()) > world.accuracy(ranker.base()) - 0.005


def test_labels_may_come_sorted():
    world = World()
    feedback = world.labels(1800)
    ranker = learned(feedback[feedback.value.argsort()], budget=0)
    assert world.accuracy(ranker.metric()) > 0.85


def test_a_small_table_is_learned():
    world = World()
    assert world.accuracy(learned(world.labels(150)).metric()) > 0.8


def test_a_d_is_taken_as_a_score_in_reverse():
    scores = World().scores(500)
    as_d = pairs(scores.x, scores.others, EXACT, -scores.value)
    np.testing.assert_array_equal(matrix(learned(as_d)), matrix(learned(scores)))


def test_the_base_returns_when_the_evidence_goes():
    world = World()
    ranker = learned(world.triplets(3000))
    assert ranker.trust == 1
    ranker.learn(world.triplets(14_000, wrong=0.5))
    np.testing.assert_array_equal(matrix(ranker), ranker.base().get_mahalanobis_matrix())
    assert ranker.verdict().name == "no_better"


def test_a_new_taste_is_learned():
    ranker, later = learned(World().triplets(5000)), World(1, first=4)
    ranker.learn(later.triplets(8000))
    assert later.accuracy(ranker.metric()) > 0.87


@pytest.mark.parametrize("kind", KINDS)
def test_repeats_in_a_row_are_neither_learned_nor_counted(kind):
    world = World()
    feedback = getattr(world, kind)(600)
    once, often = learned(feedback), learned(feedback[np.arange(600).repeat(10)])
    assert often.events == 6000
    assert often.verdict().events < once.verdict().events + 64
    assert world.accuracy(often.metric()) > world.accuracy(once.metric()) - 0.02


def test_random_feedback_learned_by_heart_is_no_evidence():
    world = World(dim=48)
    ranker = learned(Feedback.join(12 * [world.triplets(400, wrong=0.5)]))
    assert ranker.verdict().name == "no_better"
    assert ranker.verdict().events <= 400


def test_hot_pairs_do_not_bend_the_metric():
    world = World()
    feedback = Feedback.join([world.flags(1500), world.flags(3, wrong=1)])
    order = np.c_[np.arange(1500), world.rng.integers(1500, 1503, (1500, 4))].ravel()
    assert world.accuracy(learned(feedback[order]).metric()) > 0.87


def test_a_distance_of_one_keeps_separating_the_flags():
    world, ranker = World(), Ranker(8)
    test = world.flags(2000, wrong=0)
    for _ in range(4):
        ranker.learn(world.flags(1500))
        distances = ranker.metric().squared_distance(test.x, test.others)
        assert np.mean((distances < 1) == (test.kind == SIMILAR)) > 0.85
        assert np.median(distances[test.kind == SIMILAR]) < 0.6
        assert np.median(distances[test.kind != SIMILAR]) > 1.5


def test_losses_are_those_of_the_served_metric_before_it_learned():
    feedback, ranker, expected, given = World().triplets(400), Ranker(8), [], []
    for at in range(400):
        event = feedback[at : at + 1]
        near, far = ranker.metric().squared_distance(event.x[0], event.others)
        expected.append(near > far)
        given.append(ranker.learn(event)[1:])
    served, base, at = map(np.concatenate, zip(*given, strict=True))
    assert at.tolist() == list(range(len(at)))
    # The base's scales are brought up to date before a block is scored, which turns a few.
    assert np.mean(served[100:] == np.array(expected)[at[100:]]) > 0.97
    assert served.mean() < base.mean() - 0.1


def test_evaluate_agrees_with_counting():
    world = World()
    ranker, test = learned(world.triplets(1000)), world.triplets(1500)
    shares = [
        np.mean(m.squared_distance(test.x, test.others[::2]) < m.squared_distance(test.x, far))
        for m in (ranker.metric(), ranker.base())
        for far in [test.others[1::2]]
    ]
    verdict = evaluate(ranker.metric(), ranker.base(), [test[:700], test[700:]])
    assert verdict.name == "better"
    assert verdict.gain == pytest.approx(shares[0] - shares[1], abs=0.005)
    assert evaluate(ranker.base(), ranker.metric(), test).name == "worse"
    assert evaluate(ranker.base(), ranker.base(), test).name == "no_better"
    assert evaluate(ranker.metric(), ranker.base(), []).name == "too_early"


def test_evaluate_gives_the_gain_in_the_area_under_the_curve_for_flags():
    from sklearn.metrics import roc_auc_score

    world = World()
    ranker, test = learned(world.flags(1000)), world.flags(4000)
    ours, base = (
        roc_auc_score(test.kind == SIMILAR, -metric.squared_distance(test.x, test.others))
        for metric in (ranker.metric(), ranker.base())
    )
    verdict = evaluate(ranker.metric(), ranker.base(), test)
    assert verdict.low < ours - base < verdict.high < verdict.low + 0.05


def test_passes_over_a_long_useless_log_are_no_evidence():
    feedback, ranker = World(dim=32).triplets(7000, wrong=0.5), Ranker(32)
    for _ in range(3):
        ranker.learn(feedback)
        assert (ranker.verdict().name, ranker.trust) == ("no_better", 0)


def test_passes_over_a_short_useful_log_do_not_wear_trust_away():
    feedback = World().triplets(400, wrong=0.25)
    ranker = learned(Feedback.join(12 * [feedback]))
    trust = ranker.trust
    assert 0 < trust < 1
    ranker.learn(Feedback.join(10 * [feedback]))
    assert ranker.trust == trust


def test_a_page_is_one_event_however_many_clicks_it_has():
    x = World().points(2500).reshape(500, 5, 8)
    pages = Feedback.join([Feedback.page(p[0], p[1:], np.arange(4) % 2 == 0) for p in x])
    ranker = learned(pages)
    assert 450 < ranker.verdict().events <= 500
    assert 490 < evaluate(ranker.metric(), ranker.base(), pages).events <= 500


def test_evaluate_names_what_it_measured():
    scores, base = World().scores(50), Ranker(8).base()
    assert evaluate(base, base, scores).measure == "ranking"
    assert evaluate(base, base, pairs(scores.x, scores.others, EXACT, 1.0)).measure == "distances"
