"""What can be chosen about a model. Importing this compiles nothing."""

from dataclasses import dataclass, replace
from typing import Any, Self

MAX_EXACT_DIM = 32
"""Exact regret takes O(n⁴) memory and O(n⁶) time to solve: 2 MB and about a second here."""
_LEAST = {
    "first_refit_events": 1,
    "refit_every_events": 1,
    "refit_max_projections": 1,
    "buffer_bytes": 0,
    "regret_exact_dim": 0,
    "regret_sample_bytes": 0,
    "regret_window": 0,
}


@dataclass(frozen=True)
class ModelOptions:
    """The defaults suit one model in a process; `for_many` suits a thousand."""

    rule: str = "auto"
    prior: Any = None
    bounds: tuple[float, float] | None = None
    pairs_per_point: int | None = None
    """If given, a model that begins with a labelled point learns each as so many pairs."""
    refit: bool = True
    first_refit_events: int = 256
    """When the first refit is due, unless `refit_every_events` is less."""
    refit_every_events: int = 100_000
    """The longest gap between refits. They come sooner while a model is young."""
    refit_max_projections: int = 1_500_000
    """The work of one refit, over all the values of γ that it tries."""
    buffer_bytes: int = 8 * 2**20
    """For the recent events that refits and recent regret use. At least 256 are kept."""
    regret_exact_dim: int = 16
    """Up to this dimension regret is exact; above it, it is estimated."""
    regret_sample_bytes: int = 16 * 2**20
    """For those estimates; 0 switches them off."""
    regret_window: int = 5_000
    """The events that recent regret covers, if the buffer holds so many."""

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")
        if self.regret_exact_dim > MAX_EXACT_DIM:
            raise ValueError(
                f"regret_exact_dim must be at most {MAX_EXACT_DIM}, not {self.regret_exact_dim}"
            )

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
        """The settings that the learner does not save itself."""
        return {"refit": self.refit} | {name: getattr(self, name) for name in _LEAST}
