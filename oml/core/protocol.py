"""What a learner is. `DistanceLearner` and `Ranker` are the two that there are."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from oml.core.arrays import Floats
from oml.core.feedback import Feedback
from oml.core.metric import Metric
from oml.core.refit.job import RefitProblem
from oml.core.regret.job import RegretProblem
from oml.core.verdict import Verdict


class PairScores(NamedTuple):
    """What the distance learner said of each pair before it learned it."""

    events: Feedback
    pairs: Feedback
    scores: Floats
    """A column for each pair, with the rows of `oml.core.online.scores`."""
    owners: np.ndarray | None
    """The event of each pair, unless each event is one pair."""


class RankScores(NamedTuple):
    """The share of comparisons that were in the wrong order, before they were learned.

    Losses come a block at a time, so some may belong to earlier events, and others come later.
    """

    events: Feedback
    loss: Floats
    base_loss: Floats
    at: np.ndarray
    """The number of each loss's event, from 0 for the learner's first."""


@dataclass(frozen=True, slots=True)
class Stats:
    """How the online update is going. A ranker leaves most of these at their defaults."""

    events: int = 0
    """The pairs that the update has taken."""
    unused: int = 0
    """Events that were counted but not learned, since their kind does not suit the objective."""
    d_is_reversed: bool = False
    """d falls as points move apart, and so is probably a similarity."""
    ready: bool = False
    """The warm-up is over."""
    eta: float = 0.0
    """The last step's η; under `auto`, for targets whose typical size is 1."""
    eta_min: float = 0.0
    capped_steps: int = 0
    """Steps that were shortened to stay under the ceiling."""
    held_steps: int = 0
    """Steps of the paper rule that its guard changed."""
    drift_resets: int = 0
    repairs: int = 0
    adoptions: int = 0
    max_squared_norm: float = 0.0
    """The largest ‖z‖² so far: Theorem 2's R²."""
    bounds: tuple[float, float] = (0.5, 2.0)
    """(u, ℓ) in force."""
    as_printed: bool = False
    """Every step so far was Algorithm 2's own from I/n, on an event with a d."""

    @property
    def theorem_2_holds(self) -> bool:
        return self.as_printed and not self.unused and self.max_squared_norm <= 1 + 1e-12


class Learner(Protocol):
    """It checks its settings but trusts its events, whose values are within `oml.core.limits`.

    Nothing depends on how the stream is cut into calls, or on a restore. It can be pickled.
    """

    @property
    def objective(self) -> str:
        """What it fits: "distances", or only their order, "ranking"."""

    @property
    def rule(self) -> str: ...

    @property
    def dim(self) -> int: ...

    @property
    def advice(self) -> str | None:
        """The latest thing that its user should be told about the feedback. It is not saved."""

    def learn(self, feedback: Feedback, predicted: Floats | None = None) -> PairScores | RankScores:
        """Score, then learn, events of any kind. It grows to their width.

        For pairs of one kind, `predicted` can take the squared distances that were served.
        """

    def grow(self, count: int) -> None:
        """Add `count` features after the others."""

    def calibrate(self, points: np.ndarray) -> None:
        """Take the base from a sample of the catalogue, before the first event."""

    def metric(self) -> Metric:
        """What is served."""

    def base(self) -> Metric:
        """The distance that a user would have without learning."""

    def verdict(self) -> Verdict:
        """How the served metric compares with the base."""

    def stats(self) -> Stats: ...

    def refit(self) -> RefitProblem | None:
        """What a `RefitJob` works on, or None while there are too few events."""

    def adopt(self, winner: Any) -> str | None:
        """Continue from the winner of a refit; or say why it has come too late."""

    def regret(self) -> RegretProblem | None:
        """What a `RegretJob` works on, or None where there is no figure."""

    def state(self) -> dict[str, Any]:
        """Arrays and plain values that will not change, with its "objective" among them."""
