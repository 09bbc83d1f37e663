"""Files as people save them, read as events or as points: JSON, CSV and Parquet."""

from oml.sources.files.source import FileSource

__all__ = ["FileSource"]
