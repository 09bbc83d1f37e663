"""The one place where the loop hands anything to those who answer queries."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from oml.clock import SYSTEM, Clock
from oml.core.refit.job import REASONS as REFIT_REASONS
from oml.events.faults import REASONS
from oml.features.catalogue import Catalogue
from oml.features.vectors import Vectors
from oml.model.model import Model
from oml.model.totals import ERROR_BUCKETS
from oml.model.view import ModelView
from oml.service.problems import Attention, ProblemLog, ServiceProblems
from oml.service.view import (
    OTHER_MODELS,
    Counts,
    Histogram,
    ModelCounts,
    ServiceView,
    ShardView,
    VectorsView,
)
from oml.sources.base import STALL_SECONDS, SourceStatus
from oml.storage.saved import served

_NO_TALLY = ModelCounts(Histogram((0,) * len(ERROR_BUCKETS)))
_LISTEN_SECONDS = 2.0


@dataclass(slots=True)
class _Copy:
    """A key's model in one shard."""

    model: Model
    view: ModelView
    owned_since: float


class Published(ABC):
    """What any thread may read of the loop, in its own process or in the query process."""

    view: ServiceView
    catalogues: tuple[Catalogue, Catalogue] | None = None
    """Of items and of queries, if there are ids."""
    pid: int
    """The loop's process."""

    @abstractmethod
    def seconds_since_turn(self) -> float: ...

    def is_alive(self) -> bool:
        return self.seconds_since_turn() < STALL_SECONDS


class Publisher(Published):
    """All that it adds is for the loop's thread."""

    url = ""
    """Where it is served, if it is."""

    def __init__(
        self, max_labels: int, clock: Clock = SYSTEM, vectors: Vectors | None = None
    ) -> None:
        self._clock, self._vectors, self.pid = clock, vectors, os.getpid()
        self.catalogues = (vectors.items, vectors.queries) if vectors else None
        self.on_publish: Callable[[], None] = lambda: None
        self.counts = Counts(dict.fromkeys(REASONS, 0), dict.fromkeys(REFIT_REASONS, 0))
        self.view = ServiceView(self._copied_counts())
        self._max_labels = max_labels
        self._copies: dict[str, dict[str, _Copy]] = {}  # by name, then by shard
        self._served: dict[str, ModelView] = {}
        self._split: set[str] = set()
        self._changed: set[tuple[str, str]] = set()
        self._tallies: dict[str, ModelCounts] = {}
        self._departed: set[str] = set()
        self._turned = self._listened = clock.monotonic()
        self._attention, self._log = Attention(clock.time()), ProblemLog(clock)
        self._problems = ServiceProblems(vectors)

    def seconds_since_turn(self) -> float:
        return self._clock.monotonic() - self._turned

    def heartbeat(self) -> None:
        self._turned = self._clock.monotonic()

    def add(self, shard: str, name: str, model: Model) -> None:
        """Show a model, and count what it learns from now on."""
        view = model.view()
        self._copies.setdefault(name, {})[shard] = _Copy(model, view, self._clock.time())
        self._serve(name)
        if name not in self.view.rejected_keys:
            self._log.compare(name, (), view.health.problems, view.features)
        if name not in self._tallies:
            self._tallies.setdefault(name if self._make_room() else OTHER_MODELS, _NO_TALLY)
        self._departed.discard(name)

    def changed(self, shard: str, name: str, model: Model) -> None:
        self._copies[name][shard].model = model
        self._changed.add((shard, name))

    def remove(self, shard: str) -> None:
        for name in [name for name, copies in self._copies.items() if shard in copies]:
            self.remove_model(shard, name)

    def remove_model(self, shard: str, name: str) -> None:
        self._refresh()
        del self._copies[name][shard]
        self._serve(name)

    def listen(self, problem: str | None, source: SourceStatus) -> set[str]:
        """For a live source. Returns the shards in which a model has fallen silent."""
        attention, lag = self._attention, sum(source.lag.values())
        attention.look(
            self._clock.time(), reading=not problem, records=self.counts.records, lag=lag
        )
        if self._clock.monotonic() - self._listened < _LISTEN_SECONDS:
            return set()
        self._listened = self._clock.monotonic()
        silent = {
            (shard, name)
            for name, copies in self._copies.items()
            for shard, copy in copies.items()
            if copy.model.health.fall_silent(
                max(attention.since, copy.owned_since), attention.until
            )
        }
        self._changed |= silent
        return {shard for shard, _ in silent}

    def publish(
        self, problem: str | None, source: SourceStatus, shards: Mapping[str, ShardView]
    ) -> None:
        self._refresh()
        keys = {name: each for s in shards.values() for name, each in s.rejected_keys.items()}
        for name, rejections in keys.items():
            before = self.view.rejected_keys.get(name)
            if (before is None or before.since_event is None) and (found := rejections.problem(0)):
                self._log.compare(name, (), [found])
        models, tallies, split = dict(self._served), dict(self._tallies), len(self._split)
        counts = self._copied_counts()
        rest = split, self._vectors_view(), self._problems.find(self.view.shards, shards)
        self.view = ServiceView(counts, problem, source, shards, models, tallies, keys, *rest)
        self.on_publish()

    def _vectors_view(self) -> VectorsView | None:
        if not (vectors := self._vectors):
            return None
        zero = sum(catalogue.zeros for catalogue in {vectors.items, vectors.queries})
        return VectorsView(len(vectors.items), zero, self.counts.unknown_items, vectors.failures)

    def _refresh(self) -> None:
        for shard, name in self._changed:
            copy = self._copies[name][shard]
            model, old = copy.model, copy.view
            if (now := model.health.last_event_at) and now != old.last_event_at:
                before = old.last_event_at or now
                attended = before >= max(self._attention.prompt_since, copy.owned_since)
                model.health.pace.learn(before, now, model.events - old.events, attended=attended)
            new = copy.view = model.view()
            label = name if name in self._tallies else OTHER_MODELS
            self._tallies[label] = _advanced(self._tallies[label], old, new, model.take_totals())
            if old.health.problems != new.health.problems:
                self._log.compare(name, old.health.problems, new.health.problems, new.features)
            self._serve(name)
        self._changed.clear()

    def _serve(self, name: str) -> None:
        copies = self._copies[name]
        (self._split.add if len(copies) > 1 else self._split.discard)(name)
        if copies:
            views = {shard: copy.view for shard, copy in copies.items()}
            self._served[name] = views[served(views)]
            return
        del self._copies[name], self._served[name]
        if name in self._tallies and name != OTHER_MODELS:
            self._departed.add(name)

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
    tally: ModelCounts, old: ModelView, new: ModelView, totals: tuple[int, float, float]
) -> ModelCounts:
    events, loss, baseline_loss = totals
    errors = tally.relative_error
    buckets = zip(errors.counts, new.relative_error_counts, old.relative_error_counts, strict=True)
    return ModelCounts(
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
