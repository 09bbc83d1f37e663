"""What one snapshot holds: models, and the source positions that produced them."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from oml import __version__
from oml.errors import StateError
from oml.migrations.runner import OtherVersion
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.storage.snapshot import encode_snapshot, read_header, read_snapshot
from oml.storage.store import Entry, Store


class Origin(msgspec.Struct, frozen=True):
    """The settings under which a snapshot was written. It never holds a secret."""

    model_per_key: bool = False
    plain_distances: bool = False
    group: str | None = None
    brokers: str | None = None


class Header(msgspec.Struct, frozen=True):
    format: int
    written_by: str
    saved_at: float
    origin: Origin
    records: int
    skipped: int
    rejected: dict[str, int]
    events: int
    models: int
    positions: dict[str, dict[str, Any]]


class Summary(NamedTuple):
    """What is known of a saved model without loading it."""

    events: int
    version: int
    dim: int


@dataclass
class ShardState:
    origin: Origin = field(default_factory=Origin)
    models: dict[str, Model] = field(default_factory=dict)
    positions: dict[str, dict[str, Any]] = field(default_factory=dict)
    records: int = 0
    """Messages or lines, whatever became of them."""
    skipped: int = 0
    rejected: Counter[str] = field(default_factory=Counter)

    def encode(self) -> bytes:
        header = {
            "written_by": __version__,
            "saved_at": time.time(),
            "origin": msgspec.to_builtins(self.origin),
            "records": self.records,
            "skipped": self.skipped,
            "rejected": self.rejected,
            "events": sum(model.events for model in self.models.values()),
            "models": len(self.models),
            "positions": self.positions,
        }
        # A list, so that no user's key is ever a key of the tree.
        models = [{"name": name, "state": model.state()} for name, model in self.models.items()]
        return encode_snapshot(header, {"models": models})


@dataclass(frozen=True, order=True)
class Snapshot:
    """One saved moment of a shard. Its parts are read when they are first asked for."""

    epoch: int
    sequence: int
    shard: str
    entry: Entry
    store: Store = field(compare=False)

    @property
    def id(self) -> str:
        return f"{self.epoch}-{self.sequence}"

    @cached_property
    def header(self) -> Header:
        with self._understood(), self.store.open(self.entry.name) as file:
            return msgspec.convert(read_header(file), Header)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        views = {name: self.model(name).view() for name in self._trees}
        return {name: Summary(view.events, view.version, view.dim) for name, view in views.items()}

    def model(self, name: str, options: ModelOptions | None = None) -> Model:
        """Without `options`, it keeps those that it was saved with."""
        tree = self._trees[name]
        with self._understood():
            return Model.from_state(tree, options)

    def state(self, options: ModelOptions | None = None) -> ShardState:
        header, models = self.header, {name: self.model(name, options) for name in self._trees}
        totals = header.records, header.skipped, Counter(header.rejected)
        return ShardState(header.origin, models, dict(header.positions), *totals)

    @cached_property
    def _trees(self) -> dict[str, Any]:
        with self._understood(), self.store.open(self.entry.name) as file:
            header, body = read_snapshot(file)
            vars(self)["header"] = msgspec.convert(header, Header)  # the file may be pruned later
            return {model["name"]: model["state"] for model in body["models"]}

    @contextmanager
    def _understood(self) -> Iterator[None]:
        """What passed its checksums is not damaged, so an older snapshot is no way out."""
        where = f"{self.store}/{self.entry.name}"
        try:
            yield
        except OtherVersion as error:
            raise OtherVersion(f"Cannot read {where}: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise StateError(
                f"{where} is not damaged, but this release cannot make sense of it ({error!r}). "
                "Use the release that wrote it, or `oml rollback --to` an earlier snapshot."
            ) from None
