"""A refit: a fit to the buffered events, offered only if it beats the live model on others."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from oml.core.arrays import Floats
from oml.core.refit.evidence import TrackRecord, compare

REASONS = ("adopted", "not_better", "too_few_events", "stale", "failed")
"""Every way in which a refit can end."""


class TooFewEvents(Exception):
    """Its message says why."""


class Declined(Exception):
    """A candidate won its trial and is still not offered. Its message says why."""


class Trial(NamedTuple):
    """A candidate that was fitted on the older events, and scored on the newer."""

    name: str
    """What was fitted, to begin a sentence with."""
    live: Floats
    """The loss that the live model had on each held-out event."""
    candidate: Floats
    winner: Callable[[], Any]
    """Fits on all the events, and gives what the learner adopts. It may raise `Declined`."""
    shared: Floats | float = 1.0
    """How many events count each of an event's comparisons, which multiplies its error."""
    fresh: float = 0.0
    """The share of the held-out events that no earlier trial used. At 0 it is not pooled."""
    gamma: float | None = None


class RefitProblem(Protocol):
    """A learner's buffered events, and how to fit them. It can be pickled."""

    def trial(self) -> Trial:
        """With bounded work. It may raise `TooFewEvents`."""


@dataclass(frozen=True, slots=True)
class RefitOutcome:
    """How a refit ended."""

    adopted: bool
    reason: str
    """One of `REASONS`."""
    detail: str
    """A sentence with the evidence."""
    gamma: float | None


@dataclass(frozen=True, slots=True)
class RefitResult:
    outcome: RefitOutcome
    record: TrackRecord
    winner: Any = None


@dataclass(frozen=True, slots=True)
class RefitJob:
    """A refit that needs nothing more from its model."""

    problem: RefitProblem
    record: TrackRecord = TrackRecord()  # noqa: RUF009

    def run(self) -> RefitResult:
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                return self._judged(self.problem.trial())
        except TooFewEvents as error:
            outcome = RefitOutcome(False, "too_few_events", str(error), None)
        except (np.linalg.LinAlgError, FloatingPointError) as error:
            detail = f"The fit broke down on these events: {error}."
            outcome = RefitOutcome(False, "failed", detail, None)
        return RefitResult(outcome, self.record)

    def _judged(self, trial: Trial) -> RefitResult:
        saved, score = compare(trial.live, trial.candidate, trial.shared)
        record, winner = self.record.after(score, trial.fresh), None
        detail = (
            f"{trial.name} had {abs(saved):.1%} {'less' if saved > 0 else 'more'} loss than the "
            f"live model on {len(trial.live):,} held-out events"
        )
        if record.convinces(score):
            try:
                winner = trial.winner()
            except Declined as why:
                detail += f", but {why}"
        elif saved > 0:
            detail += ", which could be chance"
        reason = "not_better" if winner is None else "adopted"
        outcome = RefitOutcome(winner is not None, reason, detail + ".", trial.gamma)
        return RefitResult(outcome, record, winner)
