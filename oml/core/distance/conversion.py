"""Any feedback as similar and dissimilar pairs, for the distance learner."""

from typing import Any, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS, DISSIMILAR, LABEL, SCORE, SIMILAR
from oml.core.pairs.pool import Pool

_TRIPLETS_PER_POINT = 5  # each gives a similar and a dissimilar pair
_SCORES = 100  # how many earlier scores a new one is ranked among


class Converter:
    """Its pairs do not depend on how the stream is cut."""

    def __init__(self, dim: int, budget: int) -> None:
        self._pool = Pool(dim, budget)
        self._scores = np.empty(0)

    def pairs(self, events: Feedback) -> tuple[Feedback, np.ndarray]:
        """The pairs of these events in order, and each one's event. A pair stays as it is."""
        pairs, owners = self._paired(events)
        if len(labelled := np.flatnonzero(events.kind == LABEL)):
            triplets, points = self._pool.triplets(
                events.x[labelled], events.value[labelled], _TRIPLETS_PER_POINT
            )
            more, of_triplet = self._paired(triplets)
            owners = np.append(owners, labelled[points][of_triplet])
            order = np.argsort(owners, kind="stable")
            pairs, owners = Feedback.join([pairs, more])[order], owners[order]
        return pairs, owners

    def state(self) -> dict[str, Any]:
        return {"pool": self._pool.state(), "scores": self._scores.copy()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        converter = cls.__new__(cls)
        converter._pool = Pool.from_state(state["pool"])
        converter._scores = np.array(state["scores"])
        return converter

    def _paired(self, events: Feedback) -> tuple[Feedback, np.ndarray]:
        """A pair for each other point, and its event. A page with no click says nothing."""
        owners = events.owners
        kind, value = events.kind[owners], events.value[owners]
        close = np.zeros(len(owners), bool) if events.chosen is None else events.chosen.copy()
        close[kind == SCORE] = [self._is_high(score) for score in value[kind == SCORE]]
        told = (kind != CLICKS) | (np.bincount(owners, close, len(events)) > 0)[owners]
        value[kind > SIMILAR] = 0
        kind[kind > SIMILAR] = np.where(close, SIMILAR, DISSIMILAR)[kind > SIMILAR]
        return Feedback(events.x[owners], events.others, kind, value)[told], owners[told]

    def _is_high(self, score: float) -> bool:
        high = (self._scores < score).sum() >= (self._scores > score).sum()
        self._scores = np.append(self._scores[1 - _SCORES :], score)
        return bool(high)
