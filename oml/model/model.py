"""One model's whole state: the learner, its totals, its recent events, regret and refits."""

import copy
from dataclasses import asdict, replace
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from oml.core.history import History
from oml.core.online.learner import Learner
from oml.core.refit.evidence import TrackRecord
from oml.core.refit.job import FEWEST_EVENTS, RefitJob, RefitOutcome, RefitResult, events_within
from oml.core.refit.job import REASONS as REFIT_REASONS
from oml.core.regret.comparator import unknowns
from oml.core.regret.hindsight import Moments, Sample
from oml.core.regret.job import SAMPLE_PER_UNKNOWN, Regret, RegretJob, RegretResult
from oml.model.options import ModelOptions
from oml.model.totals import Totals
from oml.model.view import ModelView

_FOLD = 1024  # events pass from the buffer to the regret statistics this many at a time
_REHEARSED = 500  # the most events from before a refit that are learned again after it


class Model:
    """A learner with its bookkeeping. One thread changes it; others read its views.

    Its state depends on the events and on when refits finished: not on how the events were cut
    into batches, nor on saves and restores.
    """

    def __init__(
        self, dim: int, options: ModelOptions, features: tuple[str, ...] | None = None
    ) -> None:
        self.dim, self.options, self.features = dim, options, features
        self._learner = Learner(dim, options.rule, options.prior, options.bounds)
        self._totals = Totals(dim)
        self._history = History(dim, _history_capacity(dim, options))
        self._hindsight = _new_hindsight(dim, options)
        self._pending = 0  # the last events of the history, which hindsight does not hold yet
        self._regret = RegretResult(0, None, None, None)
        self._last_refit = 0
        self._record = TrackRecord()
        self._refits = MappingProxyType(dict.fromkeys(REFIT_REASONS, 0))

    @property
    def events(self) -> int:
        """How many events it has learned."""
        return self._totals.events

    @property
    def version(self) -> int:
        """Rises whenever the matrix may have changed."""
        return self.events + self._refits["adopted"]

    @property
    def changes(self) -> int:
        """Rises with every change that a snapshot must hold."""
        return self.events + self._last_refit + sum(self._refits.values())

    @property
    def last_event_at(self) -> float | None:
        """None while it is unknown."""
        return None

    @property
    def rule(self) -> str:
        """The learner's rule for η."""
        return self._learner.rule

    @staticmethod
    def max_bytes(dim: int, options: ModelOptions) -> int:
        """About the most memory that such a model and one view of it hold, however long it runs."""
        regret = 0
        if dim <= options.regret_exact_dim:
            regret = Moments.max_bytes(dim)
        elif _sample_capacity(dim, options):
            regret = options.regret_sample_bytes
        history = _history_capacity(dim, options) * History.row_bytes(dim)
        learner = 8 * (6 * dim * dim + 128 * dim) + 8192
        return learner + 2 * Totals.max_bytes(dim) + history + regret

    def learn(self, x: np.ndarray, z: np.ndarray, d: np.ndarray, kind: np.ndarray) -> None:
        """Score, then learn, valid events: first points x, differences z, targets and kinds."""
        predicted, target, baseline = self._learner.learn(z, d, kind)
        self._totals.add(x, z, kind, predicted, target, baseline)
        self._remember(z, target, predicted, kind)

    def _remember(
        self, z: np.ndarray, target: np.ndarray, predicted: np.ndarray, kind: np.ndarray
    ) -> None:
        fold, start = min(_FOLD, self._history.capacity), 0
        while start < len(target):
            end = min(start + fold - self._pending, len(target))
            self._history.append(
                z[start:end], target[start:end], predicted[start:end], kind[start:end]
            )
            self._pending += end - start
            start = end
            if self._pending == fold:
                self._fold(self._history)

    def _fold(self, history: History) -> None:
        if self._hindsight is not None:
            self._hindsight.add(history.last(self._pending).with_d())
        self._pending = 0

    def view(self) -> ModelView:
        """The model as it stands, safe to read from any thread."""
        return ModelView(
            metric=self._learner.metric(),
            features=self.features,
            rule=self.rule,
            version=self.events + self._refits["adopted"],
            stats=self._learner.stats(),
            regret=self._regret.lifetime,
            recent_regret=self._regret.recent,
            loss_bound=self._regret.loss_bound if self._theorem_2_holds() else None,
            refits=self._refits,
            **self._totals.figures(),
        )

    def take_totals(self) -> tuple[int, float, float]:
        """Events, loss and baseline loss since the last call, or since this object was made."""
        return self._totals.take()

    # Regret

    @property
    def regret_stale(self) -> bool:
        """Whether `regret_job` has anything new to solve."""
        available = self._hindsight is not None and self._totals.events_with_d > 0
        return available and self._regret.at_events != self.events

    def regret_job(self) -> RegretJob | None:
        """A solve of regret as it stands, or None where regret is unavailable."""
        if self._hindsight is None or not self._totals.events_with_d:
            return None
        return RegretJob(
            at_events=self.events,
            hindsight=copy.copy(self._hindsight),
            pending=self._history.last(self._pending).with_d(),
            window=self._history.last(self.options.regret_window).with_d(),
            eta_min=self._learner.stats().eta_min if self._theorem_2_holds() else None,
        )

    def finish_regret(self, result: RegretResult) -> None:
        """Publish a solve, unless a later one is already there. Learning is not affected."""
        if self._regret.at_events <= result.at_events <= self.events:
            self._regret = result

    def _theorem_2_holds(self) -> bool:
        if self.rule != "paper" or self._totals.events_with_d < self.events:
            return False
        stats = self._learner.stats()
        return stats.as_printed and stats.max_squared_norm <= 1 + 1e-12

    # Refits

    def events_until_refit(self) -> int | None:
        """How many more events until a refit is due: 0 if it is, None if refits are off."""
        if not self.options.refit:
            return None
        return max(self._last_refit + self._refit_gap() - self.events, 0)

    def _refit_gap(self) -> int:
        """A fifth of the model's age at first, where refits pay most and cost least, then more."""
        age = self._last_refit
        gap = max(int(age * (0.2 + age / 20_000)), 50)
        if age >= _refit_events(self.dim, self.options):
            gap = max(gap, 3 * age)  # the live model has now seen more than a refit can
        gap = max(gap, self.options.first_refit_events - age)
        return min(gap, self.options.refit_every_events)

    def refit_job(self) -> RefitJob | None:
        """A refit on the buffer, or None if there is too little. The next is scheduled anyway."""
        new_events, self._last_refit = self.events - self._last_refit, self.events
        if not self.options.refit or len(self._history) < FEWEST_EVENTS:
            return None
        return RefitJob(
            at_events=self.events,
            epoch=self._epoch(),
            events=self._history.last(_refit_events(self.dim, self.options)),
            new_events=new_events,
            live=self._learner.metric(),
            under_ceiling=self.rule == "paper",
            record=self._record,
            max_projections=self.options.refit_max_projections,
        )

    def finish_refit(self, result: RefitResult) -> RefitOutcome:
        """Adopt a candidate that earned it, and learn again the events that arrived meanwhile."""
        outcome, self._record = result.outcome, result.record
        if result.matrix is not None:
            if why := self._why_stale(result):
                outcome = RefitOutcome(False, "stale", why, outcome.gamma)
            else:
                # Adopting clears the learner's running estimates of its own scale. Without some
                # earlier events to rebuild them, the next extreme event would set them alone.
                rehearsed = min(result.at_events // 5, _REHEARSED)
                again = self._history.last(self.events - result.at_events + rehearsed)
                self._learner.adopt(result.matrix)
                self._learner.relearn(again.z, again.target, again.kind)
        count = self._refits[outcome.reason] + 1
        self._refits = MappingProxyType({**self._refits, outcome.reason: count})
        return outcome

    def _epoch(self) -> int:
        """Rises with each change that voids the evidence for a refit under way."""
        return self._learner.stats().drift_resets + self._refits["adopted"]

    def _why_stale(self, result: RefitResult) -> str | None:
        arrived = self.events - result.at_events
        if arrived < 0 or result.epoch != self._epoch():
            return "The model met a drift, or was replaced, while the refit ran."
        if arrived > len(self._history):
            return (
                f"{arrived:,} events arrived while the refit ran, and the buffer of "
                f"{len(self._history):,} no longer holds all that it would have to learn again."
            )
        return None

    # Saving

    def state(self) -> dict[str, Any]:
        """Everything, as nested dictionaries of arrays and plain values that it does not share."""
        names = None if self.features is None else {str(i): f for i, f in enumerate(self.features)}
        return {
            "dim": self.dim,
            "features": names,
            "options": self.options.state(),
            "learner": self._learner.state(),
            "totals": self._totals.state(),
            "history": self._history.state(),
            "regret": {
                "statistics": None if self._hindsight is None else self._hindsight.state(),
                "pending_events": self._pending,
                "last_solved": asdict(self._regret),
            },
            "refits": {
                "last_at_events": self._last_refit,
                "outcomes": dict(self._refits),
                "track_record": asdict(self._record),
            },
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], options: ModelOptions | None = None) -> Self:
        """The model that gave this state, with new sizes and refit settings if `options` is given.

        The rule, the prior and the bounds are always the saved ones.
        """
        model = cls.__new__(cls)
        model._learner = Learner.from_state(state["learner"])
        options = replace(options or ModelOptions(**state["options"]), rule=model.rule)
        dim, names, regret = state["dim"], state["features"], state["regret"]
        model.dim, model.options = dim, options
        model.features = None if names is None else tuple(names[str(i)] for i in range(dim))
        model._totals = Totals.from_state(state["totals"], dim)
        model._history = History.from_state(state["history"], _history_capacity(dim, options))
        model._hindsight = _restored_hindsight(regret["statistics"], dim, options)
        model._pending = regret["pending_events"]
        if model._pending >= min(_FOLD, model._history.capacity):
            model._fold(History.from_state(state["history"], model._pending))
        solved = regret["last_solved"]
        lifetime = solved["lifetime"] and Regret(**solved["lifetime"])
        model._regret = RegretResult(**solved | {"lifetime": lifetime})
        if model._hindsight is None:
            model._regret = RegretResult(0, None, None, None)
        model._last_refit = state["refits"]["last_at_events"]
        model._record = TrackRecord(**state["refits"]["track_record"])
        counts = dict.fromkeys(REFIT_REASONS, 0) | state["refits"]["outcomes"]
        model._refits = MappingProxyType(counts)
        return model


def warm_up() -> None:
    """Load or compile the kernels now, so that the first event does not wait for them."""
    points = np.ones((1, 2))
    Model(2, ModelOptions()).learn(points, points, np.ones(1), np.zeros(1, np.int8))


def _sample_capacity(dim: int, options: ModelOptions) -> int:
    """The size of the regret sample, or 0 if that would be too small for the dimension."""
    capacity = Sample.capacity_for(dim, options.regret_sample_bytes)
    return capacity if capacity >= max(SAMPLE_PER_UNKNOWN * unknowns(dim), 64) else 0


def _refit_events(dim: int, options: ModelOptions) -> int:
    """The most events that a refit uses."""
    affordable = max(events_within(options.refit_max_projections, dim), 2 * FEWEST_EVENTS)
    return min(affordable, History.capacity_for(dim, options.buffer_bytes))


def _history_capacity(dim: int, options: ModelOptions) -> int:
    """What the bytes allow, but no more than refits and the regret window can use."""
    wanted = max(options.regret_window, _FOLD)
    if options.refit:
        wanted = max(wanted, 2 * _refit_events(dim, options))  # and those that arrive meanwhile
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
    return _new_hindsight(dim, options)
