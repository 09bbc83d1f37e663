"""A frozen metric: cosine's normalising, scores, and its state."""

import numpy as np
import pytest

from oml.core.ids import id_codes
from oml.core.metric import Metric
from oml.core.prints import paired, vector_prints
from oml.core.terms import Terms


@pytest.fixture
def metric():
    factor = np.eye(16) + 0.3 * np.random.default_rng(0).normal(size=(16, 16))
    return Metric(factor @ factor.T, normalises=True)


def test_a_metric_that_normalises_ignores_lengths(metric):
    rng = np.random.default_rng(1)
    points = rng.normal(size=(50, 16))
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    z = unit - unit[0]
    expected = np.einsum("ij,jk,ik->i", z, metric.get_mahalanobis_matrix(), z)
    points *= rng.uniform(0.1, 100, (50, 1))
    mapped = metric.transform(points)
    np.testing.assert_allclose(metric.squared_distance(points[0], points), expected, atol=1e-12)
    np.testing.assert_allclose(((mapped - mapped[0]) ** 2).sum(axis=1), expected, atol=1e-12)
    np.testing.assert_allclose(metric.scores(points[0], points), expected, atol=1e-5)


def test_a_zero_vector_is_furthest_from_every_point(metric):
    points = np.r_[np.zeros((1, 16)), np.random.default_rng(1).normal(size=(200, 16))]
    mapped = metric.transform(points)
    for query, there in zip(points[1:], mapped[1:], strict=True):
        assert metric.scores(query, points).argmax() == 0
        assert metric.squared_distance(query, points).argmax() == 0
        assert ((mapped - there) ** 2).sum(axis=1).argmax() == 0


def test_a_state_holds_everything(metric):
    points = np.random.default_rng(1).normal(size=(5, 16))
    again = Metric.from_state(metric.state())
    np.testing.assert_array_equal(again.transform(points), metric.transform(points))
    assert Metric(np.eye(2)).state().keys() == {"matrix", "root"}


def with_terms(metric, query, items, ids):
    """Made-up terms, and the exponent that they give each item for this query."""
    rng, count = np.random.default_rng(2), len(items)
    keys, asked = paired(ids, vector_prints(items)), vector_prints(query[None])
    bias, memory, scale = rng.normal(0, 0.2, (3, count)).astype("f4")
    offsets, scale = rng.integers(-127, 128, items.shape).astype("i1"), np.abs(scale) / 100
    by_item, by_pair = keys.argsort(), (pairs := paired(np.array([7], "u8"), keys)).argsort()
    terms = Terms(
        *(np.zeros(16), np.array([0.1]), np.array([[0, 0], [0.5, 2.0]])),
        *(column[by_item] for column in (keys, bias, scale, offsets)),
        *(pairs[by_pair], memory[by_pair], asked, np.array([7], "u8"), np.ones(1, "f4")),
    )
    direction = query / np.linalg.norm(query)
    return metric.with_terms(terms), 0.5 * bias + 2 * scale * (offsets @ direction) + memory


def test_terms_move_the_items_that_they_were_learned_for_and_no_others(metric):
    points, ids = np.random.default_rng(1).normal(size=(41, 16)), id_codes(range(40))
    query, items = points[0], points[1:]
    moved, exponent = with_terms(metric, query, items, ids)
    plain = metric.squared_distance(query, items)
    expected = (plain + 0.1) * np.exp(-exponent) - 0.1
    for each in (moved, Metric.from_state(moved.state())):
        for query_id in (7, 0):
            np.testing.assert_allclose(each.scores(query, items, ids, query_id), expected, 1e-5)
    short = items.astype("f4")
    quick = moved.scores(query, short, ids, 7, moved.prepare(short))
    np.testing.assert_allclose(quick, expected, 1e-5)
    np.testing.assert_allclose(moved.scores(query, items), plain)
    np.testing.assert_allclose(moved.scores(query, 2 * items, ids, 7), plain)  # other vectors
    np.testing.assert_allclose(moved.scores(2 * query, items, ids, 9), plain)  # a new query


def test_a_state_within_a_limit_keeps_the_largest_terms(metric):
    points, ids = np.random.default_rng(1).normal(size=(501, 16)), id_codes(range(500))
    moved, _ = with_terms(metric, points[0], points[1:], ids)
    for limit in (0, 6000, 15_000):
        state = moved.state(limit)
        assert 0.9 * limit < sum(np.asarray(v).nbytes for v in state.values()) <= max(limit, 2400)
        kept, values = np.abs(state["terms_pair_values"]), np.abs(moved.terms.pair_values)
        np.testing.assert_array_equal(np.sort(kept), np.sort(values)[500 - len(kept) :])
        assert np.isfinite(Metric.from_state(state).scores(points[0], points[1:], ids, 7)).all()


@pytest.mark.parametrize("offset", [0, 30, 1e9])
@pytest.mark.parametrize("normalises", [False, True])
def test_prepared_candidates_give_the_same_scores(metric, normalises, offset):
    rng = np.random.default_rng(1)
    metric = Metric(metric.state()["matrix"], rng.normal(size=(16, 16)), normalises=normalises)
    points = rng.normal(size=(30, 16)) + offset
    points[5] *= not normalises
    quick = metric.scores(points[0], points[1:], prepared=metric.prepare(points[1:]))
    np.testing.assert_allclose(quick, metric.scores(points[0], points[1:]), 1e-8, 1e-10)
