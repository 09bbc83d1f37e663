"""One thing that is wrong with a model, and the words for it."""

from collections.abc import Sequence
from dataclasses import dataclass

_MEANINGS = {
    "rejecting": "many of its events are rejected",
    "stuck_feature": "{features} stopped varying",
    "shifted_feature": "{features} left the usual range",
    "no_clicks": "its pages get almost no clicks",
    "first_clicks_only": "almost all its clicks fall on the first result",
    "degraded": "its error is well above its usual level",
    "silent": "it has had no event for far longer than usual",
}
PROBLEMS = tuple(_MEANINGS)
"""Causes come before their effects."""
_NAMED = 3


@dataclass(frozen=True, slots=True)
class Problem:
    name: str
    since_event: int
    """About how many events the model had learned when it began."""
    since_time: float | None = None
    """When it was noticed, or for silence when it began. None in a replay."""
    features: tuple[int, ...] = ()
    """Those at fault, the earliest first."""

    def feature_names(self, names: Sequence[str] | None) -> list[str]:
        return [names[i] if names else f"x{i}" for i in self.features]

    def meaning(self, names: Sequence[str] | None) -> str:
        found = self.feature_names(names)
        more = f" and {len(found) - _NAMED:,} more" * (len(found) > _NAMED)
        return _MEANINGS[self.name].format(features=", ".join(map(repr, found[:_NAMED])) + more)
