"""Writing a shard's snapshots, and the epochs that keep a former owner from undoing a later one.

    STATE/epochs/SHARD.EPOCH                   the claim, which only one process can create
    STATE/shards/SHARD/EPOCH/SEQUENCE.snapshot

The newest state is the highest (epoch, sequence). An owner writes only into the epoch that it
claimed, so whatever it writes after losing the shard sorts below its successor's work.
"""

import logging
import re
import time
from contextlib import suppress

from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState
from oml.storage.store import Store

log = logging.getLogger(__name__)

_CLAIM = re.compile(r"epochs/([^/.]+)\.([0-9]+)")
_IN_EPOCH = re.compile(r"shards/[^/]+/([0-9]+)/.*(\.tmp|owner)")


class Fenced(Exception):
    """Another process has claimed a later epoch."""


def highest_claims(store: Store) -> dict[str, int]:
    """By shard."""
    found = (_CLAIM.fullmatch(entry.name) for entry in store.entries("epochs"))
    return {match[1]: int(match[2]) for match in found if match}


def highest_epoch(shard: SavedShard) -> int:
    """A backup may have been restored without the claims."""
    saved = [snapshot.epoch for snapshot in shard.snapshots()]
    return max([highest_claims(shard.store).get(shard.name, 0), *saved])


class Epoch:
    """The right to write a shard's snapshots, from `claim` until a later epoch is claimed."""

    def __init__(self, shard: SavedShard, number: int) -> None:
        self.shard, self.number, self.sequence = shard, number, -1
        self._store, self._claim = shard.store, f"epochs/{shard.name}.{number:08}"
        self._begun = f"shards/{shard.name}/begun"
        """Tells a shard whose snapshots were deleted from one that never had any."""

    def claim(self, owner: str) -> None:
        """From here on, nothing that an earlier owner saves will count."""
        try:
            self._store.create(self._claim, owner.encode())
        except FileExistsError:
            raise Fenced from None
        self.check()

    def owner(self) -> str | None:
        """Who claimed it, unless they have handed it back."""
        claims = {entry.name for entry in self._store.entries("epochs")}
        if f"{self._claim}.ended" not in claims:
            with suppress(FileNotFoundError):
                return self._store.get(self._claim).decode(errors="replace")
        return None

    def hand_back(self) -> None:
        """Tell the next owner that nothing more is coming, so that it need not wait."""
        with suppress(OSError):
            self._store.create(f"{self._claim}.ended", b"")

    def check(self) -> None:
        if highest_claims(self._store).get(self.shard.name, 0) > self.number:
            raise Fenced

    def save(self, state: ShardState) -> None:
        self.check()
        self.sequence += 1
        name = f"shards/{self.shard.name}/{self.number:08}/{self.sequence:08}.snapshot"
        try:
            self._store.create(name, state.encode())
        finally:
            self.check()  # a successor may have appeared meanwhile, and even removed this folder

    def set_aside_damaged(self) -> None:
        for snapshot, why in self.shard.damaged:
            name = snapshot.entry.name
            log.warning(
                "Snapshot %s/%s is damaged (%s). It is set aside as .damaged.",
                *(self._store, name, why),
            )
            with suppress(OSError):
                self._store.create(name.replace(".snapshot", ".damaged"), self._store.get(name))
                self._store.delete([name])

    def prune(self, keep: int, keep_hours: int) -> None:
        """Keep the newest snapshots, and the first of each recent hour for rollbacks."""
        entries, hours, old = self.shard.entries(), set(), []
        own = [each.entry for each in self.shard.snapshots(entries) if each.epoch <= self.number]
        for name, _, written in own[:-keep]:
            recent = keep_hours and time.time() - written < keep_hours * 3600
            if not recent or written // 3600 in hours:
                old.append(name)
            hours.add(written // 3600)
        for name, _, _ in entries:
            if (match := _IN_EPOCH.fullmatch(name)) and int(match[1]) < self.number:
                old.append(name)
        claims = [entry.name for entry in self._store.entries("epochs")]
        old += [name for name in claims if f"epochs/{self.shard.name}." < name < self._claim]
        self._store.delete(old)
        if not any(entry.name == self._begun for entry in entries):
            self._store.create(self._begun, b"")
