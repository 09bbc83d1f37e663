"""The search loop in Python: embeddings of any length, pages with ids, and an export."""

import faiss
import numpy as np
import pytest

import oml

RNG = np.random.default_rng(0)
ITEMS, QUERIES = (
    rows / np.linalg.norm(rows, axis=1)[:, None] * length
    for rows, length in [(RNG.normal(size=(200, 64)), 3), (RNG.normal(size=(20, 64)), 21)]
)
FOUND = np.argsort(-QUERIES @ ITEMS.T)[:, :10]
WANTED = FOUND[np.arange(20), RNG.integers(4, 10, 20)]
"""Each query has a favourite, which cosine puts low and which no matrix explains."""


@pytest.fixture(scope="module")
def metric():
    metric, rng = oml.OnlineMetric(), np.random.default_rng(1)
    for seed, query in enumerate(rng.integers(20, size=1500)):
        point, found = QUERIES[query], FOUND[query]
        order, teams = metric.interleave(point, ITEMS[found], found, f"q{query}", seed)
        shown = found[order]
        chance = np.where(shown == WANTED[query], 0.9, 0.05) / np.sqrt(np.arange(1, 11))
        clicked = np.flatnonzero(rng.random(10) < chance)
        metric.learn_clicks(point, ITEMS[shown], clicked, shown, f"q{query}", teams)
    return metric


def firsts(metric, **named):
    index = metric.index(ITEMS, range(200))
    return [index.rank(QUERIES[query], FOUND[query], **named)[0] for query in range(20)]


def test_interleaved_pages_with_ids_teach_each_query_its_favourite(metric):
    verdict = metric.verdict()
    assert (verdict.name, verdict.base, verdict.measure) == ("better", "cosine", "interleaving")
    assert (np.array(firsts(metric)) == WANTED).mean() >= 0.9


@pytest.mark.parametrize("suffix", ["json", "npz"])
def test_its_export_ranks_alike_and_normalises_in_the_faiss_recipe(metric, tmp_path, suffix):
    metric.save(tmp_path / f"m.{suffix}")
    loaded = oml.load(tmp_path / f"m.{suffix}")
    assert firsts(loaded) == firsts(metric)
    assert loaded.distance(ITEMS[0], 7 * ITEMS[0]) == pytest.approx(0, abs=1e-9)
    index = faiss.IndexFlatL2(loaded.dim)
    index.add(loaded.transform(ITEMS - loaded.centre).astype("float32"))
    found = index.search(loaded.transform(QUERIES - loaded.centre).astype("float32"), 5)[1]
    assert found.tolist() == [metric.index(ITEMS).nearest(query, 5).ids for query in QUERIES]


def test_bad_ids_and_teams_are_refused(metric):
    for named in ({"ids": ["a"]}, {"teams": ["learned", "mine"]}):
        with pytest.raises(ValueError, match=next(iter(named))):
            metric.learn_clicks(QUERIES[0], ITEMS[:2], [1], **named)
