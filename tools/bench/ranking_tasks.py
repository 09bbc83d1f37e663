"""Catalogues to search, and simulated feedback on them. Everything is seeded."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS, DISSIMILAR, SIMILAR

PAGE = 10


class Catalogue:
    """Items in classes. A search should find items of the query's class.

    Three items in ten, up to 1,000, are held out as test queries. A quarter of the classes never
    give feedback, though they are tested.
    """

    def __init__(self, points: np.ndarray, labels: np.ndarray, seed: int) -> None:
        rng = np.random.default_rng(seed)
        labels = np.unique(labels, return_inverse=True)[1]
        tests, items = np.split(
            rng.permutation(len(points))[:6000], [min(len(points) * 3 // 10, 1000)]
        )
        self.items, self.labels = points[items], labels[items]
        self._tests, self._wanted = points[tests], labels[tests]
        silent = rng.permutation(labels.max() + 1)[: (labels.max() + 1) // 4]
        self.askers = np.flatnonzero(~np.isin(self.labels, silent))
        deviation = points.std(axis=0)
        is_unit = np.allclose(np.linalg.norm(points, axis=1), 1, atol=0.01)
        base = np.diag(1 / np.where(is_unit | (deviation == 0), 1, deviation))
        self.shown = self._search(self.items, base, PAGE + 1)[:, 1:]
        self.base_score = 0.0
        self.base_score = self.gain(base)

    def gain(self, components: np.ndarray) -> float:
        """The test queries' nDCG@10 in points, less that of cosine or standardised distance."""
        from sklearn.metrics import dcg_score

        hits = self.labels[self._search(self._tests, components, 10)] == self._wanted[:, None]
        ideal = np.arange(10) < (self._wanted[:, None] == self.labels).sum(axis=1)[:, None]
        places = np.broadcast_to(-np.arange(10), hits.shape)
        ours, best = (dcg_score(found, places, ignore_ties=True) for found in (hits, ideal))
        return 100 * ours / best - self.base_score

    def pages(
        self, count: int, rng: np.random.Generator, right: float, wrong: float, fall: float = 0.5
    ) -> Feedback:
        """Position k is seen with a chance of k^−fall, then clicked with one of the two given."""
        queries = rng.choice(self.askers, count)
        shown = self.shown[queries]
        chance = np.where(self.labels[shown] == self.labels[queries, None], right, wrong)
        clicked = (rng.random(shown.shape) < chance / np.arange(1, PAGE + 1) ** fall).ravel()
        kind, starts = np.full(count, CLICKS, np.int8), PAGE * np.arange(count + 1)
        others = self.items[shown.ravel()]
        return Feedback(self.items[queries], others, kind, np.zeros(count), starts, clicked)

    def thumbs(self, count: int, rng: np.random.Generator, wrong: float) -> Feedback:
        """Up or down on a result that was shown."""
        queries = rng.choice(self.askers, count)
        results = self.shown[queries, rng.integers(PAGE, size=count)]
        up = (self.labels[queries] == self.labels[results]) ^ (rng.random(count) < wrong)
        return self._pairs(queries, results, np.where(up, SIMILAR, DISSIMILAR))

    def matches(self, count: int, rng: np.random.Generator, among: str) -> Feedback:
        """Similar pairs alone: a query, and an item of its `class`, its `page` or `all`."""
        queries = rng.choice(self.askers, count)
        choices = {
            "class": lambda query: np.flatnonzero(self.labels == self.labels[query]),
            "page": lambda query: self.shown[query],
            "all": lambda query: len(self.items),
        }[among]
        partners = np.array([rng.choice(choices(query)) for query in queries])
        return self._pairs(queries, partners, np.full(count, SIMILAR))

    def labelled(self, count: int, rng: np.random.Generator, order: str) -> Feedback:
        """Each asker at most once, `mixed` or `sorted` by label; or with the labels `shuffled`."""
        rows = rng.permutation(self.askers)[:count]
        if order == "sorted":
            rows = rows[self.labels[rows].argsort(kind="stable")]
        labels = rng.permutation(self.labels[rows]) if order == "shuffled" else self.labels[rows]
        return Feedback.labelled(self.items[rows], labels.tolist())

    def _pairs(self, first: np.ndarray, second: np.ndarray, kind: np.ndarray) -> Feedback:
        x, y = self.items[first], self.items[second]
        return Feedback(x, y, kind.astype(np.int8), np.zeros(len(kind)))

    def _search(self, queries: np.ndarray, components: np.ndarray, count: int) -> np.ndarray:
        from sklearn.neighbors import NearestNeighbors

        centre = self.items.mean(axis=0)
        index = NearestNeighbors(algorithm="brute").fit((self.items - centre) @ components.T)
        return index.kneighbors((queries - centre) @ components.T, count, return_distance=False)


Giver = Callable[[Catalogue, int, np.random.Generator], Feedback]
USEFUL: dict[str, Giver] = {
    "Clicks": lambda c, count, rng: c.pages(count, rng, 0.6, 0.05),
    "Thumbs": lambda c, count, rng: c.thumbs(count, rng, 0.1),
    "Matches": lambda c, count, rng: c.matches(count, rng, "class"),
    "Labels": lambda c, count, rng: c.labelled(count, rng, "mixed"),
    "Sorted labels": lambda c, count, rng: c.labelled(count, rng, "sorted"),
}
USELESS: dict[str, Giver] = {
    "Clicks by position": lambda c, count, rng: c.pages(count, rng, 0.3, 0.3),
    "Random thumbs": lambda c, count, rng: c.thumbs(count, rng, 0.5),
    "Random matches": lambda c, count, rng: c.matches(count, rng, "all"),
    "Any result as a match": lambda c, count, rng: c.matches(count, rng, "page"),
    "Shuffled labels": lambda c, count, rng: c.labelled(count, rng, "shuffled"),
}


def synthetic(dim: int, seed: int) -> Catalogue:
    """Vectors of length one in 60 classes, which also vary along directions that mean nothing."""
    rng = np.random.default_rng([dim, seed])
    labels, nuisance = rng.integers(60, size=3000), rng.normal(size=(dim // 8, dim))
    points = rng.normal(size=(60, dim))[labels] * 1.9 * dim**-0.25 + rng.normal(size=(3000, dim))
    points += rng.normal(size=(3000, dim // 8)) @ nuisance * 2 / np.sqrt(dim)
    return Catalogue(_unit(points), labels, seed)


def catalogues(data: Path | None, seed: int) -> Iterator[tuple[str, Catalogue]]:
    """Synthetic ones, and those whose files are in `data`."""
    for dim in (32, 256):
        yield f"Synthetic, {dim}", synthetic(dim, seed)
    if data is None:
        return
    for name, narrow in (("clinc150", 96), ("banking77", 48)):
        if (path := data / f"{name}.npz").exists():
            with np.load(path) as saved:
                vectors, labels = saved["vectors"].astype(float), saved["label"]
            yield f"{name}, 384", Catalogue(vectors, labels, seed)
            projection = np.random.default_rng(seed).normal(size=(384, narrow))
            projected = _unit(vectors @ projection)
            yield f"{name}, projected to {narrow}", Catalogue(projected, labels, seed)
    for name in ("letter", "segment", "soybean", "ionosphere", "digits-389", "wine"):
        if (path := data / f"{name}.csv").exists():
            table = np.loadtxt(path, str, delimiter=",", skiprows=1)
            points = table[:, :-1].astype(float)
            yield f"{name}, {points.shape[1]}", Catalogue(points, table[:, -1], seed)


def _unit(points: np.ndarray) -> np.ndarray:
    return points / np.linalg.norm(points, axis=1, keepdims=True)
