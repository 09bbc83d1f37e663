"""What the loop publishes for other threads. A view never changes; a new one replaces it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from oml.model.health.rejects import Rejections
from oml.model.view import ModelView
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import DeadLetter

OTHER_MODELS = "(other)"
"""The label under which the models beyond --max-model-labels are summed."""
DURATION_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)


@dataclass(frozen=True, slots=True)
class Histogram:
    counts: tuple[int, ...]
    """Cumulative, one for each bucket, and last the count of all."""
    sum: float = 0.0

    def with_duration(self, seconds: float) -> "Histogram":
        edges = (*DURATION_BUCKETS, float("inf"))
        counts = (count + (seconds <= edge) for count, edge in zip(self.counts, edges, strict=True))
        return Histogram(tuple(counts), self.sum + seconds)


NO_DURATIONS = Histogram((0,) * (len(DURATION_BUCKETS) + 1))


@dataclass(frozen=True, slots=True)
class Tally:
    """What this process has seen of the models under one label."""

    relative_error: Histogram
    events: int = 0
    loss: float = 0.0
    baseline_loss: float = 0.0
    capped_steps: int = 0
    held_steps: int = 0
    drift_resets: int = 0
    repairs: int = 0


@dataclass(frozen=True, slots=True)
class RefitNote:
    time: float
    model: str
    reason: str
    detail: str


@dataclass(frozen=True, slots=True)
class ShardView:
    epoch: int
    unsaved_events: int
    saved_at: float
    unsaved_since: float | None
    rejected_keys: Mapping[str, Rejections] = field(default_factory=dict)
    """Those that have no model."""


@dataclass(slots=True)
class Counts:
    """Totals since this process started. The loop changes one instance, and publishes copies."""

    rejected: dict[str, int]
    refits: dict[str, int]
    records: int = 0
    events: int = 0
    skipped: int = 0
    snapshots: dict[str, int] = field(default_factory=lambda: {"ok": 0, "failed": 0})
    damaged_snapshots: int = 0
    dead_letter_failures: int = 0
    model_topic_failures: int = 0
    regret_failures: int = 0
    takeovers: int = 0
    fenced: int = 0
    last_event_at: float = 0.0
    last_refit_at: float = 0.0
    batch_seconds: Histogram = NO_DURATIONS
    snapshot_seconds: Histogram = NO_DURATIONS
    refit_seconds: Histogram = NO_DURATIONS
    recent_refits: tuple[RefitNote, ...] = ()
    recent_rejects: tuple[DeadLetter, ...] = ()
    """Oldest first, with their values cut short."""


@dataclass(frozen=True, slots=True)
class ServiceView:
    counts: Counts
    problem: str | None = "Starting."
    """Why the service is not ready, if it is not."""
    source: SourceStatus = field(default_factory=SourceStatus)
    shards: Mapping[str, ShardView] = field(default_factory=dict)
    """Those that this process owns. A standby has none."""
    models: Mapping[str, ModelView] = field(default_factory=dict)
    tallies: Mapping[str, Tally] = field(default_factory=dict)
    rejected_keys: Mapping[str, Rejections] = field(default_factory=dict)
    """Keys that have had nothing but rejects."""
    split_keys: int = 0
    """Keys that have a model in more than one of this process's partitions."""
