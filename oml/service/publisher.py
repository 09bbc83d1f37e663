"""The one place where the loop's thread hands anything to the others."""

from collections.abc import Mapping
from dataclasses import replace

from oml.clock import SYSTEM, Clock
from oml.core.refit.job import REASONS as REFIT_REASONS
from oml.events.faults import REASONS
from oml.model.model import Model
from oml.model.totals import ERROR_BUCKETS
from oml.model.view import ModelView
from oml.service.view import OTHER_MODELS, Counts, Histogram, ServiceView, ShardView, Tally
from oml.sources.base import STALL_SECONDS, SourceStatus

_NO_TALLY = Tally(Histogram((0,) * len(ERROR_BUCKETS)))


class Publisher:
    """Any thread may read `view` and `is_alive`. The rest is the loop's."""

    def __init__(self, max_labels: int, clock: Clock = SYSTEM) -> None:
        self._clock = clock
        self.counts = Counts(dict.fromkeys(REASONS, 0), dict.fromkeys(REFIT_REASONS, 0))
        self.view = ServiceView(self._copied_counts())
        self._max_labels = max_labels
        self._views: dict[tuple[str, str], ModelView] = {}
        self._changed: dict[tuple[str, str], Model] = {}
        self._tallies: dict[str, Tally] = {}
        self._departed: set[str] = set()
        self._turned = self._clock.monotonic()

    def is_alive(self) -> bool:
        return self._clock.monotonic() - self._turned < STALL_SECONDS

    def heartbeat(self) -> None:
        self._turned = self._clock.monotonic()

    def add(self, shard: str, name: str, model: Model) -> None:
        """Show a model, and count what it learns from now on."""
        self._views[shard, name] = model.view()
        if name not in self._tallies:
            self._tallies.setdefault(name if self._make_room() else OTHER_MODELS, _NO_TALLY)
        self._departed.discard(name)

    def changed(self, shard: str, name: str, model: Model) -> None:
        self._changed[shard, name] = model

    def remove(self, shard: str) -> None:
        self._refresh()
        self._views = {at: view for at, view in self._views.items() if at[0] != shard}
        self._departed = self._tallies.keys() - {OTHER_MODELS, *(name for _, name in self._views)}

    def remove_model(self, shard: str, name: str) -> None:
        self._refresh()
        del self._views[shard, name]

    def publish(
        self, problem: str | None, source: SourceStatus, shards: Mapping[str, ShardView]
    ) -> None:
        self._refresh()
        models: dict[str, ModelView] = {}
        split = set()
        for (_, name), view in self._views.items():
            if name in models:
                split.add(name)
            if name not in models or view.events > models[name].events:
                models[name] = view
        counts, tallies = self._copied_counts(), dict(self._tallies)
        self.view = ServiceView(counts, problem, source, shards, models, tallies, len(split))

    def _refresh(self) -> None:
        for at, model in self._changed.items():
            old, new = self._views[at], model.view()
            label = at[1] if at[1] in self._tallies else OTHER_MODELS
            self._tallies[label] = _advanced(self._tallies[label], old, new, model.take_totals())
            self._views[at] = new
        self._changed.clear()

    def _make_room(self) -> bool:
        """A model that has left keeps its counters until another needs the label."""
        if len(self._tallies) - (OTHER_MODELS in self._tallies) < self._max_labels:
            return True
        if not self._departed:
            return False
        del self._tallies[self._departed.pop()]
        return True

    def _copied_counts(self) -> Counts:
        tables = ("rejected", "refits", "snapshots")
        return replace(self.counts, **{name: getattr(self.counts, name).copy() for name in tables})


def _advanced(
    tally: Tally, old: ModelView, new: ModelView, totals: tuple[int, float, float]
) -> Tally:
    events, loss, baseline_loss = totals
    errors = tally.relative_error
    buckets = zip(errors.counts, new.relative_error_counts, old.relative_error_counts, strict=True)
    return Tally(
        Histogram(
            tuple(count + now - before for count, now, before in buckets),
            errors.sum + (new.relative_error_sum - old.relative_error_sum),
        ),
        tally.events + events,
        tally.loss + loss,
        tally.baseline_loss + baseline_loss,
        tally.capped_steps + new.stats.capped_steps - old.stats.capped_steps,
        tally.held_steps + new.stats.held_steps - old.stats.held_steps,
        tally.drift_resets + new.stats.drift_resets - old.stats.drift_resets,
        tally.repairs + new.stats.repairs - old.stats.repairs,
    )
