"""What a shard knows of its input, beside where it goes on."""

from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from typing import Self

from oml.events.batch import Batch
from oml.events.clicks import Clicks
from oml.join.join import Join
from oml.migrations.runner import Tree


@dataclass(frozen=True)
class Provisional:
    """A file has ended, so the pages that wait have been learned with the clicks that they had.

    They wait on in the join. If more is read, the shard first goes back to what is kept here.
    """

    models: list[tuple[str, Tree | None]]
    """As they were before those pages; None for one that those pages made."""
    rejected: dict[str, int]
    join: dict[str, int]
    """The join's counts with those pages closed."""


@dataclass
class Inputs:
    join: Join = field(default_factory=Join)
    closed: Batch = field(default_factory=lambda: Batch.concat([]))
    """Pages that have left the join, and are not learned yet."""
    provisional: Provisional | None = None
    clicks: Clicks = field(default_factory=Clicks)
    fingerprints: Tree = field(default_factory=dict)
    """Of the embedding that the models have learned."""
    rejected_vectors: dict[str, int] = field(default_factory=dict)
    """By partition of the vectors topic, the offset of the last record with a dead letter."""

    @property
    def is_blank(self) -> bool:
        return not (self.join.watermark.counts or self.fingerprints) and self.clicks == Clicks()

    def join_counts(self) -> dict[str, int] | None:
        """None until a page has waited or a click has come."""
        if self.provisional:
            return self.provisional.join
        counts = self.join.counts()
        counts["waiting"] += len(self.closed)
        return counts if self.join.watermark.counts else None

    def copy(self) -> Self:
        """It shares only what never changes."""
        join, clicks, rejected = (
            self.join.copy(),
            replace(self.clicks),
            self.rejected_vectors.copy(),
        )
        return replace(self, join=join, clicks=clicks, rejected_vectors=rejected)

    def state(self, models: Container[str]) -> Tree:
        """It keeps no copy of a model that is not among `models`, and so has been forgotten."""
        provisional = self.provisional and vars(self.provisional) | {
            "models": [each for each in self.provisional.models if each[0] in models]
        }
        return {
            "join": self.join.state(),
            "closed": self.closed.state(),
            "provisional": provisional,
            "clicks": asdict(self.clicks),
            "fingerprints": self.fingerprints,
            "rejected_vectors": self.rejected_vectors,
        }

    @classmethod
    def from_state(cls, state: Tree) -> Self:
        return cls(
            Join.from_state(state["join"]),
            Batch.from_state(state["closed"]),
            state["provisional"] and Provisional(**state["provisional"]),
            Clicks(**state["clicks"]),
            state["fingerprints"],
            state["rejected_vectors"],
        )
