"""How often a model's events come, by the clock."""

from dataclasses import dataclass
from math import exp

_LEAST_SILENCE = 60.0
_LONGEST_GAPS = 4.0
_LEAST_SECONDS = 30  # in which events came, before there is a pace to speak of
_GAP_MEMORY = 14 * 86_400.0  # a weekend is still remembered a week later
_RATE_MEMORY = 60.0
_QUIET_SECONDS, _MISSED_EVENTS = 5.0, 10


@dataclass(slots=True)
class Pace:
    last_event_at: float | None = None
    busy_seconds: int = 0
    longest_gap: float = 0.0
    rate: float = 0.0
    """Events a second, as of the last one."""

    def learn(self, before: float, now: float, events: int, *, attended: bool) -> None:
        """Count what came between two times. Unless `attended`, the gap was the service's doing."""
        gap = max(now - before, 0.0)
        # A young model's rate covers only the time that it can have lived.
        memory = min((self.busy_seconds + 1) * max(self.longest_gap, 1), _RATE_MEMORY)
        self.rate = self.rate * exp(-gap / memory) + events / memory
        if attended:
            self.busy_seconds += int(now) > int(before)
            self.longest_gap = max(self.longest_gap * exp(-gap / _GAP_MEMORY), gap)

    def silence_allowed(self) -> float:
        """Seconds, and no end of them while the pace is unknown."""
        if self.busy_seconds < _LEAST_SECONDS:
            return float("inf")
        # The longest of a few gaps says little of the next, so a short past earns more patience.
        return max(_LEAST_SILENCE, _LONGEST_GAPS * (1 + 30 / self.busy_seconds) * self.longest_gap)


def rate_at(now: float, rate: float, last_event_at: float | None) -> float:
    """What has become of a rate since the last event: nothing, once many more were due."""
    quiet = max(now - (last_event_at or now), 0)
    if quiet > _QUIET_SECONDS and rate * quiet > _MISSED_EVENTS:
        return 0.0
    return rate * exp(-quiet / _RATE_MEMORY)
