"""What a model keeps of its pairs so that regret can be solved, and the last solution."""

import copy
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from oml.core.history import History
from oml.core.online.learner import Learner
from oml.core.ranking import Ranker
from oml.core.regret.comparator import unknowns
from oml.core.regret.hindsight import Moments, Sample
from oml.core.regret.job import (
    SAMPLE_PER_UNKNOWN,
    Hindsight,
    Regret,
    RegretJob,
    RegretResult,
    result_over,
)
from oml.core.regret.sketch import Sketch
from oml.model.options import ModelOptions
from oml.model.refits import affordable_pairs, refit_events

_FOLD = 4096  # pairs pass from the history to the statistics this many at a time, to cost little
_FIRST_FOLD = 1024  # the first do so sooner, since they settle the method
_UNSOLVED = RegretResult(0, None, None, None)


@dataclass(frozen=True, slots=True)
class Known:
    """A job whose result is there already."""

    result: RegretResult

    def run(self) -> RegretResult:
        return self.result


class RegretBook:
    """It holds the history of recent pairs, which refits use too."""

    def __init__(self, dim: int, options: ModelOptions) -> None:
        self._dim, self._options = dim, options
        self.history = History(dim, _history_capacity(dim, options))
        self.pairs = 0
        """How many it has been given."""
        self.solved = _UNSOLVED
        self._hindsight: Hindsight | None = None  # until the first pairs pass to it
        self._pending = 0  # the last pairs of the history, which hindsight does not hold yet

    @staticmethod
    def max_bytes(dim: int, options: ModelOptions) -> int:
        budget = statistics = options.regret_sample_bytes
        if dim <= options.regret_exact_dim:
            statistics = Moments.max_bytes(dim)
        elif budget and not _sample_capacity(dim, options):
            statistics = Sketch.max_bytes(dim, budget)
        return _history_capacity(dim, options) * History.row_bytes(dim) + statistics

    def add(self, z: np.ndarray, kind: np.ndarray, scores: np.ndarray) -> None:
        """Keep pairs, with the learner's scores for them."""
        self.pairs += len(kind)
        start = 0
        while (end := start + self._fold_size - self._pending) <= len(kind):
            self.history.append(z[start:end], kind[start:end], scores[:, start:end].copy())
            self._fold(self.history, self._fold_size)
            start = end
        if start:
            z, kind, scores = z[start:], kind[start:], scores[:, start:].copy()
        self.history.append(z, kind, scores)
        self._pending += len(kind)

    def job(self, events: int, eta_min: float | None, learner: Learner | None) -> RegretJob | None:
        """A solve for a model of so many events, or None with no pairs or with regret off."""
        hindsight = copy.copy(self._hindsight) or _new_hindsight(self._dim, self._options)
        if hindsight is None or learner is None or not self.pairs:
            return None
        pending = self.history.last(self._pending).with_d()
        window = self.history.last(self._options.regret_window)
        matrices = learner.metric().get_mahalanobis_matrix(), learner.mean_matrix()
        return RegretJob(events, hindsight, pending, window, eta_min, *matrices)

    @staticmethod
    def job_of(ranker: Ranker, events: int) -> Known | None:
        """Over a ranker's latest events."""
        if (found := ranker.regret()) is None:
            return None
        regret = Regret.against_one(found.loss, found.fixed_loss, found.events)
        return Known(result_over(regret, events))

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

    def forget_solution(self) -> None:
        self.solved = _UNSOLVED

    def state(self) -> dict[str, Any]:
        return {
            "history": self.history.state(),
            "pairs": self.pairs,
            "statistics": self._hindsight and self._hindsight.state(),
            "pending_events": self._pending,
            "last_solved": None if self.solved is _UNSOLVED else asdict(self.solved),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], dim: int, options: ModelOptions) -> Self:
        """The book that gave this state, in the sizes of `options`."""
        book = cls(dim, options)
        book.history = History.from_state(state["history"], book.history.capacity)
        book.pairs, book._pending = state["pairs"], state["pending_events"]
        book._hindsight = _restored_hindsight(state["statistics"], dim, options)
        book._fold_overflow(state["history"])
        goes_on = book._hindsight or (not state["statistics"] and _new_hindsight(dim, options))
        if goes_on and (solved := state["last_solved"]):
            lifetime = solved["lifetime"] and Regret(**solved["lifetime"])
            book.solved = RegretResult(**solved | {"lifetime": lifetime})
        return book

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


def _sample_capacity(dim: int, options: ModelOptions) -> int:
    """The size of the regret sample, or 0 if that would be too small for the dimension."""
    capacity = options.regret_sample_bytes // Sample.row_bytes(dim)
    return capacity if capacity >= max(SAMPLE_PER_UNKNOWN * unknowns(dim), 64) else 0


def _history_capacity(dim: int, options: ModelOptions) -> int:
    """What the bytes allow, but no more than refits and the regret window can use."""
    wanted = max(options.regret_window, _FOLD)
    if options.refit:
        wanted = max(wanted, 2 * refit_events(dim, options))  # and those that arrive meanwhile
    return min(wanted, affordable_pairs(dim, options))


def _new_hindsight(dim: int, options: ModelOptions) -> Hindsight | None:
    if dim <= options.regret_exact_dim:
        return Moments.empty(dim)
    if capacity := _sample_capacity(dim, options):
        return Sample(dim, capacity)
    return Sketch.empty(dim, options.regret_sample_bytes) if options.regret_sample_bytes else None


def _restored_hindsight(
    state: dict[str, Any] | None, dim: int, options: ModelOptions
) -> Hindsight | None:
    """No method can be turned into another, so a model keeps the one it has if it can."""
    if state is None:
        return None
    if state["method"] == "moments":
        return Moments.from_state(state)
    if state["method"] == "sample" and (capacity := _sample_capacity(dim, options)):
        return Sample.from_state(state, capacity)
    if state["method"] == "sketch" and options.regret_sample_bytes:
        return Sketch.from_state(state, options.regret_sample_bytes)
    return None
