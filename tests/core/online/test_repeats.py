"""Events that are sent again do no harm and are no evidence; those that recur by chance are."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.core.online.logdet import LogDet
from oml.core.online.repeats import OPENING
from oml.core.online.scores import FRESH, LAPPED, REPEAT, SKIPPED
from tests.online_oracle import assert_same_state, exact, matrix_of, taught
from tools.bench import repeats as bench
from tools.bench.quality_streams import planted


def stream_of(dim=5, count=1000):
    return planted(np.random.default_rng(7), dim, count)


def marks(stream, sent, learner=None):
    learner = learner or LogDet(stream.z.shape[1])
    return learner.learn_scored(stream.z[sent], stream.d[sent], exact(len(sent)))[REPEAT]


@pytest.mark.parametrize("dim", [8, 16])
@pytest.mark.parametrize("name", bench.PATTERNS)
def test_repeats_cost_less_than_twice_the_error(name, dim):
    once, repeated = (
        sum(bench.error_after(bench.PATTERNS[each], dim, seed, 3000) for seed in (10, 11, 12))
        for each in ("once each", name)
    )
    assert repeated < 2 * once


@pytest.mark.parametrize("dim", [5, 50])
def test_events_in_a_row_are_scored_and_counted_but_learned_once(dim):
    stream, learner = stream_of(dim, 2000), LogDet(dim)
    sent = np.arange(2000).repeat(10)
    assert np.array_equal(marks(stream, sent, learner), np.tile([FRESH] + [SKIPPED] * 9, 2000))
    assert (learner.stats().events, learner.stats().drift_resets) == (20_000, 0)
    once = matrix_of(taught(stream.z, stream.d)[0])
    assert np.linalg.norm(matrix_of(learner) - once) < 0.05 * np.linalg.norm(once)
    promised = learner.metric().squared_distance(stream.z[-1], np.zeros(dim))
    assert learner.learn(stream.z[-1:], stream.d[-1:], exact(1))[0] == pytest.approx(promised)


def test_repeats_do_not_end_the_warm_up():
    learner = LogDet(5)
    marks(stream_of(), np.arange(63).repeat(50), learner)
    assert not learner.stats().ready


def test_one_bad_event_that_is_sent_many_times_is_no_drift():
    stream = stream_of()
    learner, _ = taught(stream.z, stream.d)
    for factor in (5, 1e6):
        learner.learn(stream.z[[0] * 500], stream.d[[0] * 500] * factor, exact(500))
    assert learner.stats().drift_resets == 0


def test_a_retried_batch_is_known_from_its_second_event():
    found = marks(stream_of(), np.r_[0:600, 300:600])
    assert not found[:601].any()
    assert (found[601:] == SKIPPED).all()


def test_flags_are_known_by_their_kind_whatever_their_d():
    kind = np.array([SIMILAR, SIMILAR, DISSIMILAR, DISSIMILAR], np.int8)
    found = LogDet(2).learn_scored(np.ones((4, 2)), np.array([np.nan, 0, 0, 1]), kind)[REPEAT]
    assert found.tolist() == [FRESH, SKIPPED, FRESH, SKIPPED]


@pytest.mark.parametrize("count", [30, 300, 7000])
def test_passes_over_all_the_data_are_learned_but_are_no_evidence(count):
    found = marks(stream_of(count=count), np.tile(np.arange(count), 4))
    assert (found[count + OPENING :] == LAPPED).all()


def test_nothing_is_a_repeat_in_a_stream_without_any_or_under_the_papers_rule():
    assert not marks(stream_of(count=200_000), np.arange(200_000)).any()
    assert not marks(stream_of(), np.zeros(50, int), LogDet(5, "paper")).any()


@pytest.mark.parametrize("answers", ["fixed", "noisy", "two"])
@pytest.mark.parametrize(("points", "skew"), [(2, 0), (3, 1), (8, 0), (30, 0), (30, 1)])
def test_a_small_set_of_points_is_learned_as_well_as_ever(points, skew, answers):
    stream = bench.small_set(np.random.default_rng(5), points, skew, answers)
    ours, blind = bench.both_ways(bench.loss_on, stream)
    assert ours < (1.1 if skew and answers == "fixed" else 1.01) * blind


@settings(max_examples=25)
@given(st.sampled_from([3, 50]), st.lists(st.integers(0, 3000), max_size=6), st.booleans())
def test_batches_and_restarts_leave_no_trace(dim, cuts, hot):
    stream = stream_of(dim, 300)
    sent = (bench.hot(5, 10) if hot else bench.retried(20, 10))(np.random.default_rng(0), 300)
    whole, learner, parts = LogDet(dim), LogDet(dim), []
    for start, end in itertools.pairwise([0, *sorted(cuts), len(sent)]):
        parts.append(marks(stream, sent[start:end], learner))
        learner = LogDet.from_state(learner.state())
    assert np.array_equal(np.concatenate(parts), marks(stream, sent, whole))
    assert_same_state(learner, whole)


def test_new_features_do_not_hide_a_repeat():
    stream, learner = stream_of(), LogDet(5)
    marks(stream, np.arange(100), learner)
    learner.grow(2)
    wider = np.pad(stream.z[99:100], ((0, 0), (0, 2)))
    assert learner.learn_scored(wider, stream.d[99:100], exact(1))[REPEAT] == SKIPPED


@pytest.mark.parametrize(("budget", "size"), [(0, 2**13), (2**17, 2**14), (2**30, 2**16)])
def test_the_table_keeps_to_its_budget(budget, size):
    learner = LogDet(5)
    learner.repeats.limit(budget)
    marks(stream_of(count=50_000), np.arange(50_000), learner)
    assert learner.state()["repeats"]["table"].nbytes == size


def test_it_can_be_switched_off_for_good():
    learner = LogDet(5)
    learner.repeats = None
    assert not marks(stream_of(), np.zeros(100, int), LogDet.from_state(learner.state())).any()
