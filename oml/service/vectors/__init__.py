"""Where the vectors of ids come from: a file that may be replaced, or a compacted topic."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.features.vectors import Feed, Vectors
from oml.service.vectors.file import FileFeed
from oml.storage.saved import saved_shards
from oml.storage.shard import ShardState, Snapshot
from oml.storage.store import Location


def open_vectors(settings: Settings, clock: Clock = SYSTEM) -> Vectors | None:
    """Their catalogues are empty until `load`."""
    items: Feed
    if settings.vectors:
        items = FileFeed(settings.vectors, settings, clock)
    elif settings.vectors_topic:
        from oml.service.vectors.topic import TopicFeed  # a replay has no other use for Kafka

        items = TopicFeed(settings.vectors_topic, settings, clock)
    else:
        return None
    queries = settings.query_vectors and FileFeed(settings.query_vectors, settings, clock)
    return Vectors(items, queries or None)


def check_vectors(vectors: Vectors, state: ShardState, where: object) -> None:
    """Raise if the state's models have learned another embedding."""
    if state.models:
        widths = {model.encoder.dim for model in state.models.values()}
        vectors.check_width(widths, f"the models in {where}")
        vectors.resume(state.inputs.fingerprints)


@contextmanager
def vectors_for(state: Location, settings: Settings) -> Iterator[Vectors | None]:
    """Loaded, and of the state's embedding: for commands that only read a state."""
    if not (vectors := open_vectors(settings)):
        yield None
        return
    with closing(vectors):
        vectors.load()
        for shard in saved_shards(state)[:1]:
            check_vectors(vectors, shard.read(Snapshot.sample)[1], state)
        yield vectors
