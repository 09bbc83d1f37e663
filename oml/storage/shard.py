"""What one snapshot holds: models, and the source positions that produced them."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import msgspec

from oml.errors import StateError
from oml.migrations.runner import OtherVersion, Tree, upgraded
from oml.migrations.snapshot import body_steps
from oml.model.health import RejectedKeys
from oml.model.health.report import stored_status
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.storage.base import Entry, Store
from oml.storage.inputs import Inputs
from oml.storage.packs import Extent, Summary, packs_of, read_packs
from oml.storage.patches import Digests, digests_of, patched
from oml.storage.snapshot import DamagedSnapshot, encode_snapshot, read_header, read_snapshot

_SAMPLED = 20


class Origin(msgspec.Struct, frozen=True):
    """The settings under which a snapshot was written. It never holds a secret."""

    model_per_key: bool = False
    plain_distances: bool = False
    group: str | None = None
    brokers: str | None = None
    dead_letter_topic: str | None = None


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
    packs: list[str]
    packed_bytes: int
    rejected_keys: dict[str, Any] | None
    join: dict[str, int] | None
    inputs: str | None
    """The one of `packs` that holds them."""


@dataclass
class ShardState:
    origin: Origin = field(default_factory=Origin)
    models: dict[str, Model] = field(default_factory=dict)
    positions: dict[str, dict[str, Any]] = field(default_factory=dict)
    records: int = 0
    """Messages or lines, whatever became of them."""
    skipped: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    rejected_keys: RejectedKeys = field(default_factory=RejectedKeys)
    warmed: set[str] = field(default_factory=set)
    """The models that a partition has taken from a replay's shard. Each is taken only once."""
    inputs: Inputs = field(default_factory=Inputs)

    def without_models(self) -> "ShardState":
        """A copy that shares nothing."""
        return replace(
            self,
            models={},
            positions=msgspec.to_builtins(self.positions),
            rejected=self.rejected.copy(),
            rejected_keys=RejectedKeys.from_state(self.rejected_keys.state()),
            warmed=self.warmed.copy(),
            inputs=self.inputs.copy(),
        )


@dataclass
class Checkpoint:
    """One moment of a shard, to be saved as a snapshot."""

    rest: ShardState
    """All but the models."""
    kept: dict[str, Summary]
    """The models that have not changed since they were saved."""
    changed: dict[str, tuple[Summary, Tree | Model]]
    """A model in place of its tree must not learn until the checkpoint is written."""

    def detach(self) -> None:
        """Copy the changed models, so that they can learn on."""
        for name, (summary, model) in self.changed.items():
            self.changed[name] = summary, tree_of(model)


def tree_of(model: Tree | Model) -> Tree:
    return model if isinstance(model, dict) else model.state()


def summary_of(model: Model, now: float) -> Summary:
    return Summary(model.events, model.version, model.dim, now, stored_status(model.view()))


def encode_model(name: str, tree: Tree) -> bytes:
    return encode_snapshot({"model": name}, tree)


@dataclass(frozen=True, order=True)
class Snapshot:
    """One saved moment of a shard. Its parts are read when they are first asked for."""

    epoch: int
    sequence: int
    shard: str
    entry: Entry
    store: Store = field(compare=False)
    digests: dict[str, Digests] = field(default_factory=dict, compare=False, repr=False)
    """Of the models that `state` has loaded, so that their next save can be a patch."""

    @property
    def id(self) -> str:
        return f"{self.epoch}-{self.sequence}"

    @property
    def size(self) -> int:
        """The bytes that it needs, including those that it shares with other snapshots."""
        return self.entry.size + self.header.packed_bytes

    @cached_property
    def header(self) -> Header:
        with self._understood(), self.store.open(self.entry.name) as file:
            return msgspec.convert(read_header(file), Header)

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        with self._understood():
            return {
                name: Summary._make([*about, tuple(map(_part, parts))])
                for name, *about, parts in self._body["models"]
            }

    @property
    def warmed(self) -> list[str]:
        with self._understood():
            return self._body["warmed"]

    @property
    def rejected_keys(self) -> RejectedKeys:
        with self._understood():
            saved = self.header.rejected_keys
            return RejectedKeys() if saved is None else RejectedKeys.from_state(saved)

    def inputs(self) -> Inputs:
        """They may be large, and few but the next owner need them."""
        if not (name := self.header.inputs):
            return Inputs()
        with self._understood(), self.store.open(f"shards/{self.shard}/{name}") as file:
            return Inputs.from_state(read_snapshot(file)[1])

    def models(
        self, names: Iterable[str] | None = None, options: ModelOptions | None = None
    ) -> Iterator[tuple[str, Model]]:
        """One at a time, in no order. Without `options`, they keep those they were saved with."""
        for name, tree in self._trees(self.summaries if names is None else names):
            yield name, self._restored(tree, options)

    def model(self, name: str, options: ModelOptions | None = None) -> Model:
        return next(self.models([name], options))[1]

    def state(self, options: ModelOptions | None = None) -> ShardState:
        models = {}
        for name, tree in self._trees(self.summaries):
            self.digests[name] = digests_of(tree)
            models[name] = self._restored(tree, options)
        return replace(self._rest(), models={name: models[name] for name in self.summaries})

    def sample(self) -> ShardState:
        """With a few of its models: enough to tell whether settings and vectors fit."""
        return replace(self._rest(), models=dict(self.models(list(self.summaries)[:_SAMPLED])))

    def checkpoint(self) -> Checkpoint:
        """To save it again in a later epoch, without reading its packs."""
        return Checkpoint(self._rest(), dict(self.summaries), {})

    def _trees(self, names: Iterable[str]) -> Iterator[tuple[str, Tree]]:
        wanted = {name: self.summaries[name] for name in names}
        for name, parts in read_packs(self.store, f"shards/{self.shard}", wanted):
            try:
                with self._understood():
                    tree = reduce(patched, (_decoded_model(name, part) for part in parts))
            except DamagedSnapshot as error:
                packs = " or ".join(sorted(packs_of([wanted[name]])))
                raise DamagedSnapshot(f"model {name!r} in {packs}: {error}") from None
            yield name, tree

    def _summarised(self, name: str, tree: Tree) -> Summary:
        data = encode_model(name, tree)
        return summary_of(self._restored(tree, None), self.header.saved_at)._replace(parts=(data,))

    def _rest(self) -> ShardState:
        header = self.header
        totals = header.records, header.skipped, Counter(header.rejected), self.rejected_keys
        rest = set(self.warmed), self.inputs()
        return ShardState(header.origin, {}, dict(header.positions), *totals, *rest)

    def _restored(self, tree: Tree, options: ModelOptions | None) -> Model:
        with self._understood():
            return Model.from_state(tree, options)

    @cached_property
    def _body(self) -> Tree:
        with self._understood(), self.store.open(self.entry.name) as file:
            header, body = read_snapshot(file)
            vars(self)["header"] = msgspec.convert(header, Header)  # spares a second request
            steps = body_steps(self._summarised)
            return upgraded(body | {"format": header["format"]}, "snapshot", steps, "format")

    @contextmanager
    def _understood(self) -> Iterator[None]:
        """What passed its checksums is not damaged, so an older snapshot is no way out."""
        where = f"{self.store}/{self.entry.name}"
        try:
            yield
        except OtherVersion as error:
            if where in str(error):
                raise
            raise OtherVersion(f"Cannot read {where}: {error}") from None
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise StateError(
                f"{where} is not damaged, but this release cannot make sense of it ({error!r}). "
                "Use the release that wrote it, or `oml rollback --to` an earlier snapshot."
            ) from None


def _part(saved: Any) -> Extent | bytes:
    return saved if isinstance(saved, bytes) else Extent(*saved)


def _decoded_model(name: str, data: bytes) -> Tree:
    header, tree = read_snapshot(io.BytesIO(data))
    if header.get("model") != name:
        raise DamagedSnapshot("another is in its place")
    return tree
