"""Where the vectors of ids come from: a file that may be replaced, or a compacted topic."""

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.features.vectors import Feed, Vectors
from oml.service.vectors.file import FileFeed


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
