"""What a source hands to the loop."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from oml.events.table import Table

WHOLE = "all"
"""The only shard, unless Kafka's partitions are shared out."""

Position = dict[str, Any]
"""JSON that tells a source where a stream goes on. Snapshots store it, so its keys are a format."""


@dataclass(slots=True)
class Chunk:
    """Consecutive records of one stream. It may hold none, and only move the position."""

    stream: str
    """The key of `position` in a snapshot, such as `kafka:events:3`."""
    origin: str
    """What a person calls the stream, in front of an offset: `trips.csv line`."""
    values: Sequence[bytes | None]
    offsets: Sequence[int]
    position: Position | None
    """Where the stream goes on after these records. None if it cannot be resumed."""
    keys: Sequence[bytes | None] | None = None
    faults: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    """Reason and explanation, by index, for the values that the source itself found broken."""
    shard: str = WHOLE
    table: Table | None = None
    """The values cut into columns. The values themselves then serve only for dead letters."""
    position_after: Callable[[int], Position | None] | None = None
    """Where the stream goes on after so many of these records. Without it, a chunk is not cut."""
    times: np.ndarray | None = None
    """The messages' timestamps in Unix seconds, with NaN for a message that has none."""
    behind: frozenset[str] = frozenset()
    """The shard's streams that hold, or may hold, records that come after this chunk.

    Each of its other streams had been read to its end at a moment after these records were read.
    """

    def part(self, start: int, end: int) -> "Chunk":
        """Some of the records of a chunk that has been decoded, and so without what that needs."""
        if not start and end == len(self.values):
            return self
        span, after = slice(start, end), self.position_after if end < len(self.values) else None
        return replace(
            self,
            values=self.values[span],
            offsets=self.offsets[span],
            position=after(end) if after else self.position,
            keys=self.keys[span] if self.keys else None,
            faults={},
            table=None,
            position_after=None,
            times=None if self.times is None else self.times[span],
            behind=self.behind | {self.stream} if after else self.behind,
        )
