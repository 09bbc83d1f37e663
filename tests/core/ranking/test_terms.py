"""Item terms and pair memory: each is served where it helps, and stays fresh and bounded."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.kinds import TRIPLET
from oml.core.prints import vector_prints
from oml.core.ranking import Ranker, evaluate
from oml.core.ranking.clicks import table
from oml.core.ranking.clicks.pages import Pages
from oml.core.ranking.clicks.table import FadingTable
from tests.core.ranking.store import DIM, Store, taught
from tests.core.ranking.test_ranker import HOSTILE


@pytest.fixture(scope="module")
def quirky():
    store = Store(queries=80).with_quirks()
    return store, taught(store.pages(2500))


@pytest.fixture(scope="module")
def favoured():
    store = Store().with_favourites()
    return store, taught(store.pages(2500))


def test_repeated_queries_gain_though_the_matrix_is_not_trusted_and_new_ones_are_left_alone(quirky):
    store, ranker = quirky
    metric, base, verdict = ranker.metric(), ranker.base(), ranker.verdict()
    assert store.precision(metric, store.askers) > store.precision(base, store.askers) + 0.1
    np.testing.assert_array_equal(metric.get_mahalanobis_matrix(), np.eye(DIM))
    for query in store.new:
        np.testing.assert_array_equal(store.order(metric, query), store.order(base, query))
    assert verdict.name == "better"
    assert verdict.breakdown.repeated_queries.gain > 0.1
    assert verdict.breakdown.new_queries.gain == 0
    assert verdict.breakdown.shares["matrix"] == 0
    assert sum(verdict.breakdown.shares.values()) == pytest.approx(1)
    assert evaluate(metric, base, store.pages(600)).name == "better"


def test_item_terms_help_new_queries_and_name_the_items_that_moved(favoured):
    store, ranker = favoured
    metric, learned = ranker.metric(), ranker.verdict().breakdown
    assert store.precision(metric) > store.precision(metric, with_ids=False) + 0.3
    wanted = set(store.names[store.good[0]])
    assert [item.id in wanted and item.odds > 1.5 for item in learned.risen] == 5 * [True]
    assert [item.id not in wanted and item.odds < 1 for item in learned.fallen] == 5 * [True]
    assert learned.shares["item_terms"] > 0.6


def test_a_query_that_comes_as_a_vector_is_known_by_its_value(quirky):
    store, by_id = quirky
    by_value = taught(replace(store.pages(2500), x_id=None)).metric()
    assert (
        store.precision(by_value, store.askers) > store.precision(by_id.base(), store.askers) + 0.1
    )
    for metric in (by_value, by_id.metric()):
        given = store.queries[0].astype(float), store.items, store.ids
        assert (metric.scores(*given) != metric.scores(*given[:2])).any()
        np.testing.assert_array_equal(
            metric.scores(*given), metric.scores(*given, store.query_ids[0])
        )


def test_an_item_whose_vector_changes_starts_again(favoured):
    store, ranker = Store().with_favourites(), pickle.loads(pickle.dumps(favoured[1]))
    name = ranker.verdict().breakdown.risen[0].id
    item = store.names.tolist().index(name)
    store.items[item] = -store.items[item]
    given = store.queries[0], store.items[[item]]
    assert ranker.metric().scores(*given, store.ids[[item]]) == ranker.metric().scores(*given)
    store.good[:, item] = False
    ranker.learn(store.pages(300))
    assert name not in [each.id for each in ranker.verdict().breakdown.risen]


def test_terms_follow_a_change_of_taste(quirky):
    store, ranker = Store(queries=80).with_quirks(), pickle.loads(pickle.dumps(quirky[1]))
    store.with_quirks()
    assert store.precision(ranker.metric(), store.askers) < 0.3
    for _ in range(5):
        ranker.learn(store.pages(1000, metric=ranker.metric()))
    assert store.precision(ranker.metric(), store.askers) > 0.5


def test_triplets_with_ids_have_terms_too():
    store = Store(items=100).with_favourites()
    near, far = (store.rng.choice(np.flatnonzero(store.good[0] == w), 1500) for w in (True, False))
    events = store.events(store.askers, np.c_[near, far], np.tile([True, False], (1500, 1)))
    ranker = taught(replace(events, kind=np.full(1500, TRIPLET, "i1")))
    metric = ranker.metric()
    assert store.precision(metric) > store.precision(metric, with_ids=False) + 0.2
    assert 1200 < ranker.verdict().events <= 1500


def test_cuts_restores_and_the_type_of_the_vectors_leave_no_trace():
    store = Store(queries=200).with_favourites()
    events = store.pages(900, metric=Ranker(DIM).base(), interleave=0.3)
    whole, cut = taught(events, budget=2000), Ranker(DIM, budget=2000)
    wide = replace(events, x=events.x.astype(float), others=events.others.astype(float))
    ends = np.sort(store.rng.integers(900, size=25))
    for turn, (start, stop) in enumerate(zip([0, *ends], [*ends, 900], strict=True)):
        cut.learn((wide if turn % 2 else events)[start:stop])
        cut.metric(), cut.verdict()
        cut = pickle.loads(pickle.dumps(cut))
    assert whole.metric().terms is not None
    np.testing.assert_equal(cut.state(), whole.state())
    np.testing.assert_equal(cut.metric().state(), whole.metric().state())
    assert cut.verdict() == whole.verdict()


def test_ids_make_no_difference_to_the_plain_metric():
    events = Store().pages(500)
    plain = Feedback(
        events.x, events.others, events.kind, events.value, events.starts, events.chosen
    )
    with_ids, without = (taught(each).metric().get_mahalanobis_matrix() for each in (events, plain))
    assert not np.array_equal(with_ids, np.eye(DIM))
    np.testing.assert_array_equal(with_ids, without)


def test_terms_survive_added_features(favoured):
    store, ranker = favoured[0], pickle.loads(pickle.dumps(favoured[1]))
    ranker.grow(2)
    query, items = np.pad(store.queries[-1], (0, 2)), np.pad(store.items, ((0, 0), (0, 2)))
    scores = ranker.metric().scores(query, items, store.ids)
    assert store.good[-1, scores.argsort()[:10]].mean() > 0.8


def test_the_learner_and_the_served_metric_know_a_vector_by_the_same_print():
    events = Store().pages(20)
    events.others[0, :3] = -0.0
    np.testing.assert_array_equal(Pages.of(events, 0).prints, vector_prints(events.others + 0.0))


def test_a_table_stays_within_its_budget_and_drops_what_is_worth_least():
    rng, rows = np.random.default_rng(0), FadingTable(36 * 200, value=np.zeros(0, "f4"))
    dear = np.arange(1, 21, dtype="u8")
    found = rows.find(dear, 0)
    rows["value"][found.rows] = -5
    for clock in range(100):
        before, keys = rows.state()["columns"], rng.integers(100, 5000, 30).astype("u8")
        cheap = rows.find(keys, clock)
        np.testing.assert_array_equal(rows["key"][cheap.rows][cheap.inverse], keys)
        assert not rows["value"][cheap.rows[cheap.is_new]].any()
        rows["value"][cheap.rows] = 1
        assert len(rows["key"]) <= 200
        assert rows["key"][rows.order].tolist() == sorted(set(rows["key"].tolist()) - {0})
        assert (rows["value"][: len(before["key"])] != before["value"]).sum() <= 30
    again = rows.find(dear, table.LIFE)
    np.testing.assert_array_equal(again.rows, found.rows)
    np.testing.assert_allclose(again.faded, np.exp(-1))


@pytest.mark.parametrize("base", ["auto", "cosine"])
@pytest.mark.parametrize("name", HOSTILE)
def test_scores_stay_finite_whatever_the_vectors(name, base):
    store, ranker = Store(queries=60, items=60).with_favourites(), Ranker(DIM, base=base)
    clean = store.queries, store.items
    for is_hostile in (True, False, True):
        hostile = (
            np.hstack([HOSTILE[name](v.astype(float), store.rng)] * 3)[:, :DIM] for v in clean
        )
        store.queries, store.items = hostile if is_hostile else clean
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            ranker.learn(store.pages(150))
            assert np.isfinite(
                ranker.metric().scores(store.queries[0], store.items, store.ids)
            ).all()
            assert np.isfinite(ranker.verdict().gain)


def test_pages_of_any_length_and_with_some_ids_missing_are_learned():
    store, pages = Store(queries=80).with_favourites(), []
    for query, size in zip(
        store.rng.integers(80, size=700), store.rng.integers(31, size=700), strict=True
    ):
        shown = store.found[query, None, :size]
        pages.append(
            store.events(query[None], shown, store.good[0, shown] & (store.rng.random(size) < 0.5))
        )
    events = Feedback.join(pages)
    events.other_id[::7] = 0
    metric = taught(events).metric()
    assert store.precision(metric) > store.precision(metric, with_ids=False) + 0.2
