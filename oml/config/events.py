"""How records become events."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from oml.config.declare import (
    EVENTS,
    MEGABYTE,
    Count,
    Group,
    Names,
    setting,
)
from oml.core.limits import MAX_DIM
from oml.errors import SettingsError


# fmt: off
@dataclass(frozen=True, kw_only=True)
class EventSettings(Group):
    plain_distances: bool = setting(
        EVENTS, False, "d is a plain distance: square it.")
    dim: Annotated[int, Meta(ge=1, le=MAX_DIM)] | None = setting(
        EVENTS, None, "The number of features. Default: that of the first valid event.")
    features: Names = setting(
        EVENTS, (), "The feature names, in order. Default: those of the first valid event.")
    model_per_key: bool = setting(
        EVENTS, False, "Learn one model for each message key.")
    max_message_bytes: Count = setting(
        EVENTS, 4 * MEGABYTE, "Reject longer messages and lines.")
    # fmt: on

    def check(self) -> None:
        if len(set(self.features)) != len(self.features):
            raise SettingsError("--features names a feature twice.")
        if self.features and self.dim not in (None, len(self.features)):
            raise SettingsError(f"--dim is {self.dim}, but --features names {len(self.features)}.")
