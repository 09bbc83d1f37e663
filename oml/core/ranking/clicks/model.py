"""Which result of a page is clicked: a softmax over the pull of its position and its features."""

from functools import lru_cache
from math import exp
from typing import NamedTuple

import numpy as np

from oml.core.arrays import Floats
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
        rows, pages, weights = among[pages.owners], pages.outline(among), weights[among]
        chances, _ = pages.chances(self.pulls(pages) + self.coefficients[0] * closeness[rows])
        terms = _centred(
            pages, chances, np.column_stack([part[rows], closeness[rows], _position_terms(pages)])
        )
        expected = chances * (weights * pages.clicks)[pages.owners]
        information = (terms.T * expected) @ terms + 1e-6 * np.eye(terms.shape[1])
        part = terms[:, 0] - terms[:, 1:] @ np.linalg.solve(information[1:, 1:], information[1:, 0])
        return Test(weights * pages.sums(part * pages.clicked), pages.sums(expected * part**2))

    def fit(self, pages: Pages, closeness: Floats, parts: Floats, weights: Floats) -> None:
        """Follow a block's pages, which each have a click."""
        terms = np.column_stack([closeness, parts, _position_terms(pages)])
        used = terms.shape[1]
        chances, _ = pages.chances(terms @ self.coefficients[:used])
        terms = _centred(pages, chances, terms)
        expected = chances * (weights * pages.clicks)[pages.owners]
        self.information *= exp(-len(pages) / MEMORY)
        self.information[:used, :used] += (terms.T * expected) @ terms
        prior = np.full(len(self.coefficients), _PULL_PRIOR)
        prior[0], prior[1 : -len(KNOTS)] = _SHARPNESS_PRIOR, _PART_PRIOR
        slope = np.zeros(len(prior))
        slope[:used] = (weights[pages.owners] * pages.clicked) @ terms
        step = np.linalg.solve(self.information + np.diag(prior), slope)
        self.coefficients += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        self.coefficients.clip(-_LARGEST, _LARGEST, out=self.coefficients)


def _position_terms(pages: Pages) -> Floats:
    return _knot_shares(int(pages.positions.max()) + 1).take(pages.positions, axis=0)


@lru_cache(maxsize=32)
def _knot_shares(positions: int) -> Floats:
    """Each position's share in the knots that are needed, and last a row of zeros, for none."""
    knots = np.interp(np.log(np.arange(1, positions + 1)), np.log(KNOTS), np.arange(len(KNOTS)))
    needed = np.arange(KNOTS.searchsorted(positions) + 1)
    return np.maximum(1 - np.abs(np.append(knots, -1)[:, None] - needed), 0)


def _centred(pages: Pages, chances: Floats, terms: Floats) -> Floats:
    return terms - np.repeat(pages.sums(terms * chances[:, None]), pages.counts, axis=0)
