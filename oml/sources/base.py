"""The protocol between the loop and whatever feeds it.

A *stream* is an ordered run of records: a Kafka partition or a file. A *shard* is a set of
streams whose models and positions are saved together, and which one process owns at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from oml.sources.chunk import WHOLE, Chunk, Position

STALL_SECONDS = 120.0
"""A loop that has not turned for this long counts as dead."""


@dataclass(frozen=True, slots=True)
class SourceStatus:
    """How a source is doing, for probes and metrics."""

    problem: str | None = None
    """Why nothing can be read now, if so."""
    broker_up: bool | None = None
    lag: Mapping[str, int] = field(default_factory=dict)
    """By partition: `3`, or `orders:3` where there are several topics."""
    skipped_offsets: int = 0
    commit_failures: int = 0
    offline_partitions: int = 0
    """Those that have no leader, or one that does not answer. The others are still read."""
    behind: frozenset[str] = frozenset()
    """The streams that are not known to have been read to their ends."""


class Source(ABC):
    """Records in order, resumable from saved positions. The defaults suit a single local stream."""

    finished = False
    """True once there will be no more records."""
    is_live = False
    """Whether records arrive on their own time. If not, the loop may wait, and so be repeatable."""
    is_shared = False
    """Whether several instances read it together, as the members of a consumer group."""
    max_records = 20_000
    """The most that one poll returns. Snapshots fall between polls, so the loop may lower it."""

    @abstractmethod
    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        """Start reading `shard` after its saved `positions`, which may include other sources'.

        Returns the positions to keep from now on: usually the same ones.
        """

    @abstractmethod
    def poll(self, timeout: float) -> list[Chunk]:
        """Return a bounded amount of what is ready, waiting up to `timeout` seconds for any."""

    def idle(self) -> None:  # noqa: B027
        """In place of `poll` while the loop is paused: stay in the group, and keep `lag` true."""

    def pause(self, streams: Iterable[str]) -> None:  # noqa: B027
        """Leave these streams unread until the next call, so that others can catch up with them.

        The little that has been fetched of them may still come.
        """

    def assigned(self) -> frozenset[str]:
        """The shards that this process should own now."""
        return frozenset({WHOLE})

    def release(self, shard: str, *, fenced: bool = False) -> None:  # noqa: B027
        """Stop reading `shard`. If `fenced`, another process has taken it unannounced."""

    def commit(self, positions: Mapping[str, Position]) -> None:  # noqa: B027
        """Hear that a snapshot with these positions is durable."""

    def status(self, held: Iterable[Chunk] = ()) -> SourceStatus:
        """The `held` chunks were polled and are not learned yet, so they still count as lag."""
        return SourceStatus()

    def close(self) -> None:  # noqa: B027
        """Let go of connections and files."""
