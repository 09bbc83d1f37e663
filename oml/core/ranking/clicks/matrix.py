"""The matrix's step on whole pages, and the evidence that it helps queries that are new to it."""

from collections.abc import Iterator

import numpy as np

from oml.core.arrays import Floats
from oml.core.kinds import SIMILAR, TRIPLET
from oml.core.prints import scrambled
from oml.core.ranking.base import Base
from oml.core.ranking.block import Block, floor_of
from oml.core.ranking.candidate import PULL, Candidate, distance_slopes, evenness, nearness, picking
from oml.core.ranking.clicks.model import ClickModel
from oml.core.ranking.clicks.pages import PageQueue, Pages
from oml.core.ranking.intake import largest_block
from oml.core.ranking.kernels import add_rows, dots
from oml.core.ranking.saved import Saved
from oml.core.ranking.seen import Seen
from oml.core.ranking.sources import Sources
from oml.core.ranking.trust import PageLeads, Trust

SHARPEST, CROWDING = 3.0, 6.0
"""A result is clicked with odds of its squared distance to minus a fitted power, up to SHARPEST.
With too high a power, the matrix would keep useless features to blur the distances. In n
dimensions distances crowd together, so it is at least √n / CROWDING."""
HOPELESS = 0.2
"""A click that has less than this share of an even chance may be wrong, and counts for less."""
PICKING, EVENNESS = 0.3, 1 / 3
"""The weights of two terms, as shares of those that they have for triplets."""
NEW_PAGES, OLD_PAGES = (30_000, 1 / 8), (1500, 1 / 32)
"""After so many pages it takes fewer and fewer, down to this share: of those with a new query or
new results, and of the rest. By then it has settled, and a page costs it most of the time."""
_LONGEST_SPAN = 4  # a sample's evidence fades up to so many times as fast, to follow the stream


class MatrixLearner(Saved):
    """It knows pages by their vectors alone, so ids make no difference to the plain metric."""

    PARTS = {"queue": PageQueue, "model": ClickModel, "seen": Seen, "points": Seen}  # noqa: RUF012

    def __init__(self, dim: int, budget: int) -> None:
        self.queue, self.model = PageQueue(1 / 4, largest_block(dim)), ClickModel(1)
        most = min(max(budget // 8, 1 << 14), 1 << 20)
        self.seen, self.points = Seen(most), Seen(most // 4)
        self.chance = 1.0  # that a page which is not new is taken

    def take(self, pages: Pages, base: Base, clock: int) -> Iterator[Pages]:
        """Show the base a sample of these pages, and give the blocks that the sample completes."""
        is_new = self.seen.add(pages.query_prints + pages.sums(pages.prints))
        new, self.chance = (
            max(first / (clock + 1), least) for first, least in (NEW_PAGES, OLD_PAGES)
        )
        taken = pages.whole & (scrambled(pages.at) < 2.0**64 * np.where(is_new, new, self.chance))
        queries, results = np.flatnonzero(taken), np.flatnonzero(taken[pages.owners])
        prints = pages.query_prints[queries]
        unseen = self.points.add(np.concatenate([~prints, prints, pages.prints[results]]))
        unasked, new_queries, new_results = np.split(unseen, [len(queries), 2 * len(queries)])
        points = [pages.queries[queries[new_queries]], pages.results[results[new_results]]]
        base.observe(np.concatenate(points, dtype=float), pages.queries[queries[unasked]])
        if (taken := taken & pages.contrasts).any():
            yield from self.queue.take(pages[taken])

    def learn(
        self, pages: Pages, base: Base, candidate: Candidate, trust: Trust, sources: Sources
    ) -> tuple[Block, np.ndarray]:
        """Judge the candidate on a block, and then step.

        Gives a triplet for each page, and which of their queries were new.
        """
        k, weights = len(pages), sources.weigh(pages.buckets, pages.prints)
        points = np.concatenate([base.coordinates(pages.queries), base.coordinates(pages.results)])
        closeness = -np.log(_squares(pages, points))
        change = -np.log(_squares(pages, points @ candidate.average)) - closeness
        new = self.seen.add(pages.query_prints)
        slopes, curvatures = self.model.test(pages, closeness, change, weights, new)
        ends = slopes - max(self.model.coefficients[0], 1) / 2 * curvatures
        every = self.model.test(pages, closeness, change, weights, new | True).slopes
        span = k + (~new).sum() * (min(1 / self.chance, _LONGEST_SPAN) - 1)
        trust.add_pages(
            PageLeads(new, slopes, ends, every, span), pages.buckets, sources, len(base.scale)
        )
        self.model.fit(pages, closeness, change, weights)

        pulls, near, far = (
            self.model.pulls(pages),
            *map(pages.pick, (pages.clicked, ~pages.clicked)),
        )
        mapped = points @ candidate.latest
        least = max(len(base.scale) ** 0.5 / CROWDING, 1)
        power = min(max(float(self.model.weights[0]), least), SHARPEST)
        gradient = _slopes(pages, points, mapped, pulls, power, near, weights / weights.mean())
        candidate.descend(points, mapped, gradient, weights)
        # With this weight, clicks by position alone favour neither order of the two results.
        weights = weights * np.exp(np.minimum(pulls[far] - pulls[near], 0))
        triplets = points[np.concatenate([np.arange(k), k + near, k + far])]
        kinds = np.full(k, TRIPLET, np.int8)
        return Block(triplets, kinds, np.zeros(k), weights, pages.buckets), new


def _squares(pages: Pages, mapped: np.ndarray) -> Floats:
    """From each query to each of its results, with the floor. The queries' rows come first."""
    k, lengths = len(pages), np.vecdot(mapped, mapped).astype(float)
    sizes = lengths[pages.owners] + lengths[k:]
    products = dots(mapped, pages.owners, mapped, np.arange(k, len(mapped)))
    squares = np.maximum(sizes - 2 * products, 0)
    return squares + floor_of(squares) + 1e-6 * sizes


def _slopes(
    pages: Pages,
    points: np.ndarray,
    mapped: np.ndarray,
    pulls: Floats,
    power: float,
    near: np.ndarray,
    weights: Floats,
) -> np.ndarray:
    """The loss's derivative by each mapped point, up to a constant.

    The loss is −log(p + HOPELESS/results) for each click, where p is the softmax over its page.
    Where results are near their queries, one click of each page, `near`, also counts as a match.
    """
    k, owners, squares = len(pages), pages.owners, _squares(pages, mapped)
    rows = np.concatenate([np.arange(k), k + near])
    matches = Block(points[rows], np.full(k, SIMILAR, np.int8), np.zeros(k), weights, pages.buckets)
    distances = matches.distances(mapped[rows])
    close = nearness(matches.strangers, distances)

    chances, _ = pages.chances(pulls - power * np.log(squares))
    belief = pages.clicked * chances / (chances + (HOPELESS / pages.counts)[owners])
    by_log = (belief - pages.sums(belief)[owners] * chances) / np.sqrt(pages.clicks)[owners]
    by_log[near] += close * PULL
    by_square = by_log * weights[owners] / squares

    own = np.concatenate([pages.sums(by_square), by_square])
    own += close * EVENNESS * k * evenness(mapped)
    slopes, results = mapped * own.astype(np.float32)[:, None], np.arange(k, len(mapped))
    for to, of in (owners, results), (results, owners):
        add_rows(slopes, to, np.ones(len(owners)), mapped, of, -by_square)
    by_pair = picking(matches, distances) * (close * PICKING * weights.astype(np.float32))[:, None]
    slopes[rows] += distance_slopes(by_pair / distances, mapped[rows])
    return slopes
