"""What the loop publishes. A view never changes; a new one replaces it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from oml.model.health.rejects import Rejections
from oml.model.view import ModelView
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import DeadLetter

OTHER_MODELS = "(other)"
"""The label under which the models beyond --max-model-labels are summed."""
DURATION_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0)
SERVICE_PROBLEMS = ("unmatched_clicks", "stale_vectors")
"""Those that are no one model's."""
_RECENT_REJECTS, _REJECTS_A_KEY, _KEYS_WITH_REJECTS, _KEPT_BYTES = 20, 5, 1000, 300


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
class ModelCounts:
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
    rejected: Mapping[str, int] = field(default_factory=dict)
    """By reason, over the shard's life, like the next."""
    join: Mapping[str, int] | None = None
    """None until a page has waited or a click has come."""


@dataclass(frozen=True, slots=True)
class VectorsView:
    """The vectors that ids stand for."""

    items: int
    zero: int
    """How many of them, and of the queries' own, are all zero."""
    unknown: int
    """Results that this process has left out of their pages, since their ids have no vector."""
    failures: int
    """Files that could not be read, and records of the topic that were rejected."""


@dataclass(slots=True)
class Counts:
    """Totals since this process started. The loop changes one instance, and publishes copies."""

    rejected: dict[str, int]
    refits: dict[str, int]
    records: int = 0
    events: int = 0
    skipped: int = 0
    unclicked_learned: int = 0
    unclicked_rejected: int = 0
    """Of the events and of the rejects, the pages without a click. They teach next to nothing."""
    unknown_items: int = 0
    """Results that were left out of their pages, since their ids have no vector."""
    zero_points: int = 0
    """Embeddings in events that were all zero."""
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
    """Oldest first, with their keys and values cut short."""
    rejects_by_key: dict[bytes | None, tuple[DeadLetter, ...]] = field(default_factory=dict)
    """The same for each key that had any lately, so that no key hides another's."""

    def keep_rejects(self, letters: Sequence[DeadLetter]) -> None:
        self.recent_rejects = _latest(self.recent_rejects, letters, _RECENT_REJECTS)
        keyed: dict[bytes | None, list[DeadLetter]] = {}
        for letter in letters:
            keyed.setdefault(letter.key and letter.key[:_KEPT_BYTES], []).append(letter)
        kept = {key: each for key, each in self.rejects_by_key.items() if key not in keyed}
        for key, new in list(keyed.items())[-_KEYS_WITH_REJECTS:]:
            kept[key] = _latest(self.rejects_by_key.get(key, ()), new, _REJECTS_A_KEY)
        self.rejects_by_key = dict(list(kept.items())[-_KEYS_WITH_REJECTS:])


def _latest(
    old: Sequence[DeadLetter], new: Sequence[DeadLetter], count: int
) -> tuple[DeadLetter, ...]:
    short = (
        replace(each, key=each.key and each.key[:_KEPT_BYTES], value=each.value[:_KEPT_BYTES])
        for each in new[-count:]
    )
    return (*old, *short)[-count:]


@dataclass(frozen=True, slots=True)
class ServiceView:
    counts: Counts
    problem: str | None = "Starting."
    """Why the service is not ready, if it is not."""
    source: SourceStatus = field(default_factory=SourceStatus)
    shards: Mapping[str, ShardView] = field(default_factory=dict)
    """Those that this process owns. A standby has none."""
    models: Mapping[str, ModelView] = field(default_factory=dict)
    tallies: Mapping[str, ModelCounts] = field(default_factory=dict)
    rejected_keys: Mapping[str, Rejections] = field(default_factory=dict)
    """Keys that have had nothing but rejects."""
    split_keys: int = 0
    """Keys that have a model in more than one of this process's partitions."""
    vectors: VectorsView | None = None
    problems: Mapping[str, str] = field(default_factory=dict)
    """Those of `SERVICE_PROBLEMS` that it has, each with its cause and remedy."""
