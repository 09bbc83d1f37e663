"""Files as people save them, read as events: JSON Lines, JSON arrays and tables."""

from oml.sources.files.source import FileSource

__all__ = ["FileSource"]
