"""How much a result's place on the page, rather than the result, draws clicks."""

from math import exp

import numpy as np
from scipy.special import expit

from oml.core.arrays import Floats
from oml.core.ranking.saved import Saved

MEMORY = 4000
"""The fit follows about this many rows."""
SETTLING = 256
"""Rows from pages count for less until about this many have been fitted."""
BENDS = np.array([2, 3, 5, 10, np.inf])
"""A place's pull is a power of the place, which may change at each of these."""
_PRIOR = np.diag([20, 20, 20, 20, 0.5, 5, 5])  # the precisions of coefficients that start at 0


class Position(Saved):
    """Of two results, the log odds that a given one is the one clicked are lift + a·m + b·m′.

    The lift is the difference of their places' pulls; m and m′ are the margins under two metrics.
    Those differ from page to page at the same places, which tells the effects apart. Each block is
    one Newton step of this logistic regression.
    """

    def __init__(self) -> None:
        self.coefficients, self.information = np.zeros(len(_PRIOR)), np.zeros_like(_PRIOR)
        self.rows = 0

    def weights(self, places: np.ndarray) -> Floats:
        """min(1, e^−lift), with which clicks by place alone favour neither order of two results."""
        lifts = _terms(places) @ self.coefficients[: len(BENDS)]
        settled = np.where(places.any(axis=1), min((self.rows + 1) / SETTLING, 1) ** 2, 1)
        return settled * np.exp(-lifts.clip(0, 10))

    def add(self, places: np.ndarray, base: Floats, other: Floats) -> None:
        """Follow a block's rows, given their margins under the base and under another metric."""
        if not (paged := places.any(axis=1)).any():
            return
        terms = np.c_[_terms(places), base, other - base][paged]
        chance = expit(terms @ self.coefficients)
        self.rows += len(terms)
        self.information *= exp(-len(terms) / MEMORY)
        self.information += terms.T * np.maximum(chance * (1 - chance), 0.05) @ terms
        self.coefficients += np.linalg.solve(self.information + _PRIOR, (1 - chance) @ terms)


def _terms(places: np.ndarray) -> Floats:
    logs = np.log(np.minimum(places[..., None] + 1, BENDS))
    return logs[:, 1] - logs[:, 0]
