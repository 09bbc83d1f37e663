"""The service's own problems, which silence is its models', and what is logged."""

import logging
from collections.abc import Mapping, Sequence

from oml.clock import Clock
from oml.features.vectors import Vectors
from oml.model.health import Problem
from oml.model.health.join import UNMATCHED, RecentClicks
from oml.service.view import ShardView

log = logging.getLogger(__name__)

_AWAY_SECONDS = 30.0
_PROMPT_SECONDS = 10.0
_LOG_SECONDS, _LOG_LINES = 10.0, 20


class Attention:
    """Whatever was sent between the times `since` and `until` has been read."""

    def __init__(self, now: float) -> None:
        self.since = self.until = self._looked_at = now
        self.prompt_since = float("inf")
        """From when on events were read about as they were sent."""
        self._waiting: tuple[float, int] | None = None

    def look(self, now: float, *, reading: bool, records: int, lag: int) -> None:
        if not reading or not 0 <= now - self._looked_at < _AWAY_SECONDS:
            self.since, self.until, self._waiting = now, now, None
            self.prompt_since = float("inf")
        self._looked_at = now
        # A busy service always has some lag. It has caught up with a moment once it has read as
        # many records as were waiting then.
        if not lag:
            self.until, self._waiting = now, None
        elif self._waiting is None or records >= self._waiting[1]:
            self.until = self._waiting[0] if self._waiting else self.until
            self._waiting = now, records + lag
        prompt = now - self.until < _PROMPT_SECONDS
        self.prompt_since = min(self.prompt_since, now) if prompt else float("inf")


class ServiceProblems:
    def __init__(self, vectors: Vectors | None) -> None:
        self._vectors, self._clicks, self._unmatched = vectors, RecentClicks(), False

    def find(self, before: Mapping[str, ShardView], now: Mapping[str, ShardView]) -> dict[str, str]:
        """A shard that has just been taken over counts with all its past."""
        for name, shard in now.items():
            if new := shard.join:
                old = (name in before and before[name].join) or {}
                added = (max(new[x] - old.get(x, 0), 0) for x in ("matched", "unmatched"))
                self._clicks.add(*added)
        if not now:
            self._clicks = RecentClicks()
        was, self._unmatched = self._unmatched, self._clicks.mostly_unmatched
        if self._unmatched and not was:
            log.warning("%s", UNMATCHED)
        stale = self._vectors and self._vectors.problem
        found = {"unmatched_clicks": self._unmatched and UNMATCHED, "stale_vectors": stale}
        return {name: text for name, text in found.items() if text}


class ProblemLog:
    """A line when a problem begins and when it ends, but not thousands when a whole fleet fails."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._lines, self._began = clock, 0, clock.monotonic()

    def compare(
        self,
        name: str,
        before: Sequence[Problem],
        now: Sequence[Problem],
        features: Sequence[str] | None = None,
    ) -> None:
        had, has = ({problem.name: problem for problem in each} for each in (before, now))
        for problem in now:
            if problem.name not in had and self._may_write():
                about = problem.name, problem.since_event, problem.meaning(features)
                log.warning("Model %r has the problem %s, since event %d: %s.", name, *about)
        for problem in before:
            if problem.name not in has and self._may_write():
                log.info("Model %r no longer has the problem %s.", name, problem.name)

    def _may_write(self) -> bool:
        if self._clock.monotonic() - self._began >= _LOG_SECONDS:
            self._lines, self._began = 0, self._clock.monotonic()
        self._lines += 1
        if self._lines == _LOG_LINES + 1:
            log.warning("More problems begin or end than are logged. `oml inspect` has them all.")
        return self._lines <= _LOG_LINES
