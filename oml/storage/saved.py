"""Reading a saved state, even while its owners write and prune it."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from oml.errors import StateError
from oml.model.model import Model
from oml.model.view import ModelView
from oml.storage.base import Entry, Store
from oml.storage.packs import Summary
from oml.storage.shard import Snapshot
from oml.storage.snapshot import DamagedSnapshot
from oml.storage.store import Location, open_store

WHOLE = "all"
"""The shard of a replay, and of a service with one model."""
_SNAPSHOT = re.compile(r"shards/[^/]+/([0-9]+)/([0-9]+)\.snapshot")


T = TypeVar("T")


class SavedShard:
    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name, self.folder = store, name, f"shards/{name}"
        self.damaged: list[tuple[Snapshot, str]] = []
        """The newer snapshots that the last reading had to pass over, and why."""
        self._last_read: Snapshot | None = None

    def entries(self) -> list[Entry]:
        return self.store.entries(self.folder)

    def was_saved(self) -> bool:
        return any("/." not in entry.name for entry in self.entries())

    def snapshots(self, entries: Iterable[Entry] | None = None) -> list[Snapshot]:
        """Oldest first."""
        return sorted(
            Snapshot(int(match[1]), int(match[2]), self.name, entry, self.store)
            for entry in (self.entries() if entries is None else entries)
            if (match := _SNAPSHOT.fullmatch(entry.name))
        )

    def newest(self) -> Snapshot:
        """With its summaries read. While it stays the newest, this costs one listing."""
        return self.read(lambda snapshot: snapshot.summaries)[0]

    def model(self, name: str) -> tuple[Snapshot, Model | None]:
        return self.read(lambda found: found.model(name) if name in found.summaries else None)

    def read(self, part: Callable[[Snapshot], T]) -> tuple[Snapshot, T]:
        """The newest snapshot in which `part` meets no damage, and what `part` returned."""
        while True:
            listed, self.damaged = self.snapshots(), []
            for snapshot in reversed(listed):
                if self._last_read and snapshot == self._last_read:
                    snapshot = self._last_read
                try:
                    found = part(snapshot)
                except (DamagedSnapshot, FileNotFoundError) as error:
                    self.damaged.append((snapshot, str(error)))
                    if snapshot not in self.snapshots():
                        break  # pruned meanwhile, so there is a newer one
                else:
                    self._last_read = snapshot
                    return snapshot, found
            if self.snapshots() == listed:
                raise self._nothing_readable()

    def free(self) -> None:
        """Let go of what was read last."""
        self._last_read, self.damaged = None, []

    def _nothing_readable(self) -> StateError:
        why = [f"{snapshot.id} is damaged: {fault}" for snapshot, fault in self.damaged]
        return StateError(
            f"No snapshot in {self.store}/{self.folder} can be read "
            f"({why[0] if why else 'none left'}). Restore that folder from a backup, give up a "
            "damaged model with `oml forget`, or move the folder away to learn from the start "
            "(`oml run` then needs --start-empty)."
        )


def shards_in(store: Store) -> list[SavedShard]:
    """The shards that have ever been saved."""
    paths = [entry.name.split("/") for entry in store.entries("shards") if "/." not in entry.name]
    return [SavedShard(store, name) for name in sorted({p[1] for p in paths if len(p) > 2})]


def saved_shards(location: Location) -> list[SavedShard]:
    if shards := shards_in(open_store(location)):
        return shards
    raise StateError(
        f"{location} is not a directory, or holds no snapshot. "
        "Name the --state of an `oml run` or `oml replay`."
    )


def copies_in(snapshots: Iterable[Snapshot]) -> dict[str, dict[str, Summary]]:
    """By model and then by shard. A key that came in several partitions has a model in each.

    A replay's model no longer counts once a partition has gone on from it.
    """
    snapshots = list(snapshots)
    warmed = {name for snapshot in snapshots for name in snapshot.warmed}
    copies: dict[str, dict[str, Summary]] = {}
    for snapshot in snapshots:
        for name, summary in snapshot.summaries.items():
            if snapshot.shard != WHOLE or name not in warmed:
                copies.setdefault(name, {})[snapshot.shard] = summary
    return copies


def served(copies: Mapping[str, Summary | ModelView]) -> str:
    """The shard whose copy of a model is served: the one with most events, or else the first."""
    return max(sorted(copies), key=lambda shard: copies[shard].events)
