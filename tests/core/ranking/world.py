"""A small world in which a few features matter, and the feedback that it gives."""

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import DISSIMILAR, SCORE, SIMILAR
from oml.core.ranking import Ranker

KINDS = ("triplets", "pages", "flags", "matches", "scores", "labels")


class World:
    """Points in unequal units. Only two features, from `first`, decide which are close."""

    def __init__(self, seed=0, dim=8, first=0):
        self.rng, self.dim = np.random.default_rng(seed), dim
        self.units, self.matter = np.logspace(-2, 3, dim), slice(first, first + 2)

    def points(self, count):
        return (self.rng.normal(size=(count, self.dim)) + 5) * self.units

    def true(self, x, y):
        return (((x - y) / self.units)[..., self.matter] ** 2).sum(axis=-1)

    def accuracy(self, metric):
        x, a, b = np.split(World(99, self.dim).points(6000), 3)
        ours = metric.squared_distance(x, a) < metric.squared_distance(x, b)
        return np.mean(ours == (self.true(x, a) < self.true(x, b)))

    def triplets(self, count, wrong=0.05):
        x, a, b = np.split(self.points(3 * count), 3)
        swap = ((self.true(x, a) > self.true(x, b)) ^ (self.rng.random(count) < wrong))[:, None]
        return Feedback.triplets(x, np.where(swap, b, a), np.where(swap, a, b))

    def pages(self, count, by="relevance"):
        pages = []
        for x in self.points(count):
            shown = self.points(6)
            shown = shown[(((shown - x) / self.units) ** 2).sum(axis=1).argsort()]
            chance = {
                "relevance": np.where(self.true(x, shown) < 1, 0.8, 0.03),
                "position": 0.6 / np.arange(1, 7),
                "chance": 0.2,
            }[by]
            pages.append(Feedback.page(x, shown, self.rng.random(6) < chance))
        return Feedback.join(pages)

    def flags(self, count, wrong=0.05):
        x, y = np.split(self.points(2 * count), 2)
        similar = (self.true(x, y) < 2) ^ (self.rng.random(count) < wrong)
        return pairs(x, y, np.where(similar, SIMILAR, DISSIMILAR))

    def matches(self, count, random=False):
        x, y = np.split(self.points(2 * count), 2)
        if not random:
            y[:, self.matter] = (x + 0.2 * (y - 5 * self.units))[:, self.matter]
        return pairs(x, y, SIMILAR)

    def scores(self, count):
        x, y = np.split(self.points(2 * count), 2)
        return pairs(x, y, SCORE, 1e6 - np.sqrt(self.true(x, y)).round(1))

    def labels(self, count):
        x = self.points(count)
        cells = np.digitize((x / self.units - 5)[:, self.matter], [-0.7, 0, 0.7]) @ [1, 4]
        return Feedback.labelled(x, cells.tolist())

    def mixed(self, count):
        feedback = Feedback.join([getattr(self, kind)(count // 6) for kind in KINDS])
        return feedback[self.rng.permutation(len(feedback))]


def pairs(x, y, kind, value=0.0):
    return Feedback(x, y, np.full(len(x), kind, np.int8), np.full(len(x), value))


def learned(feedback, **options):
    ranker = Ranker(feedback.dim, **options)
    ranker.learn(feedback)
    return ranker


def matrix(ranker):
    return ranker.metric().get_mahalanobis_matrix()


def changed(feedback, change):
    """The same events, with each point changed."""
    rest = feedback.kind, feedback.value, feedback.starts, feedback.chosen
    return Feedback(change(feedback.x), change(feedback.others), *rest)
