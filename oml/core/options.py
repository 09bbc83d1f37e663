"""What can be chosen about a learner."""

from dataclasses import dataclass
from typing import Any

OBJECTIVES = ("auto", "distances", "ranking")
BASES = ("auto", "cosine", "standardised")
RULES = ("auto", "paper")
KERNELS = (None, "linear", "rbf")
MAX_EXACT_DIM = 32
"""Exact regret takes O(n⁴) memory and O(n⁶) time to solve: 2 MB and about a second here."""
_LEAST = {
    "refit_max_projections": 1,
    "buffer_bytes": 0,
    "regret_exact_dim": 0,
    "regret_sample_bytes": 0,
    "regret_window": 0,
}


@dataclass(frozen=True)
class LearnerOptions:
    """The first six are those of `OnlineMetric`. A learner keeps them for life."""

    objective: str = "auto"
    rule: str = "auto"
    prior: Any = None
    bounds: tuple[float, float] | None = None
    base: str = "auto"
    kernel: str | None = None
    skip_repeats: bool = True
    """Without it a pair that comes again counts again, which is how river gives it weight."""

    keeps_history: bool = False
    """Refits and regret need it."""
    refit: bool = True
    refit_max_projections: int = 1_500_000
    """The work of one refit, over all the values of γ that it tries."""
    buffer_bytes: int = 8 * 2**20
    """For past events. Enough for a refit are always kept."""
    regret_exact_dim: int = 16
    """Up to this dimension regret is exact; above it, it is estimated."""
    regret_sample_bytes: int = 16 * 2**20
    """For those estimates; 0 switches them off."""
    regret_window: int = 5_000
    """The events that recent regret covers, if the buffer holds so many."""

    def __post_init__(self) -> None:
        named = {"objective": OBJECTIVES, "rule": RULES, "base": BASES, "kernel": KERNELS}
        for name, known in named.items():
            if (given := getattr(self, name)) not in known:
                choices = " or ".join(map(repr, known))
                raise ValueError(f"{name} must be {choices}, not {given!r}")
        if self.objective == "ranking" and self.needs_distances:
            raise ValueError(
                "bounds and the rule 'paper' are for learning distances; leave them out to learn "
                "a ranking"
            )
        if self.kernel == "rbf" and self.rule == "paper":
            raise ValueError("the kernel 'rbf' finds its own scale, and so needs the rule 'auto'")
        for name, least in _LEAST.items():
            if getattr(self, name) < least:
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)}")
        if self.regret_exact_dim > MAX_EXACT_DIM:
            raise ValueError(
                f"regret_exact_dim must be at most {MAX_EXACT_DIM}, not {self.regret_exact_dim}"
            )

    @property
    def needs_distances(self) -> bool:
        """Whether a setting is given that only the distance learner has."""
        return self.bounds is not None or self.rule == "paper"

    def sizes(self) -> dict[str, Any]:
        """The options that may change at a restart."""
        return {name: getattr(self, name) for name in ("keeps_history", "refit", *_LEAST)}
