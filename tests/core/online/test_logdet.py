"""What holds for every stream: invariances, soundness, and a state that resumes exactly."""

import copy
import itertools
import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.limits import MAX_DIM, MAX_TARGET, MAX_VALUE
from oml.core.online import workspace
from oml.core.online.logdet import LogDet
from tests.online_oracle import (
    assert_positive_definite,
    assert_same_state,
    b_error,
    exact,
    excess,
    leaves,
    matrix_of,
    taught,
)
from tools.bench.quality_streams import planted

seeds = st.integers(0, 2**32 - 1)
dims = st.sampled_from([1, 2, 5, 8, 13, 50])
SETTINGS = [
    {},
    {"prior": "identity"},
    {"prior": "covariance"},
    {"bounds": (0.5, 4.0)},
    {"rule": "paper"},
]


def eventful(seed, dim, count=1500):
    """A stream with zeros, wild events, a late feature, inequalities and a change of units."""
    rng = np.random.default_rng(seed)
    stream = planted(rng, dim, count)
    z, d = stream.z, stream.d
    kind = rng.choice(np.array([0, 0, 0, 0, 1, -1], np.int8), count) * np.int8(seed % 2)
    kind[0] = 0
    z[1 : rng.integers(1, 300), 1:2] = 0
    z[rng.integers(1, count, size=20)] = 0
    d[rng.integers(1, count, size=20)] = 0
    z[rng.integers(count, size=4)] *= 1e4
    d[rng.integers(count, size=4)] *= 1e6
    d[count * 2 // 3 :] *= rng.choice([1, 5, 1e5])
    return z, d, kind


@given(seeds, dims, st.sampled_from(SETTINGS), st.lists(st.integers(0, 1500), max_size=12))
def test_batches_and_restarts_leave_no_trace(seed, dim, options, cuts):
    z, d, kind = eventful(seed, dim)
    whole = LogDet(dim, **options)
    expected = whole.learn(z, d, kind)
    learner, parts = LogDet(dim, **options), []
    for start, end in itertools.pairwise([0, *sorted(cuts), len(d)]):
        parts.append(learner.learn(z[start:end], d[start:end], kind[start:end]))
        learner = LogDet.from_state(learner.state()) if end % 2 else learner
    assert np.array_equal(np.concatenate(parts, axis=1), expected)
    assert_same_state(learner, whole)


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("dim", [3, 50])
def test_each_prediction_comes_from_the_published_metric(dim, options):
    z, d, kind = eventful(1, dim, 700)
    learner, origin = LogDet(dim, **options), np.zeros(dim)
    for t in range(len(d)):
        promised = learner.metric().squared_distance(z[t], origin)
        predicted = learner.learn(z[t : t + 1], d[t : t + 1], kind[t : t + 1])[0][0]
        assert predicted == pytest.approx(promised, rel=1e-7, abs=0)
    assert_same_state(learner, taught(z, d, kind, **options)[0])


@given(seeds, dims, st.sampled_from(["diagonal", "covariance"]), st.floats(-12, 12))
def test_predictions_do_not_depend_on_units(seed, dim, prior, exponent):
    z, d, kind = eventful(seed, dim)
    rng = np.random.default_rng(seed)
    units = rng.choice([-1, 1], dim) * 10 ** rng.uniform(-10, 10, dim)
    scaled = taught(z * units, d * 10**exponent, kind, prior=prior)[1] / 10**exponent
    np.testing.assert_allclose(scaled, taught(z, d, kind, prior=prior)[1], rtol=1e-6)


@given(seeds, dims, st.sampled_from(SETTINGS), st.integers(0, 1499))
def test_no_prediction_depends_on_its_own_target_or_a_later_event(seed, dim, options, t):
    (z, d, kind), other = eventful(seed, dim), eventful(seed + 1, dim)
    expected = LogDet(dim, **options).learn(z, d, kind)
    z[t + 1 :], d[t:], kind[t:] = other[0][t + 1 :], other[1][t:], other[2][t:]
    changed = LogDet(dim, **options).learn(z, d, kind)
    for column in (0, 2):
        assert np.array_equal(changed[column][: t + 1], expected[column][: t + 1])


phases = st.tuples(
    st.sampled_from([1, 5, 70, 600]),
    st.sampled_from([-320, -160, -30, -24, -6, 0, 7, 20]),
    st.sampled_from([-320, -60, -49, -8, 0, 9, 40]),
    st.sampled_from(["plain", "spread", "constant", "copied", "repeated", "zero d", "similar"]),
)


@settings(max_examples=300)
@given(seeds, dims, st.sampled_from(SETTINGS), st.lists(phases, min_size=1, max_size=5))
def test_everything_stays_finite_and_positive_definite(seed, dim, options, phases):
    rng, learner = np.random.default_rng(seed), LogDet(dim, **options)
    for count, z_exponent, d_exponent, shape in phases:
        z = rng.uniform(-2, 2, (count, dim)) * min(10.0**z_exponent, MAX_VALUE)
        d = rng.random(count) * min(10.0**d_exponent, MAX_TARGET) * (shape != "zero d")
        kind = rng.choice(np.array([1, -1], np.int8), count) * np.int8(shape == "similar")
        if shape == "spread":
            z *= 10 ** rng.uniform(-30, 0, z.shape)
        elif shape == "repeated":
            z[:] = z[0]
        elif shape in ("constant", "copied"):
            z[:, -1] = z[:, 0] * (shape == "copied")
        predicted, target, baseline = learner.learn(z, d, kind)
        assert np.isfinite(np.square([predicted - target, baseline - target]).sum())
        assert predicted.min() >= 0
        assert_positive_definite(matrix_of(learner))
        assert np.isfinite(learner.metric().components_).all()
        for name, value in leaves(learner.state()):
            assert not isinstance(value, float | np.ndarray) or np.isfinite(value).all(), name


@given(seeds, dims, st.floats(-15, 15), st.floats(-30, 30))
def test_b_matches_its_definition_at_any_scale(seed, dim, z_exponent, d_exponent):
    z, d, kind = eventful(seed, dim)
    assert b_error(taught(z * 10**z_exponent, d * 10 ** min(d_exponent, 25), kind)[0]) < 1e-8


@pytest.mark.parametrize("rule", ["auto", "paper"])
@pytest.mark.parametrize("dim", [49, 64, 100])
def test_blocked_steps_equal_rank_one_steps(dim, rule, monkeypatch):
    stream = planted(np.random.default_rng(0), dim, 1003)
    z, d = stream.z / dim**0.5, stream.d / dim
    blocked, predicted = taught(z, d, rule=rule)
    monkeypatch.setattr(workspace, "WIDE", dim)
    monkeypatch.setattr(workspace, "NARROW_BLOCK", 32)
    plain, expected = taught(z, d, rule=rule)
    assert blocked.state()["wide"]
    assert not plain.state()["wide"]
    np.testing.assert_allclose(predicted, expected, rtol=1e-10)
    np.testing.assert_allclose(matrix_of(blocked), matrix_of(plain), atol=1e-11)


@pytest.mark.parametrize("count", [0, 10, 203])
@pytest.mark.parametrize("dim", [3, 50])
def test_copies_are_independent_and_the_state_is_plain_data(dim, count):
    z, d, kind = eventful(3, dim)
    learner, _ = taught(z[:count], d[:count], kind[:count])
    state = learner.state()
    plain = [value for _, value in leaves(state) if not isinstance(value, np.ndarray)]
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    copies = [copy.deepcopy(learner), pickle.loads(pickle.dumps(learner))]
    served, before = learner.metric(), matrix_of(learner)
    expected = learner.learn(z, d, kind)
    assert np.array_equal(served.get_mahalanobis_matrix(), before)
    for other in (*copies, LogDet.from_state(state)):
        assert np.array_equal(other.learn(z, d, kind), expected)


def test_a_state_that_does_not_fit_is_refused():
    state = LogDet(3).state()
    with pytest.raises(ValueError, match="version"):
        LogDet.from_state(state | {"version": state["version"] + 1})
    with pytest.raises(ValueError, match="shape"):
        LogDet.from_state(state | {"b": np.eye(1)})
    with pytest.raises(ValueError, match="does not fit"):
        LogDet(3).learn(np.ones((2, 2)), np.ones(2), exact(2))


@pytest.mark.parametrize("count", [10, 1003])
@pytest.mark.parametrize("prior", ["diagonal", "identity", "covariance"])
@pytest.mark.parametrize("dim", [4, 50])
def test_an_adopted_matrix_is_served_and_learning_goes_on(dim, prior, count):
    rng = np.random.default_rng(0)
    stream = planted(rng, dim, count)
    units = 10 ** rng.uniform(-7, 7, dim) if prior != "identity" else np.ones(dim)
    z, mapping = stream.z * units, rng.normal(size=(2 * dim, dim)) / dim / units
    learner, _ = taught(z, stream.d, prior=prior)
    learner.adopt(mapping.T @ mapping)
    np.testing.assert_allclose(matrix_of(learner), mapping.T @ mapping, rtol=1e-8)
    assert b_error(learner) < 1e-12

    def loss():
        return np.square(learner.metric().squared_distance(z, 0 * z) - stream.d).sum()

    before = loss()
    learner.relearn(z, stream.d, exact(count))
    assert loss() < before or not learner.stats().ready
    assert (learner.stats().events, learner.stats().adoptions) == (count, 1)


def test_the_paper_rule_adopts_under_its_ceiling():
    learner = LogDet(2, "paper")
    learner.adopt(np.diag([0.3, 7.0]))
    np.testing.assert_allclose(matrix_of(learner), np.diag([0.3, 1.0]), atol=1e-4)
    assert b_error(learner) < 1e-9
    assert not learner.stats().as_printed


@pytest.mark.parametrize("count", [0, 20, 1003])
@pytest.mark.parametrize("prior", ["diagonal", "identity", "covariance", np.eye(3)])
def test_new_features_are_learned(prior, count):
    stream = planted(np.random.default_rng(0), 5, 20_000)
    learner, _ = taught(stream.z[:count, :3].copy(), stream.d[:count], prior=prior)
    before = matrix_of(learner)
    learner.grow(2)
    np.testing.assert_allclose(matrix_of(learner)[:3, :3], before)
    assert excess(stream, learner.learn(stream.z, stream.d, exact(20_000))[0], 10_000) < 1.1
    assert b_error(learner) < 1e-10


@pytest.mark.parametrize("rule", ["auto", "paper"])
@pytest.mark.parametrize("dim", [40, 60])
def test_growing_in_the_middle_of_a_block_keeps_every_step(dim, rule):
    stream = planted(np.random.default_rng(0), dim + 30, 203)
    z, d = stream.z / 10, stream.d / 100
    learner, _ = taught(z[:, :dim].copy(), d, rule=rule)
    before = matrix_of(learner)
    learner.grow(30)
    np.testing.assert_allclose(matrix_of(learner)[:dim, :dim], before)
    learner.learn(z, d, exact(203))
    assert b_error(learner) < 1e-10
    with pytest.raises(ValueError, match=str(MAX_DIM)):
        learner.grow(MAX_DIM)


def test_a_plain_processor_with_nowhere_to_cache_gives_the_same_results(tmp_path):
    script = """
import sys, numba, numpy as np
from numba.core.caching import CacheImpl
CacheImpl._locator_classes = []
import oml.core.itml.sweeps, oml.model.totals
from tests.online_oracle import taught
z = np.random.default_rng(0).normal(size=(500, 50))
np.save(sys.argv[1], taught(z, z[:, 0] ** 2)[1])
"""
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, "-c", script, tmp_path / "out.npy"], env=plain, check=True)
    z = np.random.default_rng(0).normal(size=(500, 50))
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), taught(z, z[:, 0] ** 2)[1], rtol=1e-9)


def test_the_mean_matrix_weighs_each_stretch_of_the_stream_by_its_length():
    z = np.random.default_rng(0).normal(size=(40_000, 2))
    weights = np.where(np.arange(40_000)[:, None] < 10_000, [1.0, 5.0], [5.0, 1.0])
    learner, _ = taught(z, (z**2 * weights).sum(axis=1))
    np.testing.assert_allclose(learner.mean_matrix(), np.diag([4.0, 2.0]), atol=0.3)
