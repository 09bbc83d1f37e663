"""When a model's refits are due, and what becomes of those of its pair learner."""

from dataclasses import asdict
from types import MappingProxyType
from typing import Any, Self

from oml.core.history import History
from oml.core.online.learner import Learner
from oml.core.refit.evidence import TrackRecord
from oml.core.refit.job import (
    FEWEST_EVENTS,
    REASONS,
    RefitJob,
    RefitOutcome,
    RefitResult,
    events_within,
)
from oml.model.options import ModelOptions

_FIRST_SHARE, _LAST_SHARE = 0.2, 3  # gaps over the model's age; refits pay most while it is young
_MATURE, _LEAST_GAP = 20_000, 50  # in events: that share grows by 1 in so many
_REHEARSED = 500  # the most pairs from before a refit that are learned again after it
_FEWEST_HELD = 256  # enough for a refit, and for some pairs that arrive while it runs
_NONE_YET = MappingProxyType(dict.fromkeys(REASONS, 0))


class Refits:
    """The schedule goes by the model's events. A job goes by its pairs, which may be more."""

    def __init__(self, dim: int, options: ModelOptions) -> None:
        self._options, self._record = options, TrackRecord()
        self.outcomes = _NONE_YET
        """How many refits ended for each reason. It is replaced and never changed."""
        self._last_pairs = 0
        self.schedule(dim, 0)

    def schedule(self, dim: int, age: int) -> None:
        """Set `due_at`, for a model of so many events."""
        gap = max(int(age * (_FIRST_SHARE + age / _MATURE)), _LEAST_GAP)
        if age >= refit_events(dim, self._options):
            gap = max(gap, _LAST_SHARE * age)  # the live model has now seen more than a refit can
        gap = max(gap, self._options.first_refit_events - age)
        self.last_at, self.due_at = age, age + min(gap, self._options.refit_every_events)

    def job(self, learner: Learner, history: History, pairs: int) -> RefitJob | None:
        """A refit on the history, or None if that holds too little. `pairs` counts all so far."""
        new_pairs, self._last_pairs = pairs - self._last_pairs, pairs
        if len(history) < FEWEST_EVENTS:
            return None
        return RefitJob(
            at_events=pairs,
            epoch=self._epoch(learner),
            events=history.fresh(refit_events(learner.dim, self._options)),
            new_events=history.fresh_among(new_pairs),
            live=learner.metric(),
            under_ceiling=learner.rule == "paper",
            record=self._record,
            max_projections=self._options.refit_max_projections,
        )

    def finish(
        self, result: RefitResult, learner: Learner, history: History, pairs: int
    ) -> RefitOutcome:
        """Adopt a candidate that earned it, and learn again the pairs that arrived meanwhile."""
        self._record, arrived = result.record, pairs - result.at_events
        if result.matrix is None:
            return result.outcome
        if arrived < 0 or result.epoch != self._epoch(learner):
            why = "The model met a drift, grew or was replaced while the refit ran."
        elif arrived > len(history):
            why = (
                f"{arrived:,} events arrived while the refit ran, and the buffer of "
                f"{len(history):,} no longer holds all that it would have to learn again."
            )
        else:
            # Adopting clears the learner's running estimates of its own scale. Without some
            # earlier events to rebuild them, the next extreme event would set them alone.
            again = history.fresh(
                history.fresh_among(arrived) + min(result.at_events // 5, _REHEARSED)
            )
            learner.adopt(result.matrix)
            learner.relearn(again.z, again.target, again.kind)
            return result.outcome
        return RefitOutcome(False, "stale", why, result.outcome.gamma)

    def count(self, outcome: RefitOutcome) -> None:
        count = self.outcomes[outcome.reason] + 1
        self.outcomes = MappingProxyType({**self.outcomes, outcome.reason: count})

    def state(self) -> dict[str, Any]:
        return {
            "last_at_events": self.last_at,
            "last_at_pairs": self._last_pairs,
            "outcomes": dict(self.outcomes),
            "track_record": asdict(self._record),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], dim: int, options: ModelOptions) -> Self:
        refits = cls(dim, options)
        refits.schedule(dim, state["last_at_events"])
        refits._last_pairs = state["last_at_pairs"]
        refits._record = TrackRecord(**state["track_record"])
        refits.outcomes = MappingProxyType({**_NONE_YET, **state["outcomes"]})
        return refits

    def _epoch(self, learner: Learner) -> int:
        """Rises with each change that voids the evidence for a refit under way."""
        return learner.stats().drift_resets + self.outcomes["adopted"] + learner.dim


def refit_events(dim: int, options: ModelOptions) -> int:
    """The most pairs that a refit uses."""
    work = max(events_within(options.refit_max_projections, dim), 2 * FEWEST_EVENTS)
    return min(work, affordable_pairs(dim, options))


def affordable_pairs(dim: int, options: ModelOptions) -> int:
    """How many pairs the buffer may hold: what its bytes allow, and always enough for a refit."""
    return max(options.buffer_bytes // History.row_bytes(dim), _FEWEST_HELD)
