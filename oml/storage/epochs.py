"""Writing a shard's snapshots, and the epochs that keep a former owner from undoing a later one.

    STATE/epochs/SHARD.EPOCH                      the claim, which only one process can create
    STATE/shards/SHARD/EPOCH/SEQUENCE.snapshot    positions, totals, and where each model is
    STATE/shards/SHARD/EPOCH/SEQUENCE-N.models    the models that had changed, or patches to them
    STATE/shards/SHARD/EPOCH/SEQUENCE.inputs      pages that wait for clicks, and the like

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
from oml.migrations.runner import Tree
from oml.model.model import Model
from oml.storage.base import Entry, Store
from oml.storage.packs import Summary, packs_of, read_packs, worth_moving, write_packs
from oml.storage.patches import Digests, digests_of, patch_of
from oml.storage.saved import SavedShard
from oml.storage.shard import Checkpoint, ShardState, Snapshot, encode_model, summary_of, tree_of
from oml.storage.snapshot import DamagedSnapshot, encode_snapshot

log = logging.getLogger(__name__)

_CLAIM = re.compile(r"epochs/([^/.]+)\.([0-9]+)")
_IN_EPOCH = re.compile(r"([0-9]+)/.*(\.models|\.inputs|\.tmp|owner)")
_MOST_PARTS, _MOST_GROWTH = 32, 2
"""A model is saved whole again at so many parts, or once they take so many times its first."""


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
        self._in_checkpoint: dict[str, tuple[Model, int]] = {}
        self._digests: dict[str, Digests] = {}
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
        self.summaries = dict(snapshot.summaries)
        self._digests = dict(snapshot.digests)
        self._saved = {name: (model, model.changes) for name, model in models.items()}

    def checkpoint(self, state: ShardState, now: float) -> Checkpoint:
        """Find what has changed since the last snapshot."""
        checkpoint = Checkpoint(state.without_models(), {}, {})
        self._in_checkpoint = {name: (model, model.changes) for name, model in state.models.items()}
        for name, model in state.models.items():
            if name in self.summaries and self._saved.get(name) == self._in_checkpoint[name]:
                checkpoint.kept[name] = self.summaries[name]
            else:
                checkpoint.changed[name] = summary_of(model, now), model
        return checkpoint

    def save(self, state: ShardState) -> None:
        self.write(self.checkpoint(state, time.time()))

    def write(self, checkpoint: Checkpoint) -> None:
        """Packs first: the snapshot counts once its own file appears. Uses `checkpoint` up."""
        self.check()
        self.sequence += 1
        stem = f"{self.number:08}/{self.sequence:08}"
        name = f"{self.shard.folder}/{stem}.snapshot"
        digests = {name: self._digests.get(name, {}) for name in checkpoint.kept}
        try:
            parts = self._with_parts(checkpoint, digests)
            models = checkpoint.kept | write_packs(self._store, self.shard.folder, stem, parts)
            packs = packs_of(models.values())
            if inputs := None if checkpoint.rest.inputs.is_blank else f"{stem}.inputs":
                data = encode_snapshot({}, checkpoint.rest.inputs.state(models))
                self._store.create(f"{self.shard.folder}/{inputs}", data)
                packs.add(inputs)
            self._store.create(name, _encoded(checkpoint.rest, models, sorted(packs), inputs))
        finally:
            try:
                self.check()
            except Fenced:  # a successor appeared meanwhile, and may have pruned these packs
                with suppress(OSError):
                    self._store.delete([name])
                raise
        self.summaries, self._saved, self._digests = models, self._in_checkpoint, digests
        self._packs_of[name] = sorted(packs)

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
        needed = {pack for name in kept for pack in packs[name]} | packs_of(self.summaries.values())
        self._store.delete(
            f"{self.shard.folder}/{name}"
            for name in sizes
            if (match := _IN_EPOCH.fullmatch(name)) and name not in needed
            if int(match[1]) <= self.number
        )
        # A model whose pack somebody else has removed is written again with the next snapshot.
        self.summaries = {n: x for n, x in self.summaries.items() if packs_of([x]) <= sizes.keys()}
        if "begun" not in sizes:
            self._store.create(self._begun, b"")

    def remove_earlier_claims(self) -> None:
        claims = [entry.name for entry in self._store.entries("epochs")]
        self._store.delete(x for x in claims if f"epochs/{self.shard.name}." < x < self._claim)

    def _with_parts(
        self, checkpoint: Checkpoint, digests: dict[str, Digests]
    ) -> Iterator[tuple[str, Summary]]:
        """Every model, with bytes for what is to be written. Adds the changed ones' digests."""
        patched, new_bytes = [], 0
        for name in list(checkpoint.changed):
            summary, model = checkpoint.changed.pop(name)
            digests[name] = digests_of(tree := tree_of(model))
            if patch := self._patch(name, tree, digests[name]):
                patched.append(self.summaries[name])
            new_bytes += len(data := encode_model(name, patch or tree))
            yield name, summary._replace(parts=(*(patched[-1].parts if patch else ()), data))
        moving = worth_moving(checkpoint.kept, self._pack_sizes, patched, new_bytes)
        staying = dict(checkpoint.kept)
        with suppress(FileNotFoundError):  # pruning will notice
            for name, parts in read_packs(self._store, self.shard.folder, moving):
                yield name, staying.pop(name)._replace(parts=tuple(parts))
        yield from staying.items()

    def _patch(self, name: str, tree: Tree, digests: Digests) -> Tree | None:
        """None if the model is to be saved whole."""
        last = self.summaries.get(name)
        if not last or not 0 < len(last.extents) < _MOST_PARTS:
            return None
        if last.packed_bytes > _MOST_GROWTH * last.extents[0].length:
            return None
        return patch_of(tree, self._digests.get(name, {}), digests)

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


def _encoded(
    rest: ShardState, models: Mapping[str, Summary], packs: list[str], inputs: str | None
) -> bytes:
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
        "packs": packs,
        "packed_bytes": sum(summary.packed_bytes for summary in models.values()),
        "rejected_keys": rest.rejected_keys.state(),
        "join": rest.inputs.join_counts(),
        "inputs": inputs,
    }
    # Lists, so that no user's key is ever a key of the tree.
    listed = [(name, *summary) for name, summary in models.items()]
    return encode_snapshot(header, {"models": listed, "warmed": sorted(rest.warmed)})


def amend(shard: SavedShard, owner: str, change: Callable[[SavedShard], Checkpoint]) -> None:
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
