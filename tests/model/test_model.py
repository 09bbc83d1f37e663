import dataclasses
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.limits import MAX_TARGET, MAX_VALUE
from oml.core.online.logdet import LogDet
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.model.totals import ERROR_BUCKETS
from oml.records.encoder import Encoder
from tests.model.streams import (
    Stream,
    assert_same_state,
    feed,
    learned,
    leaves,
    planted,
    solved,
    with_labels,
)

SMALL = {"buffer_bytes": 90_000, "regret_sample_bytes": 40_000}


def test_totals_are_those_of_the_learners_predictions():
    stream = with_labels(planted(4, 3000), 0.3)
    predicted, target, baseline = LogDet(4).learn(stream.z, stream.d, stream.kind)

    def errors(p):
        above, below = np.maximum(p - target, 0), np.maximum(target - p, 0)
        return np.select([stream.kind == 1, stream.kind == -1], [above, below], above + below)

    view = learned(stream).view()
    relative = errors(predicted) / np.maximum(predicted + target, 1e-300)
    assert (view.events, view.events_with_d) == (3000, (stream.kind == 0).sum())
    assert view.target_sum == math.fsum(stream.d[stream.kind == 0])
    assert view.loss == pytest.approx((errors(predicted) ** 2).sum())
    assert view.baseline_loss == pytest.approx((errors(baseline) ** 2).sum())
    assert view.relative_error_sum == pytest.approx(relative.sum())
    assert view.relative_error_counts == tuple((relative <= e).sum() for e in ERROR_BUCKETS)
    assert view.recent_loss == pytest.approx((errors(predicted)[-1016:] ** 2).mean())
    assert view.recent_baseline_loss == pytest.approx((errors(baseline)[-1016:] ** 2).mean())


def test_target_sum_keeps_small_targets_beside_a_huge_one():
    stream = planted(2, 2001)._replace(d=np.append(2.0**60, np.full(2000, 64.0)))
    assert learned(stream).view().target_sum == 2**60 + 128_000


def test_taken_totals_start_again_and_are_not_saved():
    stream = planted(3, 600)
    stream.d[100] = 1e30
    model = learned(stream.cut(0, 500))
    assert Model.from_state(model.state()).take_totals() == (0, 0, 0)
    view = model.view()
    assert model.take_totals() == pytest.approx((500, view.loss, view.baseline_loss))
    feed(model, stream.cut(500))
    events, loss, _ = model.take_totals()
    assert events == 100
    assert 0 < loss < 1e6


def test_recent_figures_shrug_off_wild_events():
    stream = planted(6, 8000)
    stream = stream._replace(x=stream.x + 50, z=stream.z * np.arange(1, 7))
    stream.d[5000] *= 1e12
    stream.x[5100] *= 1e9
    stream.z[5100] *= 1e9
    model = learned(stream.cut(0, 5200))
    view = model.view()
    assert view.recent_loss > 1e12
    assert view.verdict.name == "better"
    assert view.centre == pytest.approx(np.full(6, 50), abs=0.2)
    assert view.spread == pytest.approx(np.sqrt(2) * np.arange(1, 7), rel=0.3)
    feed(model, stream.cut(5200))
    assert model.view().recent_loss < 1


def test_the_lifetime_ratio_leaves_out_the_warm_up_and_wild_events():
    stream = planted(4, 4096)
    stream.d[2000] = 1e30
    predicted, target, baseline = LogDet(4).learn(stream.z, stream.d, stream.kind)
    tame = np.r_[64:2000, 2016:4096]
    loss, baseline_loss = (((p - target)[tame] ** 2).sum() for p in (predicted, baseline))
    assert learned(stream).view().loss_ratio == pytest.approx(loss / baseline_loss)


def test_a_rare_feature_has_a_spread():
    stream = planted(2, 1024)
    stream.z[:, 0] = np.arange(1024) % 256 == 0
    assert learned(stream).view().spread[0] == pytest.approx(1 / 16)


def test_a_model_without_events_can_be_viewed_and_saved():
    model = Model.from_state(Model(3, ModelOptions(), Encoder(3, ("a", "b/c", "é"))).state())
    view = model.view()
    assert view.features == ("a", "b/c", "é")
    assert (view.events, view.loss, view.recent_loss, view.regret) == (0, 0, 0, None)
    assert view.verdict.name == "too_early"
    assert not view.centre.any()
    assert not view.spread.any()
    assert model.regret_job() is None
    assert model.refit_job() is None


def test_a_view_does_not_change():
    model = learned(planted(3, 700))
    early, twin = model.view(), Model.from_state(model.state()).view()
    feed(model, planted(3, 2000, seed=1))
    assert model.view().version > early.version == twin.version
    assert early.recent_loss == twin.recent_loss
    assert (early.centre == twin.centre).all()
    assert (early.metric.get_mahalanobis_matrix() == twin.metric.get_mahalanobis_matrix()).all()
    with pytest.raises(dataclasses.FrozenInstanceError):
        early.events = 0


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.sampled_from([16, 0]), st.sampled_from([0, 0.4]), st.integers(7, 4000))
def test_the_state_does_not_depend_on_the_batches(exact_dim, labelled, batch):
    stream = with_labels(planted(4, 4200), labelled)
    options = ModelOptions(regret_exact_dim=exact_dim, **SMALL)
    whole, pieces = Model(4, options), Model(4, options)
    feed(whole, stream, batch=5000)
    feed(pieces, stream, batch=batch)
    assert_same_state(whole.state(), pieces.state(), tolerance=1e-9)


@settings(derandomize=True, deadline=None, max_examples=12)
@given(st.sampled_from([16, 0]), st.sets(st.integers(0, 4200), max_size=4))
def test_restores_views_and_regret_solves_change_nothing(exact_dim, stops):
    stream = with_labels(planted(4, 4200), 0.2)
    options = ModelOptions(regret_exact_dim=exact_dim, **SMALL)
    steady, restarted = Model(4, options), Model(4, options)
    for start, end in zip([0, *sorted(stops)], [*sorted(stops), None], strict=True):
        feed(steady, stream.cut(start, end))
        feed(restarted, stream.cut(start, end))
        before = solved(restarted)
        restarted = Model.from_state(restarted.state())
        assert restarted.view().regret == before.regret
        assert not restarted.regret_stale
    solved(steady)
    assert_same_state(steady.state(), restarted.state())


@pytest.mark.parametrize("exact_dim", [16, 0])
def test_a_state_shares_nothing_with_its_models(exact_dim):
    model = learned(planted(3, 1500), regret_exact_dim=exact_dim)
    state, untouched = model.state(), Model.from_state(model.state()).state()
    for each in (model, Model.from_state(state)):
        feed(each, planted(3, 1500, seed=1))
    assert_same_state(state, untouched)


@pytest.mark.parametrize("exact_dim", [16, 0])
@pytest.mark.parametrize(("before", "after"), [(SMALL, {}), ({}, SMALL), ({}, {"buffer_bytes": 0})])
def test_sizes_can_change_at_a_restart(exact_dim, before, after):
    stream = planted(3, 6000)
    first = learned(stream.cut(0, 3000), regret_exact_dim=exact_dim, **before)
    options = ModelOptions(refit=False, regret_exact_dim=16 - exact_dim, **after)
    model = Model.from_state(first.state(), options)
    feed(model, stream.cut(3000))
    regret, true = solved(model).regret, solved(learned(stream)).regret
    assert regret.events == 6000
    slack = (1e-6 if exact_dim else 0.1) * true.comparator_loss
    assert regret.lower - slack <= true.upper <= regret.upper + slack


def test_regret_can_be_switched_off_and_on_at_a_restart():
    model = learned(planted(20, 1024))
    assert solved(model).regret
    model = Model.from_state(model.state(), ModelOptions(regret_sample_bytes=0))
    assert solved(model).regret is None
    model = Model.from_state(model.state(), ModelOptions(refit=False))
    feed(model, planted(20, 500))
    assert solved(model).regret.events == 500


def test_the_saved_rule_wins():
    model = Model.from_state(learned(planted(2, 10), rule="paper").state(), ModelOptions())
    assert model.rule == model.options.rule == "paper"


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["auto", "paper"]),
    st.sampled_from([16, 0]),
    st.integers(1, 4),
    st.integers(0, 10_000),
    st.sampled_from([0.002, 0.05, 1]),
    st.sampled_from([0, 0.5, 1]),
)
def test_everything_stays_finite_at_any_magnitude(rule, exact_dim, dim, seed, wild, labelled):
    rng = np.random.default_rng(seed)
    _, z, d, kind = with_labels(planted(dim, 1300, seed), labelled)

    def scaled(values, limit):
        sizes = [0, 1e-300, 1e-24, 1e-9, 1, 1e9, limit]
        usual = rng.choice(sizes, values.shape[1:])
        size = np.where(rng.random(values.shape) < wild, rng.choice(sizes, values.shape), usual)
        return np.clip(values * size, -limit, limit)

    z = scaled(z, MAX_VALUE)
    model = Model(dim, ModelOptions(rule=rule, regret_exact_dim=exact_dim, **SMALL))
    feed(model, Stream(z, z, scaled(d, MAX_TARGET), kind))
    view = solved(model)
    assert np.isfinite([view.recent_loss, view.recent_loss_ratio or 0, *view.spread]).all()
    for key, value in leaves(model.state()):
        assert value is None or type(value) in (np.ndarray, float, int, str, bool), key
        if isinstance(value, np.ndarray | float):
            assert np.isfinite(value).all(), key


def test_a_thousand_models_of_16_features_fit_in_350_mb():
    model = Model(16, ModelOptions.for_many(refit=False))
    young = model.nbytes
    feed(model, planted(16, 20_000))
    assert 4 * young < model.nbytes < 350e3


@pytest.mark.parametrize("name", ["refit_every_events", "buffer_bytes", "regret_window"])
def test_an_impossible_option_is_named(name):
    with pytest.raises(ValueError, match=name):
        ModelOptions(**{name: -1})
