"""Whether too many of a key's events are rejected, whether or not it has a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from oml.model.health.problem import Problem

_KEPT = 0.99  # of the recent share at each event, so it covers about the last hundred
_LEAST_SHARE, _MOST_SHARE = 0.15, 0.5
_BENEFIT_OF_DOUBT = 500  # good events that a key's past is taken to begin with
_MAX_KEYS = 1000


@dataclass(frozen=True, slots=True)
class Rejections:
    """It changes only at a reject: what good events do to it follows from their number."""

    counts: Mapping[str, int] = field(default_factory=dict)
    last_reason: str | None = None
    at_events: int = 0
    """How many events had been learned at the last reject."""
    share: float = 0.0
    """Of recent events, at that moment."""
    usual: int = 0
    """Rejects that came while there was no problem."""
    since_event: int | None = None
    since_time: float | None = None

    def after(self, reasons: Sequence[str], events: Sequence[int], now: float | None) -> Self:
        """With more rejects, each of which came when so many events had been learned."""
        counts, at, share, usual = dict(self.counts), self.at_events, self.share, self.usual
        since, since_time = self.since_event, self.since_time
        for reason, learned in zip(reasons, map(int, events), strict=True):
            counts[reason] = counts.get(reason, 0) + 1
            share *= _KEPT ** max(learned - at, 0)
            if share < _limit(usual, at, share) / 2:
                since = since_time = None
            at, share = learned, 1 - _KEPT * (1 - share)
            usual += since is None
            if since is None and share > _limit(usual, at, share):
                since, since_time = at, now
        last = reasons[-1] if reasons else self.last_reason
        return type(self)(counts, last, at, share, usual, since, since_time)

    def problem(self, events: int) -> Problem | None:
        if self.since_event is None:
            return None
        share = self.share * _KEPT ** max(events - self.at_events, 0)
        over = share < _limit(self.usual, self.at_events, share) / 2
        return None if over else Problem("rejecting", self.since_event, self.since_time)


def _limit(usual: int, events: int, share: float) -> float:
    """The rejects that make up the recent share are not yet part of the past."""
    past = max(usual - share / (1 - _KEPT), 0)
    return min(_LEAST_SHARE + 2 * past / (past + events + _BENEFIT_OF_DOUBT), _MOST_SHARE)


class RejectedKeys:
    """The keys that have had nothing but rejects, and so no model. It holds the latest thousand."""

    def __init__(self) -> None:
        self.keys: dict[str, Rejections] = {}

    def note(self, name: str, reasons: Sequence[str], now: float | None = None) -> None:
        before = self.keys.pop(name, Rejections())
        self.keys[name] = before.after(reasons, [0] * len(reasons), now)
        if len(self.keys) > _MAX_KEYS:
            del self.keys[next(iter(self.keys))]

    def pop(self, name: str) -> Rejections | None:
        """Give up the record of a key that has a model now, or that is being forgotten."""
        return self.keys.pop(name, None)

    def state(self) -> dict[str, Any]:
        return {name: asdict(each) for name, each in self.keys.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        rejected = cls()
        rejected.keys = {name: Rejections(**each) for name, each in state.items()}
        return rejected
