"""What one snapshot holds: models, and the source positions that produced them."""

import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Self

import msgspec

from oml import __version__
from oml.model.model import Model, ModelOptions
from oml.storage.snapshot import DamagedSnapshot, read_header, read_snapshot, write_snapshot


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

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with path.open("rb") as file:
                return msgspec.convert(read_header(file), cls)
        except msgspec.ValidationError as error:
            raise DamagedSnapshot(str(error)) from None


@dataclass
class ShardState:
    origin: Origin = field(default_factory=Origin)
    models: dict[str, Model] = field(default_factory=dict)
    positions: dict[str, dict[str, Any]] = field(default_factory=dict)
    records: int = 0
    """Messages or lines, whatever became of them."""
    skipped: int = 0
    rejected: Counter[str] = field(default_factory=Counter)

    def write(self, file: IO[bytes]) -> None:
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
        write_snapshot(file, header, {"models": models})

    @classmethod
    def read(cls, file: IO[bytes], options: ModelOptions | None = None) -> Self:
        """Without `options`, the models keep those that they were saved with."""
        fields, body = read_snapshot(file)
        try:
            header = msgspec.convert(fields, Header)
            models = {m["name"]: Model.from_state(m["state"], options) for m in body["models"]}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise DamagedSnapshot(f"its contents make no sense: {error!r}") from None
        rejected = Counter(header.rejected)
        return cls(
            header.origin, models, header.positions, header.records, header.skipped, rejected
        )
