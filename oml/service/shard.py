"""A shard that this process owns."""

from dataclasses import dataclass, field

from oml.model.model import Model
from oml.storage.epochs import Epoch
from oml.storage.shard import ShardState


@dataclass
class Unsaved:
    since: float
    due: float
    """On the monotonic clock."""
    events: int = 0

    def __add__(self, later: "Unsaved | None") -> "Unsaved":
        return Unsaved(self.since, self.due, self.events + (later.events if later else 0))


@dataclass(eq=False)
class Shard:
    name: str
    state: ShardState
    epoch: Epoch
    saved_at: float
    unsaved: Unsaved | None = None
    """What has changed since the last checkpoint."""
    removed: int = 0
    """How many models have been forgotten."""
    requests: dict[str, bool] = field(default_factory=dict)
    """Those of `oml forget` that have been carried out, and whether that has been saved."""

    def __post_init__(self) -> None:
        self._first_events = {name: model.events for name, model in self.state.models.items()}

    def learned_since_takeover(self) -> dict[str, Model]:
        models = self.state.models.items()
        return {name: each for name, each in models if each.events != self._first_events.get(name)}


class ShardDropped(Exception):
    """A shard was let go in the middle of a chunk. Its next owner starts from its snapshot."""
