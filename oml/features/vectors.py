"""The catalogues in which ids are looked up, and the feeds that keep them current."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from oml.clock import Clock
from oml.errors import StateError
from oml.features.catalogue import Catalogue
from oml.features.fingerprint import Fingerprint

MOVE_ON = (
    "What oml has learned holds for one embedding only. Go back to the earlier vectors, or start "
    "a new --state, into which you can replay the old events."
)


class Feed(ABC):
    """Where one catalogue comes from."""

    problem: str | None = None
    """Why the catalogue may be out of date."""
    failures = 0
    """Files that could not be read, or records that were rejected."""

    def __init__(self, name: str, clock: Clock) -> None:
        self.name, self.clock, self.catalogue = name, clock, Catalogue()
        self.fingerprint = Fingerprint.of(self.catalogue, clock.time())

    @abstractmethod
    def load(self, heartbeat: Callable[[], None]) -> None:
        """Read it whole, or raise. That may take minutes."""

    @abstractmethod
    def refresh(self) -> None:
        """Take up what has changed. That costs next to nothing if nothing has."""

    def wait_for(self, codes: np.ndarray) -> None:  # noqa: B027
        """If some of these ids may be on their way, wait for them, or raise `TransientError`."""

    def take_rejected(self) -> list[Any]:
        """The dead letters of its bad records, since the last call."""
        return []

    def close(self) -> None:  # noqa: B027
        """Let go of connections."""

    def resume(self, saved: Fingerprint) -> None:
        """Raise if a state that kept this has learned another embedding."""
        self.insist_on(saved)

    def insist_on(self, fingerprint: Fingerprint) -> None:
        if difference := fingerprint.difference(self.catalogue):
            raise StateError(f"{self.name} holds another embedding: {difference}. {MOVE_ON}")


class Vectors:
    """`items`, and `queries` for the ids of x: the same catalogue unless they have their own."""

    def __init__(self, items: Feed, queries: Feed | None = None) -> None:
        self.feeds = {"items": items} | ({"queries": queries} if queries else {})
        self.items, self.queries = items.catalogue, (queries or items).catalogue

    @property
    def problem(self) -> str | None:
        return next((feed.problem for feed in self.feeds.values() if feed.problem), None)

    @property
    def failures(self) -> int:
        return sum(feed.failures for feed in self.feeds.values())

    def load(self, heartbeat: Callable[[], None] = lambda: None) -> None:
        for feed in self.feeds.values():
            feed.load(heartbeat)
        if self.items.dim:
            self.check_width({self.items.dim}, "the items")

    def refresh(self) -> None:
        for feed in self.feeds.values():
            feed.refresh()

    def wait_for(self, queries: np.ndarray | None, items: np.ndarray | None) -> None:
        """An event may be read before the vectors that were sent ahead of it. For any thread."""
        for role, codes in (("queries", queries), ("items", items)):
            if codes is not None:
                self.feeds.get(role, self.feeds["items"]).wait_for(codes)

    def close(self) -> None:
        for feed in self.feeds.values():
            feed.close()

    def check_width(self, widths: set[int], whose: str) -> None:
        """Raise unless the vectors have one of these widths."""
        for feed in self.feeds.values():
            if widths and feed.catalogue.dim not in {0, *widths}:
                raise StateError(
                    f"{feed.name} holds vectors of {feed.catalogue.dim:,} features, but {whose} "
                    f"have {min(widths):,}. {MOVE_ON}"
                )

    def fingerprints(self) -> dict[str, Any]:
        """What a state keeps, to know its embedding again."""
        return {role: vars(feed.fingerprint) for role, feed in self.feeds.items()}

    def resume(self, fingerprints: dict[str, Any]) -> None:
        """Raise if a state that kept these has learned another embedding."""
        for role in fingerprints.keys() & self.feeds.keys():
            self.feeds[role].resume(Fingerprint(**fingerprints[role]))
