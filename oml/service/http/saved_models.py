"""The models of other instances, as their newest snapshots have them."""

import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec.structs import asdict

from oml.errors import StateError
from oml.model.health.join import lifetime_problems, summed
from oml.model.health.rejects import Rejections
from oml.model.health.report import Status, status_of, status_without_model
from oml.model.view import ModelView
from oml.service.http.schemas import ModelEntry, ModelsAnswer, RejectedKey
from oml.service.view import ServiceView
from oml.storage.saved import SavedShard, copies_in, served, shards_in
from oml.storage.shard import Snapshot, Summary
from oml.storage.store import Location, open_store

log = logging.getLogger(__name__)

CACHE_BYTES = 256 << 20
RECHECK_SECONDS = 1.0
_READING_SHARE = 0.1
"""The most of the time that goes on reading newer snapshots. Answers are that much staler."""


@dataclass(frozen=True, slots=True)
class Served:
    name: str
    view: ModelView
    saved_at: float | None = None
    """None if the model is live."""

    def about(self) -> dict[str, Any]:
        """The fields that every answer begins with."""
        source = "live" if self.saved_at is None else "snapshot"
        version = self.view.version
        return {"model": self.name, "version": version, "source": source, "saved_at": self.saved_at}

    def entry(self) -> ModelEntry:
        view = self.view
        return _entry(status_of(view), *self.about().values(), view.events, view.dim)


def _entry(status: Status, *about: Any) -> ModelEntry:
    """`about` holds the first fields of a `ModelEntry`."""
    fields: Any = *about, status.sentence()
    return ModelEntry(*fields, **asdict(status))


@dataclass(frozen=True, slots=True)
class Listing:
    models: Mapping[str, ModelEntry]
    rejected_keys: Mapping[str, Rejections]
    complete: bool
    rejected: Counter[str]
    """By reason, in the shards that this instance does not own, like the next."""
    joins: Sequence[Mapping[str, int]]

    def keys_without_model(self) -> list[RejectedKey]:
        return [
            RejectedKey(name, **asdict(status_without_model(self.rejected_keys[name])))
            for name in sorted(self.rejected_keys.keys() - self.models.keys())
        ]

    def problems(self, view: ServiceView) -> dict[str, str]:
        """The instance's own. One that owns no shard goes by the snapshots."""
        return ({} if view.shards else lifetime_problems(summed(self.joins))) | dict(view.problems)

    def answer(self, view: ServiceView) -> ModelsAnswer:
        models = [self.models[name] for name in sorted(self.models)]
        return ModelsAnswer(
            models, self.complete, self.keys_without_model(), self.problems(view), view.vectors
        )


@dataclass
class _Foreign:
    saved: SavedShard
    newest: Snapshot | None = None
    """As of the last good reading."""
    checked_at: float = float("-inf")
    complaint: str | None = None


class SavedModels:
    """The models of the shards that others own, cached up to a size. One thread reads them."""

    def __init__(self, location: Location | None, max_bytes: int = CACHE_BYTES) -> None:
        self._store, self._max_bytes = open_store(location) if location else None, max_bytes
        self._shards: dict[str, _Foreign] = {}
        self._listed_at, self._listed = float("-inf"), True
        self._copies: dict[str, dict[str, Summary]] = {}
        self._copies_of: list[Snapshot] = []
        self._listing: Listing | None = None
        self._cache: OrderedDict[str, tuple[Snapshot, Served]] = OrderedDict()  # least used first
        self._found_at: dict[str, float] = {}
        self._bytes = 0
        self._rest_until = 0.0

    def lately(self, name: str) -> tuple[Served | None, float]:
        """For any thread: what `find` last gave, and how many seconds ago."""
        cached, found_at = self._cache.get(name), self._found_at.get(name)
        if not cached or found_at is None:
            return None, float("inf")
        return cached[1], time.monotonic() - found_at

    def find(self, name: str, owned: Collection[str]) -> Served | None:
        shards = self._foreign(owned)
        self._refresh([shards[n] for n in self._copies.get(name, ()) if n in shards], shards)
        if name not in self._copies:
            self._found_at.pop(name, None)
            return None
        shard = shards[served(self._copies[name])]
        if name not in self._cache or self._cache[name][0] != shard.newest:
            self._load(shard, name)
        if name not in self._cache:
            return None
        self._cache.move_to_end(name)
        while self._bytes > self._max_bytes and len(self._cache) > 1:
            _, (_, unused) = self._cache.popitem(last=False)
            self._bytes -= _size(unused)
            self._found_at.pop(unused.name, None)
        self._found_at[name] = time.monotonic()
        return self._cache[name][1]

    def listing(self, owned: Collection[str]) -> Listing:
        shards = self._foreign(owned)
        self._refresh([], shards)
        self._listing = self._listing or self._listed_anew()
        complete = self._listed and not any(shard.complaint for shard in shards.values())
        return replace(self._listing, complete=complete)

    def _listed_anew(self) -> Listing:
        newest = self._copies_of
        saved_at = {snapshot.shard: snapshot.header.saved_at for snapshot in newest}
        entries = {}
        for name, copies in self._copies.items():
            copy = copies[home := served(copies)]
            about = copy.version, "snapshot", saved_at[home], copy.events, copy.dim
            entries[name] = _entry(msgspec.json.decode(copy.status, type=Status), name, *about)
        keys = {name: each for s in newest for name, each in s.rejected_keys.keys.items()}
        rejected = sum((Counter(s.header.rejected) for s in newest), Counter[str]())
        joins = [s.header.join for s in newest if s.header.join]
        return Listing(entries, keys, True, rejected, joins)

    def _foreign(self, owned: Collection[str]) -> dict[str, _Foreign]:
        if self._store and time.monotonic() - self._listed_at >= RECHECK_SECONDS:
            self._listed_at = time.monotonic()
            try:
                found = shards_in(self._store)
            except OSError as error:
                if self._listed:
                    log.warning("Queries cannot list the snapshots: %s", error)
                self._listed = False
            else:
                self._listed = True
                self._shards = {s.name: self._shards.get(s.name) or _Foreign(s) for s in found}
        for name in self._shards.keys() & owned:
            self._shards[name].newest = None
        return {name: shard for name, shard in self._shards.items() if name not in owned}

    def _refresh(self, likely: list[_Foreign], shards: dict[str, _Foreign]) -> None:
        started = time.monotonic()
        resting = started < self._rest_until
        for shard in likely or shards.values():
            unread = shard.newest is None and not shard.complaint
            if unread or (not resting and started - shard.checked_at >= RECHECK_SECONDS):
                shard.checked_at = time.monotonic()
                with _complaining(shard):
                    shard.newest, shard.complaint = shard.saved.newest(), None
        newest = [shard.newest for shard in shards.values() if shard.newest]
        if newest != self._copies_of:
            self._copies, self._copies_of, self._listing = copies_in(newest), newest, None
        if not resting:
            self._rest_until = started + (time.monotonic() - started) / _READING_SHARE

    def _load(self, shard: _Foreign, name: str) -> None:
        with _complaining(shard):
            snapshot, model = shard.saved.model(name)
            stale = self._cache.get(name)
            if model and shard.newest:
                found = Served(name, model.view(), snapshot.header.saved_at)
                self._cache[name] = shard.newest, found
                self._bytes += _size(found)
            else:
                self._cache.pop(name, None)
            self._bytes -= _size(stale[1]) if stale else 0


@contextmanager
def _complaining(shard: _Foreign) -> Iterator[None]:
    """On failure, what was read before goes on being served."""
    try:
        yield
    except (StateError, OSError) as error:
        if str(error) != shard.complaint:
            log.warning("Queries cannot read shard %r: %s", shard.saved.name, error)
        shard.complaint = str(error)


def _size(found: Served) -> int:
    """The metric, the matrices that queries work out from it, and the recent sums."""
    dim, parts = found.view.dim, found.view.metric.state().values()
    return sum(getattr(part, "nbytes", 0) for part in parts) + 8 * dim * (3 * dim + 128) + 4096
