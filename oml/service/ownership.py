"""Taking shards over and giving them up, as the source directs."""

import logging
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from oml.clock import Clock
from oml.config.settings import Settings
from oml.errors import StateError, TransientError
from oml.model.model import Model
from oml.service.checkpoint import Checkpoints
from oml.service.executor import StoreExecutor
from oml.service.factory import ModelFactory
from oml.service.publisher import Publisher
from oml.service.shard import Shard, ShardDropped, Unsaved
from oml.service.view import ShardView
from oml.service.warm_start import Replayed
from oml.sources.base import Source
from oml.storage.epochs import Epoch, Fenced, highest_claims, highest_epoch
from oml.storage.presence import Presence
from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState, Snapshot

log = logging.getLogger(__name__)

_HANDOVER_SECONDS = 1.5
"""How long a living former owner gets for its last snapshot. Not waiting only repeats work."""
_CLAIM_RETRY_SECONDS = 0.5


@dataclass(frozen=True)
class _Loaded:
    epoch: Epoch
    """Chosen before loading, so that the claim fails if anyone makes one meanwhile."""
    newest: list[Snapshot]
    """The newest that was listed, if any, whether or not it could be read."""
    snapshot: Snapshot | None
    state: ShardState


@dataclass
class Ownership:
    _settings: Settings
    _factory: ModelFactory
    _source: Source
    _presence: Presence
    _executor: StoreExecutor
    _checkpoints: Checkpoints
    _replayed: Replayed | None
    _publisher: Publisher
    _clock: Clock

    def __post_init__(self) -> None:
        self.shards: dict[str, Shard] = {}
        self.problem: str | None = None
        self._store = self._executor.store
        self._wanted_since: dict[str, float] = {}
        self._claims: Future[dict[str, int]] | None = None
        self._next_claim = self._next_look = 0.0
        self._complaint = ""

    def reconcile(self) -> None:
        """Own what the source assigns, and nothing else."""
        now, assigned = self._clock.monotonic(), self._source.assigned()
        for shard in [shard for name, shard in self.shards.items() if name not in assigned]:
            self.give_up(shard)
        self._notice_successors(now)
        wanted = sorted(self._source.assigned() - self.shards.keys())
        self._wanted_since = {name: self._wanted_since.get(name, now) for name in wanted}
        for name in wanted:
            if now >= self._next_claim and not self._executor.stop.requested:
                self.problem = f"Taking over shard {name!r}. {self._complaint}".strip()
                self._try_to_claim(name, waited=now - self._wanted_since[name])
        missing = [name for name in wanted if name not in self.shards]
        self.problem = (
            f"Taking over shard {missing[0]!r}. {self._complaint}".strip() if missing else None
        )

    def changed(self, shard: Shard, events: int = 0, *, urgent: bool = False) -> None:
        due = self._clock.monotonic() + self._settings.snapshot_every_seconds
        shard.unsaved = shard.unsaved or Unsaved(self._clock.time(), due)
        shard.unsaved.events += events
        if urgent:
            shard.unsaved.due = 0.0

    def save_due(self) -> None:
        for shard in self._checkpoints.in_turn(list(self.shards.values())):
            try:
                self._checkpoints.tick(shard)
            except Fenced:
                self._drop(shard, fenced=True)

    def give_up(self, shard: Shard) -> bool:
        """Save and release. False if the save failed, which leaves work for the next owner."""
        try:
            saved = self._checkpoints.save(shard)
        except Fenced:
            self._drop(shard, fenced=True)
            return True
        with suppress(OSError):
            self._executor.run(shard.epoch.hand_back)
        self._drop(shard, fenced=False)
        return saved

    def warm_start(self, shard: Shard, name: str) -> Model | None:
        """The model that a replay left for a key, the first time that a partition asks."""
        if not self._replayed or name in shard.state.warmed or not self._replayed.had(name):
            return None
        try:
            model = self._executor.run(partial(self._replayed.model, name))
        except (OSError, StateError) as error:
            self._drop(shard, fenced=False)  # half a chunk is learned, so it must not be saved
            if isinstance(error, StateError):
                raise
            log.warning("Cannot read the replayed model %r: %s", name, error)
            raise ShardDropped from None
        shard.state.warmed.add(name)
        return model

    def views(self) -> dict[str, ShardView]:
        views = {}
        for name, shard in self.shards.items():
            unsaved = self._checkpoints.unsaved(shard)
            events, since = (unsaved.events, unsaved.since) if unsaved else (0, None)
            keys = dict(shard.state.rejected_keys.keys)
            counts = dict(shard.state.rejected), shard.state.inputs.join_counts()
            views[name] = ShardView(
                shard.epoch.number, events, shard.saved_at, since, keys, *counts
            )
        return views

    def _notice_successors(self, now: float) -> None:
        """A standby looks too, and so notices a store that hangs."""
        if not self._claims and now >= self._next_look:
            self._claims = self._executor.submit(partial(highest_claims, self._store))
        if self._claims and self._claims.done():
            claims, self._claims = self._claims, None
            self._next_look = now + self._store.poll_seconds
            with suppress(OSError):  # the next save reports it
                for name, number in claims.result().items():
                    if name in self.shards and number > self.shards[name].epoch.number:
                        self._drop(self.shards[name], fenced=True)

    def _try_to_claim(self, name: str, waited: float) -> None:
        try:
            if loaded := self._executor.run(partial(self._load, name, waited)):
                self._claim(loaded)
                self._complaint = ""
            else:
                self._next_claim = self._clock.monotonic() + _HANDOVER_SECONDS / 15
        except Fenced:
            self._source.release(name, fenced=True)
        except (OSError, TransientError) as error:
            if not self._source.is_live:
                raise TransientError(f"Cannot start in {self._store}: {error}") from None
            self._source.release(name)
            self._next_claim = self._clock.monotonic() + _CLAIM_RETRY_SECONDS
            if str(error)[:30] != self._complaint[:30]:
                log.warning("Cannot take over shard %r yet: %s", name, error)
            self._complaint = str(error)

    def _load(self, name: str, waited: float) -> _Loaded | None:
        """None while the former owner may still be saving."""
        saved = SavedShard(self._store, name)
        last = Epoch(saved, highest_epoch(saved))
        if waited < _HANDOVER_SECONDS and (owner := last.owner()):
            with self._store.timed():
                if owner in self._presence.others():
                    return None
        epoch, newest = Epoch(saved, last.number + 1), saved.snapshots()[-1:]
        if not saved.was_saved():
            return _Loaded(epoch, newest, None, ShardState())
        return _Loaded(epoch, newest, *saved.read(lambda found: found.state(self._factory.options)))

    def _claim(self, loaded: _Loaded) -> None:
        epoch, state, saved = loaded.epoch, loaded.state, loaded.epoch.shard
        if loaded.snapshot:
            self._factory.check(state, self._store.location)
            epoch.inherit(loaded.snapshot, state.models)
        topic = self._settings.dead_letter_topic if self._source.is_shared else None
        state.origin = replace(self._factory.origin, dead_letter_topic=topic)
        # The source's checks come before any write: a refused start must be refused again.
        state.positions = self._source.resume(saved.name, state.positions)
        self._executor.run(partial(self._fence, loaded))
        shard = Shard(saved.name, state, epoch, self._clock.time())
        self._checkpoints.save_first(shard)
        self.shards[saved.name] = shard
        self._checkpoints.on_saved(saved.name)
        self._publisher.counts.takeovers += 1
        self._publisher.counts.damaged_snapshots += len(saved.damaged)
        saved.free()
        for name, model in state.models.items():
            self._publisher.add(saved.name, name, model)
        if loaded.snapshot:
            said = saved.name, loaded.snapshot.id, loaded.snapshot.header.events
            log.info("Resumed shard %r from snapshot %s: %d events.", *said)
        else:
            log.info("Started shard %r with no saved state.", saved.name)

    def _fence(self, loaded: _Loaded) -> None:
        epoch = loaded.epoch
        epoch.claim(self._presence.id)
        listed = epoch.shard.snapshots()
        if listed[-1:] != loaded.newest or loaded.snapshot not in [None, *listed]:
            raise TransientError("Its former owner has just saved it.")
        epoch.set_aside_damaged()
        epoch.remove_earlier_claims()

    def _drop(self, shard: Shard, *, fenced: bool) -> None:
        if fenced:
            self._publisher.counts.fenced += 1
            log.warning(
                "Another owner or a rollback has taken shard %r. Dropping this copy.", shard.name
            )
        elif self._source.is_live:
            log.info("Released shard %r.", shard.name)
        del self.shards[shard.name]
        self._checkpoints.abandon(shard)
        self._publisher.remove(shard.name)
        self._source.release(shard.name, fenced=fenced)
