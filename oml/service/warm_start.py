"""Going on, in `oml run --model-per-key`, from the models that a replay has learned.

A replay cannot know in which partition a key will come: that depends on the producer. So its
models stay in their own shard, and a partition takes a copy when it first meets the key.
"""

from oml.model.model import Model
from oml.service.factory import ModelFactory
from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState


class Replayed:
    def __init__(self, shard: SavedShard, factory: ModelFactory) -> None:
        self._shard, self._factory, self._snapshot = shard, factory, shard.newest()

    def had(self, name: str) -> bool:
        """It asks the store nothing."""
        return name in self._snapshot.summaries

    def model(self, name: str) -> Model | None:
        """None if it has been forgotten since."""
        options = self._factory.options
        self._snapshot, model = self._shard.read(
            lambda found: found.model(name, options) if name in found.summaries else None
        )
        if model:
            state = ShardState(self._factory.origin, {name: model})
            self._factory.check(state, self._shard.store.location)
        return model
