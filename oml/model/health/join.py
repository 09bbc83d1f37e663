"""The join's counts, and whether most clicks find no page."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import exp

UNMATCHED = (
    "Most clicks find no page. A click needs its page's `page`, a time within --join-seconds of "
    "it, and with a model per key the same key and partition."
)
_LEAST_CLICKS, _MEMORY = 20, 500
_COUNTS = "waiting", "matched", "unmatched", "closed_early"


@dataclass(slots=True)
class RecentClicks:
    """About the last 500 that have been settled."""

    matched: float = 0.0
    unmatched: float = 0.0

    def add(self, matched: int, unmatched: int) -> "RecentClicks":
        if count := matched + unmatched:
            kept = exp(-count / _MEMORY)
            weight = _MEMORY * (1 - kept) / count
            self.matched = kept * self.matched + weight * matched
            self.unmatched = kept * self.unmatched + weight * unmatched
        return self

    @property
    def mostly_unmatched(self) -> bool:
        return self.unmatched > max(self.matched, _LEAST_CLICKS)


def summed(joins: Iterable[Mapping[str, int] | None]) -> dict[str, int]:
    """The counts of several shards' joins."""
    known = [join for join in joins if join]
    return {name: sum(join[name] for join in known) for name in _COUNTS}


def lifetime_problems(join: Mapping[str, int]) -> dict[str, str]:
    """For a saved state, which does not know which of its clicks are recent."""
    clicks = RecentClicks().add(join["matched"], join["unmatched"])
    return {"unmatched_clicks": UNMATCHED} if clicks.mostly_unmatched else {}
