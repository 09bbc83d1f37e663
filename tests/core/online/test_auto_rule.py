"""`rule="auto"` learns without tuning, on clean streams and on dirty ones."""

import numpy as np
import pytest

from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.core.online import ceiling, scalars
from oml.core.online.auto import rule as auto
from oml.core.online.logdet import LogDet
from tests.online_oracle import (
    assert_positive_definite,
    b_error,
    exact,
    excess,
    matrix_of,
    taught,
)
from tools.bench import quality_rivals as rivals
from tools.bench import quality_streams as streams


def planted(dim=6, count=20_000, **options):
    return streams.planted(np.random.default_rng(dim), dim, count, **options)


@pytest.mark.parametrize("name", streams.ROUGH)
def test_stays_near_the_noise_on_rough_streams(name):
    stream = streams.ROUGH[name](np.random.default_rng(11))
    assert excess(stream, rivals.auto(stream)) < 1.3


# On correlated features the diagonal prior can lose to LEGO; see the covariance prior's test.
@pytest.mark.parametrize("name", [name for name in streams.STEADY if name != "correlated"])
def test_beats_lego_at_its_best_rate(name):
    stream = streams.STEADY[name](np.random.default_rng(12))
    assert excess(stream, rivals.auto(stream)) < excess(stream, rivals.lego(stream))


def test_recovers_the_hidden_matrix_without_noise():
    rng = np.random.default_rng(0)
    z, mapping = rng.normal(size=(20_000, 5)), streams.hidden_map(rng, 5)
    learner, _ = taught(z, streams.lengths(z, mapping))
    np.testing.assert_allclose(matrix_of(learner), mapping.T @ mapping, atol=1e-4)


def test_a_step_is_the_papers_update():
    stream = planted(count=1003)
    learner, _ = taught(stream.z[:-1], stream.d[:-1])
    before = learner.state()
    learner.learn(stream.z[-1:], stream.d[-1:], exact(1))
    u, d = stream.z[-1] * before["features"]["root"], stream.d[-1] / before["scalars"]["unit"]
    step = 2 * learner.stats().eta * (u @ before["a"] @ u - d) * np.outer(u, u)
    change = np.linalg.inv(learner.state()["a"]) - np.linalg.inv(before["a"])
    np.testing.assert_allclose(change, step, rtol=1e-7)


def test_drift_is_noticed_once_and_steady_streams_raise_no_alarm():
    drifting = streams.sudden_drift(np.random.default_rng(1))
    assert taught(drifting.z, drifting.d)[0].stats().drift_resets == 1
    steady = planted(count=300_000, noise=0.4)
    stats = taught(steady.z, steady.d)[0].stats()
    assert (stats.drift_resets, stats.repairs) == (0, 0)


def test_a_wide_model_follows_a_drift():
    first, second = (streams.planted(np.random.default_rng(s), 50, 25_000) for s in (1, 2))
    learner, _ = taught(first.z, first.d)
    predicted = learner.learn(second.z, second.d, exact(25_000))[0]
    assert learner.stats().drift_resets == 1
    assert excess(second, predicted, 20_000) < 1.3


@pytest.mark.parametrize(
    ("z_unit", "d_unit"), [(1, 1e-6), (1, 1e9), (1e5, 1), (1e-5, 1), (1, 20), ([1e3, *[1] * 5], 1)]
)
def test_recovers_from_a_change_of_units(z_unit, d_unit):
    stream = planted()
    learner, _ = taught(stream.z, stream.d)
    predicted = learner.learn(stream.z * z_unit, stream.d * d_unit, exact(20_000))[0]
    assert excess(stream, predicted / d_unit, 12_000) < 1.2


@pytest.mark.parametrize("zero", ["z", "d", "both"])
def test_a_long_empty_start_costs_nothing(zero):
    stream = planted()
    z, d = stream.z[:3000] * (zero == "d"), stream.d[:3000] * (zero == "z")
    learner, predicted = taught(z, d)
    assert not predicted.any()
    assert_positive_definite(matrix_of(learner))
    after = learner.learn(stream.z, stream.d, exact(20_000))[0]
    assert np.array_equal(after, taught(stream.z, stream.d)[1])


def test_recovers_from_a_long_run_of_zero_targets():
    stream = planted()
    learner, _ = taught(stream.z, stream.d)
    learner.learn(stream.z, 0 * stream.d, exact(20_000))
    assert_positive_definite(matrix_of(learner))
    assert excess(stream, learner.learn(stream.z, stream.d, exact(20_000))[0], 10_000) < 1.2


@pytest.mark.parametrize("factor", [30, 1e4, 1e12])
@pytest.mark.parametrize(("dim", "changed"), [(6, [2]), (10, [0, 7]), (50, [3])])
def test_recovers_when_a_few_features_change_their_unit(dim, changed, factor):
    stream = planted(dim, 30_000)
    steady = excess(stream, taught(stream.z, stream.d)[1], 26_000)
    z = stream.z.copy()
    z[20_000:, changed] *= factor
    predicted = taught(z, stream.d)[1]
    assert np.count_nonzero(predicted > 30 * stream.clean) < 80
    assert excess(stream, predicted, 26_000) < 1.25 * steady


@pytest.mark.parametrize("flipped", [0, 0.05])
@pytest.mark.parametrize(("every", "quantile"), [(2, 0.5), (10, 0.1), (10, 0.9)])
def test_flags_under_default_bounds_do_not_bend_what_the_targets_say(every, quantile, flipped):
    stream = planted(count=30_000)
    similar = stream.clean < np.quantile(stream.clean, quantile)
    similar ^= np.random.default_rng(0).random(30_000) < flipped
    kind = np.where(similar, SIMILAR, DISSIMILAR).astype(np.int8)
    kind[::every] = 0
    assert excess(stream, taught(stream.z, stream.d, kind)[1], 20_000) < 1.15


@pytest.mark.parametrize("fading", [False, True])
def test_a_feature_that_is_nearly_always_zero_does_not_explode(fading):
    stream = streams.nearly_zero(np.random.default_rng(3), fading)
    predicted = taught(stream.z, stream.d)[1]
    assert predicted[700:].max() < 2 * stream.d.max()
    assert excess(stream, predicted, 2000) < 1.3


@pytest.mark.parametrize("first", [0, 1000], ids=["from the start", "joining late"])
def test_a_feature_that_spreads_over_magnitudes_may_grow_beyond_all_that_was_seen(first):
    stream = planted(count=4000)
    tails = np.exp(-20 - np.random.default_rng(0).exponential(15, 4000)) * (
        np.arange(4000) >= first
    )
    learner, _ = taught(np.c_[stream.z, tails], stream.d)
    beyond = np.r_[np.zeros(6), 10 * tails.max()]
    assert learner.metric().squared_distance(beyond, 0 * beyond) < stream.d.max()


def test_spikes_in_a_useful_feature_are_dirt():
    stream = planted()
    z = stream.z.copy()
    z[3000::500, 0], stream.clean[3000::500] = 9999, np.nan
    assert excess(stream, taught(z, stream.d)[1], 3000) < 1.05
    dirty = streams.MISHAPS["one outlier in ten"](np.random.default_rng(0))
    assert excess(dirty, rivals.auto(dirty), 2000) < 1.3


def test_a_short_burst_of_garbage_is_ignored():
    stream = planted()
    learner, _ = taught(stream.z, stream.d)
    learner.learn(stream.z[:100], stream.d[:100] * 1e8, exact(100))
    assert excess(stream, learner.learn(stream.z, stream.d, exact(20_000))[0], 0) < 1.05


def test_a_feature_that_started_with_no_weight_is_revived():
    stream = planted()
    z = stream.z.copy()
    z[[3, 9], 2] = 1e5
    assert excess(stream, taught(z, stream.d)[1], 8000) < 1.1


@pytest.mark.parametrize("amount", [0.5, 1e6], ids=["with room", "past the ceiling"])
def test_b_follows_a_revival(amount):
    stream = planted(count=2000)
    learner, _ = taught(stream.z, stream.d)
    space, before = learner._space, matrix_of(learner)
    space.s["revive"] = 2
    space.features[[scalars.EVIDENCE, scalars.CURVATURE], 2] = amount, 1
    auto.do_chores(space, scalars.REVIVE)
    learner.learn(stream.z[:8], stream.d[:8], exact(8))
    assert matrix_of(learner)[2, 2] > 1.05 * before[2, 2]
    assert b_error(learner) < 1e-12


def test_a_feature_adds_nothing_until_it_has_differed():
    stream = planted(count=2000)
    stream.z[:, 1] = 0
    learner, _ = taught(stream.z, stream.d)
    assert learner.metric().squared_distance([0, 1e20, 0, 0, 0, 0], np.zeros(6)) == 0
    assert np.linalg.eigvalsh(matrix_of(learner))[0] > 0


def test_b_matches_its_definition_after_ten_million_events():
    stream = planted(4, 500_000)
    learner = LogDet(4)
    for _ in range(20):
        learner.learn(stream.z, stream.d, exact(500_000))
    assert (learner.stats().events, learner.stats().repairs) == (10_000_000, 0)
    assert b_error(learner) < 1e-10
    assert_positive_definite(matrix_of(learner))


@pytest.mark.parametrize("rule", ["auto", "paper"])
@pytest.mark.parametrize("damaged", ["a", "b"])
def test_damage_is_repaired_and_counted(rule, damaged):
    stream = planted(count=ceiling.check_period(6) + 8)
    z, d = stream.z / 6, stream.d / 100
    state = taught(z[:200], d[:200], rule=rule)[0].state()
    state[damaged][0, 1] += 1e-4
    learner = LogDet.from_state(state)
    learner.learn(z, d, exact(len(d)))
    assert learner.stats().repairs == 1
    assert b_error(learner) < 1e-10


def two_classes(count):
    """Pairs that only the first of five features tells apart."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(count, 5)) * [0.2, 30, 1, 1e-3, 5]
    same = rng.random(count) < 0.5
    z[~same, 0] += rng.choice([-2, 2], (~same).sum())
    return z, np.where(same, SIMILAR, DISSIMILAR).astype(np.int8)


@pytest.mark.parametrize("bounds", [None, (1e-4, 1e-2), (50.0, 400.0)])
def test_similar_events_alone_separate_the_pairs(bounds):
    z, kind = two_classes(6000)
    learner = LogDet(5, bounds=bounds)
    predicted, target, _ = learner.learn(z, np.full(6000, np.nan), kind)
    near, far = learner.stats().bounds
    assert bounds in (None, (near, far))
    assert np.array_equal(target[64:], np.where(kind == SIMILAR, near, far)[64:])
    assert np.mean((predicted < np.sqrt(near * far))[3000:] == (kind == SIMILAR)[3000:]) > 0.98
    assert learner.stats().drift_resets == 0


def test_default_bounds_are_low_and_high_percentiles_under_the_prior():
    z, kind = two_classes(64)
    z /= z.std(axis=0)
    near, far = taught(z, np.zeros(64), kind, prior="identity")[0].stats().bounds
    distances = np.square(z).sum(axis=1)
    assert np.mean(distances < near) == pytest.approx(0.05, abs=0.02)
    assert np.mean(distances < far) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("rule", ["auto", "paper"])
def test_a_satisfied_inequality_takes_no_step(rule):
    stream = planted(count=1000)
    learner, _ = taught(stream.z / 6, stream.d / 100, rule=rule, bounds=(1e-3, 2e-3))
    before = learner.state()["a"]
    z = stream.z[:2] * [[1e-4], [1.0]]
    learner.learn(z, np.zeros(2), np.array([SIMILAR, DISSIMILAR], np.int8))
    assert np.array_equal(learner.state()["a"], before)
    learner.learn(z[1:] / 6, np.zeros(1), np.array([SIMILAR], np.int8))
    assert learner.state()["a"].trace() < before.trace()


@pytest.mark.parametrize("unit", [1e-6, 1, 30, 1e6])
def test_default_bounds_follow_targets_that_come_after_similar_events(unit):
    stream = planted()
    low, high = np.quantile(stream.clean, [0.02, 0.98])
    kind = (1 * (stream.clean < low) - (stream.clean > high)).astype(np.int8)
    learner, _ = taught(stream.z[kind != 0], stream.d[kind != 0], kind[kind != 0])
    predicted = learner.learn(stream.z, stream.d * unit, kind)[0] / unit
    near, far = learner.stats().bounds
    assert near < stream.d.mean() * unit < far
    stream.clean[kind != 0] = np.nan
    assert excess(stream, predicted, 10_000) < 1.3


def test_the_baseline_is_least_squares_scaled_euclidean():
    stream = planted(count=3000)
    norms = np.square(stream.z).sum(axis=1)
    fitted = np.cumsum(norms * stream.d) / np.cumsum(norms**2)
    baseline = LogDet(6).learn(stream.z, stream.d, exact(3000))[2]
    np.testing.assert_allclose(baseline, norms * np.r_[0, fitted[:-1]])


@pytest.mark.parametrize("place", [0, 5, 1000])
@pytest.mark.parametrize(("z_factor", "d_factor"), [(1e9, 1), (1, 1e20), (1e-9, 1), (1e9, 1e18)])
def test_the_baseline_recovers_from_a_wild_event(place, z_factor, d_factor):
    stream = planted(count=4000)
    clean = LogDet(6).learn(stream.z, stream.d, exact(4000))[2]
    stream.z[place] *= z_factor
    stream.d[place] *= d_factor
    dirty = LogDet(6).learn(stream.z, stream.d, exact(4000))[2]
    assert dirty[-1] == pytest.approx(clean[-1], rel=0.3)
