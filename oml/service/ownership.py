"""Taking shards over, saving them and giving them up, as the source directs."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from oml.clock import Clock
from oml.config.settings import Settings
from oml.errors import TransientError
from oml.service.checkpoint import Checkpoints
from oml.service.factory import ModelFactory
from oml.service.publisher import Publisher
from oml.service.rejects import Rejects
from oml.service.view import ShardView
from oml.sources.base import Source
from oml.storage.epochs import Epoch, Fenced, highest_claims, highest_epoch
from oml.storage.presence import Presence
from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState
from oml.storage.store import open_store

log = logging.getLogger(__name__)

_HANDOVER_SECONDS = 1.5
"""How long a living former owner gets for its last snapshot. Not waiting only repeats work."""
_FENCE_CHECK_SECONDS = 0.5
_CLAIM_RETRY_SECONDS = 0.5
_SAVE_RETRY_SECONDS = 5.0


@dataclass(eq=False)
class Shard:
    """A shard that this process owns."""

    name: str
    state: ShardState
    epoch: Epoch
    saved_at: float
    unsaved_events: int = 0
    unsaved_since: float | None = None
    save_at: float = float("inf")
    """On the monotonic clock, like `retry_at`."""
    retry_at: float = 0.0


@dataclass
class Ownership:
    _settings: Settings
    _factory: ModelFactory
    _source: Source
    _presence: Presence
    _rejects: Rejects
    _publisher: Publisher
    _clock: Clock

    def __post_init__(self) -> None:
        self.shards: dict[str, Shard] = {}
        self.problem: str | None = None
        self._store = open_store(self._settings.required("state"))
        self._checkpoints = Checkpoints(self._settings, self._source, self._rejects)
        self._wanted_since: dict[str, float] = {}
        self._next_claim = self._next_fence_check = 0.0
        self._complaint = ""

    def reconcile(self) -> None:
        """Own what the source assigns, and nothing else."""
        now, assigned = self._clock.monotonic(), self._source.assigned()
        for shard in [shard for name, shard in self.shards.items() if name not in assigned]:
            self.give_up(shard)
        if now >= self._next_fence_check:
            self._next_fence_check = now + _FENCE_CHECK_SECONDS
            with suppress(OSError):  # the next save reports it
                for name, number in highest_claims(self._store).items():
                    if name in self.shards and number > self.shards[name].epoch.number:
                        self._drop(self.shards[name], fenced=True)
        wanted = sorted(self._source.assigned() - self.shards.keys())
        self._wanted_since = {name: self._wanted_since.get(name, now) for name in wanted}
        for name in wanted:
            if now >= self._next_claim:
                self._try_to_claim(name, waited=now - self._wanted_since[name])
        missing = [name for name in wanted if name not in self.shards]
        self.problem = (
            f"Taking over shard {missing[0]!r}. {self._complaint}".strip() if missing else None
        )

    def changed(self, shard: Shard, events: int = 0) -> None:
        shard.unsaved_events += events
        if shard.unsaved_since is None:
            shard.unsaved_since = self._clock.time()
            shard.save_at = self._clock.monotonic() + self._settings.snapshot_every_seconds

    def save_due(self) -> None:
        for shard in list(self.shards.values()):
            now = self._clock.monotonic()
            by_count = shard.unsaved_events >= self._settings.snapshot_every_events
            if (by_count or now >= shard.save_at) and now >= shard.retry_at:
                self._save(shard)

    def give_up(self, shard: Shard) -> bool:
        """Save and release. False if the save failed, which leaves work for the next owner."""
        saved = shard.unsaved_since is None or self._save(shard)
        if shard.name not in self.shards:  # fenced while saving
            return True
        shard.epoch.hand_back()
        self._drop(shard, fenced=False)
        return saved

    def views(self) -> dict[str, ShardView]:
        return {
            name: ShardView(s.epoch.number, s.unsaved_events, s.saved_at, s.unsaved_since)
            for name, s in self.shards.items()
        }

    def _try_to_claim(self, name: str, waited: float) -> None:
        saved = SavedShard(self._store, name)
        try:
            last = Epoch(saved, highest_epoch(saved))
            owner = last.owner()
            if waited < _HANDOVER_SECONDS and owner and self._presence.is_alive(owner):
                return
            self._claim(saved, Epoch(saved, last.number + 1))
            self._complaint = ""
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

    def _claim(self, saved: SavedShard, epoch: Epoch) -> None:
        """The epoch was chosen first, so the claim fails if anyone makes one after this load."""
        snapshot, state, listed = None, ShardState(), saved.snapshots()
        if saved.was_saved():
            snapshot, state = saved.read(lambda found: found.state(self._factory.options))
            self._factory.check(state, Path(self._store.location))
        state.origin = self._factory.origin
        # The source's checks come before any write: a refused start must be refused again.
        state.positions = self._source.resume(saved.name, state.positions)
        epoch.claim(self._presence.id)
        if saved.snapshots()[-1:] != listed[-1:]:
            raise TransientError("Its former owner has just saved it.")
        epoch.set_aside_damaged()
        self._checkpoints.commit(epoch, state)
        self.shards[saved.name] = Shard(saved.name, state, epoch, self._clock.time())
        self._publisher.counts.takeovers += 1
        for name, model in state.models.items():
            self._publisher.add(saved.name, name, model)
        if snapshot:
            self._publisher.counts.damaged_snapshots += len(saved.damaged)
            said = saved.name, snapshot.id, sum(m.events for m in state.models.values())
            log.info("Resumed shard %r from snapshot %s: %d events.", *said)
        else:
            log.info("Started shard %r with no saved state.", saved.name)

    def _save(self, shard: Shard) -> bool:
        counts, started = self._publisher.counts, self._clock.monotonic()
        try:
            self._checkpoints.commit(shard.epoch, shard.state)
        except Fenced:
            self._drop(shard, fenced=True)
            return False
        except OSError as error:
            counts.snapshots["failed"] += 1
            pause = min(_SAVE_RETRY_SECONDS, self._settings.snapshot_every_seconds)
            shard.retry_at = self._clock.monotonic() + pause
            log.error(
                "Cannot save shard %r in %s: %s. The older snapshots stand and learning goes on; "
                "free space or mend the directory.",
                *(shard.name, self._store, error),
            )
            return False
        counts.snapshots["ok"] += 1
        seconds = self._clock.monotonic() - started
        counts.snapshot_seconds = counts.snapshot_seconds.with_duration(seconds)
        shard.saved_at, shard.unsaved_events = self._clock.time(), 0
        shard.unsaved_since, shard.save_at = None, float("inf")
        log.debug("Saved a snapshot of %s in epoch %d.", shard.name, shard.epoch.number)
        return True

    def _drop(self, shard: Shard, *, fenced: bool) -> None:
        if fenced:
            self._publisher.counts.fenced += 1
            log.warning(
                "Another owner or a rollback has taken shard %r. Dropping this copy.", shard.name
            )
        elif self._source.is_live:
            log.info("Released shard %r.", shard.name)
        del self.shards[shard.name]
        self._rejects.forget(shard.name)
        self._publisher.remove(shard.name)
        self._source.release(shard.name, fenced=fenced)
