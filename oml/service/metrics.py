"""The published view as Prometheus metrics. docs/metrics.md describes each."""

import os
import platform
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice, product, takewhile
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from oml import __version__
from oml.core.verdict import NAMES as VERDICTS
from oml.model.health import PROBLEMS
from oml.model.health.join import summed
from oml.model.health.report import Report, report_of
from oml.model.totals import ERROR_BUCKETS
from oml.model.view import ModelView
from oml.service.publisher import Published
from oml.service.view import (
    DURATION_BUCKETS,
    OTHER_MODELS,
    SERVICE_PROBLEMS,
    Histogram,
    ServiceView,
    VectorsView,
)
from oml.storage.snapshot import FORMAT

_MODEL_COUNTERS = {
    "events": "Events learned.",
    "loss": "Squared error of the predictions, each made before its update.",
    "baseline_loss": "Squared error of scaled Euclidean distance on the same events.",
    "capped_steps": "Steps shortened to keep the matrix under its ceiling.",
    "held_steps": "Steps of the paper rule that its guard changed.",
    "drift_resets": "Times that a drift raised the learning rate again.",
    "repairs": "Times that rounding errors in the matrices were repaired.",
}
_MODEL_GAUGES = {  # each with the field of the report that it reads
    "lifetime_events": ("events", "Events learned over the model's life."),
    "lifetime_loss": ("loss", "Loss over the model's life."),
    "lifetime_baseline_loss": ("baseline_loss", "Baseline loss over the model's life."),
    "recent_loss": ("recent_loss", "Mean loss of recent events."),
    "recent_baseline_loss": ("recent_baseline_loss", "Mean loss of the baseline on recent events."),
    "recent_loss_ratio": ("recent_loss_ratio", "Recent loss over the baseline's. Lower is better."),
    "recent_regret": ("recent_regret", "Regret per event over the regret window."),
    "comparator_loss": ("regret.comparator_loss", "The loss of regret's fixed matrix."),
    "regret_events": ("regret.events", "Events that regret covers."),
    "loss_bound": ("loss_bound", "Theorem 2's bound on the loss, while its premises hold."),
    "unused_events": ("unused", "Events of a kind that the model's objective cannot use."),
    "verdict_gain": ("evidence.gain", "The gain over the base that the verdict rests on."),
    "eta": ("eta", "The current learning rate."),
    "eta_min": ("eta_min", "The least learning rate so far."),
    "dimension": ("dim", "The number of features."),
}
_SPECTRUM_GAUGES = {
    "condition_number": "Ratio of the matrix's extreme eigenvalues, in the prior's coordinates.",
    "prior_divergence": "LogDet divergence of the matrix from its prior.",
}
_MOST_TROUBLED = 100
_SPECTRUM_SHARE = 0.05
"""The most of a core that scrapes spend on eigenvalues."""


def registry_for(published: Published, unknown_ids: Callable[[], int] = int) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_ViewCollector(published, unknown_ids))
    ProcessCollector(pid=lambda: published.pid, registry=registry)
    ProcessCollector("query", os.getpid, registry=registry)
    return registry


class _ViewCollector(Collector):
    def __init__(self, published: Published, unknown_ids: Callable[[], int]) -> None:
        self._published, self._unknown_ids = published, unknown_ids
        self._spectra = _Spectra()

    def collect(self) -> Iterator[Metric]:
        # A stuck loop leaves its last view standing, so liveness cannot come from the view.
        view, alive = self._published.view, self._published.is_alive()
        yield _gauge("alive", "1 if /livez answers 200: the loop is turning.", alive)
        yield _gauge("ready", "1 if /readyz answers 200.", alive and view.problem is None)
        models = _labelled(view)
        reports = {label: report_of(model) for label, model in models.items()}
        yield from _learning(view, reports)
        yield from _statuses(view, reports)
        yield from self._spectra.collect(models)
        yield from _stream(view)
        yield from _search(view, self._unknown_ids())
        yield from _safety(view)


class _Spectra:
    """Eigenvalues take seconds at thousands of features, so costly ones serve several scrapes."""

    def __init__(self) -> None:
        self._figures: dict[str, tuple[float, float]] = {}
        self._due = 0.0

    def collect(self, models: Mapping[str, ModelView]) -> Iterator[Metric]:
        self._refresh(models)
        figures = {label: pair for label, pair in self._figures.items() if label in models}
        for place, (name, text) in enumerate(_SPECTRUM_GAUGES.items()):
            yield _gauge(name, text, {key: pair[place] for key, pair in figures.items()}, "model")

    def _refresh(self, models: Mapping[str, ModelView]) -> None:
        if time.monotonic() < self._due and models.keys() <= self._figures.keys():
            return
        before = time.thread_time()
        self._figures = {
            label: (model.metric.condition_number(), model.metric.divergence_from_prior())
            for label, model in models.items()
        }
        self._due = time.monotonic() + (time.thread_time() - before) / _SPECTRUM_SHARE


def _labelled(view: ServiceView) -> dict[str, ModelView]:
    """The models with gauges of their own: those with counters, and then some with a problem."""
    troubled = (n for n, m in view.models.items() if m.health.problems and n not in view.tallies)
    names = *view.tallies, *islice(troubled, _MOST_TROUBLED)
    return {
        name: view.models[name] for name in names if name in view.models and name != OTHER_MODELS
    }


def _read(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = None if value is None else getattr(value, name)
    return value


def _learning(view: ServiceView, reports: Mapping[str, Report]) -> Iterator[Metric]:
    for name, text in _MODEL_COUNTERS.items():
        values = {label: getattr(tally, name) for label, tally in view.tallies.items()}
        yield _counter(name, text, values, "model")
    errors = HistogramMetricFamily("oml_relative_error", "|p - d| / (p + d).", labels=["model"])
    for label, tally in view.tallies.items():
        counts = tally.relative_error.counts
        buckets = _buckets(ERROR_BUCKETS, (*counts, counts[-1]))
        errors.add_metric([label], buckets, tally.relative_error.sum)
    yield errors

    for name, (path, text) in _MODEL_GAUGES.items():
        yield _gauge(name, text, {key: _read(each, path) for key, each in reports.items()}, "model")
    bounds = product(reports, ("lower", "upper"))
    regret = {(key, bound): _read(reports[key], f"regret.{bound}") for key, bound in bounds}
    yield _gauge("regret", "Loss less that of the best fixed matrix.", regret, "model", "bound")
    yield _gauge("models", "Models that this instance owns.", len(view.models))
    yield _gauge("split_keys", "Keys with a model in several of its partitions.", view.split_keys)


def _statuses(view: ServiceView, reports: Mapping[str, Report]) -> Iterator[Metric]:
    found = [(key, each) for key, model in view.models.items() for each in model.health.problems]
    found += [(key, each) for key, r in view.rejected_keys.items() if (each := r.problem(0))]
    problems = {(key, each.name): 1 for key, each in found}
    yield _gauge("model_problem", "1 for each problem of any model.", problems, "model", "problem")
    counts = dict.fromkeys(PROBLEMS, 0) | Counter(problem for _, problem in problems)
    yield _gauge("models_with_problem", "How many models have each problem.", counts, "problem")

    verdicts = {(key, report.verdict): 1 for key, report in reports.items()}
    yield _gauge("model_verdict", "1 for the model's verdict.", verdicts, "model", "verdict")
    counts = dict.fromkeys(VERDICTS, 0) | Counter(m.verdict.name for m in view.models.values())
    yield _gauge("models_with_verdict", "How many models have each verdict.", counts, "verdict")
    reasons = {key: view.rejected_keys[key].counts for key, _ in found if key in view.rejected_keys}
    reasons |= {key: report.rejected_by_reason for key, report in reports.items()}
    rejected = {(key, why): n for key, each in reasons.items() for why, n in each.items()}
    yield _gauge("lifetime_rejected", "A key's rejects over its life.", rejected, "model", "reason")


def _stream(view: ServiceView) -> Iterator[Metric]:
    counts, source = view.counts, view.source
    yield _counter("records", "Messages or lines read.", counts.records)
    yield _counter("rejected", "Events rejected.", counts.rejected, "reason")
    yield _counter("skipped", "Tombstones, blank lines and empty lists.", counts.skipped)
    yield _counter("gap_offsets", "Offsets passed over under --skip-gaps.", source.skipped_offsets)
    yield _counter("commit_failures", "Offset commits that failed.", source.commit_failures)
    lag = {str(partition): behind for partition, behind in source.lag.items()}
    yield _gauge("lag", "Offsets not yet read.", lag, "partition")
    yield _gauge("broker_up", "1 if the broker answered the last probe.", source.broker_up)
    offline = None if source.broker_up is None else source.offline_partitions
    yield _gauge("offline_partitions", "Partitions whose leader does not answer.", offline)
    last = counts.last_event_at or None
    yield _gauge("last_event_timestamp_seconds", "When this process last learned an event.", last)
    yield _durations("batch", "Time to decode and learn one poll.", counts.batch_seconds)


def _search(view: ServiceView, unknown_ids: int) -> Iterator[Metric]:
    problems = {name: name in view.problems for name in SERVICE_PROBLEMS}
    yield _gauge("problem", "1 for each problem that is no one model's.", problems, "problem")
    join = summed(shard.join for shard in view.shards.values())
    yield _gauge("join_waiting_pages", "Pages that wait for their clicks.", join["waiting"])
    clicks = {result: join[result] for result in ("matched", "unmatched")}
    yield _gauge(
        "lifetime_clicks", "Separate clicks, by whether they found a page.", clicks, "result"
    )
    early = join["closed_early"]
    yield _gauge("lifetime_pages_closed_early", "Pages closed for want of room to wait.", early)
    vectors = view.vectors or VectorsView(0, 0, 0, 0)
    yield _gauge("vectors", "Items whose vectors this instance holds.", vectors.items)
    yield _gauge("zero_vectors", "Vectors that are all zero.", vectors.zero)
    zeros = view.counts.zero_points
    yield _counter("zero_points", "Embeddings in events that were all zero.", zeros)
    yield _counter(
        "vector_failures", "Unread files and rejected records of them.", vectors.failures
    )
    unknown = {"events": vectors.unknown, "queries": unknown_ids}
    yield _counter("unknown_ids", "Ids that had no vector, and were passed over.", unknown, "where")


def _safety(view: ServiceView) -> Iterator[Metric]:
    counts, shards = view.counts, view.shards.values()
    yield _counter("snapshots", "Snapshots attempted.", counts.snapshots, "result")
    yield _durations("snapshot", "Time to write a snapshot.", counts.snapshot_seconds)
    saved = max((shard.saved_at for shard in shards), default=None)
    yield _gauge("last_snapshot_timestamp_seconds", "When a snapshot last succeeded.", saved)
    unsaved = sum(shard.unsaved_events for shard in shards)
    yield _gauge("unsaved_events", "Events that a restart would read again.", unsaved)
    since = min((shard.unsaved_since for shard in shards if shard.unsaved_since), default=None)
    yield _gauge("oldest_unsaved_timestamp_seconds", "When the oldest unsaved change came.", since)
    yield _counter("damaged_snapshots", "Snapshots set aside.", counts.damaged_snapshots)
    yield _counter("dead_letter_failures", "Failed writes of them.", counts.dead_letter_failures)
    yield _counter(
        "model_topic_failures", "Failures to publish there.", counts.model_topic_failures
    )
    yield _counter("refits", "Refits, by how they ended.", counts.refits, "result")
    yield _durations("refit", "Time from a refit's start to its verdict.", counts.refit_seconds)
    ended = counts.last_refit_at or None
    yield _gauge("last_refit_timestamp_seconds", "When a refit last reached a verdict.", ended)
    failed = list(takewhile(lambda note: note.reason == "failed", reversed(counts.recent_refits)))
    yield _gauge("consecutive_refit_failures", "Failed refits since the last verdict.", len(failed))
    yield _counter("regret_failures", "Regret solves that failed.", counts.regret_failures)
    yield _gauge("shards", "Shards that this instance owns; 0 on a standby.", len(shards))
    yield _counter("takeovers", "Shards taken over, the first included.", counts.takeovers)
    yield _counter("fenced", "Shards lost to a later epoch.", counts.fenced)
    build = __version__, platform.python_version(), str(FORMAT)
    yield _gauge("build_info", "Versions, as labels.", {build: 1}, "version", "python", "format")


_Values = float | None | Mapping[Any, float | None]


def _counter(name: str, text: str, values: _Values, *label: str) -> Metric:
    return _filled(CounterMetricFamily(f"oml_{name}", text, labels=label), values)


def _gauge(name: str, text: str, values: _Values, *label: str) -> Metric:
    return _filled(GaugeMetricFamily(f"oml_{name}", text, labels=label), values)


def _filled(family: CounterMetricFamily | GaugeMetricFamily, values: _Values) -> Metric:
    """A value of None is unknown, and has no sample."""
    for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        if value is not None:
            family.add_metric([labels] if isinstance(labels, str) else labels, float(value))
    return family


def _durations(name: str, text: str, histogram: Histogram) -> Metric:
    buckets = _buckets(DURATION_BUCKETS, histogram.counts)
    return HistogramMetricFamily(f"oml_{name}_duration_seconds", text, buckets, histogram.sum)


def _buckets(edges: Iterable[float], counts: Iterable[int]) -> list[tuple[str, float]]:
    return list(zip([*map(str, edges), "+Inf"], counts, strict=True))
