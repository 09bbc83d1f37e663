"""What other threads may read of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from oml.core.metric import Metric
from oml.core.online.learner import Stats
from oml.core.regret.job import Regret
from oml.model.totals import Recent


@dataclass(frozen=True, eq=False)
class ModelView(Recent):
    """A model at one moment. "Recent" means the last 1,024 or so events, except for regret."""

    metric: Metric
    features: tuple[str, ...] | None
    rule: str
    events: int
    version: int
    """Rises whenever the matrix may have changed."""
    events_with_d: int
    target_sum: float
    """Σ d over the events that carry one."""
    loss: float
    """Σ (p − d)². A `similar` event counts only by how far it broke its bound."""
    baseline_loss: float
    """The same for scaled Euclidean distance."""
    relative_error_counts: tuple[int, ...]
    """How many events had |p − d| / (p + d) up to each of `ERROR_BUCKETS`."""
    relative_error_sum: float
    loss_ratio: float | None
    """Loss over the baseline's, the warm-up and wild events aside. Renewed every 1,024 events."""
    stats: Stats
    regret: Regret | None
    """As last solved, like the next two."""
    recent_regret: float | None
    """Per event, over the regret window."""
    loss_bound: float | None
    """Theorem 2's bound on the loss of the events that `regret` covers."""
    refits: Mapping[str, int]
    """How many refits ended for each of `REFIT_REASONS`."""

    @property
    def beats_baseline(self) -> bool:
        """Whether it predicts better than scaled Euclidean distance.

        Recent events decide, unless they are too close to call.
        """
        ratio = self.recent_loss_ratio
        if ratio is not None and 0.9 < ratio < 1.1 and self.loss_ratio is not None:
            ratio = self.loss_ratio
        return ratio is not None and ratio < 1
