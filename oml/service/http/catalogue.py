"""Finding any model: live if this process learns it, else in the newest snapshot of its shard."""

import logging
import time
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from oml.errors import StateError
from oml.export.load import available
from oml.model.view import ModelView
from oml.service.http.replies import Refusal
from oml.service.http.schemas import ModelEntry, ModelsAnswer
from oml.service.http.workers import Workers
from oml.service.publisher import Publisher
from oml.storage.epochs import ShardStore, shard_stores
from oml.storage.shard import Header
from oml.storage.snapshot import DamagedSnapshot

log = logging.getLogger(__name__)

CACHE_BYTES = 256 << 20
RECHECK_SECONDS = 1.0
_READING_SHARE = 0.1
"""The most of the time that goes on reading newer snapshots. Answers are that much staler."""


@dataclass(frozen=True, slots=True)
class Found:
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
        return ModelEntry(**self.about(), events=self.view.events, dim=self.view.dim)


class Catalogue:
    """For the HTTP thread. Files are read in a thread of their own, so live answers never wait."""

    def __init__(self, publisher: Publisher, directory: Path | None, workers: Workers) -> None:
        self._publisher, self._workers = publisher, workers
        self._snapshots = Snapshots(directory)

    async def find(self, name: str) -> Found:
        view = self._publisher.view
        if name in view.models:
            return Found(name, view.models[name])
        return await self._workers.read(self._find_saved, name, view.shards, view.models)

    async def listing(self) -> ModelsAnswer:
        view = self._publisher.view
        saved = await self._workers.read(self._snapshots.listing, view.shards)
        entries = {entry.model: entry for entry in saved.models}
        entries |= {name: Found(name, model).entry() for name, model in view.models.items()}
        return ModelsAnswer([entries[name] for name in sorted(entries)], saved.complete)

    def _find_saved(self, name: str, owned: Collection[str], live: Collection[str]) -> Found:
        if found := self._snapshots.find(name, owned):
            return found
        saved = self._snapshots.listing(owned)
        names = {*live, *(entry.model for entry in saved.models)}
        if not saved.complete or name in names:
            text = "A snapshot that may hold this model cannot be read. The service's log says why."
            raise Refusal(503, "model", text, {"retry-after": "5"})
        raise Refusal(404, "model", f"There is no model {name!r:.300}. {available(names)}")


@dataclass
class _Shard:
    store: ShardStore
    newest: object = None
    """What identifies the newest file at the last good reading."""
    entries: dict[str, ModelEntry] = field(default_factory=dict)
    checked_at: float = float("-inf")
    complaint: str | None = None


class Snapshots:
    """The models of the shards that others own, cached up to a size. One thread uses it."""

    def __init__(self, directory: Path | None, max_bytes: int = CACHE_BYTES) -> None:
        self._directory, self._max_bytes = directory, max_bytes
        self._shards: dict[str, _Shard] = {}
        self._listed_at, self._listed = float("-inf"), True
        self._cache: OrderedDict[tuple[str, str], Found] = OrderedDict()  # the least used first
        self._bytes = 0
        self._rest_until = 0.0

    def find(self, name: str, owned: Collection[str]) -> Found | None:
        shards = self._foreign(owned)
        self._refresh([shard for shard in shards if name in shard.entries] or shards, name)
        holders = [shard for shard in shards if name in shard.entries]
        if not holders:
            return None
        shard = max(holders, key=lambda holder: holder.entries[name].events)
        key = shard.store.name, name
        if key not in self._cache:
            self._read(shard, name, again=True)
        if key in self._cache:
            self._cache.move_to_end(key)
        return self._cache.get(key)

    def listing(self, owned: Collection[str]) -> ModelsAnswer:
        shards = self._foreign(owned)
        self._refresh(shards, None)
        entries = [entry for shard in shards for entry in shard.entries.values()]
        best = {entry.model: entry for entry in sorted(entries, key=lambda entry: entry.events)}
        complete = self._listed and not any(shard.complaint for shard in shards)
        return ModelsAnswer(list(best.values()), complete)

    def _foreign(self, owned: Collection[str]) -> list[_Shard]:
        if self._directory and time.monotonic() - self._listed_at >= RECHECK_SECONDS:
            self._listed_at = time.monotonic()
            try:
                stores = {store.name: store for store in shard_stores(self._directory)}
            except OSError as error:
                if self._listed:
                    log.warning("Queries cannot list the snapshots: %s", error)
                self._listed = False
            else:
                self._listed = True
                for name in self._shards.keys() - stores.keys():
                    self._forget(self._shards.pop(name))
                self._shards = {n: self._shards.get(n) or _Shard(s) for n, s in stores.items()}
        for name in self._shards.keys() & owned:
            self._forget(self._shards[name])
        return [shard for name, shard in self._shards.items() if name not in owned]

    def _refresh(self, shards: list[_Shard], wanted: str | None) -> None:
        started = time.monotonic()
        resting = started < self._rest_until
        for shard in shards:
            unread = shard.newest is None and not shard.complaint
            if unread or (not resting and started - shard.checked_at >= RECHECK_SECONDS):
                self._read(shard, wanted)
        if not resting:
            self._rest_until = started + (time.monotonic() - started) / _READING_SHARE

    def _read(self, shard: _Shard, wanted: str | None, *, again: bool = False) -> None:
        """On failure, what was read before goes on being served."""
        shard.checked_at = time.monotonic()
        try:
            files = shard.store.snapshots()
            newest = [(file.id, file.path.stat().st_mtime_ns) for file in files[-1:]]
            if newest == shard.newest and not again:
                shard.complaint = None
                return
            loaded = shard.store.load()
            saved_at = Header.read(loaded.file.path).saved_at if loaded else None
        except (StateError, DamagedSnapshot, OSError) as error:
            if str(error) != shard.complaint:
                log.warning("Queries cannot read shard %r: %s", shard.store.name, error)
            shard.complaint = str(error)
            return
        in_use = {name for name in shard.entries if (shard.store.name, name) in self._cache}
        self._forget(shard)
        shard.newest, shard.complaint = newest, None
        for name, model in loaded.state.models.items() if loaded else ():
            found = Found(name, model.view(), saved_at)
            shard.entries[name] = found.entry()
            self._cache[shard.store.name, name] = found
            self._cache.move_to_end((shard.store.name, name), last=name in in_use)
            self._bytes += _size(found)
        if wanted in shard.entries:
            self._cache.move_to_end((shard.store.name, wanted))
        while self._bytes > self._max_bytes and len(self._cache) > 1:
            self._bytes -= _size(self._cache.popitem(last=False)[1])

    def _forget(self, shard: _Shard) -> None:
        for name in shard.entries:
            if found := self._cache.pop((shard.store.name, name), None):
                self._bytes -= _size(found)
        shard.entries, shard.newest = {}, None


def _size(found: Found) -> int:
    """W, R, the two matrices that a transform caches, and the recent sums."""
    dim = found.view.dim
    return 8 * (4 * dim * dim + 128 * dim) + 4096
