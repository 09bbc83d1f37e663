"""What the distance learner keeps of its pairs, for refits and regret."""

import copy
from typing import Any, Self

import numpy as np

from oml.core.history import History
from oml.core.online.logdet import LogDet
from oml.core.options import LearnerOptions
from oml.core.refit.distances import FEWEST_EVENTS, DistanceRefit, Winner, events_within
from oml.core.regret.comparator import unknowns
from oml.core.regret.distances import SAMPLE_PER_UNKNOWN, DistanceRegret, Hindsight
from oml.core.regret.hindsight import Moments, PrioritySample
from oml.core.regret.sketch import Sketch

_FOLD = 4096  # pairs pass from the history to the statistics this many at a time, to cost little
_FIRST_FOLD = 1024  # the first do so sooner, since they settle the method
_REHEARSED = 500  # the most pairs from before a refit that are learned again after it
_FEWEST_HELD = 256  # enough for a refit, and for some pairs that arrive while it runs


class Past:
    """The latest pairs themselves, and statistics of all of them."""

    def __init__(self, dim: int, options: LearnerOptions) -> None:
        self._dim, self._options = dim, options
        self.history = History(dim, _history_capacity(dim, options))
        self._pairs = self._pairs_at_refit = 0
        self._hindsight: Hindsight | None = None  # until the first pairs pass to it
        self._pending = 0  # the last pairs of the history, which hindsight does not hold yet

    def add(self, z: np.ndarray, kind: np.ndarray, scores: np.ndarray) -> None:
        """Keep pairs, with the learner's scores for them."""
        self._pairs += len(kind)
        start = 0
        while (end := start + self._fold_size - self._pending) <= len(kind):
            self.history.append(z[start:end], kind[start:end], scores[:, start:end].copy())
            self._fold(self.history, self._fold_size)
            start = end
        if start:
            z, kind, scores = z[start:], kind[start:], scores[:, start:].copy()
        self.history.append(z, kind, scores)
        self._pending += len(kind)

    def refit(self, update: LogDet) -> DistanceRefit | None:
        new_pairs, self._pairs_at_refit = self._pairs - self._pairs_at_refit, self._pairs
        if len(self.history) < FEWEST_EVENTS:
            return None
        return DistanceRefit(
            at_pairs=self._pairs,
            epoch=_epoch(update),
            events=self.history.fresh(refit_events(self._dim, self._options)),
            new_events=self.history.fresh_among(new_pairs),
            live=update.metric(),
            under_ceiling=update.rule == "paper",
            max_projections=self._options.refit_max_projections,
        )

    def adopt(self, winner: Winner, update: LogDet) -> str | None:
        """Adopt the matrix, and learn again the pairs that arrived meanwhile; or say why not."""
        history, arrived = self.history, self._pairs - winner.at_pairs
        if arrived < 0 or winner.epoch != _epoch(update):
            return "The model met a drift, grew or was replaced while the refit ran."
        if arrived > len(history):
            return (
                f"{arrived:,} events arrived while the refit ran, and the buffer of "
                f"{len(history):,} no longer holds all that it would have to learn again."
            )
        # Adopting clears the learner's running estimates of its own scale. Without some earlier
        # events to rebuild them, the next extreme event would set them alone.
        again = history.fresh(history.fresh_among(arrived) + min(winner.at_pairs // 5, _REHEARSED))
        update.adopt(winner.matrix)
        update.relearn(again.z, again.target, again.kind)
        return None

    def regret(self, update: LogDet, eta_min: float | None) -> DistanceRegret | None:
        """None with no pairs, or with regret off."""
        hindsight = copy.copy(self._hindsight) or _new_hindsight(self._dim, self._options)
        if hindsight is None or not self._pairs:
            return None
        pending = self.history.last(self._pending).with_d()
        window = self.history.last(self._options.regret_window)
        matrices = update.metric().get_mahalanobis_matrix(), update.mean_matrix()
        return DistanceRegret(self._pairs, hindsight, pending, window, eta_min, *matrices)

    def grow(self, count: int) -> None:
        """Add features in which the pairs so far did not differ.

        If the new width needs another method, its statistics begin with what the history holds.
        """
        self._dim += count
        held = self.history.state()
        held["z"] = np.pad(held["z"], [(0, 0), (0, count)])
        self.history = History.from_state(held, _history_capacity(self._dim, self._options))
        if self._hindsight is not None:
            if type(_new_hindsight(self._dim, self._options)) is type(self._hindsight):
                grown = self._hindsight.grown(count).state()
                self._hindsight = _restored_hindsight(grown, self._dim, self._options)
            else:
                self._hindsight, self._pending = None, len(held["z"])
        self._fold_overflow(held)

    def state(self) -> dict[str, Any]:
        return {
            "history": self.history.state(),
            "pairs": self._pairs,
            "pairs_at_refit": self._pairs_at_refit,
            "statistics": self._hindsight and self._hindsight.state(),
            "pending_events": self._pending,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], dim: int, options: LearnerOptions) -> Self:
        """The one that gave this state, in the sizes of `options`."""
        past = cls(dim, options)
        past.history = History.from_state(state["history"], past.history.capacity)
        past._pairs, past._pairs_at_refit = state["pairs"], state["pairs_at_refit"]
        past._pending = state["pending_events"]
        past._hindsight = _restored_hindsight(state["statistics"], dim, options)
        past._fold_overflow(state["history"])
        return past

    @property
    def _fold_size(self) -> int:
        return min(_FIRST_FOLD if self._hindsight is None else _FOLD, self.history.capacity)

    def _fold_overflow(self, held: dict[str, Any]) -> None:
        """After a change of sizes, `held` may have more pending pairs than the history can."""
        if self._pending >= self._fold_size:
            self._fold(History.from_state(held, self._pending), self._pending)

    def _fold(self, history: History, count: int) -> None:
        self._pending = 0
        if len(pairs := history.lent(count).with_d()):
            self._hindsight = self._hindsight or _new_hindsight(self._dim, self._options)
        if self._hindsight is not None:
            self._hindsight.add(pairs)


def refit_events(dim: int, options: LearnerOptions) -> int:
    """The most pairs that a refit uses."""
    work = max(events_within(options.refit_max_projections, dim), 2 * FEWEST_EVENTS)
    return min(work, _affordable_pairs(dim, options))


def _affordable_pairs(dim: int, options: LearnerOptions) -> int:
    """How many pairs the buffer may hold: what its bytes allow, and always enough for a refit."""
    return max(options.buffer_bytes // History.row_bytes(dim), _FEWEST_HELD)


def _epoch(update: LogDet) -> int:
    """Rises with each change that voids the evidence for a refit under way."""
    stats = update.stats()
    return stats.drift_resets + stats.adoptions + update.dim


def _sample_capacity(dim: int, options: LearnerOptions) -> int:
    """The size of the regret sample, or 0 if that would be too small for the dimension."""
    capacity = options.regret_sample_bytes // PrioritySample.row_bytes(dim)
    return capacity if capacity >= max(SAMPLE_PER_UNKNOWN * unknowns(dim), 64) else 0


def _history_capacity(dim: int, options: LearnerOptions) -> int:
    """What the bytes allow, but no more than refits and the regret window can use."""
    wanted = max(options.regret_window, _FOLD)
    if options.refit:
        wanted = max(wanted, 2 * refit_events(dim, options))  # and those that arrive meanwhile
    return min(wanted, _affordable_pairs(dim, options))


def _new_hindsight(dim: int, options: LearnerOptions) -> Hindsight | None:
    if dim <= options.regret_exact_dim:
        return Moments.empty(dim)
    if capacity := _sample_capacity(dim, options):
        return PrioritySample(dim, capacity)
    return Sketch.empty(dim, options.regret_sample_bytes) if options.regret_sample_bytes else None


def _restored_hindsight(
    state: dict[str, Any] | None, dim: int, options: LearnerOptions
) -> Hindsight | None:
    """No method can be turned into another, so a model keeps the one it has if it can."""
    if state is None:
        return None
    if state["method"] == "moments":
        return Moments.from_state(state)
    if state["method"] == "sample" and (capacity := _sample_capacity(dim, options)):
        return PrioritySample.from_state(state, capacity)
    if state["method"] == "sketch" and options.regret_sample_bytes:
        return Sketch.from_state(state, options.regret_sample_bytes)
    return None
