"""When a model's refits are due, and how they have ended."""

from dataclasses import asdict
from types import MappingProxyType
from typing import Any, Self

from oml.core.distance.past import refit_events
from oml.core.refit.evidence import TrackRecord
from oml.core.refit.job import REASONS, RefitOutcome
from oml.model.options import ModelOptions

_FIRST_SHARE, _LAST_SHARE = 0.2, 3  # gaps over the model's age; refits pay most while it is young
_MATURE, _LEAST_GAP = 20_000, 50  # in events: that share grows by 1 in so many
_NONE_YET = MappingProxyType(dict.fromkeys(REASONS, 0))


class Refits:
    def __init__(self, dim: int, options: ModelOptions) -> None:
        self._options, self.record = options, TrackRecord()
        self.outcomes = _NONE_YET
        """How many refits ended for each reason. It is replaced and never changed."""
        self.schedule(dim, 0)

    def schedule(self, dim: int, age: int) -> None:
        """Set `due_at`, for a model of so many events."""
        gap = max(int(age * (_FIRST_SHARE + age / _MATURE)), _LEAST_GAP)
        if age >= refit_events(dim, self._options):
            gap = max(gap, _LAST_SHARE * age)  # the live model has now seen more than a refit can
        gap = max(gap, self._options.first_refit_events - age)
        self.last_at, self.due_at = age, age + min(gap, self._options.refit_every_events)

    def count(self, outcome: RefitOutcome) -> None:
        count = self.outcomes[outcome.reason] + 1
        self.outcomes = MappingProxyType({**self.outcomes, outcome.reason: count})

    def state(self) -> dict[str, Any]:
        return {
            "last_at_events": self.last_at,
            "outcomes": dict(self.outcomes),
            "track_record": asdict(self.record),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any], dim: int, options: ModelOptions) -> Self:
        refits = cls(dim, options)
        refits.schedule(dim, state["last_at_events"])
        refits.record = TrackRecord(**state["track_record"])
        refits.outcomes = MappingProxyType({**_NONE_YET, **state["outcomes"]})
        return refits
