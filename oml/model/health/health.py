"""One model's watchers, fed together, and what they have found."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.native.jit import cached_jit
from oml.core.native.simd import kernel
from oml.core.online.targets import violation
from oml.model.health import features, losses
from oml.model.health.clicks import Drought, new_droughts, watch_pages
from oml.model.health.features import add_point, is_repeat, judge_block
from oml.model.health.losses import add_error, add_loss
from oml.model.health.pace import Pace
from oml.model.health.problem import PROBLEMS, Problem
from oml.model.health.rejects import Rejections

# A change that has lasted for both is taken as the new normal.
_PATIENCE_EVENTS, _PATIENCE_SECONDS = 50_000.0, 86_400.0
_YOUNG = 100  # events; such a model has no pace

_EVENTS, _FRESH, _PATIENCE = range(losses.SIZE, losses.SIZE + 3)
_ONE_EACH = np.zeros(0, np.int64)


@kernel
def _add_points(table: np.ndarray, r: np.ndarray, x: np.ndarray, other: np.ndarray) -> bool:
    add_point(table[0], x)
    add_point(table[1], other)
    r[_FRESH] += 1
    if r[_FRESH] < features.BLOCK:
        return False
    r[_FRESH] = 0
    return judge_block(table, r[_EVENTS], r[_PATIENCE])


@kernel
def _relative(error: float, predicted: float, target: float) -> float:
    return abs(error) / (abs(predicted) + target) if error else 0.0


@cached_jit(error_model="numpy", _nrt=False)
def _observe_distances(
    table: np.ndarray,
    r: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    kind: np.ndarray,
    predicted: np.ndarray,
    target: np.ndarray,
    baseline: np.ndarray,
    events: int,
) -> bool:
    changed, first = False, int(r[_EVENTS])
    for t in range(len(x)):
        r[_EVENTS] = first + ((t + 1) * (events - first)) // len(x)
        miss = violation(predicted[t], target[t], kind[t])
        base_miss = violation(baseline[t], target[t], kind[t])
        add_loss(r, max(r[_EVENTS] - 1, 0), miss * miss, base_miss * base_miss)
        if not is_repeat(table, x[t], y[t], False):
            changed |= _add_points(table, r, x[t], y[t])
            error = _relative(miss, predicted[t], target[t])
            base_error = _relative(base_miss, baseline[t], target[t])
            changed |= add_error(r, error, base_error, False, r[_PATIENCE])
    r[_EVENTS] = events
    return changed


@cached_jit(error_model="numpy", _nrt=False)
def _observe_ranking(
    table: np.ndarray,
    r: np.ndarray,
    x: np.ndarray,
    others: np.ndarray,
    starts: np.ndarray,
    loss: np.ndarray,
    base_loss: np.ndarray,
    at: np.ndarray,
) -> bool:
    changed = False
    for t in range(len(x)):
        r[_EVENTS] += 1
        alone = len(starts) > 0 and starts[t] == starts[t + 1]
        other = x[t] if alone else others[starts[t] if len(starts) else t]
        if not is_repeat(table, x[t], other, alone):
            changed |= _add_points(table, r, x[t], other)
    for t in range(len(loss)):
        add_loss(r, at[t], loss[t], base_loss[t])
        changed |= add_error(r, loss[t], base_loss[t], True, r[_PATIENCE])
    return changed


@dataclass(frozen=True, slots=True)
class HealthView:
    problems: tuple[Problem, ...]
    """In the order of `PROBLEMS`."""
    rejections: Rejections
    rate: float
    """Events a second, in the minute or so before the last one. It is 0 in a replay."""
    _record: np.ndarray = field(repr=False)

    def curve(self) -> list[tuple[int, float, float]]:
        """The model's life in up to 64 points: events so far, its loss and its base's."""
        return losses.curve(self._record)


class Health:
    """Apart from times, what it finds does not depend on batch cuts or on restores."""

    def __init__(self, dim: int, events: int = 0) -> None:
        self.rejections, self.pace = Rejections(), Pace()
        self.changes = 0
        """Rises with each change that does not come from learning."""
        self._table = np.zeros((2, len(features.ROWS), dim))
        self._record = np.append(losses.new_record(), [events, 0, _PATIENCE_EVENTS])
        self._droughts = new_droughts(events)
        self._found: dict[str, Problem] = {}
        self._now: float | None = None

    @property
    def last_event_at(self) -> float | None:
        return self.pace.last_event_at

    def observe_distances(
        self,
        feedback: Feedback,
        predicted: np.ndarray,
        target: np.ndarray,
        baseline: np.ndarray,
        events: int,
    ) -> None:
        """Pairs, with what the model and its baseline gave for them before they were learned.

        `events` is the model's count after them. A page or a label may give several pairs, or none.
        """
        pairs = feedback.x, feedback.others, feedback.kind, predicted, target, baseline
        changed = _observe_distances(self._table, self._record, *pairs, events)
        if changed or self._found:
            self._update(changed)

    def observe_ranking(
        self, feedback: Feedback, loss: np.ndarray, base_loss: np.ndarray, at: np.ndarray
    ) -> None:
        """Any events, and losses from 0 to 1, which belong to the events numbered `at`."""
        changed = watch_pages(self._droughts, feedback, int(self._record[_EVENTS]))
        starts = _ONE_EACH if feedback.starts is None else feedback.starts
        events = feedback.x, feedback.others, starts
        changed |= _observe_ranking(self._table, self._record, *events, loss, base_loss, at)
        if changed or self._found:
            self._update(changed)

    def note_rejects(self, reasons: Sequence[str], after: Sequence[int]) -> None:
        """`after` holds how many events had been learned when each came."""
        self.rejections = self.rejections.after(reasons, after, self._now)
        self._found.pop("silent", None)
        self.changes += 1

    def note_time(self, now: float) -> None:
        """A live source has records for this model."""
        self._now = self.pace.last_event_at = now
        if self._found:
            self._found.pop("silent", None)
            noticed = [problem.since_time or 0 for problem in self._found.values()]
            waited = now - max(noticed, default=0) > _PATIENCE_SECONDS
            self._record[_PATIENCE] = _PATIENCE_EVENTS if waited else np.inf

    def fall_silent(self, attended_from: float, attended_to: float) -> bool:
        """Whether it has just become silent, given that all sent between those times was read."""
        last, events = self.last_event_at, self._record[_EVENTS]
        if last is None or "silent" in self._found or events < _YOUNG:
            return False
        if attended_to - max(last, attended_from) <= self.pace.silence_allowed():
            return False
        self._found["silent"] = Problem("silent", int(events), last)
        self.changes += 1
        return True

    def grow(self, count: int) -> None:
        self._table = np.pad(self._table, [(0, 0), (0, 0), (0, count)])

    def view(self) -> HealthView:
        found = self._found
        if rejecting := self.rejections.problem(int(self._record[_EVENTS])):
            found = found | {"rejecting": rejecting}
        problems = tuple(found[name] for name in PROBLEMS if name in found) if found else ()
        return HealthView(problems, self.rejections, self.pace.rate, self._record.copy())

    def _update(self, changed: bool) -> None:
        self._found.pop("silent", None)
        if changed:
            self._name_problems({name: each.since_time for name, each in self._found.items()})

    def _name_problems(self, noticed: dict[str, float | None]) -> None:
        table, record = self._table, self._record
        faults = {
            "stuck_feature": features.at_fault(table, features.STUCK, features.VARIED_AT),
            "shifted_feature": features.at_fault(table, features.SHIFTED, features.USUAL_AT),
            "degraded": (int(record[losses.SINCE]), ()) if record[losses.DEGRADED] else None,
            "silent": (int(record[_EVENTS]), ()) if "silent" in noticed else None,
            **{name: (each.usual_at, ()) for name, each in self._droughts.items() if each.is_on},
        }
        self._found = {
            name: Problem(name, fault[0], noticed.get(name, self._now), fault[1])
            for name, fault in faults.items()
            if fault
        }

    def state(self) -> dict[str, Any]:
        return {
            "features": self._table.copy(),
            "losses": self._record.copy(),
            "clicks": {name: asdict(each) for name, each in self._droughts.items()},
            "noticed_at": {name: each.since_time for name, each in self._found.items()},
            "rejections": asdict(self.rejections),
            "pace": asdict(self.pace),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        health = cls(state["features"].shape[2])
        health._table[:], health._record[:] = state["features"], state["losses"]
        health._droughts = {name: Drought(**each) for name, each in state["clicks"].items()}
        health.rejections, health.pace = Rejections(**state["rejections"]), Pace(**state["pace"])
        if state["noticed_at"]:
            health._name_problems(state["noticed_at"])
        return health
