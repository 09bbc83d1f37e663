"""A refit replaces the live matrix only on evidence, and costs no event."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from oml.core.refit import candidates
from oml.core.refit.evidence import NEEDED, TrackRecord, compare
from oml.model.model import Model
from oml.model.options import ModelOptions
from tests.model.streams import Stream, assert_same_state, feed, learned, planted, with_labels


def error_of(model, stream):
    predicted = model.view().metric.squared_distance(stream.z, np.zeros(model.dim))
    return np.mean((predicted - stream.d) ** 2)


def with_a_winning_refit(stream, **options):
    """A model, and the first result that it could adopt."""
    model = Model(stream.z.shape[1], ModelOptions(**options))
    while True:
        model.learn(stream.cut(model.events, model.events + model.events_until_refit()).feedback())
        result = pickle.loads(pickle.dumps(model.refit_job())).run()
        if result.winner is not None:
            return model, result
        model.finish_refit(result)


def test_refits_lower_the_loss_while_the_learner_is_still_behind():
    stream = planted(24, 8000)
    model = Model(24, ModelOptions())
    adopted = [outcome for outcome in feed(model, stream) if outcome.adopted]
    assert len(adopted) == model.view().refits["adopted"] > 0
    assert all(each.gamma in candidates.GAMMAS and "less loss" in each.detail for each in adopted)
    assert model.view().loss < 0.97 * learned(stream).view().loss


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_refits_do_no_harm_where_there_is_little_to_gain(noise, seed):
    stream = planted(3, 6000, seed, noise)
    assert learned(stream, refit=True).view().loss < 1.01 * learned(stream).view().loss


@pytest.mark.parametrize(("share", "bounds"), [(0.5, None), (1.0, (2.0, 12.0))])
def test_similar_events_are_refitted_with_bounds_or_mixed(share, bounds):
    stream = with_labels(planted(12, 4000), share)
    model = Model(12, ModelOptions(bounds=bounds))
    outcomes = feed(model, stream)
    assert {outcome.reason for outcome in outcomes} <= {"adopted", "not_better"}
    assert any(outcome.adopted for outcome in outcomes)
    assert model.view().loss < 1.01 * learned(stream, bounds=bounds).view().loss


def test_a_refit_does_not_undo_the_scale_of_a_feature_that_is_nearly_always_zero():
    stream = planted(16, 4000)
    rare = np.random.default_rng(0).normal(0, 1e-6, 4000)
    rare[100] = 1
    z, model = np.c_[stream.z, rare], Model(17, ModelOptions())
    assert any(outcome.adopted for outcome in feed(model, stream._replace(x=z, z=z)))
    assert model.view().metric.squared_distance(np.eye(17)[-1], np.zeros(17)) < stream.d.max()


def test_a_dropped_refit_leaves_the_learner_untouched():
    model = Model(3, ModelOptions())
    model.learn(planted(3, 20_000).feedback())
    before = model.state()["learner"]["update"]
    outcome = model.finish_refit(model.refit_job().run())
    assert (outcome.reason, outcome.adopted) == ("not_better", False)
    assert_same_state(model.state()["learner"]["update"], before)


def test_events_that_arrive_during_a_refit_are_learned_on_top_of_it_and_counted_once():
    stream, unseen = planted(16, 12_000).cut(0, 10_000), planted(16, 12_000, noise=0).cut(10_000)
    prompt, result = with_a_winning_refit(stream)
    late = Model.from_state(prompt.state())
    late.learn(stream.cut(late.events, late.events + 3000).feedback())
    before = late.view()
    assert prompt.finish_refit(result).adopted
    assert late.finish_refit(result).adopted
    assert (late.events, late.view().loss) == (before.events, before.loss)
    assert late.view().version == before.version + 1
    assert error_of(late, unseen) < 0.7 * error_of(prompt, unseen)


def test_a_refit_is_stale_once_those_events_have_left_the_buffer():
    stream = planted(16, 10_000)
    model, result = with_a_winning_refit(stream, buffer_bytes=200_000)
    model.learn(stream.cut(model.events).feedback())
    before = model.state()["learner"]["update"]
    outcome = model.finish_refit(result)
    assert (outcome.reason, outcome.adopted) == ("stale", False)
    assert "no longer holds" in outcome.detail
    assert_same_state(model.state()["learner"]["update"], before)


def test_a_refit_is_stale_after_another_was_adopted():
    model, result = with_a_winning_refit(planted(16, 10_000))
    assert [model.finish_refit(result).reason for _ in range(2)] == ["adopted", "stale"]


def test_events_without_a_difference_are_too_few():
    stream = planted(3, 300)
    stream.z[:] = 0
    assert [each.reason for each in feed(Model(3, ModelOptions()), stream)] == ["too_few_events"]


def test_the_work_stays_within_its_budget(monkeypatch):
    work, project = [], candidates.project

    def counted(*arguments, max_projections, **options):
        work.append(max_projections)
        return project(*arguments, max_projections=max_projections, **options)

    monkeypatch.setattr(candidates, "project", counted)
    model = Model(8, ModelOptions(refit_max_projections=60_000))
    model.learn(planted(8, 20_000).feedback())
    model.refit_job().run()
    assert 0 < sum(work) <= 60_000


def test_the_verdict_does_not_depend_on_units():
    stream = planted(8, 2000)
    scaled = stream._replace(z=stream.z * 2.0 ** np.arange(-20, 20, 5), d=stream.d * 2.0**30)
    first, second = (feed(Model(8, ModelOptions()), each) for each in (stream, scaled))
    assert [replace(each, detail="") for each in first] == [replace(e, detail="") for e in second]


def test_one_event_cannot_win_a_refit():
    target = np.r_[1e9, np.ones(99)]
    saved, score = compare((target - 1) ** 2, np.zeros(100))
    assert (saved, score) == (1, 1)
    assert not TrackRecord().after(score, 1).convinces(score)


def test_small_wins_in_a_row_add_up():
    record = TrackRecord().after(1.5, 1)
    assert not record.convinces(1.5)
    for _ in range(3):
        record = record.after(1.5, 1)
    assert record.score > NEEDED
    assert record.convinces(1.5)
    assert not record.convinces(-1)


def test_repeats_are_no_evidence_for_a_refit():
    stream = planted(4, 1000)
    model = Model(4, ModelOptions())
    model.learn(Stream(*(array.repeat(10, axis=0) for array in stream)).feedback())
    job = model.refit_job().problem
    assert np.array_equal(job.events.target, stream.d)
    assert job.new_events == 1000


def test_a_wide_model_among_many_is_refitted():
    model = Model(100, ModelOptions.for_many(first_refit_events=500))
    outcomes = feed(model, planted(100, 600))
    assert [each.reason in ("adopted", "not_better") for each in outcomes] == [True]
