"""What other threads may read of a model."""

from collections.abc import Mapping
from dataclasses import dataclass

from oml.core.metric import Metric
from oml.core.protocol import Stats
from oml.core.regret.job import Regret
from oml.core.verdict import Verdict
from oml.model.health import HealthView
from oml.model.recent import Recent
from oml.records.encoding import Encoding


@dataclass(frozen=True, eq=False)
class ModelView(Recent):
    """A model at one moment. "Recent" means the last 1,024 or so events, except for regret."""

    metric: Metric
    base: Metric
    """Cosine, standardised Euclidean distance or the user's prior."""
    verdict: Verdict
    """How `metric` compares with `base`."""
    encoding: Encoding
    health: HealthView
    last_event_at: float | None
    """None unless its source is live."""
    rule: str
    objective: str
    """What it fits: "distances", or only their order, "ranking"."""
    events: int
    kinds: Mapping[str, int]
    """The events of each of `oml.core.kinds.NAMES`."""
    version: int
    """Rises whenever the matrix may have changed."""
    target_sum: float
    """Σ d over the events that carry one."""
    loss: float
    """Σ (p − d)², where an inequality counts by how far it was broken; or if it `ranks`, Σ
    each event's share of comparisons in the wrong order."""
    baseline_loss: float
    """The same for scaled Euclidean distance, or if it `ranks`, for `base`."""
    relative_error_counts: tuple[int, ...]
    """How many pairs had |p − d| / (p + d) up to each of `ERROR_BUCKETS`."""
    relative_error_sum: float
    loss_ratio: float | None
    """Loss over the baseline's, the warm-up and outliers aside. Renewed every 1,024 events."""
    stats: Stats
    regret: Regret | None
    """As last solved, like the next two."""
    recent_regret: float | None
    """Per event, over the regret window."""
    loss_bound: float | None
    """Theorem 2's bound on the loss of the events that `regret` covers."""
    refits: Mapping[str, int]
    """How many refits ended for each reason."""

    @property
    def features(self) -> tuple[str, ...] | None:
        """A name for each feature, if the events have names."""
        return self.encoding.features

    @property
    def ranks(self) -> bool:
        """Only the order of its distances is learned, so it has no η and no relative errors."""
        return self.objective == "ranking"

    @property
    def d_is_reversed(self) -> bool:
        return self.stats.d_is_reversed

    @property
    def events_with_d(self) -> int:
        return self.kinds["d"]
