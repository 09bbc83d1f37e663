"""What a model keeps of its pairs so that regret can be solved, and the last solution."""

import copy
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from oml.core.history import History
from oml.core.online.scores import PREDICTED, TARGET
from oml.core.ranking import Ranker
from oml.core.regret.comparator import unknowns
from oml.core.regret.hindsight import Moments, Sample
from oml.core.regret.job import SAMPLE_PER_UNKNOWN, Regret, RegretJob, RegretResult
from oml.model.options import ModelOptions
from oml.model.refits import refit_events

_FOLD = 1024  # pairs pass from the history to the statistics this many at a time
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
        self._hindsight: Moments | Sample | None = None  # until the first pairs pass to it
        self._pending = 0  # the last pairs of the history, which hindsight does not hold yet

    @staticmethod
    def max_bytes(dim: int, options: ModelOptions) -> int:
        statistics = options.regret_sample_bytes if _sample_capacity(dim, options) else 0
        if dim <= options.regret_exact_dim:
            statistics = Moments.max_bytes(dim)
        return _history_capacity(dim, options) * History.row_bytes(dim) + statistics

    def add(self, z: np.ndarray, kind: np.ndarray, scores: np.ndarray) -> None:
        """Keep pairs, with the learner's scores for them."""
        target, predicted = scores[TARGET], scores[PREDICTED]
        self.pairs += len(target)
        fold = min(_FOLD, self.history.capacity)
        while (room := fold - self._pending) <= len(target):
            self.history.append(z[:room], target[:room], predicted[:room], kind[:room])
            z, target, predicted, kind = z[room:], target[room:], predicted[room:], kind[room:]
            self._fold(self.history, fold)
        self.history.append(z, target, predicted, kind)
        self._pending += len(target)

    def job(self, events: int, eta_min: float | None, learner: Any) -> RegretJob | None:
        """A solve for a model of so many events, or None where regret is unavailable."""
        hindsight = copy.copy(self._hindsight) or _new_hindsight(self._dim, self._options)
        if hindsight is None:
            return None
        pending = self.history.last(self._pending).with_d()
        window = self.history.last(self._options.regret_window).with_d()
        return RegretJob(events, hindsight, pending, window, eta_min)

    @staticmethod
    def job_of(ranker: Ranker, events: int) -> Known | None:
        """Over a ranker's latest events. The upper figure holds since no loss is negative."""
        if (found := ranker.regret()) is None:
            return None
        regret = Regret(found.lower, found.loss, 0.0, found.events, exact=False)
        return Known(RegretResult(events, regret, found.lower / found.events, None))

    def grow(self, count: int) -> None:
        """Add features in which the pairs so far did not differ. The statistics start again."""
        self._dim += count
        held = self.history.state()
        held["z"] = np.pad(held["z"], [(0, 0), (0, count)])
        self.history = History.from_state(held, _history_capacity(self._dim, self._options))
        self._hindsight, self._pending = None, min(self._pending, self.history.capacity - 1)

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
        if book._pending >= min(_FOLD, book.history.capacity):
            book._fold(History.from_state(state["history"], book._pending), book._pending)
        if (solved := state["last_solved"]) and (book._hindsight or not state["statistics"]):
            lifetime = solved["lifetime"] and Regret(**solved["lifetime"])
            book.solved = RegretResult(**solved | {"lifetime": lifetime})
        return book

    def _fold(self, history: History, count: int) -> None:
        self._pending = 0
        if len(pairs := history.last(count).with_d()):
            self._hindsight = self._hindsight or _new_hindsight(self._dim, self._options)
        if self._hindsight is not None:
            self._hindsight.add(pairs)


def _sample_capacity(dim: int, options: ModelOptions) -> int:
    """The size of the regret sample, or 0 if that would be too small for the dimension."""
    capacity = Sample.capacity_for(dim, options.regret_sample_bytes)
    return capacity if capacity >= max(SAMPLE_PER_UNKNOWN * unknowns(dim), 64) else 0


def _history_capacity(dim: int, options: ModelOptions) -> int:
    """What the bytes allow, but no more than refits and the regret window can use."""
    wanted = max(options.regret_window, _FOLD)
    if options.refit:
        wanted = max(wanted, 2 * refit_events(dim, options))  # and those that arrive meanwhile
    return min(wanted, History.capacity_for(dim, options.buffer_bytes))


def _new_hindsight(dim: int, options: ModelOptions) -> Moments | Sample | None:
    if dim <= options.regret_exact_dim:
        return Moments.empty(dim)
    capacity = _sample_capacity(dim, options)
    return Sample(dim, capacity) if capacity else None


def _restored_hindsight(
    state: dict[str, Any] | None, dim: int, options: ModelOptions
) -> Moments | Sample | None:
    """Neither method can be turned into the other, so a model keeps the one it has if it can."""
    if state is not None and state["method"] == "moments":
        return Moments.from_state(state)
    if state is not None and (capacity := _sample_capacity(dim, options)):
        return Sample.from_state(state, capacity)
    return None
