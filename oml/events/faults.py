"""Why an event is rejected."""

from dataclasses import dataclass

REASONS = (
    "malformed",
    "missing_field",
    "wrong_type",
    "wrong_length",
    "unknown_feature",
    "missing_feature",
    "not_finite",
    "negative_target",
    "no_target",
    "conflicting_target",
    "too_large",
    "too_deep",
    "too_wide",
    "out_of_range",
    "missing_key",
    "bad_key",
    "too_many_models",
    "unknown_id",
    "bad_schema",
)
"""The values of the `reason` label. Metrics, dead letters and snapshots all carry them."""


@dataclass(frozen=True, slots=True)
class Fault:
    reason: str
    detail: str
    """It goes into the log, so it may name fields and limits, but never quotes a value."""


class Reject(Exception):
    """A record makes no event. The arguments are the reason and an explanation."""
