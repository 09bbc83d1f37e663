"""A shard's snapshots on disk, and the epochs that keep a former owner from undoing a later one.

    STATE/shards/SHARD/EPOCH/SEQUENCE.snapshot

The newest state is the highest (epoch, sequence). An owner writes only into the epoch that it
opened, so whatever it writes after losing the shard sorts below its successor's work.
"""

import errno
import logging
import re
import shutil
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from oml.errors import StateError
from oml.model.model import ModelOptions
from oml.storage.durable import make_directory, replacing, sync_directory
from oml.storage.shard import ShardState
from oml.storage.snapshot import DamagedSnapshot, NewerFormat

log = logging.getLogger(__name__)

_NUMBER = re.compile(r"[0-9]+")
_OWNER = "owner"


class Fenced(Exception):
    """Another process has opened a later epoch."""


class SnapshotFile(NamedTuple):
    epoch: int
    sequence: int
    path: Path

    @property
    def id(self) -> str:
        return f"{self.epoch}-{self.sequence}"


@dataclass(frozen=True)
class Loaded:
    state: ShardState
    file: SnapshotFile
    damaged: list[tuple[SnapshotFile, str]]
    """Newer snapshots that could not be read, and why."""


def shard_stores(directory: Path) -> list["ShardStore"]:
    """The shards that have ever been owned."""
    stores = [ShardStore(directory, path.name) for path in sorted(directory.glob("shards/*/"))]
    return [store for store in stores if store.highest_epoch()]


class ShardStore:
    def __init__(self, directory: Path, name: str) -> None:
        self.name = name
        self.path = directory / "shards" / name

    def highest_epoch(self) -> int:
        return max(self._epochs(), default=0)

    def snapshots(self) -> list[SnapshotFile]:
        """Oldest first."""
        found = []
        for epoch, folder in self._epochs().items():
            for path in _listing(folder):
                if path.suffix == ".snapshot" and _NUMBER.fullmatch(path.stem):
                    found.append(SnapshotFile(epoch, int(path.stem), path))
        return sorted(found)

    def load(self, options: ModelOptions | None = None) -> Loaded | None:
        """The newest readable snapshot, or None if the shard has never been owned."""
        while True:
            highest, files = self.highest_epoch(), self.snapshots()
            if not highest:
                return None
            try:
                return self._newest_readable(files, options)
            except (FileNotFoundError, StateError):
                if self.snapshots() == files:  # else a live owner pruned what was listed
                    raise

    def set_aside(self, loaded: Loaded) -> None:
        for file, why in loaded.damaged:
            log.warning(
                "Snapshot %s is damaged (%s). It is set aside as .damaged, and %s is used.",
                *(file.path, why, loaded.file.id),
            )
            with suppress(OSError):
                file.path.rename(file.path.with_suffix(".damaged"))

    def open_epoch(self, number: int, state: ShardState, owner: str | None) -> "Epoch":
        """Take the shard over. `number` is one above the highest epoch seen before loading.

        The epoch appears with its first snapshot inside, by a rename that fails if the name is
        taken. So of two claimants one wins, and a rollback cannot be overtaken halfway.
        """
        make_directory(self.path)
        epoch = Epoch(self, number)
        draft = self.path / f".claim-{number}-{uuid.uuid4().hex}"
        try:
            draft.mkdir()
            if owner:
                (draft / _OWNER).write_text(owner)
            with replacing(draft / _file_name(0)) as file:
                state.write(file)
            draft.rename(epoch.path)
        except OSError as error:
            if error.errno in (errno.EEXIST, errno.ENOTEMPTY) or self.highest_epoch() >= number:
                raise Fenced from None
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        sync_directory(self.path)
        epoch.check()
        return epoch

    def owner(self) -> str | None:
        """Who opened the highest epoch, unless they have handed it back."""
        try:
            return (Epoch(self, self.highest_epoch()).path / _OWNER).read_text(errors="replace")
        except FileNotFoundError:
            return None

    def _epochs(self) -> dict[int, Path]:
        return {int(p.name): p for p in _listing(self.path) if _NUMBER.fullmatch(p.name)}

    def _newest_readable(self, files: list[SnapshotFile], options: ModelOptions | None) -> Loaded:
        damaged: list[tuple[SnapshotFile, str]] = []
        for file in reversed(files):
            try:
                with file.path.open("rb") as stream:
                    return Loaded(ShardState.read(stream, options), file, damaged)
            except DamagedSnapshot as error:
                damaged.append((file, str(error)))
            except NewerFormat as error:
                raise NewerFormat(f"Cannot read {file.path}: {error}") from None
        why = f"{damaged[0][0].path.name} is damaged: {damaged[0][1]}" if damaged else "none left"
        raise StateError(
            f"No snapshot in {self.path} can be read ({why}). Restore that folder from a backup, "
            "or move it away to learn from the start (`oml run` then needs --start-empty)."
        )


class Epoch:
    """The right to write a shard's snapshots, until a later epoch appears."""

    def __init__(self, store: ShardStore, number: int) -> None:
        self.store = store
        self.number = number
        self.path = store.path / f"{number:08}"
        self.sequence = 0

    def is_superseded(self) -> bool:
        try:
            return self.store.highest_epoch() > self.number
        except OSError:
            return False  # the next save reports it

    def check(self) -> None:
        if self.is_superseded():
            raise Fenced

    def save(self, state: ShardState) -> None:
        self.check()
        try:
            with replacing(self.path / _file_name(self.sequence + 1)) as file:
                state.write(file)
        finally:
            self.check()  # a successor may have appeared meanwhile, and even removed this folder
        self.sequence += 1

    def hand_back(self) -> None:
        """Tell the next owner that nothing more is coming, so that it need not wait."""
        with suppress(OSError):
            (self.path / _OWNER).unlink()

    def prune(self, keep: int, keep_hours: int) -> None:
        """Keep the newest snapshots, and the first of each recent hour for rollbacks."""
        files = [file for file in self.store.snapshots() if file.epoch <= self.number]
        hours, now = set(), time.time()
        for file in files[:-keep]:
            with suppress(FileNotFoundError):
                written = file.path.stat().st_mtime
                if (
                    keep_hours
                    and now - written < keep_hours * 3600
                    and written // 3600 not in hours
                ):
                    hours.add(written // 3600)
                else:
                    file.path.unlink()
        for folder in _listing(self.store.path):
            if folder.name.startswith(".claim-"):
                if int(folder.name.split("-")[1]) <= self.number:
                    shutil.rmtree(folder, ignore_errors=True)
            elif _NUMBER.fullmatch(folder.name) and int(folder.name) < self.number:
                for leftover in [*folder.glob(".*.tmp"), folder / _OWNER]:
                    leftover.unlink(missing_ok=True)
                with suppress(OSError):
                    folder.rmdir()  # only if empty


def _file_name(sequence: int) -> str:
    return f"{sequence:08}.snapshot"


def _listing(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except FileNotFoundError:
        return []
