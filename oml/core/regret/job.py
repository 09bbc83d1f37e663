"""Regret: the loss of the predictions made, less the least loss of any one matrix in hindsight.

It can fall, and after drift it can be negative. Where the best matrix cannot be found, any one
matrix gives a lower figure.
"""

from dataclasses import dataclass, replace
from typing import Protocol, Self


@dataclass(frozen=True, slots=True)
class Regret:
    """Regret over a model's life, or two figures that lie either side of it."""

    lower: float
    upper: float
    comparator_loss: float
    """The best matrix's loss, its estimate that goes with `upper`, or that of the one matrix."""
    events: int
    """How many events it covers."""
    exact: bool
    """It was solved on all those events, and `lower` equals `upper`."""
    one_matrix: bool = False
    """`lower` is regret against one given matrix, not the best, and `upper` is the whole loss."""

    @classmethod
    def against_one(cls, loss: float, its_loss: float, events: int) -> Self:
        """The best matrix has no more loss than this one, and no less than none."""
        return cls(loss - its_loss, loss, its_loss, events, exact=False, one_matrix=True)


@dataclass(frozen=True, slots=True)
class RegretResult:
    """What a solve found. None marks what is unavailable."""

    lifetime: Regret | None = None
    recent: float | None = None
    """Regret per event over the recent window: against its best matrix, or else the latest."""
    loss_bound: float | None = None
    """Theorem 2's bound on the total loss."""
    at_events: int = 0

    @classmethod
    def over(cls, latest: Regret) -> Self:
        """For a learner that has no figure but that of its latest events."""
        return cls(latest, latest.lower / latest.events) if latest.events else cls()


class RegretProblem(Protocol):
    """What a learner has kept of its events and their losses. It can be pickled."""

    def solve(self) -> RegretResult:
        """With bounded work."""


@dataclass(frozen=True, slots=True)
class RegretJob:
    """A solve that needs nothing more from its model."""

    problem: RegretProblem
    at_events: int

    def run(self) -> RegretResult:
        return replace(self.problem.solve(), at_events=self.at_events)
