"""Regret as a model reports it, against a convex solver."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.history import Scored
from oml.core.kinds import SIMILAR
from oml.core.online.logdet import LogDet
from oml.core.regret.comparator import congruence, gram_of, pack, solve_gram, squared
from oml.core.regret.hindsight import PrioritySample
from oml.model.model import Model
from oml.model.options import ModelOptions
from tests.model.streams import Stream, feed, learned, leaves, planted, solved, with_labels


def least_loss(z, d):
    """CVXPY's least Σ (zᵀAz − d)² over positive semidefinite A, for z of full rank."""
    w = np.linalg.qr(z)[0] * np.sqrt(len(z))
    dim, unit = w.shape[1], np.sqrt((d**2).mean())
    i, j = np.triu_indices(dim)
    root = np.linalg.qr(np.column_stack([w[:, i] * w[:, j] * (2 - (i == j)), d / unit]), "r")
    matrix = cp.Variable((dim, dim), PSD=True)
    residual = root[:, :-1] @ matrix[i, j] - root[:, -1]
    return (cp.Problem(cp.Minimize(cp.norm(residual))).solve(cp.CLARABEL) * unit) ** 2


def newton_loss(z, d):
    """The same by the exact solver, which the first tests check, where CVXPY would be slow."""
    w = np.linalg.qr(z)[0]
    return ((squared(w, solve_gram(gram_of(w, d), w.shape[1])) - d) ** 2).sum()


def predictions(stream):
    return LogDet(stream.z.shape[1]).learn(stream.z, stream.d, stream.kind)[0]


def awkward(name, dim=5, count=3000):
    """A stream, and differences of full rank that allow the same predictions."""
    _, z, d, kind = planted(dim, count, seed=3)
    rng = np.random.default_rng(4)
    plain = z
    if name == "units":
        z, d = z * np.geomspace(1e-15, 1e15, dim), d * 1e20
    elif name == "correlated":
        z = z[:, :1] + 1e-6 * z @ rng.normal(size=(dim, dim))
        plain = z
    elif name == "constant and duplicated":
        z = np.column_stack([np.zeros(count), z, 3 * z[:, 0], z[:, 1] - z[:, 2]])
    elif name == "late":
        z[:2100, 0] = 0
        z = z * np.append(1e-8, np.ones(dim - 1))
    elif name == "wild points":
        z[[3, 2500]] *= [[1e3], [1e2]]
    elif name == "wild targets":
        d[[3, 2500]] *= 1e6
    elif name == "singular":
        d = np.maximum(z[:, 0] ** 2 - z[:, 1] ** 2, 0)
    elif name == "classes":
        d = rng.choice([1.0, 10.0], count)
    elif name == "growing":
        z *= np.geomspace(1, 1e4, count)[:, None]
        d *= np.geomspace(1, 1e8, count)
    return Stream(np.zeros_like(z), z, d, kind), plain


AWKWARD = [
    *("plain", "units", "correlated", "constant and duplicated", "late"),
    *("wild points", "wild targets", "singular", "classes", "growing"),
]


@pytest.mark.parametrize("exact_dim", [16, 0], ids=["moments", "whole sample"])
@pytest.mark.parametrize("name", AWKWARD)
def test_exact_regret_agrees_with_a_convex_solver(name, exact_dim):
    stream, plain = awkward(name)
    view = solved(learned(stream, regret_exact_dim=exact_dim))
    least = least_loss(plain, stream.d)
    assert view.regret.exact
    assert view.regret.events == len(stream.d)
    assert view.regret.lower == view.regret.upper
    assert view.regret.upper == pytest.approx(
        view.loss - least, abs=1e-4 * least + 1e-12 * view.loss
    )
    assert view.regret.comparator_loss == pytest.approx(least, rel=1e-4)


@pytest.mark.parametrize("dim", [1, 2, 16])
def test_exact_regret_at_the_ends_of_its_range(dim):
    stream = planted(dim, 2500)
    found = solved(learned(stream)).regret.comparator_loss
    assert found == pytest.approx(least_loss(stream.z, stream.d), rel=1e-4)


@pytest.mark.parametrize("name", ["plain", "singular", "classes", "wild points", "correlated"])
def test_the_solver_for_wide_events_agrees_with_the_exact_one(name):
    stream, plain = awkward(name, dim=30)
    regret = solved(learned(stream, regret_window=0)).regret
    assert regret.comparator_loss == pytest.approx(newton_loss(plain, stream.d), rel=1e-3)


@pytest.mark.parametrize("dim", [3, 30])
def test_targets_without_noise_leave_the_comparator_no_loss(dim):
    stream = planted(dim, 2000, noise=0)
    assert solved(learned(stream)).regret.comparator_loss < 1e-8 * (stream.d**2).sum()


@pytest.mark.parametrize("dim", [2, 30])
@pytest.mark.parametrize(("z", "d"), [(0, 0), (0, 2), (1, 0), (1, 2)])
def test_identical_events(dim, z, d):
    rows = np.full((1100, dim), float(z))
    view = solved(learned(Stream(rows, rows, np.full(1100, float(d)), np.zeros(1100, np.int8))))
    assert view.regret.comparator_loss == pytest.approx(0 if z else 1100 * d * d, abs=1e-4)


def test_only_events_with_a_d_count():
    stream = with_labels(planted(4, 3000), 0.5)
    rows = stream.kind == 0
    view = solved(learned(stream))
    least = least_loss(stream.z[rows], stream.d[rows])
    loss = ((predictions(stream) - stream.d)[rows] ** 2).sum()
    assert view.regret.events == rows.sum()
    assert view.regret.upper == pytest.approx(loss - least, rel=1e-3)


def test_it_is_unavailable_without_any_memory():
    model = learned(planted(40, 1500), regret_sample_bytes=0)
    assert model.regret_job() is None
    assert model.view().regret is None


@pytest.mark.parametrize("dim", [4, 128])
def test_flags_with_bounds_are_set_against_the_latest_matrix(dim):
    stream = with_labels(planted(dim, 3000), 1.0)
    near, far = bounds = (0.5 * dim, 0.6 * dim)
    view = solved(learned(stream, bounds=bounds, regret_window=2000))
    served = LogDet(dim, bounds=bounds).learn(stream.z, stream.d, stream.kind)[0]
    latest = squared(stream.z, view.metric.get_mahalanobis_matrix())
    loss, its_loss = (
        (np.maximum(np.where(stream.kind == SIMILAR, p - near, far - p), 0)[-2000:] ** 2).sum()
        for p in (served, latest)
    )
    assert (view.regret.one_matrix, view.regret.events) == (True, 2000)
    assert view.regret.upper == pytest.approx(loss)
    assert view.regret.lower == pytest.approx(loss - its_loss) == 2000 * view.recent_regret
    assert view.regret.lower > 0


def test_a_window_too_short_for_the_best_matrix_is_set_against_the_latest():
    stream = planted(30, 4000)
    window, view = stream.cut(-900), solved(learned(stream, regret_window=900))
    loss = ((predictions(stream)[-900:] - window.d) ** 2).sum()
    its_loss = ((squared(window.z, view.metric.get_mahalanobis_matrix()) - window.d) ** 2).sum()
    assert 0 < view.recent_regret == pytest.approx((loss - its_loss) / 900)


def test_a_young_models_figure_goes_when_regret_is_switched_off():
    model = learned(planted(20, 300))
    assert solved(model).regret
    assert Model.from_state(model.state()).view().regret
    assert not Model.from_state(model.state(), ModelOptions(regret_sample_bytes=0)).view().regret


def test_it_is_negative_after_a_drift():
    model = learned(planted(4, 8000, seed=1))
    feed(model, planted(4, 8000, seed=2))
    assert solved(model).regret.upper < 0


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_brackets_the_true_regret(seed):
    stream = planted(20, 30_000, seed=seed)
    view = solved(learned(stream, regret_sample_bytes=2 * 2**20, regret_window=0))
    true = view.loss - newton_loss(stream.z, stream.d)
    assert not view.regret.exact
    assert view.regret.events == 30_000
    assert view.regret.lower < true < view.regret.upper
    assert view.regret.upper - view.regret.lower < true


def test_a_small_sample_does_not_miss_wild_events():
    stream = planted(6, 40_000)
    stream.z[[7, 20_000]] *= 1e3
    view = solved(learned(stream, regret_exact_dim=0, regret_sample_bytes=80_000))
    true = view.loss - newton_loss(stream.z, stream.d)
    assert view.regret.lower == pytest.approx(true, rel=0.01)
    assert view.regret.upper == pytest.approx(true, rel=0.01)


def test_a_wild_event_does_not_cancel_the_comparators_loss():
    stream = planted(6, 3000)
    clean = solved(learned(stream, regret_exact_dim=0)).regret.comparator_loss
    stream.z[2000] *= 1e6
    assert solved(learned(stream, regret_exact_dim=0)).regret.comparator_loss > clean


def test_the_weights_of_a_sample_add_up_to_the_stream():
    rng = np.random.default_rng(0)
    sample, total = PrioritySample(1, 2000), 0.0
    for _ in range(50):
        d = rng.lognormal(0, 1, 1000)
        sample.add(Scored(np.ones((1000, 1)), d, np.zeros(1000), np.zeros(1000, np.int8)))
        total += d @ d
    _, _, loss, chance = sample.drawn()
    assert 1800 <= len(loss) <= 2000
    assert (1 / chance).sum() == pytest.approx(50_000, rel=0.07)
    assert loss @ (1 / chance) == pytest.approx(total, rel=0.07)


def test_recent_regret_is_the_regret_of_the_window():
    stream = planted(4, 5000)
    window = stream.cut(-700)
    loss = ((predictions(stream)[-700:] - window.d) ** 2).sum()
    found = solved(learned(stream, regret_window=700)).recent_regret
    assert found == pytest.approx((loss - least_loss(window.z, window.d)) / 700, rel=1e-2)


def test_recent_regret_recovers_from_a_wild_event():
    stream = planted(4, 8000)
    stream.d[3000] *= 1e12
    model = learned(stream.cut(0, 3500), regret_window=2000)
    assert solved(model).recent_regret > 1e12
    feed(model, stream.cut(3500))
    view = solved(model)
    assert abs(view.recent_regret) < view.recent_loss


def test_a_job_survives_pickling_and_later_learning():
    for exact_dim in (16, 0):
        model = learned(planted(3, 1500), regret_exact_dim=exact_dim)
        job = model.regret_job()
        first = job.run()
        feed(model, planted(3, 3000, seed=1))
        assert job.run() == first == pickle.loads(pickle.dumps(job)).run()
        latest = solved(model).regret
        model.finish_regret(first)
        assert model.view().regret == latest
        assert not model.regret_stale


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 1000))
def test_congruence_changes_coordinates(rows, columns, seed):
    rng = np.random.default_rng(seed)
    change, matrix = rng.normal(size=(rows, columns)), rng.normal(size=(columns, columns))
    matrix += matrix.T
    assert congruence(change) @ pack(matrix) == pytest.approx(pack(change @ matrix @ change.T))


@pytest.mark.parametrize(("dim", "count"), [(0, 5), (1, 1), (3, 0), (5, 300), (16, 129)])
def test_the_gram_matrix_is_that_of_the_packed_squares(dim, count):
    rows = np.random.default_rng(0).normal(size=(count, dim + 1))
    w, d = rows[:, :-1], rows[:, -1]
    i, j = np.triu_indices(dim)
    f = np.column_stack([w[:, i] * w[:, j] * np.where(i == j, 1, np.sqrt(2)), d])
    np.testing.assert_allclose(gram_of(w, d), f.T @ f, atol=1e-10)


def in_the_unit_ball(eigenvalues, count=3000, noise=0.0):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(count, len(eigenvalues)))
    z *= 0.999 / np.linalg.norm(z, axis=1, keepdims=True)
    d = z**2 @ eigenvalues * rng.lognormal(0, noise, count)
    return Stream(z, z, d, np.zeros(count, np.int8))


@pytest.mark.parametrize("noise", [0, 0.2])
@pytest.mark.parametrize("eigenvalues", [(0.6, 0.6), (0.5, 0.1, 0.0), (0.3, 0.2, 0.1, 0.05)])
def test_theorem_2_bounds_the_loss(eigenvalues, noise):
    view = solved(learned(in_the_unit_ball(eigenvalues, noise=noise), rule="paper"))
    assert view.loss <= view.loss_bound < 20 * view.loss


def test_theorem_2_measures_the_divergence_from_the_starting_matrix():
    view = solved(learned(in_the_unit_ball((0.8, 0.8)), rule="paper"))
    corrected, printed = (2 * (r - np.log(r) - 1) / view.stats.eta_min for r in (1.6, 0.8))
    assert view.loss_bound == pytest.approx(corrected, rel=1e-3)
    assert printed < view.loss < corrected


@pytest.mark.parametrize("premise", ["long z", "similar", "rule"])
def test_theorem_2_ends_with_its_premises(premise):
    stream = in_the_unit_ball((0.3, 0.2))
    model = Model(2, ModelOptions(rule="auto" if premise == "rule" else "paper", refit=False))
    feed(model, stream)
    assert (solved(model).loss_bound is None) == (premise == "rule")
    last = stream.cut(0, 1)
    feed(model, last._replace(z=last.z * 2) if premise == "long z" else with_labels(last, 1.0))
    assert model.view().loss_bound is None
    assert solved(model).loss_bound is None


def wide_regret(stream, options):
    model = Model(stream.z.shape[1], options)
    feed(model, stream)
    return model, solved(model).regret


@pytest.mark.parametrize("options", [ModelOptions(refit=False), ModelOptions.for_many(refit=False)])
@pytest.mark.parametrize(("dim", "count"), [(128, 3000), (128, 30_000), (384, 8000)])
def test_a_wide_model_shows_most_of_its_regret_against_the_hidden_matrix(dim, count, options):
    stream, hidden = planted(dim, count, seed=5), planted(dim, count, seed=5, noise=0).d
    model, regret = wide_regret(stream, options)
    loss = model.view().loss
    assert (regret.exact, regret.one_matrix, regret.events) == (False, True, count)
    assert 0.5 < regret.lower / (loss - ((hidden - stream.d) ** 2).sum()) < 1.3
    assert regret.upper == pytest.approx(loss) == regret.lower + regret.comparator_loss


@pytest.mark.parametrize("name", ["plain", "units", "late", "wild points", "wild targets"])
def test_the_lower_figure_is_regret_against_the_mean_matrix(name):
    stream = awkward(name, dim=24, count=100_000)[0]
    learner = LogDet(24)
    predicted = learner.learn(stream.z, stream.d, stream.kind)[0]
    ours, its = (
        ((p - stream.d) ** 2) for p in (predicted, squared(stream.z, learner.mean_matrix()))
    )
    regret = wide_regret(stream, ModelOptions.for_many(refit=False))[1]
    assert regret.one_matrix
    assert regret.lower == pytest.approx((ours - its).sum(), rel=0.2, abs=1e-6 * ours.sum())


def test_a_wide_models_state_is_bounded_and_does_not_depend_on_batches_or_restarts():
    stream, options = planted(60, 9000), ModelOptions.for_many(refit=False)
    whole, pieces = wide_regret(stream, options)[0], Model(60, options)
    for start in range(0, 9000, 777):
        feed(pieces, stream.cut(start, start + 777), batch=100)
        pieces = Model.from_state(pieces.state())
    assert solved(pieces).regret == whole.view().regret
    held = sum(np.asarray(value).nbytes for _, value in leaves(whole.state()["learner"]["past"]))
    assert held <= 8 * (60 * 60 + (256 + 240) * 64)  # a matrix, the buffer and the sample


@pytest.mark.parametrize(
    "sizes", [{}, {"regret_exact_dim": 0}, {"regret_exact_dim": 0, "regret_sample_bytes": 1}]
)
def test_regret_goes_on_when_features_are_added(sizes):
    stream = planted(6, 5000)
    stream.x[:2500, 4:] = stream.z[:2500, 4:] = 0
    model = learned(
        Stream(stream.x[:2500, :4], stream.z[:2500, :4], *stream.cut(0, 2500)[2:]), **sizes
    )
    feed(model, stream.cut(2500))
    view = solved(model)
    true = view.loss - least_loss(stream.z, stream.d)
    assert view.regret.events == 5000
    if view.regret.exact:
        assert view.regret.lower == pytest.approx(true, rel=1e-3)
    else:
        assert view.regret.lower < true < view.regret.upper


def test_regret_begins_with_the_buffer_when_growth_changes_its_method():
    model = learned(planted(16, 6000))
    feed(model, planted(17, 100))
    assert solved(model).regret.events == ModelOptions().regret_window + 100
