import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.model.health import Health, Problem, RejectedKeys
from oml.model.health import health as health_module
from oml.model.model import Model
from oml.model.options import ModelOptions
from tools.bench.health import watched
from tools.bench.health_streams import FAULTS, FEEDBACK, SHAPES, Stream


def learned(stream):
    model = Model(stream.dim, ModelOptions.for_many())
    model.learn(stream.make())
    return model


def names(health):
    return [problem.name for problem in health.view().problems]


def see(health, x, y=None, error=0.05):
    """Pairs whose predictions have this relative error."""
    y = x[::-1].copy() if y is None else y
    target, kind = np.ones(len(x)), np.zeros(len(x), np.int8)
    predicted = target * (1 + error) / (1 - error)
    events = max([0, *(end for end, _, _ in health.view().curve())]) + len(x)
    health.observe_distances(Feedback(x, y, kind, target), predicted, target, 9 * target, events)


def normal(count, dim=3, seed=0):
    return np.random.default_rng(seed).normal(size=(count, dim))


@pytest.mark.parametrize("feedback", FEEDBACK)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_soon_with_its_start_and_its_feature(fault, feedback):
    noticed, problem = watched(Stream(5, 6, feedback, events=4500, fault=fault))[fault]
    assert noticed > 3000
    assert problem.since_event == pytest.approx(3000, abs=300)
    assert problem.features == (() if fault == "degraded" else (0,))
    assert problem.since_time is None


@pytest.mark.parametrize("fault", FAULTS)
def test_a_problem_clears_when_it_is_over(fault):
    stream = Stream(6, 4, events=9000, fault=fault, end=5000)
    assert fault in watched(stream)
    assert names(learned(stream).health) == []


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("feedback", ["d", "clicks"])
def test_a_healthy_model_never_has_one(shape, feedback):
    assert watched(Stream(7, 12, feedback, shape)) == {}


def test_nor_does_one_that_drifts_and_recovers_or_is_young():
    assert watched(Stream(8, 8, fault="drift")) == {}
    for fault in FAULTS:
        assert watched(Stream(1, 4, events=600, fault=fault, start=100)) == {}


@pytest.mark.parametrize("feedback", ["d", "clicks"])
@pytest.mark.parametrize("fault", FAULTS)
def test_cuts_and_restores_change_nothing(fault, feedback):
    stream = Stream(9, 4, feedback, events=4600, fault=fault)
    events, rng, start = stream.make(), np.random.default_rng(0), 0
    model = Model(4, ModelOptions.for_many())
    while start < len(events):
        model.learn(events[start : (start := start + rng.choice([1, 7, 300]))])
        model = Model.from_state(model.state()) if rng.random() < 0.3 else model
    whole = learned(stream).health
    np.testing.assert_equal(model.health.state(), whole.state())
    assert model.health.view().problems == whole.view().problems != ()


def test_one_side_can_be_stuck_alone_and_a_feature_that_joins_is_judged_from_then():
    health = Health(2)
    see(health, normal(3000, 2))
    health.grow(1)
    see(health, normal(2000) + np.array([0, 0, 1e6]))
    assert names(health) == []
    see(health, normal(1000) + np.array([0, 0, 1e6]), normal(1000, seed=1) * [1, 1, 0])
    (problem,) = health.view().problems
    assert problem.meaning(["a", "b", "c"]) == "'c' stopped varying"


def test_retries_are_no_evidence_but_vectors_of_zeros_are():
    health = Health(3)
    see(health, normal(3000))
    see(health, np.ones((5000, 3)), np.zeros((5000, 3)), error=0.9)
    assert names(health) == []
    see(health, np.zeros((1000, 3)))
    assert health.view().problems[0].features == (0, 1, 2)


@pytest.mark.parametrize(("settles_at", "found"), [(0.4, ["degraded"]), (0.05, [])])
def test_a_falling_error_is_excused_only_if_it_falls_far(settles_at, found):
    health = Health(3)
    see(health, normal(3000))
    error = settles_at + (0.9 - settles_at) * np.exp(-np.arange(1200) / 400)
    see(health, normal(1200, seed=1), error=error)
    assert names(health) == found


@pytest.mark.parametrize(("wrong", "found"), [(0.3, []), (0.5, ["degraded"])])
def test_a_ranker_is_degraded_only_when_it_is_well_on_the_way_to_guessing(wrong, found):
    health, x = Health(3), normal(4500)
    loss = np.random.default_rng(0).random(4500) < np.repeat([0.15, wrong], [3000, 1500])
    events = Feedback(x, normal(4500, seed=1), np.ones(4500, np.int8), np.zeros(4500))
    health.observe_ranking(events, loss.astype(float), np.full(4500, 0.5), np.arange(4500))
    assert names(health) == found


def test_a_wild_first_value_does_not_hide_a_shift():
    health, x = Health(3), normal(2000)
    x[0] = 1e18
    see(health, x, normal(2000, seed=1))
    see(health, normal(700) + np.array([0, 3, 0]), normal(700, seed=1))
    assert [(p.name, p.features) for p in health.view().problems] == [("shifted_feature", (1,))]


def test_a_lasting_shift_becomes_normal_but_on_a_live_stream_only_after_a_day(monkeypatch):
    monkeypatch.setattr(health_module, "_PATIENCE_EVENTS", 2000.0)
    replayed, live = Health(3), Health(3)
    for health in (replayed, live):
        see(health, normal(2000))
    for minute in range(5):
        live.note_time(1e9 + 60 * minute)
        for health in (replayed, live):
            see(health, normal(1000) + 9)
    assert (names(replayed), names(live)) == ([], ["shifted_feature"])
    assert live.view().problems[0].since_time == 1e9
    live.note_time(1e9 + 90_000)
    see(live, normal(3000) + 9)
    assert names(live) == []


def test_the_curve_holds_the_mean_loss_of_a_whole_life_in_bounded_room():
    health, error = Health(3), np.random.default_rng(0).uniform(0, 0.5, 5000)
    see(health, normal(5000), error=error)
    ends, losses, bases = zip(*health.view().curve(), strict=True)
    assert ends == (*range(128, 5000, 128), 5000)
    parts = np.split(((1 + error) / (1 - error) - 1) ** 2, ends[:-1])
    assert losses == pytest.approx([part.mean() for part in parts])
    assert set(bases) == {64}


def test_rejects_are_judged_against_the_usual_share_and_clear():
    health, rng = Health(3), np.random.default_rng(0)
    after = np.sort(rng.integers(0, 20_000, 1500))
    for place in after:
        health.note_rejects(["malformed"], [place])
        assert health.rejections.since_event is None
    see(health, normal(20_000))
    health.note_rejects(["no_target"] * 40, [20_000] * 40)
    assert health.view().problems == (Problem("rejecting", 20_000),)
    at_once = Health(3)
    at_once.note_rejects(["malformed"] * 1500 + ["no_target"] * 40, [*after, *[20_000] * 40])
    assert at_once.rejections == health.rejections
    see(health, normal(200))
    assert names(health) == []


def test_keys_without_a_model_are_bounded_and_hand_their_record_over():
    keys, health = RejectedKeys(), Health(3)
    for number in range(1500):
        keys.note(f"key-{number}", ["malformed"])
        keys.note("busy", ["no_target"])
    keys = RejectedKeys.from_state(keys.state())
    assert len(keys.keys) == 1000
    assert keys.keys["key-1499"].problem(0) is None
    keys.note("small", ["malformed"] * 17)
    assert keys.keys["small"].problem(0) == Problem("rejecting", 0)
    health.rejections = keys.pop("busy")
    assert (names(health), health.rejections.counts) == (["rejecting"], {"no_target": 1500})
    assert "busy" not in keys.keys
