"""Making a moment of a shard durable, while the loop learns on."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from oml.clock import Clock
from oml.config.settings import Settings
from oml.service.executor import StoreExecutor
from oml.service.rejects import Rejects
from oml.service.shard import Shard, Unsaved
from oml.service.view import Counts
from oml.sources.base import Source
from oml.storage.dead_letters import DeadLetter
from oml.storage.epochs import Epoch, Fenced
from oml.storage.shard import Checkpoint

log = logging.getLogger(__name__)

_AT_ONCE = 4
"""The most shards that are being saved, each with a copy of what changed in it."""
_MOST_COPIED_IN_A_REPLAY = 500
"""With more changed models, a replay waits for the save, so as not to hold them all twice."""
_LETTER_SECONDS = 1.0
_RETRY_SECONDS = 5.0


@dataclass
class _Save:
    """A checkpoint, with what must be durable before and after it. Another thread commits it."""

    epoch: Epoch
    letters: list[DeadLetter]
    checkpoint: Checkpoint | None
    """None if only dead letters are due."""
    requests: list[str]

    def commit(self, rejects: Rejects, settings: Settings) -> None:
        """In the one order that a crash cannot spoil. After an OSError older snapshots stand."""
        name = self.epoch.shard.name
        rejects.store(name, self.letters)  # first: a restart will not meet these records again
        if self.checkpoint:
            self.epoch.write(self.checkpoint)
            self.epoch.shard.store.delete(self.requests)
            try:
                with suppress(Fenced):  # the snapshot counts, and the successor tidies up
                    self.epoch.prune(settings.snapshot_keep, settings.snapshot_keep_hours)
            except OSError as error:
                log.warning("Cannot remove old snapshots of %s: %s", name, error)


@dataclass(frozen=True)
class _Running:
    save: _Save
    future: Future[None]
    covers: Unsaved | None


@dataclass
class Checkpoints:
    """When each shard is saved. It has one checkpoint under way at most."""

    settings: Settings
    source: Source
    rejects: Rejects
    executor: StoreExecutor
    counts: Counts
    clock: Clock
    on_saved: Callable[[str], None]
    _running: dict[Shard, _Running] = field(default_factory=dict)
    _last_start: dict[Shard, float] = field(default_factory=dict)
    _retry_at: dict[Shard, float] = field(default_factory=dict)

    def unsaved(self, shard: Shard) -> Unsaved | None:
        running = self._running.get(shard)
        return running.covers + shard.unsaved if running and running.covers else shard.unsaved

    def in_turn(self, shards: list[Shard]) -> list[Shard]:
        return sorted(shards, key=lambda shard: self._last_start.get(shard, 0.0))

    def tick(self, shard: Shard) -> None:
        """Raises Fenced, like `save`."""
        now, unsaved = self.clock.monotonic(), shard.unsaved
        by_count = bool(unsaved and unsaved.events >= self.settings.snapshot_every_events)
        if running := self._running.get(shard):
            # A file can wait, so that its snapshots fall at the counts that were asked for.
            if not running.future.done() and (self.source.is_live or not by_count):
                return
            self._collect(shard)
        if now < self._retry_at.get(shard, 0.0) or len(self._running) >= _AT_ONCE:
            return
        rested = now - self._last_start.get(shard, 0.0) >= _LETTER_SECONDS
        if by_count or (unsaved and now >= unsaved.due):
            self._snapshot(shard, wait=False)
        elif self.rejects.waiting(shard.name) and (rested or self.rejects.backed_up):
            self._start(shard, None)

    def save(self, shard: Shard) -> bool:
        """Wait until all is saved. False if that failed."""
        if shard in self._running and not self._collect(shard) and shard in self._running:
            return False  # it hangs
        return not shard.unsaved or self._snapshot(shard, wait=True)

    def save_first(self, shard: Shard) -> None:
        """The snapshot with which an epoch begins. Raises OSError too."""
        first = _Save(shard.epoch, [], shard.epoch.checkpoint(shard.state, self.clock.time()), [])
        self.executor.run(lambda: first.commit(self.rejects, self.settings))
        self.source.commit(shard.state.positions)

    def abandon(self, shard: Shard) -> None:
        for each in (self._running, self._last_start, self._retry_at):
            each.pop(shard, None)
        self.rejects.forget(shard.name)

    def _snapshot(self, shard: Shard, *, wait: bool) -> bool:
        """While the loop waits, the models need no copy. False if it waited in vain."""
        self._last_start[shard] = self.clock.monotonic()
        checkpoint = shard.epoch.checkpoint(shard.state, self.clock.time())
        wait |= not self.source.is_live and len(checkpoint.changed) > _MOST_COPIED_IN_A_REPLAY
        if not wait:
            checkpoint.detach()
        self._start(shard, checkpoint)
        return not wait or self._collect(shard)

    def _start(self, shard: Shard, checkpoint: Checkpoint | None) -> None:
        save, covers = _Save(shard.epoch, self.rejects.take(shard.name), checkpoint, []), None
        if checkpoint:
            save.requests = [name for name, saved in shard.requests.items() if not saved]
            covers, shard.unsaved = shard.unsaved, None
        else:
            self._last_start[shard] = self.clock.monotonic()
        future = self.executor.submit(lambda: save.commit(self.rejects, self.settings))
        self._running[shard] = _Running(save, future, covers)

    def _collect(self, shard: Shard) -> bool:
        running, counts = self._running[shard], self.counts
        save = running.save
        try:
            self.executor.result(running.future)
        except OSError as error:
            self._failed(shard, running, error)
            return False
        del self._running[shard]
        self.rejects.put_back(shard.name, [])
        if save.checkpoint:
            self.source.commit(save.checkpoint.rest.positions)
            shard.saved_at = self.clock.time()
            shard.requests |= dict.fromkeys(save.requests, True)
            counts.snapshots["ok"] += 1
            seconds = self.clock.monotonic() - self._last_start[shard]
            counts.snapshot_seconds = counts.snapshot_seconds.with_duration(seconds)
            said = shard.name, shard.epoch.number, shard.epoch.sequence
            log.debug("Saved %s as snapshot %d-%d.", *said)
            self.on_saved(shard.name)
        return True

    def _failed(self, shard: Shard, running: _Running, error: OSError) -> None:
        shard.unsaved = self.unsaved(shard)
        if running.future.done():  # else it hangs, and nothing else may use its epoch
            del self._running[shard]
            self.rejects.put_back(shard.name, running.save.letters)
        pause = min(_RETRY_SECONDS, self.settings.snapshot_every_seconds)
        self._retry_at[shard] = self.clock.monotonic() + pause
        if not running.save.checkpoint:
            log.error("Cannot store dead letters yet: %s", error)
            return
        self.counts.snapshots["failed"] += 1
        log.error(
            "Cannot save shard %r in %s: %s. The older snapshots stand and learning goes on; "
            "free space, or mend the directory or the store.",
            *(shard.name, self.executor.store, error),
        )
