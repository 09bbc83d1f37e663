"""Pages of results, and the way from events to blocks of them that are cut at fixed places."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from oml.core.arrays import Floats, packed
from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS, TRIPLET
from oml.core.prints import ZERO_PRINT, Prints, multipliers, print_of, scrambled
from oml.core.ranking.kernels import print_sums
from oml.core.ranking.sources import buckets_of

NAME_BYTES = 96
"""So much of an item's id is kept, for reports."""
BLOCK_VALUES = 1 << 20
"""A block ends early once its vectors hold this many numbers."""
_LAST = 2**15 - 1  # later positions count as this one


def is_whole_page(feedback: Feedback) -> np.ndarray:
    """Which events are pages: those with clicks, and those with lists of near and far points."""
    return (feedback.kind == CLICKS) | ((feedback.kind == TRIPLET) & (feedback.counts != 2))


def is_page(feedback: Feedback) -> np.ndarray:
    """The whole pages, and the triplets with ids, which are pages of two to all but the matrix."""
    pages = is_whole_page(feedback)
    if feedback.other_id is not None and (triplets := feedback.kind == TRIPLET).any():
        named = np.bincount(feedback.owners, feedback.other_id != 0, len(feedback)) > 0
        return pages | (triplets & named)
    return pages


@dataclass(eq=False)
class Pages:
    """k pages with m results in all, and at least one each. Nobody changes their arrays."""

    queries: np.ndarray
    query_ids: Prints
    counts: np.ndarray
    whole: np.ndarray
    """Which are more than a triplet."""
    at: np.ndarray
    """The number of each page's event."""
    results: np.ndarray
    ids: Prints
    names: np.ndarray
    clicked: np.ndarray
    positions: np.ndarray
    """From 0; or −1 where the results were not shown in an order."""
    teams: np.ndarray

    @classmethod
    def of(cls, feedback: Feedback, first: int) -> Self:
        """The pages among events that are numbered from `first`."""
        at = np.flatnonzero(is_page(feedback) & (feedback.counts > 0))
        events = feedback if len(at) == len(feedback) else feedback[at]
        counts, size = events.counts, len(events.others)
        positions = events.position
        if positions is None:
            positions = np.arange(size) - np.repeat(counts.cumsum() - counts, counts)
        positions = np.where(np.repeat(events.kind == CLICKS, counts), positions, -1)

        def given(column: np.ndarray | None, size: int, dtype: Any) -> np.ndarray:
            return np.zeros(size, dtype) if column is None else column

        return cls(
            *(events.x, given(events.x_id, len(at), np.uint64), counts),
            *(is_whole_page(events), first + at, events.others),
            *(given(events.other_id, size, np.uint64), given(events.other_name, size, object)),
            *(given(events.chosen, size, bool), positions.clip(max=_LAST).astype(np.int16)),
            given(events.team, size, np.int8),
        )

    @classmethod
    def join(cls, parts: list["Pages"]) -> Self:
        """A copy of them all, one after another."""
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in _COLUMNS))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, at: slice | np.ndarray) -> Self:
        """Some pages, by a mask or by a slice with a start and a stop."""
        rows = (
            slice(*self.starts[[at.start, at.stop]]) if isinstance(at, slice) else at[self.owners]
        )
        return self._part(at, rows)

    @cached_property
    def starts(self) -> np.ndarray:
        """(k + 1,): where each page's results start."""
        return np.concatenate(([0], self.counts.cumsum()))

    @cached_property
    def owners(self) -> np.ndarray:
        """The page of each result."""
        return np.repeat(np.arange(len(self)), self.counts)

    @cached_property
    def clicks(self) -> Floats:
        return self.sums(self.clicked.astype(np.float64))

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Which pages have both a click and a result without one."""
        return (self.clicks > 0) & (self.clicks < self.counts)

    @cached_property
    def query_prints(self) -> Prints:
        return _prints(self.queries)

    @cached_property
    def prints(self) -> Prints:
        return _prints(self.results)

    @cached_property
    def identities(self) -> Prints:
        """A hash of each page with its order and its clicks."""
        said = (2 * self.positions.astype(np.int64) + self.clicked).view(np.uint64)
        return scrambled(self.query_prints + self.sums(scrambled(self.prints + said)))

    @cached_property
    def buckets(self) -> np.ndarray:
        """The sources of each page: its query, and one of its clicked results."""
        return buckets_of(self.query_prints, self.prints[self.pick(self.clicked)])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """Each page's sum of its results' values."""
        return np.add.reduceat(values, self.starts[:-1])

    def chances(self, logits: Floats) -> tuple[Floats, Floats]:
        """The softmax over each page, and the logarithm of the page's sum of odds."""
        top = np.maximum.reduceat(logits, self.starts[:-1])
        odds = np.exp(logits - top[self.owners])
        totals = self.sums(odds)
        return odds / totals[self.owners], top + np.log(totals)

    def pick(self, among: np.ndarray) -> np.ndarray:
        """For each page one of the marked results, if it has any, drawn by the event's number."""
        rows = np.arange(len(among))
        luck = scrambled(rows - self.starts[self.owners] + (self.at << 16)[self.owners])
        lots = (among << 62) | (luck >> 34 << 32).view(np.int64) | rows
        return np.maximum.reduceat(lots, self.starts[:-1]) & 0xFFFFFFFF

    def outline(self, among: np.ndarray) -> Self:
        """The marked pages without their vectors, which would be costly to copy."""
        return replace(self, queries=self.queries[:, :0], results=self.results[:, :0])[among]

    def without_zeros(self) -> Self:
        """Without the vectors that have no direction."""
        if ZERO_PRINT not in self.prints and ZERO_PRINT not in self.query_prints:
            return self
        rows = (self.prints != ZERO_PRINT) & (self.query_prints != ZERO_PRINT)[self.owners]
        counts = self.sums(rows.astype(np.int64))
        return replace(self, counts=counts)._part(counts > 0, rows)

    def _part(self, at: slice | np.ndarray, rows: slice | np.ndarray) -> Self:
        columns = zip(_COLUMNS, 5 * [at] + 6 * [rows], strict=True)
        part = type(self)(*(getattr(self, name)[where] for name, where in columns))
        for name, where in ("query_prints", at), ("prints", rows):
            if name in vars(self):
                vars(part)[name] = vars(self)[name][where]
        return part


_COLUMNS = [each.name for each in fields(Pages)]


class PageQueue:
    """Holds pages until they fill a block. Blocks start small, so that short streams are learned.

    A block has a share of the pages that came before it, up to `most`.
    """

    def __init__(self, share: float, most: int) -> None:
        self.share, self.most = share, most
        self.passed = 0
        """How many pages have left in blocks."""
        self._waiting: list[Pages] = []
        self._count = self._values = 0

    def take(self, pages: Pages) -> Iterator[Pages]:
        """The blocks that these pages complete."""
        values = (pages.starts + np.arange(len(pages) + 1)) * pages.queries.shape[1]
        start = 0
        while start < len(pages):
            size = max(min(max(self.passed // 4, 4), 32), int(self.share * self.passed))
            full = int(values.searchsorted(values[start] + BLOCK_VALUES - self._values))
            stop = min(start + min(size, self.most) - self._count, full)
            if stop > len(pages):
                self._hold(Pages.join([pages[start : len(pages)]]))
                return
            self._hold(pages[start:stop])
            start = stop
            yield from self.flush()

    def flush(self) -> Iterator[Pages]:
        """The waiting pages as a block, if there are any."""
        parts, self._waiting = self._waiting, []
        self.passed, self._count, self._values = self.passed + self._count, 0, 0
        if parts:
            yield parts[0] if len(parts) == 1 else Pages.join(parts)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        waiting = None
        if self._waiting:
            pages = Pages.join(self._waiting)
            waiting = vars(pages) | {"names": packed_names(pages.names)}
        return {"share": self.share, "most": self.most, "passed": self.passed, "waiting": waiting}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The queue that gave this state."""
        queue = cls(state["share"], state["most"])
        queue.passed = state["passed"]
        if waiting := state["waiting"]:
            names = np.array(unpacked_names(waiting["names"]), object)
            queue._hold(Pages.join([Pages(**waiting | {"names": names})]))
        return queue

    def _hold(self, pages: Pages) -> None:
        self._waiting.append(pages)
        self._count += len(pages)
        self._values += pages.queries.size + pages.results.size


def packed_names(names: np.ndarray) -> np.ndarray:
    """As rows of `NAME_BYTES` bytes. What is no text becomes empty."""
    texts = [name.encode() if isinstance(name, str) else b"" for name in names.tolist()]
    for at in (at for at, text in enumerate(texts) if len(text) > NAME_BYTES):
        texts[at] = f"{texts[at][: NAME_BYTES - 3].decode(errors='ignore')}…".encode()
    return np.array(texts, f"S{NAME_BYTES}").view(np.uint8).reshape(-1, NAME_BYTES)


def unpacked_names(rows: np.ndarray) -> list[str]:
    return [row.tobytes().rstrip(b"\0").decode() for row in rows]


def _prints(points: np.ndarray) -> Prints:
    sums = np.empty(len(points), np.uint64)
    print_sums(packed(points), multipliers(points.shape[1]), sums)
    return print_of(sums)
