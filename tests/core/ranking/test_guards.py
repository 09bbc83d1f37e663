"""Useless clicks and bots leave the base as it is, and the verdict holds in a closed loop."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.core.ranking import Ranker, evaluate
from tests.core.ranking.store import DIM, PAGE, Store, taught


def shuffled(store, *runs):
    events = Feedback.join(runs)
    return events[store.rng.permutation(len(events))]


def as_triplets(pages):
    shown, clicked = pages.others.reshape(-1, PAGE, DIM), pages.chosen.reshape(-1, PAGE)
    rows = np.arange(len(pages))
    return Feedback.triplets(
        pages.x, shown[rows, clicked.argmax(1)], shown[rows, clicked.argmin(1)]
    )


def as_thumbs(pages):
    kind = np.where(pages.chosen, SIMILAR, DISSIMILAR).astype("i1")
    return Feedback(pages.x[pages.owners], pages.others, kind, np.zeros(len(kind)))


def one_query(store, count):
    shown = store.rng.integers(len(store.items), size=(count, PAGE))
    return store.events(np.zeros(count, int), shown, store.items[shown, 0] > 0.1)


USELESS = {
    "chance": lambda s: s.pages(2000, "chance"),
    "position": lambda s: s.pages(2000, "position"),
    "a bot": lambda s: s.bot(2000),
    "a bot among useless clicks": lambda s: shuffled(s, s.bot(1000), s.pages(1000, "chance")),
    "a bot's triplets": lambda s: as_triplets(s.bot(2000)),
    "a bot's thumbs": lambda s: as_thumbs(s.bot(500)),
    "one query": lambda s: one_query(s, 2000),
    "retries": lambda s: s.pages(700, "position")[np.arange(700).repeat(3)],
    "a log that is read again": lambda s: Feedback.join(3 * [s.pages(700, "position")]),
}


@pytest.mark.parametrize("name", USELESS)
def test_useless_clicks_leave_the_base_as_it_is(name):
    store, ranker = Store(queries=600), Ranker(DIM)
    events = USELESS[name](store)
    for start in range(0, len(events), 100):
        ranker.learn(events[start : start + 100])
        assert ranker.verdict().name != "better"
    assert (ranker.trust, ranker.metric().terms) == (0, None)


@pytest.fixture(scope="module")
def trained():
    return pickle.dumps(taught(Store().pages(1200)))


@pytest.mark.parametrize("form", [lambda pages: pages, as_triplets])
def test_a_bot_cannot_pull_a_trusted_metric_far(trained, form):
    store, ranker = Store(), pickle.loads(trained)
    before = store.precision(ranker.metric())
    assert before > store.precision(ranker.base()) + 0.2
    ranker.learn(form(store.bot(2500)))
    metric = ranker.metric()
    assert store.precision(metric) > before - 0.04
    firsts = [
        metric.scores(store.queries[q], store.items, store.ids).argsort()[:PAGE] for q in store.new
    ]
    assert np.mean(np.array(firsts) == 3) < 0.02


def test_pages_in_the_learned_order_cannot_tell_until_some_are_interleaved(trained):
    store, ranker, names = Store(), pickle.loads(trained), []
    for _ in range(6):
        ranker.learn(store.pages(700, metric=ranker.metric()))
        names.append(ranker.verdict().name)
    assert set(names) <= {"better", "cannot_tell"} and names[-1] == "cannot_tell"
    assert ranker.trust == 1
    metric = ranker.metric()
    assert evaluate(metric, ranker.base(), store.pages(500, metric=metric)).name == "cannot_tell"
    ranker.learn(store.pages(1500, metric=metric, interleave=0.5))
    verdict = ranker.verdict()
    assert (verdict.name, verdict.measure, verdict.base) == ("better", "interleaving", "cosine")
    assert verdict.share + verdict.base_share == pytest.approx(1)
    assert "win" in verdict.sentence()


def test_interleaving_names_a_metric_that_visitors_no_longer_like(trained):
    store, ranker = Store(), pickle.loads(trained)
    store.good = store.queries @ store.items.T > 0.52
    ranker.learn(store.pages(600, metric=ranker.metric(), interleave=1))
    assert ranker.verdict().name == "worse"


def test_clicks_by_position_favour_neither_team(trained):
    store, fooled = Store(), 0
    pages = store.pages(1200, "position", pickle.loads(trained).metric(), interleave=1)
    for _ in range(6):
        ranker, names = pickle.loads(trained), set()
        clicked = store.rng.random((1200, PAGE)) < 0.6 / np.arange(1, PAGE + 1)
        for start in range(0, 1200, 100):
            ranker.learn(replace(pages, chosen=clicked.ravel())[start : start + 100])
            names.add((ranker.verdict().name, ranker.verdict().measure))
        fooled += ("better", "interleaving") in names
    assert fooled == 0
