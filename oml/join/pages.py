"""The pages that wait, and how their records become one event each."""

from dataclasses import dataclass, field, replace

import numpy as np

from oml.core.ids import NO_ID
from oml.core.kinds import CLICKS
from oml.events.batch import PAGE, Batch
from oml.events.groups import starts_of
from oml.events.points import NO_BLOCK, Points

_EVENT_BYTES, _POINT_BYTES, _RECORD_BYTES = 200, 100, 1000
"""About what is held for an event, a point with its id, and a point of named values."""


@dataclass
class Shelf:
    """Records of pages, numbered as they came. Adding one costs the same however many wait."""

    runs: dict[int, Batch] = field(default_factory=dict)
    """By the number of their first record."""
    count: int = 0

    def add(self, records: Batch) -> np.ndarray:
        """Returns their numbers."""
        first, self.count = self.count, self.count + len(records)
        if len(records):
            self.runs[first] = records.compact()
        return np.arange(first, self.count)

    def take(self, numbers: np.ndarray) -> Batch:
        """The numbers rise."""
        firsts = np.fromiter(self.runs, np.int64)
        edges = np.append(numbers.searchsorted(firsts), len(numbers))
        return Batch.concat(
            [
                self.runs[firsts[run]][numbers[edges[run] : edges[run + 1]] - firsts[run]]
                for run in np.flatnonzero(np.diff(edges))
            ]
        )

    def keep(self, numbers: np.ndarray) -> np.ndarray:
        """Let go of most other records. The numbers rise; returns those that they now have."""
        firsts = np.fromiter(self.runs, np.int64)
        held = np.diff(numbers.searchsorted(firsts), append=len(numbers)) > 0
        self.runs = {first: self.runs[first] for first in firsts[held].tolist()}
        # One record whose clock is ahead would hold a whole run, outside the budget.
        if sum(map(len, self.runs.values())) <= 1.5 * len(numbers):
            return numbers
        records, self.runs = self.take(numbers), {}
        return self.add(records)


def sizes_of(records: Batch) -> np.ndarray:
    """About the bytes that each takes on a shelf."""
    others = np.diff(starts_of(_point_sizes(records.others))[records.starts])
    return _EVENT_BYTES + _point_sizes(records.x) + others


def _point_sizes(points: Points) -> np.ndarray:
    sizes = [
        block.itemsize * block.shape[1] if isinstance(block, np.ndarray) else _RECORD_BYTES
        for block in points.blocks
    ]
    return _POINT_BYTES + np.where(points.block == NO_BLOCK, 0, np.array([*sizes, 0])[points.block])


def mixed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One code for each pair of codes."""
    return first * np.uint64(0x9E3779B97F4A7C15) + second


def as_pages(records: Batch, pages: np.ndarray) -> Batch:
    """One event for each page. `pages` numbers them from 0, in the order that they shall have.

    A page may have come twice, in several parts, or as a row for each impression.
    """
    order = pages.argsort(kind="stable")
    records, pages = records[order], pages[order]
    if pages[-1] + 1 < len(pages) or (records.kind != PAGE).any():
        records = _put_together(records, pages)
    kind, record = np.full(len(records), CLICKS, np.int8), np.full(len(records), -1)
    return replace(records, kind=kind, record=record, chosen=records.column("chosen").copy())


def _put_together(records: Batch, pages: np.ndarray) -> Batch:
    sent, ids, owners = records.column("position"), records.others.ids(), records.owners
    rows = np.lexsort((sent, pages[owners]))
    page = pages[owners[rows]]
    # A point that has no id is the same result if it stands in the same place.
    place = np.where(sent < 0, records.places, sent)
    result = np.where(ids == NO_ID, 2 * place.astype(np.uint64), ids)[rows]
    _, first, same = np.unique(mixed(page.astype(np.uint64), result), True, True)
    chosen = np.bincount(same, records.column("chosen")[rows])[same] > 0
    kept = owners[rows] == owners[rows[first]][same]
    rows, page = rows[kept], page[kept]
    starts = starts_of(np.bincount(page, minlength=pages[-1] + 1))
    sent = sent[rows].astype(np.int64)
    least = sent[starts[page]]
    position = np.where(least < 0, np.arange(len(rows)) - starts[page], sent - least)
    return replace(
        records[np.flatnonzero(np.diff(pages, prepend=-1))],
        others=records.others[rows],
        starts=starts,
        chosen=chosen[kept],
        position=position.clip(max=np.iinfo(np.int16).max).astype(np.int16),
        team=None if records.team is None else records.team[rows],
        marks=None,
    )
