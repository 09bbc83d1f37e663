"""Writing a shard's snapshots, and the epochs that keep a former owner from undoing a later one.

    STATE/epochs/SHARD.EPOCH                      the claim, which only one process can create
    STATE/shards/SHARD/EPOCH/SEQUENCE.snapshot    positions, totals, and where each model is
    STATE/shards/SHARD/EPOCH/SEQUENCE-N.models    the models that had changed

The newest state is the highest (epoch, sequence). An owner writes only into the epoch that it
claimed, so whatever it writes after losing the shard sorts below its successor's work.
"""

import errno
import logging
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

import msgspec

from oml import __version__
from oml.errors import TransientError
from oml.model.model import Model
from oml.storage.packs import Packed, Summary, read_packs, worth_moving, write_packs
from oml.storage.saved import SavedShard
from oml.storage.shard import Cut, ShardState, Snapshot, summary_of, tree_of
from oml.storage.snapshot import DamagedSnapshot, encode_snapshot
from oml.storage.store import Entry, Store

log = logging.getLogger(__name__)

_CLAIM = re.compile(r"epochs/([^/.]+)\.([0-9]+)")
_IN_EPOCH = re.compile(r"([0-9]+)/.*(\.models|\.tmp|owner)")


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
    """The right to write a shard's snapshots, from `claim` until a later epoch is claimed.

    One thread at a time uses it.
    """

    def __init__(self, shard: SavedShard, number: int) -> None:
        self.shard, self.number, self.sequence = shard, number, -1
        self._store, self._claim = shard.store, f"epochs/{shard.name}.{number:08}"
        self._begun = f"shards/{shard.name}/begun"
        """Tells a shard whose snapshots were deleted from one that never had any."""
        self.summaries: dict[str, Summary] = {}
        """Of the newest snapshot."""
        self._saved: dict[str, tuple[Model, int]] = {}
        self._in_cut: dict[str, tuple[Model, int]] = {}
        self._pack_sizes: dict[str, int] = {}
        self._packs_of: dict[str, list[str]] = {}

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
        highest = highest_claims(self._store).get(self.shard.name, 0)
        if highest > self.number:
            raise Fenced
        if highest < self.number:
            raise OSError(errno.ENOENT, "The claim on the shard has been removed", self._claim)

    def inherit(self, snapshot: Snapshot, models: Mapping[str, Model]) -> None:
        """These were loaded from a snapshot that was still there after the claim."""
        self.summaries = {name: each for name, each in snapshot.summaries.items() if each.pack}
        self._saved = {name: (model, model.changes) for name, model in models.items()}

    def cut(self, state: ShardState, now: float) -> Cut:
        """Find what has changed since the last snapshot."""
        cut = Cut(state.without_models(), {}, {})
        self._in_cut = {name: (model, model.changes) for name, model in state.models.items()}
        for name, model in state.models.items():
            if name in self.summaries and self._saved.get(name) == self._in_cut[name]:
                cut.kept[name] = self.summaries[name]
            else:
                cut.changed[name] = summary_of(model, now), model
        return cut

    def save(self, state: ShardState) -> None:
        self.write(self.cut(state, time.time()))

    def write(self, cut: Cut) -> None:
        """Packs first: the snapshot counts once its own file appears. This uses the cut up."""
        self.check()
        self.sequence += 1
        stem = f"{self.number:08}/{self.sequence:08}"
        name = f"{self.shard.folder}/{stem}.snapshot"
        try:
            models = cut.kept | write_packs(self._store, self.shard.folder, stem, self._packed(cut))
            self._store.create(name, _encoded(cut.rest, models))
        finally:
            try:
                self.check()
            except Fenced:  # a successor appeared meanwhile, and may have pruned these packs
                with suppress(OSError):
                    self._store.delete([name])
                raise
        self.summaries, self._saved = models, self._in_cut
        self._packs_of[name] = _packs(models)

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
        """Keep the newest snapshots, the first of each recent hour, and the packs of all those.

        Snapshots go first, then the claim is checked, and only then do packs go. So whatever
        snapshot a successor finds after its claim keeps its packs, however late this carries on.
        """
        entries, start = self.shard.entries(), len(self.shard.folder) + 1
        sizes = {entry.name[start:]: entry.size for entry in entries}
        earlier = [each for each in self.shard.snapshots(entries) if each.epoch <= self.number]
        packs = {each.entry.name: self._packs_needed(each) for each in earlier}
        whole = [x.entry for x in earlier if sizes.keys() >= set(packs[x.entry.name])]
        kept = _kept(whole, keep, keep_hours) | {each.entry.name for each in earlier[-1:]}
        self._store.delete(name for name in packs if name not in kept)
        self.check()
        self._packs_of, self._pack_sizes = {name: packs[name] for name in kept}, sizes
        needed = {pack for name in kept for pack in packs[name]} | set(_packs(self.summaries))
        self._store.delete(
            f"{self.shard.folder}/{name}"
            for name in sizes
            if (match := _IN_EPOCH.fullmatch(name)) and name not in needed
            if int(match[1]) <= self.number
        )
        # A model whose pack somebody else has removed is written again with the next snapshot.
        self.summaries = {name: x for name, x in self.summaries.items() if x.pack in sizes}
        if "begun" not in sizes:
            self._store.create(self._begun, b"")

    def remove_earlier_claims(self) -> None:
        claims = [entry.name for entry in self._store.entries("epochs")]
        self._store.delete(x for x in claims if f"epochs/{self.shard.name}." < x < self._claim)

    def _packed(self, cut: Cut) -> Iterator[Packed]:
        changed_bytes = 0
        for name in list(cut.changed):
            summary, model = cut.changed.pop(name)
            data = encode_snapshot({"model": name}, tree_of(model))
            changed_bytes += len(data)
            yield name, summary, data
        with suppress(FileNotFoundError):  # pruning will notice
            moved = worth_moving(cut.kept, self._pack_sizes, changed_bytes)
            yield from read_packs(self._store, self.shard.folder, moved)

    def _packs_needed(self, snapshot: Snapshot) -> list[str]:
        if snapshot.entry.name in self._packs_of:
            return self._packs_of[snapshot.entry.name]
        try:
            return snapshot.header.packs
        except (DamagedSnapshot, FileNotFoundError):
            return []


def _kept(snapshots: list[Entry], keep: int, keep_hours: int) -> set[str]:
    first_by_hour: dict[float, str] = {}
    for name, _, written in snapshots[:-keep]:
        if keep_hours and time.time() - written < keep_hours * 3600:
            first_by_hour.setdefault(written // 3600, name)
    return {*first_by_hour.values(), *(entry.name for entry in snapshots[-keep:])}


def _packs(models: Mapping[str, Summary]) -> list[str]:
    return sorted({summary.pack for summary in models.values()})


def _encoded(rest: ShardState, models: Mapping[str, Summary]) -> bytes:
    header = {
        "written_by": __version__,
        "saved_at": time.time(),
        "origin": msgspec.to_builtins(rest.origin),
        "records": rest.records,
        "skipped": rest.skipped,
        "rejected": rest.rejected,
        "events": sum(summary.events for summary in models.values()),
        "models": len(models),
        "positions": rest.positions,
        "packs": _packs(models),
        "packed_bytes": sum(summary.length for summary in models.values()),
        "rejected_keys": rest.rejected_keys.state(),
    }
    # Lists, so that no user's key is ever a key of the tree.
    listed = [(name, *summary) for name, summary in models.items()]
    return encode_snapshot(header, {"models": listed, "warmed": sorted(rest.warmed)})


def amend(shard: SavedShard, owner: str, change: Callable[[SavedShard], Cut]) -> None:
    """Take a shard from whoever has it, save what `change` then makes of it, and hand it back.

    `change` runs after the claim, so the packs of any snapshot that it finds are safe.
    """
    for _ in range(10):
        with suppress(Fenced):
            epoch = Epoch(shard, highest_epoch(shard) + 1)
            epoch.claim(owner)
            try:
                epoch.write(change(shard))
            finally:
                epoch.hand_back()
            return
    raise TransientError(f"{shard.name} keeps changing hands. Try again.")
