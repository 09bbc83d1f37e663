"""How a model learns."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from oml.config.declare import (
    LEARNING,
    Amount,
    Count,
    Group,
    Text,
    setting,
)
from oml.core.limits import MAX_TARGET
from oml.errors import SettingsError

Bound = Annotated[float, Meta(gt=0, le=MAX_TARGET)]


# fmt: off
@dataclass(frozen=True, kw_only=True)
class LearningSettings(Group):
    objective: Literal["auto", "distances", "ranking"] = setting(
        LEARNING, "auto", "Whether a new model fits d or an order. Its first events decide auto.")
    base: Literal["auto", "cosine", "standardised"] = setting(
        LEARNING, "auto", "The distance that a new model starts from, and has to beat.")
    kernel: Literal["linear", "rbf"] = setting(
        LEARNING, "linear", "With rbf, models also try a distance that is not linear, for life.")
    rule: Literal["auto", "paper"] = setting(
        LEARNING, "auto", "The rule for the learning rate.")
    prior: Text | None = setting(
        LEARNING, None, "Where a new model starts: diagonal, identity, covariance or an export.")
    bounds: tuple[Bound, Bound] | None = setting(
        LEARNING, None, "U,L: a new model's squared distances for similar and dissimilar pairs.")
    refit: bool = setting(
        LEARNING, True, "Run batch ITML refits, and adopt those that predict better.")
    refit_every_events: Count | None = setting(
        LEARNING, None, "The longest gap between refits of a model.")
    refit_max_projections: Count | None = setting(
        LEARNING, None, "The most work that one refit may do.")
    buffer_mb: Amount | None = setting(
        LEARNING, None, "Each model's buffer of recent constraints.")
    regret_exact_dim: Annotated[int, Meta(ge=0, le=32)] | None = setting(
        LEARNING, None, "Regret is exact up to this dimension, and estimated above it.")
    regret_sample_mb: Amount | None = setting(
        LEARNING, None, "Each model's sample for estimating regret.")
    regret_window: Count | None = setting(
        LEARNING, None, "The events that recent regret covers.")
    regret_every_seconds: Amount = setting(
        LEARNING, 5.0, "The least time between two solves of a model's regret.")
    worker_timeout_seconds: Amount = setting(
        LEARNING, 300.0, "End a worker if one refit, solve or decoding takes longer.")
    # fmt: on

    def check(self) -> None:
        if self.bounds and not self.bounds[0] < self.bounds[1]:
            raise SettingsError("--bounds takes U,L with U below L: similar pairs are the closer.")
