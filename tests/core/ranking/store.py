"""A made-up store: embeddings that mix what an item is with its wording, and visitors' clicks."""

import numpy as np

from oml.core.feedback import Feedback
from oml.core.ids import id_codes
from oml.core.kinds import CLICKS
from oml.core.ranking import Ranker
from oml.core.search import ranked, team_draft

PAGE, DIM, TESTED = 8, 24, 150


class Store:
    """The last `TESTED` queries never ask. `good[query, item]` is what visitors want."""

    def __init__(self, seed=0, queries=1500, items=400):
        self.rng = rng = np.random.default_rng(seed)
        kinds = rng.integers(10, size=queries + TESTED + items)
        vectors = rng.normal(size=(len(kinds), DIM))
        vectors[:, :5] = 0.4 * vectors[:, :5] + rng.normal(size=(10, 5))[kinds]
        vectors = vectors @ np.linalg.qr(rng.normal(size=(DIM, DIM)))[0]
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")
        self.items, self.queries = vectors[:items], vectors[items:]
        self.good = kinds[items:, None] == kinds[:items]
        self.found = np.argsort(-self.queries @ self.items.T, axis=1)[:, :40]
        self.askers, self.new = np.arange(queries), queries + np.arange(TESTED)
        self.names = np.array([f"item-{i}" for i in range(items)], object)
        self.ids, self.query_ids = id_codes(self.names), id_codes(range(len(self.queries)))

    def pages(self, count, by="taste", metric=None, interleave=0.0):
        """In cosine's order, or in the metric's. Attention falls down the page."""
        asked = self.rng.choice(self.askers, count)
        shown, teams = self.found[asked, :PAGE], np.zeros((count, PAGE), "i1")
        orders = {query: self.order(metric, query) for query in set(asked) if metric}
        for line, query in enumerate(asked if metric else ()):
            order = orders[query]
            if self.rng.random() < interleave:
                order, names = team_draft(order, self.rng.integers(1 << 60))
                teams[line] = np.where(np.array(names[:PAGE]) == "learned", 1, -1)
            shown[line] = self.found[query, order[:PAGE]]
        appeal = np.where(self.good[asked[:, None], shown], 0.8, 0.04) if by == "taste" else 0.5
        attention = np.arange(1, PAGE + 1) ** (0 if by == "chance" else -0.7)
        return self.events(asked, shown, self.rng.random(shown.shape) < appeal * attention, teams)

    def bot(self, count, item=3):
        """It finds one item for any query, and clicks it."""
        asked = self.rng.choice(self.askers, count)
        clicked = np.arange(PAGE) == self.rng.integers(PAGE, size=(count, 1))
        return self.events(asked, np.where(clicked, item, self.found[asked, :PAGE]), clicked)

    def events(self, asked, shown, clicked, teams=None):
        count, rows = len(asked), shown.ravel()
        return Feedback(
            *(self.queries[asked], self.items[rows], np.full(count, CLICKS, "i1"), np.zeros(count)),
            *(shown.shape[1] * np.arange(count + 1), clicked.ravel(), self.query_ids[asked]),
            *(self.ids[rows], self.names[rows], None, None if teams is None else teams.ravel()),
        )

    def order(self, metric, query, with_ids=True):
        rows = self.found[query]
        ids = self.ids[rows] if with_ids else None
        return ranked(metric, self.queries[query], self.items[rows], ids, self.query_ids[query])

    def precision(self, metric, queries=None, with_ids=True):
        """Of the first page, among cosine's first 40 results. By default for new queries."""
        queries = self.new if queries is None else queries
        pages = [self.found[q, self.order(metric, q, with_ids)[:PAGE]] for q in queries]
        return self.good[queries[:, None], pages].mean()

    def with_quirks(self):
        """What a query wants has nothing to do with the vectors."""
        self.good = self.rng.random(self.good.shape) < 0.25
        return self

    def with_favourites(self):
        """Some items are wanted by everybody, and the others by nobody."""
        self.good = np.tile(self.rng.random(len(self.items)) < 0.25, (len(self.queries), 1))
        return self


def taught(*runs, **options):
    ranker = Ranker(DIM, **options)
    for run in runs:
        ranker.learn(run)
    return ranker
