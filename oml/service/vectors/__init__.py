"""Where the vectors of ids come from: a file that may be replaced, or a compacted topic."""

from oml.clock import SYSTEM, Clock
from oml.config.settings import Settings
from oml.features.vectors import Vectors
from oml.service.vectors.file import FileFeed


def open_vectors(settings: Settings, clock: Clock = SYSTEM) -> Vectors | None:
    """Their catalogues are empty until `load`."""
    if not settings.vectors:
        return None
    queries = settings.query_vectors and FileFeed(settings.query_vectors, settings, clock)
    return Vectors(FileFeed(settings.vectors, settings, clock), queries or None)
