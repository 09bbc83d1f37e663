"""Which result of a page is clicked: a softmax over the pull of its position and its features."""

from functools import lru_cache
from math import exp
from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
from oml.core.native.jit import OPTIONS, cached_jit
from oml.core.ranking.clicks.pages import Pages
from oml.core.ranking.saved import Saved
from oml.core.ranking.sources import MEMORY

KNOTS = np.array([*range(1, 21), 25, 32, 50, 100, 1000, 1 << 15])
"""Each of these positions has a pull of its own. Between them it is a power of the position."""
FIRST_SHARPNESS, LEAST_SHARPNESS = 4.0, 2.0
"""Odds go with the squared distance to the power −sharpness. However little the clicks seem to
follow the distance among the few results shown, it is what found those among all the rest."""
_PULL_PRIOR, _SHARPNESS_PRIOR, _PART_PRIOR = 0.3, 0.1, 2.0  # precisions
_LONGEST_STEP, _LARGEST = 1.0, 30.0


class Test(NamedTuple):
    """Of the log likelihood, for each page, as a part's weight leaves zero."""

    slopes: Floats
    curvatures: Floats


class ClickModel(Saved):
    """A result's logit is its position's pull, plus a weight times each of its features.

    The first feature is its closeness, −log of a squared distance. The others are parts that may
    add to that. They differ from page to page at one position, which tells their effects from the
    position's even where the pages are in their order. Each block is one Newton step.
    """

    def __init__(self, parts: int) -> None:
        self.coefficients = np.zeros(1 + parts + len(KNOTS))
        self.coefficients[0] = FIRST_SHARPNESS
        self.information = np.zeros((len(self.coefficients),) * 2)

    @property
    def sharpness(self) -> float:
        """The weight of closeness."""
        return max(float(self.coefficients[0]), LEAST_SHARPNESS)

    @property
    def weights(self) -> Floats:
        """Those of the parts."""
        return self.coefficients[1 : -len(KNOTS)]

    def pulls(self, pages: Pages) -> Floats:
        """Of each result's position."""
        shares = _knot_shares(int(pages.positions.max()) + 1)
        return (shares @ self.coefficients[-len(KNOTS) :][: shares.shape[1]])[pages.positions]

    def test(
        self, pages: Pages, closeness: Floats, part: Floats, weights: Floats, among: np.ndarray
    ) -> Test:
        """What a part adds to position and closeness, `among` pages that are not yet fitted.

        Whatever those two can explain there is first taken out of the part, so that an error in
        their own weights is no evidence. This is Neyman's C(α) test.
        """
        if not among.any():
            return Test(np.zeros(0), np.zeros(0))
        logits = self.pulls(pages) + self.coefficients[0] * closeness
        terms, expected, scores = _centred(pages, among, logits, (part, closeness), weights)
        information = (terms.T * expected) @ terms + 1e-6 * np.eye(terms.shape[1])
        left = np.append(1, -np.linalg.solve(information[1:, 1:], information[1:, 0]))
        starts = pages.counts[among].cumsum() - pages.counts[among]
        return Test(scores @ left, np.add.reduceat(expected * (terms @ left) ** 2, starts))

    def fit(self, pages: Pages, closeness: Floats, parts: Floats, weights: Floats) -> None:
        """Follow a block's pages, which each have a click."""
        features, every = (closeness, parts), np.ones(len(pages), bool)
        logits = self.pulls(pages) + np.column_stack(features) @ self.coefficients[: -len(KNOTS)]
        terms, expected, scores = _centred(pages, every, logits, features, weights)
        used = terms.shape[1]
        self.information *= exp(-len(pages) / MEMORY)
        self.information[:used, :used] += (terms.T * expected) @ terms
        prior = np.full(len(self.coefficients), _PULL_PRIOR)
        prior[0], prior[1 : -len(KNOTS)] = _SHARPNESS_PRIOR, _PART_PRIOR
        slope = np.zeros(len(prior))
        slope[:used] = scores.sum(axis=0)
        step = np.linalg.solve(self.information + np.diag(prior), slope)
        self.coefficients += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        self.coefficients.clip(-_LARGEST, _LARGEST, out=self.coefficients)


@lru_cache(maxsize=32)
def _knot_shares(positions: int) -> Floats:
    """Each position's share in the knots that are needed, and last a row of zeros, for none."""
    knots = np.interp(np.log(np.arange(1, positions + 1)), np.log(KNOTS), np.arange(len(KNOTS)))
    needed = np.arange(KNOTS.searchsorted(positions) + 1)
    return np.maximum(1 - np.abs(np.append(knots, -1)[:, None] - needed), 0)


def _centred(
    pages: Pages, among: np.ndarray, logits: Floats, features: tuple[Floats, ...], weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """The terms, weighted expected clicks and weighted scores of the pages that are `among`.

    A result's terms are its features and its position's shares, less their mean over its page
    under the softmax. A page's score is the sum of the terms of its clicked results.
    """
    at, columns = np.flatnonzero(among), np.column_stack(features)
    shares = _knot_shares(int(pages.positions[among[pages.owners]].max()) + 1)
    terms = np.empty((pages.counts[at].sum(), columns.shape[1] + shares.shape[1]))
    out = terms, np.empty(len(terms)), np.empty((len(at), terms.shape[1]))
    _centre(
        at, pages.starts, pages.positions, pages.clicked, logits, columns, shares, weights, *out
    )
    return out


@cached_jit(**OPTIONS)
def _centre(
    at: np.ndarray,
    starts: np.ndarray,
    positions: np.ndarray,
    clicked: np.ndarray,
    logits: Floats,
    features: Floats,
    shares: Floats,
    weights: Floats,
    terms: Floats,
    expected: Floats,
    scores: Floats,
) -> None:
    first, width = 0, features.shape[1]
    for number, page in enumerate(at):
        start, count = starts[page], starts[page + 1] - starts[page]
        own, odds = terms[first : first + count], expected[first : first + count]
        first, top, total, clicks = first + count, -np.inf, 0.0, 0
        for j in range(count):
            top, clicks = max(top, logits[start + j]), clicks + clicked[start + j]
            for i in range(width):
                own[j, i] = features[start + j, i]
            for i in range(shares.shape[1]):
                own[j, width + i] = shares[positions[start + j], i]
        for j in range(count):
            odds[j] = exp(logits[start + j] - top)
            total += odds[j]
        for i in range(own.shape[1]):
            mean = score = 0.0
            for j in range(count):
                mean += odds[j] * own[j, i]
            for j in range(count):
                own[j, i] -= mean / total
                score += clicked[start + j] * own[j, i]
            scores[number, i] = weights[page] * score
        for j in range(count):
            odds[j] *= weights[page] * clicks / total
