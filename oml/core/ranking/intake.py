"""The way from events to blocks: cut at fixed places, without repeats, labels made triplets."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import LABEL, TRIPLET
from oml.core.pairs.pool import Pool
from oml.core.ranking.clicks.pages import is_whole_page
from oml.core.ranking.rows import Rows, rows_of
from oml.core.ranking.seen import Seen, fingerprints, first_sightings

BLOCK = 64
"""How many rows are scored and learned together."""
WIDE, SETTLED = 64, 2048
"""From this many features and rows on, blocks are twice as large, which halves the O(n³) work."""
RECENT = 256
"""A row that equals one of this many before it is dropped."""
REHEARSED = 2000
"""Until a model has about this many labelled points, each also brings triplets of earlier ones."""
_RUN = 512  # events that become rows at once, which bounds the memory of a large call


class Arrival(NamedTuple):
    """A block of rows, ready to be scored and learned."""

    new_points: np.ndarray
    """The points that were not seen before, with the labelled ones that found no partners."""
    new_queries: np.ndarray
    """Those that are an event's x for the first time."""
    rows: Rows
    """Triplets and pairs."""
    new_pairs: np.ndarray
    """Which rows hold no pair that was learned before."""
    new_rows: np.ndarray
    """Which rows compare points that no earlier row compared, whatever it said of them."""
    rehearsal: Rows
    """Triplets of earlier labelled points, which are no evidence."""

    def without_zeros(self) -> "Arrival":
        """Without the rows that have a vector with no direction."""
        kept, rehearsed = self.rows.lacks_zeros(), self.rehearsal.lacks_zeros()
        if kept.all() and rehearsed.all():
            return self
        marks = self.new_pairs[kept], self.new_rows[kept]
        return Arrival(*self[:2], self.rows[kept], *marks, self.rehearsal[rehearsed])


class Intake:
    """Holds rows until they fill a block. Blocks start small, so that short streams are learned."""

    def __init__(self, dim: int, budget: int, pairs: Seen | None = None) -> None:
        self.events = 0
        self._passed = 0  # rows that have left in blocks
        self._waiting, self._count = Rows.zeros(0, dim), 0
        self._recent = np.zeros(0, np.uint64)
        self._checked = 0  # of the waiting rows, those that are known not to be repeats
        pair_bytes, point_bytes = _seen_bytes(dim, budget)
        self._pairs, self._points = pairs or Seen(pair_bytes), Seen(point_bytes)
        self._pool = Pool(dim, budget)

    def take(self, feedback: Feedback) -> Iterator[tuple[int, Arrival]]:
        """The blocks that these events complete, each after the number of its last event."""
        if feedback.starts is not None and is_whole_page(feedback).all():
            self.events += len(feedback)
            return
        for start in range(0, len(feedback), _RUN):
            run = feedback if len(feedback) <= _RUN else feedback[start : start + _RUN]
            rows = rows_of(run, self.events)
            self.events += len(run)
            while len(rows) >= (room := self._make_room()):
                self._waiting[self._count :], rows = rows[:room], rows[room:]
                self._count += room
                last = int(self._waiting.at[-1])
                self._drop_repeats()
                if 4 * self._count > 3 * len(self._waiting):
                    yield last, self._release()
            self._waiting[self._count : self._count + len(rows)] = rows
            self._count += len(rows)

    def flush(self) -> Iterator[Arrival]:
        """The waiting rows as a short block, if there are any."""
        self._drop_repeats()
        if self._count:
            yield self._release()

    def grow(self, count: int) -> None:
        """Add features, after a `flush`."""
        self._waiting = Rows.zeros(0, self._waiting.points.shape[2] + count)

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        return {
            "events": self.events,
            "passed": self._passed,
            "waiting": asdict(self._waiting[: self._count]),
            "recent": self._recent.copy(),
            "checked": self._checked,
            "pairs": self._pairs.state(),
            "points": self._points.state(),
            "pool": self._pool.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The intake that gave this state."""
        waiting = Rows(**state["waiting"])
        intake = cls(waiting.points.shape[2], 0)
        intake.events, intake._passed = state["events"], state["passed"]
        intake._make_room()
        intake._waiting[: len(waiting)], intake._count = waiting, len(waiting)
        intake._recent, intake._checked = np.array(state["recent"]), state["checked"]
        intake._pairs, intake._points = map(Seen.from_state, (state["pairs"], state["points"]))
        intake._pool = Pool.from_state(state["pool"])
        return intake

    def _make_room(self) -> int:
        """How many more rows the block takes."""
        dim = self._waiting.points.shape[2]
        size = (
            largest_block(dim) if self._passed >= SETTLED else min(max(self._passed // 4, 4), BLOCK)
        )
        if len(self._waiting) != size:
            self._waiting = Rows.zeros(size, dim)
        return size - self._count

    def _drop_repeats(self) -> None:
        rows = self._waiting[self._checked : self._count]
        rows.prints[:] = fingerprints(rows.points)
        prints = np.concatenate([self._recent, rows.identities()])
        new = first_sightings(prints)
        kept = new[len(self._recent) :]
        self._recent, self._count = prints[new][-RECENT:], self._checked + int(kept.sum())
        if not kept.all():
            self._waiting[self._checked : self._count] = rows[kept]
        self._checked = self._count

    def _release(self) -> Arrival:
        rows = self._waiting[: self._count]
        self._passed, self._count, self._checked = self._passed + len(rows), 0, 0
        x, y, far = rows.prints.T
        triplet = rows.kind == TRIPLET
        seen = np.concatenate([x + y, (x + far)[triplet], (x + y + far)[triplet]])
        new_pairs, of_triplets = np.split(self._pairs.add(seen), [len(rows)])
        new_rows = new_pairs.copy()
        new_far, new_rows[triplet] = np.split(of_triplets, 2)
        new_pairs[triplet] &= new_far
        fresh = np.c_[np.ones_like(triplet), rows.kind != LABEL, triplet]
        fresh[fresh] = self._points.add(rows.prints[fresh])
        queries = rows.points[self._points.add(~x), 0]
        arrival = Arrival(rows.points[fresh], queries, rows, new_pairs, new_rows, rows[:0])
        return self._with_partners(arrival) if LABEL in rows.kind else arrival

    def _with_partners(self, arrival: Arrival) -> Arrival:
        """Each labelled point as a triplet, or left out if it has no partners yet."""
        rows = arrival.rows
        labelled = np.flatnonzero(rows.kind == LABEL)
        count = 1 + min(REHEARSED // (self._pool.added + 1), 7)
        triplets, owners = self._pool.triplets(
            rows.points[labelled, 0], rows.value[labelled], count
        )
        drawn, own = rows_of(triplets, 0), np.diff(owners, prepend=-1) > 0
        rows.points[labelled[owners[own]]] = drawn.points[own]
        rows.kind[labelled[owners[own]]] = TRIPLET
        rows.prints[labelled[owners[own]]] = fingerprints(drawn.points[own])
        drawn.prints[~own] = fingerprints(drawn.points[~own])
        kept = rows.kind != LABEL
        new_pairs, new_rows = arrival.new_pairs[kept], arrival.new_rows[kept]
        return Arrival(*arrival[:2], rows[kept], new_pairs, new_rows, drawn[~own])


def _seen_bytes(dim: int, budget: int) -> tuple[int, int]:
    """For pairs and for points. A wider matrix can learn more pairs by heart."""
    most = min(max(8 * dim * dim, budget // 8, 1 << 14), 1 << 19)
    return most, most // 4


def largest_block(dim: int) -> int:
    """The rows of a block, once the stream is under way."""
    return BLOCK if dim < WIDE else 2 * BLOCK
