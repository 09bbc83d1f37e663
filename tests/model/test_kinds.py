"""A model on feedback of every kind."""

import pickle
import tracemalloc

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.model.model import Model
from oml.model.options import ModelOptions
from tests.model.streams import KINDS, assert_same_state, of_kind, share_in_order, shuffled, solved


def taught(events, batch=1000, restore=False, **options):
    model, start = Model(6, ModelOptions(**options)), 0
    while start < len(events):
        end = start + min(batch, model.events_until_refit())
        model.learn(events[start:end])
        start = end
        if model.events_until_refit() == 0 and (job := model.refit_job()):
            model.finish_refit(pickle.loads(pickle.dumps(job)).run())
        if restore:
            model = Model.from_state(model.state())
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_has_counts_losses_refits_and_regret(kind):
    view = solved(taught(of_kind(kind, 2000)))
    assert {name: count for name, count in view.kinds.items() if count} == {kind: 2000}
    assert (view.ranks, view.verdict.name, view.target_sum) == (True, "better", 0)
    assert 0 < view.loss < view.baseline_loss < 1000
    assert view.recent_loss < view.recent_baseline_loss
    assert view.refits["not_better"] + view.refits["adopted"] > 2
    assert view.regret.lower < view.regret.upper
    assert view.spread[2:] == pytest.approx(np.sqrt(2), rel=0.15)
    assert share_in_order(view.base) == pytest.approx(0.67, abs=0.04)


@pytest.mark.parametrize("bounds", [None, (1, 9)])
def test_a_mix_does_not_depend_on_batches_or_restores(bounds):
    ranking = shuffled(*(of_kind(kind, 120, seed) for seed, kind in enumerate(KINDS)))
    distances = of_kind("d", 200, seed=9)
    events = Feedback.join([ranking[:500], shuffled(ranking[500:], distances)])
    whole, pieces = taught(events, bounds=bounds), taught(events, 13, True, bounds=bounds)
    assert_same_state(whole.state(), pieces.state())
    assert whole.view().kinds == dict.fromkeys(KINDS, 120) | {"d": 200}
    assert whole.view().target_sum == pytest.approx(distances.value.sum())


@pytest.mark.parametrize("batch", [1, 1000])
@pytest.mark.parametrize(("first", "most"), [("similar", "d"), ("d", "clicks")])
def test_a_model_is_as_if_its_objective_had_been_set(first, most, batch):
    events = Feedback.join([of_kind(first, 10, seed=1), of_kind(most, 300)])
    found = taught(events, batch)
    assert found.objective == ("distances" if most == "d" else "ranking")
    assert_same_state(found.state(), taught(events, objective=found.objective).state())
    assert found.take_totals()[0] == 310


@pytest.mark.parametrize(("dim", "options"), [(384, ModelOptions.for_many), (1536, ModelOptions)])
def test_a_wide_ranker_has_refits_and_regret(dim, options):
    model = Model(dim, options())
    model.learn(of_kind("triplet", 450, dim=dim))
    assert model.refit_job()
    assert solved(model).regret.events > 250


@pytest.mark.parametrize("count", [180, 6000])
def test_the_spread_of_labelled_points_does_not_depend_on_their_order(count):
    x = np.random.default_rng(0).normal(size=(count, 6))
    labels = np.arange(count) * 3 // count
    x[:, 0] += 5 * labels
    spread = np.sqrt(2) * x.std(axis=0)
    x[100, 1] = 1e9
    view = taught(Feedback.labelled(x, labels)).view()
    assert view.spread == pytest.approx(spread, rel=0.3)
    assert (view.metric.get_mahalanobis_matrix().diagonal() * view.spread**2).argmax() == 0


@pytest.mark.parametrize("kind", ["d", "clicks"])
def test_a_feature_joins_even_during_a_refit(kind):
    model = taught(of_kind(kind, 1100))
    late, wider = model.refit_job().run(), of_kind(kind, 300, seed=1, dim=7)
    wider.x[:, 6] += 1e6
    wider.others[:, 6] += 1e6
    model.learn(wider)
    assert not model.finish_refit(late).adopted
    view = solved(Model.from_state(model.state()))
    assert (view.dim, view.events, view.regret is None) == (7, 1400, False)
    assert (view.centre[6], view.spread[6]) == pytest.approx((1e6, np.sqrt(2)), rel=0.2)
    assert share_in_order(view.metric, dim=7) > 0.78


def test_changes_rise_with_what_a_snapshot_must_hold_and_with_nothing_else():
    model = Model.from_state(taught(of_kind("d", 300)).state())
    seen = [model.changes]
    solved(model), model.state()
    assert model.changes == seen[0]
    for change in (
        lambda: model.learn(of_kind("d", 1)),
        lambda: model.note_rejects(["not_json"], [301]),
        lambda: model.finish_refit(model.refit_job().run()),
    ):
        change()
        seen.append(model.changes)
    assert seen == sorted(set(seen))


@pytest.mark.parametrize(("dim", "count"), [(4, 10), (20, 5000), (64, 3000)])
@pytest.mark.parametrize("kind", ["d", "clicks", "label"])
def test_nbytes_is_what_a_model_holds(kind, dim, count):
    events, options = of_kind(kind, count, dim=dim), ModelOptions.for_many()
    Model(dim, options).learn(events)
    tracemalloc.start()
    try:
        model = Model(dim, options)
        model.learn(events)
        view = model.view()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert view.events == count
    assert model.nbytes == pytest.approx(held, rel=0.2, abs=20_000)
