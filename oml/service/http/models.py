"""Finding any model: live if this process learns it, else in the newest snapshot of its shard."""

import logging
import time
from collections import Counter, OrderedDict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from msgspec.structs import asdict

from oml.config.settings import Settings
from oml.errors import StateError
from oml.events.keys import DEFAULT_MODEL
from oml.export.load import available
from oml.features.catalogue import Catalogue
from oml.model.health.rejects import Rejections
from oml.model.health.report import Status, status_of, status_without_model
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.model.view import ModelView
from oml.service.http.replies import Refusal
from oml.service.http.schemas import ModelEntry, ModelsAnswer, RejectedKey
from oml.service.http.workers import Workers
from oml.service.publisher import Published
from oml.storage.saved import SavedShard, copies_in, served, shards_in
from oml.storage.shard import Snapshot, Summary
from oml.storage.store import Location, open_store

log = logging.getLogger(__name__)

CACHE_BYTES = 256 << 20
RECHECK_SECONDS = 1.0
_CALIBRATED_ON = 4096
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

    def answer(self, problems: Mapping[str, str]) -> ModelsAnswer:
        models = [self.models[name] for name in sorted(self.models)]
        return ModelsAnswer(models, self.complete, self.keys_without_model(), dict(problems))


class Models:
    """For the HTTP thread. Files are read in a thread of their own, so live answers never wait."""

    def __init__(
        self, published: Published, settings: Settings, computing: Workers, reading: Workers
    ) -> None:
        self._published, self._computing, self._reading = published, computing, reading
        self._snapshots = SavedModels(settings.state)
        self._settings = settings
        self._base: tuple[object, ModelView] | None = None
        self._entries: dict[str, tuple[ModelView, ModelEntry]] = {}

    async def find(self, name: str, *, or_base: bool = False) -> Found:
        """A search gives the feedback that makes a model, so it may ask for the base until then."""
        view = self._published.view
        if name in view.models:
            return Found(name, view.models[name])
        return await self._reading.run(self._find_saved, name, view.shards, view.models, or_base)

    async def answer(self) -> ModelsAnswer:
        listing = await self.listing()
        return await self._computing.run(listing.answer, self._published.view.problems)

    async def listing(self) -> Listing:
        saved = await self._reading.run(self._snapshots.listing, self._published.view.shards)
        return await self._computing.run(self._with_live, saved)

    def _with_live(self, saved: Listing) -> Listing:
        """Only a model that has changed gets a new entry."""
        view, before, entries = self._published.view, self._entries, {}
        for name, model in view.models.items():
            known = name in before and before[name][0] is model
            entries[name] = before[name] if known else (model, Found(name, model).entry())
        self._entries = entries
        models = {**saved.models, **{name: entry for name, (_, entry) in entries.items()}}
        keys = {**saved.rejected_keys, **view.rejected_keys}
        return replace(saved, models=models, rejected_keys=keys)

    def _find_saved(
        self, name: str, owned: Collection[str], live: Collection[str], or_base: bool
    ) -> Found:
        if found := self._snapshots.find(name, owned):
            return found
        saved = self._snapshots.listing(owned)
        names = {*live, *saved.models}
        if not saved.complete or name in names:
            text = "A snapshot that may hold this model cannot be read. The service's log says why."
            raise Refusal(503, "model", text, {"retry-after": "5"})
        may_come = self._settings.model_per_key or name == DEFAULT_MODEL or names - {DEFAULT_MODEL}
        if or_base and may_come and (catalogues := self._published.catalogues):
            return Found(name, self._unlearned(catalogues[0]))
        raise Refusal(404, "model", f"There is no model {name!r:.300}. {available(names)}")

    def _unlearned(self, items: Catalogue) -> ModelView:
        """Made again when the catalogue has doubled."""
        if not self._base or self._base[0] != len(items).bit_length():
            size = len(items).bit_length()
            options = ModelOptions(objective="ranking", base=self._settings.base, refit=False)
            model = Model(items.dim or 1, options)
            if size:
                model.calibrate(items.sample(_CALIBRATED_ON))
            self._base = size, model.view()
        return self._base[1]


@dataclass
class _Foreign:
    saved: SavedShard
    newest: Snapshot | None = None
    """As of the last good reading."""
    checked_at: float = float("-inf")
    complaint: str | None = None


class SavedModels:
    """The models of the shards that others own, cached up to a size. One thread uses it."""

    def __init__(self, location: Location | None, max_bytes: int = CACHE_BYTES) -> None:
        self._store, self._max_bytes = open_store(location) if location else None, max_bytes
        self._shards: dict[str, _Foreign] = {}
        self._listed_at, self._listed = float("-inf"), True
        self._copies: dict[str, dict[str, Summary]] = {}
        self._copies_of: list[Snapshot] = []
        self._listing: Listing | None = None
        self._cache: OrderedDict[str, tuple[Snapshot, Found]] = OrderedDict()  # least used first
        self._bytes = 0
        self._rest_until = 0.0

    def find(self, name: str, owned: Collection[str]) -> Found | None:
        shards = self._foreign(owned)
        self._refresh([shards[n] for n in self._copies.get(name, ()) if n in shards], shards)
        if name not in self._copies:
            return None
        shard = shards[served(self._copies[name])]
        if name not in self._cache or self._cache[name][0] != shard.newest:
            self._load(shard, name)
        if name not in self._cache:
            return None
        self._cache.move_to_end(name)
        while self._bytes > self._max_bytes and len(self._cache) > 1:
            self._bytes -= _size(self._cache.popitem(last=False)[1][1])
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
        return Listing(entries, keys, True, rejected, [])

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
            if stale := self._cache.pop(name, None):
                self._bytes -= _size(stale[1])
            if model and shard.newest:
                found = Found(name, model.view(), snapshot.header.saved_at)
                self._cache[name] = shard.newest, found
                self._bytes += _size(found)


@contextmanager
def _complaining(shard: _Foreign) -> Iterator[None]:
    """On failure, what was read before goes on being served."""
    try:
        yield
    except (StateError, OSError) as error:
        if str(error) != shard.complaint:
            log.warning("Queries cannot read shard %r: %s", shard.saved.name, error)
        shard.complaint = str(error)


def _size(found: Found) -> int:
    """W, R, the two matrices that a transform caches, and the recent sums."""
    dim = found.view.dim
    return 8 * (4 * dim * dim + 128 * dim) + 4096
