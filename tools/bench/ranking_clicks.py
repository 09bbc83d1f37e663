"""What clicks gain over cosine, for oml and its rivals, in nDCG points.

    python -m tools.bench.ranking_clicks --data DIR [--seed N] [SET ...]

DIR holds embeddings by all-MiniLM-L6-v2 in these files:

wikispeedia.npz  Real clicks (West and Leskovec 2012; West, Pineau and Precup 2009): `vectors`,
                 `links`, and for each click the player's `target`, the `page` and the `click`. The
                 log does not say which links a player saw, so 19 others of that page are drawn.
msrd.npz         Real queries and judgements, with SIMULATED clicks (Metarank Labs' Movie Search
cranfield.npz    Ranking Dataset; Cleverdon's Cranfield tests): `queries`, `items`, `rel_query`,
                 `rel_item`, `rel_grade`, and `test`, which marks queries that never ask.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from oml.core.feedback import Feedback
from oml.core.ids import id_codes
from oml.core.kinds import CLICKS
from oml.core.ranking import Ranker
from tools.bench.ranking import head, row

HELD_OUT, LINKS = 10_000, 20
SEARCHES, PAGE, CANDIDATES = 12_000, 10, 100
RATE_WEIGHTS = 0, 0.02, 0.06, 0.2
"""The first gives cosine. The rival gets the best of the others, chosen on the test itself."""
_RUN = 2000

Scorer = Callable[[int, np.ndarray], np.ndarray]
"""From a query and its candidates to what they are sorted by, lowest first."""


@dataclass
class Log:
    """Vectors of length one, and pages of equal length by their rows."""

    queries: np.ndarray
    items: np.ndarray
    asked: np.ndarray
    shown: np.ndarray
    clicked: np.ndarray

    def cosine(self, query: int, candidates: np.ndarray) -> np.ndarray:
        return self.items[candidates] @ self.queries[query]


Case = tuple[str, list[tuple[Any, ...]]]
"""A name, and its searches: a query, its candidates, their grades, and the best possible DCG."""


def wikispeedia(path: Path, rng: np.random.Generator) -> tuple[Log, list[Case]]:
    with np.load(path) as saved:
        vectors, links = _unit(saved["vectors"]), saved["links"].astype(int)
        clicks = np.column_stack([saved[name] for name in ("target", "page", "click")]).astype(int)
    links = links[links[:, 0].argsort(kind="stable")]
    leads_to = np.split(links[:, 1], links[:, 0].searchsorted(np.arange(1, len(vectors))))
    clicks = clicks[[len(leads_to[page]) >= LINKS for page in clicks[:, 1]]]
    shown = np.empty((len(clicks), LINKS), int)
    for results, (_, page, click) in zip(shown, clicks, strict=True):
        rest = rng.permutation(np.setdiff1d(leads_to[page], click))
        results[:] = rng.permutation(np.append(rest[: LINKS - 1], click))
    columns = clicks[:, 0], shown, shown == clicks[:, 2:]
    later = [(*page, 1.0) for page in zip(*(c[-HELD_OUT:] for c in columns), strict=True)]
    return Log(vectors, vectors, *(c[:-HELD_OUT] for c in columns)), [("real clicks", later)]


def judged(path: Path, rng: np.random.Generator) -> tuple[Log, list[Case]]:
    """Visitors see cosine's page, and look at position k with a chance of 1/k. The popularity of
    queries follows Zipf's law."""
    with np.load(path) as saved:
        queries, items, is_test = _unit(saved["queries"]), _unit(saved["items"]), saved["test"]
        grades = np.zeros((len(queries), len(items)), np.int8)
        grades[saved["rel_query"], saved["rel_item"]] = saved["rel_grade"]
    found = np.array([np.argsort(-(items @ query))[:CANDIDATES] for query in queries])
    askers = rng.permutation(np.flatnonzero(~is_test))
    popularity = 1 / np.arange(1, len(askers) + 1)
    asked = rng.choice(askers, SEARCHES, p=popularity / popularity.sum())
    shown = found[asked, :PAGE]
    appeal = 0.05 + 0.8 * grades[asked[:, None], shown] / grades.max()
    clicked = rng.random(shown.shape) < appeal / np.arange(1, PAGE + 1)
    cases: list[Case] = []
    for name, some in ("repeated", np.unique(asked)), ("new", np.flatnonzero(is_test)):
        best = [_dcg(np.sort(grades[query])[::-1][:PAGE]) for query in some]
        searches = [(q, found[q], grades[q, found[q]], b) for q, b in zip(some, best, strict=True)]
        cases.append((f"simulated clicks, {name} queries", searches))
    return Log(queries, items, asked, shown, clicked), cases


def oml(log: Log) -> Iterator[Scorer]:
    """One pass with the defaults: all that it serves, and then the plain metric alone."""
    ranker, size = Ranker(log.items.shape[1]), log.shown.shape[1]
    query_ids, item_ids = id_codes(range(len(log.queries))), id_codes(range(len(log.items)))
    ranker.calibrate(log.items)
    for start in range(0, len(log.asked), _RUN):
        asked, shown, clicked = (
            c[start : start + _RUN] for c in (log.asked, log.shown, log.clicked)
        )
        pages = Feedback(
            *(log.queries[asked], log.items[shown.ravel()], np.full(len(asked), CLICKS, np.int8)),
            *(np.zeros(len(asked)), size * np.arange(len(asked) + 1), clicked.ravel()),
        )
        pages.x_id, pages.other_id = query_ids[asked], item_ids[shown.ravel()]
        ranker.learn(pages)
    metric = ranker.metric()
    known = metric.prepare(log.items)
    yield lambda q, c: metric.scores(
        log.queries[q], log.items[c], item_ids[c], query_ids[q], known[c]
    )
    yield lambda q, c: metric.scores(log.queries[q], log.items[c], prepared=known[c])


class Counters:
    """The clicks of each item and each pair, beside those that their positions would have drawn."""

    def __init__(self, log: Log) -> None:
        self._log, self._items = log, np.zeros((len(log.items), 2))
        self._pairs = np.zeros((len(log.queries), len(log.items), 2), np.float32)

    def features(self, query: int, candidates: np.ndarray) -> np.ndarray:
        """Cosine; then clicks, expected clicks and their ratio, of the item and of the pair."""
        columns = [self._log.cosine(query, candidates)]
        for clicks, expected in self._items[candidates].T, self._pairs[query, candidates].T:
            columns += [clicks, expected, (clicks + 1) / (expected + 1)]
        return np.column_stack(columns)

    def replay(self) -> np.ndarray:
        """Count the log, and give each result's features as they were when it was shown."""
        log, rows, expected = self._log, [], self._log.clicked.mean(axis=0)
        for query, shown, clicked in zip(log.asked, log.shown, log.clicked, strict=True):
            rows.append(self.features(query, shown))
            counts = np.column_stack([clicked, expected])
            self._items[shown] += counts
            self._pairs[query, shown] += counts
        return np.array(rows)


def lambdamart(log: Log, counters: Counters) -> Scorer:
    """With LightGBM's correction for position. A higher cosine or ratio can only help."""
    import lightgbm

    useful = log.clicked.any(axis=1)
    features, labels = counters.replay()[useful], log.clicked[useful].ravel()
    pages, size, width = features.shape
    groups, positions = np.full(pages, size), np.tile(np.arange(size), pages)
    data = lightgbm.Dataset(features.reshape(-1, width), labels, group=groups, position=positions)
    settings = {"objective": "lambdarank", "learning_rate": 0.05, "min_data_in_leaf": 100}
    settings |= {"monotone_constraints": [1, 0, 0, 1, 0, 0, 1], "num_threads": 1, "verbose": -1}
    trees = lightgbm.train(settings, data, num_boost_round=200)
    return lambda q, c: -np.asarray(trees.predict(counters.features(q, c), num_threads=1))


def with_click_rate(counters: Counters, weight: float) -> Scorer:
    """Cosine, plus a weight times the logarithm of the item's ratio."""

    def scores(query: int, candidates: np.ndarray) -> np.ndarray:
        features = counters.features(query, candidates)
        return -features[:, 0] - weight * np.log(features[:, 3])

    return scores


def ndcg(scorer: Scorer, case: Case) -> float:
    """Of the first page, in points; or of all the candidates, where they are one page."""
    shares = []
    for query, candidates, grades, best in case[1]:
        order = np.argsort(scorer(query, candidates), kind="stable")
        shares.append(_dcg(grades[order if len(order) == LINKS else order[:PAGE]]) / best)
    return 100 * float(np.mean(shares))


def _dcg(grades: np.ndarray) -> float:
    return float(grades @ (1 / np.log2(np.arange(len(grades)) + 2)))


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


SETS = {"wikispeedia": wikispeedia, "msrd": judged, "cranfield": judged}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if unknown := set(options.sets) - set(SETS):
        parser.error(f"no such set: {', '.join(unknown)}")
    head("Set", "Cosine", "oml", "Its matrix alone", "LambdaMART", "Cosine and click rate")
    with threadpool_limits(1):
        for name in options.sets or SETS:
            log, cases = SETS[name](
                options.data / f"{name}.npz", np.random.default_rng(options.seed)
            )
            counters = Counters(log)
            scorers = [*oml(log), lambdamart(log, counters)]
            for case in cases:
                base, *rated = (ndcg(with_click_rate(counters, w), case) for w in RATE_WEIGHTS)
                scores = [*(ndcg(scorer, case) for scorer in scorers), max(rated)]
                row(f"{name}, {case[0]}", [f"{base:.1f}", *(f"{s - base:+.1f}" for s in scores)])


if __name__ == "__main__":
    main()
