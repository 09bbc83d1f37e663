"""What can be chosen about a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

from oml.core.options import LearnerOptions

_SCHEDULE = ("first_refit_events", "refit_every_events")


@dataclass(frozen=True)
class ModelOptions(LearnerOptions):
    """The defaults suit one model in a process; `for_many` suits a thousand."""

    keeps_history: bool = True
    first_refit_events: int = 256
    """When the first refit is due, unless `refit_every_events` is less."""
    refit_every_events: int = 100_000
    """The longest gap between refits. They come sooner while a model is young."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _SCHEDULE:
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1, not {getattr(self, name)}")

    @classmethod
    def for_many(cls, **changes: Any) -> Self:
        """Small buffers: about 0.2 MB a model at 16 features."""
        small = cls(
            first_refit_events=20_000,
            refit_max_projections=100_000,
            buffer_bytes=80 * 2**10,
            regret_sample_bytes=160 * 2**10,
        )
        return replace(small, **changes)

    def state(self) -> dict[str, Any]:
        """The options that may change at a restart. The learner saves the others."""
        return self.sizes() | {name: getattr(self, name) for name in _SCHEDULE}
