"""Holding pages until the events' own time has passed them, and giving each its clicks.

Every record has a moment: its place among the new ones, or −1 if it came earlier. What closes, and
which clicks came in time, is worked out by those moments, so the cut into batches leaves no trace.
"""

from collections.abc import Collection
from copy import copy, deepcopy
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from oml.core.ids import id_codes
from oml.events.batch import CLICK, IMPRESSION, PAGE, Batch
from oml.events.groups import factorize
from oml.join.pages import Shelf, as_pages, mixed, sizes_of
from oml.join.waiting import NEVER, Waiting, least
from oml.join.watermark import RECENT, Watermark, first_above

BUDGET = 192 << 20
"""Bytes for a process's joins: two minutes of 1,000 pages a second, each of ten ids, and clicks."""
_ABSURD_SECONDS = 3600.0
"""A time so far ahead of those of the records that follow it is replaced by theirs."""
_STEPS = 128
"""The watermark moves in steps of this part of the wait, so that most batches close nothing."""
_CLICK_BYTES = 100


class Rules(NamedTuple):
    seconds: float
    budget: int
    """Bytes. Beyond them, the oldest pages close early."""
    keyed: bool
    """Whether keys tell models apart, and so pages."""


@dataclass
class Join:
    matched: int = 0
    unmatched: int = 0
    closed_early: int = 0
    watermark: Watermark = field(default_factory=Watermark)
    shelf: Shelf = field(default_factory=Shelf)
    _parts: list[Waiting] = field(default_factory=lambda: [Waiting.none()])

    def __post_init__(self) -> None:
        self._pages: int | None = None
        self._hold(Waiting.concat(self._parts))

    @property
    def waiting(self) -> int:
        """Pages."""
        if self._pages is None:
            waiting = self._table()
            self._pages = len(np.unique(waiting.code[waiting.number >= 0]))
        return self._pages

    @property
    def is_filling(self) -> bool:
        """Whether pages wait, and no click has been counted yet."""
        return bool(self.shelf.runs) and not (self.matched or self.unmatched or self.closed_early)

    def counts(self) -> dict[str, int]:
        names = "waiting", "matched", "unmatched", "closed_early"
        return {name: getattr(self, name) for name in names}

    def add(
        self, batch: Batch, rules: Rules, stream: str | None = None, holding: Collection[str] = ()
    ) -> Batch:
        """The batch without its pages and clicks, and with the pages that close meanwhile.

        A partition is a `stream`, which the others that are `holding` keep back. Files have no
        such thing: there the pages' time and the clicks' keep each other back, from file to file.
        """
        is_ours = is_for_join(batch)
        if not len(at := np.flatnonzero(is_ours)):
            return batch
        new, watermark = batch[at], self.watermark
        times, lanes = watermark.filled(new.column("time")), _lanes(new, stream)
        before = {lane: watermark.counts.get(lane, 0) for lane in lanes}
        medians = watermark.advance(times, lanes)
        self._enter(new, times, rules, lanes, medians, before)
        for lane, mask in lanes.items():
            self._settle(lane, before[lane], medians[lane][mask], rules.seconds)
        slowest = min(map(watermark.time_of, set(holding) - lanes.keys()), default=np.inf)
        marks = np.minimum(np.min(list(medians.values()), axis=0), slowest)
        pages, moments = self._close(marks, rules, len(new))
        if is_ours.all():
            return pages
        order = np.append(np.flatnonzero(~is_ours), at[moments]).argsort(kind="stable")
        return Batch.concat([batch[~is_ours], pages])[order]

    def advance(self, rules: Rules, holding: Collection[str]) -> Batch:
        """The pages that close because fewer streams are holding them back."""
        return self._close(np.array([self.watermark.time(holding)]), rules)[0]

    def flush(self, rules: Rules) -> Batch:
        """Every page, with the clicks that it has by now."""
        return self._close(np.array([np.inf]), rules)[0]

    def copy(self) -> Self:
        """It shares only what never changes."""
        twin = copy(self)
        twin.watermark, twin._parts = deepcopy(self.watermark), self._parts.copy()
        twin.shelf, twin._doubted = (
            Shelf(self.shelf.runs.copy(), self.shelf.count),
            {*self._doubted},
        )
        return twin

    def state(self) -> dict[str, Any]:
        waiting = self._table()
        return {
            "counts": [self.matched, self.unmatched, self.closed_early],
            "watermark": asdict(self.watermark),
            "waiting": waiting.columns(),
            "records": self.shelf.take(waiting.number[waiting.number >= 0]).state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        waiting, shelf = Waiting(*state["waiting"]), Shelf()
        numbers = waiting.number.copy()
        numbers[numbers >= 0] = shelf.add(Batch.from_state(state["records"]))
        (matched, unmatched, early), watermark = state["counts"], Watermark(**state["watermark"])
        return cls(matched, unmatched, early, watermark, shelf, [replace(waiting, number=numbers)])

    def _table(self) -> Waiting:
        self._parts = [Waiting.concat(self._parts)]
        return self._parts[0]

    def _hold(self, waiting: Waiting) -> None:
        self._parts, self.nbytes, self._earliest = [], 0, np.inf
        self._doubted: set[int] = set()
        self._append(waiting)

    def _append(self, waiting: Waiting) -> None:
        self._parts.append(waiting)
        self.nbytes += int(waiting.size.sum())
        self._earliest = waiting.deadline.min(initial=self._earliest)
        self._doubted.update(np.unique(waiting.lane[waiting.doubt >= 0]).tolist())
        self._pages = None

    def _enter(
        self,
        new: Batch,
        times: np.ndarray,
        rules: Rules,
        lanes: dict[str, np.ndarray],
        medians: dict[str, np.ndarray],
        before: dict[str, int],
    ) -> None:
        """A record that is late waits as long as those around it."""
        lane, now, told = np.zeros(len(new), np.int32), np.zeros(len(new)), np.zeros(len(new), int)
        for name, mask in lanes.items():
            lane[mask], now[mask] = list(self.watermark.counts).index(name), medians[name][mask]
            told[mask] = before[name] + RECENT + np.arange(np.count_nonzero(mask))
        is_click, page = new.kind == CLICK, new.column("page")
        code, number = mixed(page, new.x.ids()), np.full(len(new), -1)
        code[is_click] = mixed(page[is_click], new.others.ids()[new.starts[:-1][is_click]])
        code ^= _key_codes(new, rules)
        size = np.where(is_click, _CLICK_BYTES, sizes_of(new))
        number[~is_click] = self.shelf.add(new[~is_click])
        deadline = np.maximum(times, now) + rules.seconds
        doubt = np.where(times > now + _ABSURD_SECONDS, told, -1)
        self._append(Waiting(page, code, number, deadline, size, lane, doubt))

    def _settle(self, name: str, before: int, medians: np.ndarray, seconds: float) -> None:
        """A time far ahead was either absurd or the first after a pause. Later records tell."""
        if (lane := list(self.watermark.counts).index(name)) not in self._doubted:
            return
        waiting = self._table()
        told = np.flatnonzero(
            (waiting.lane == lane) & (waiting.doubt >= 0) & (waiting.doubt < before + len(medians))
        )
        deadline, doubt = waiting.deadline.copy(), waiting.doubt.copy()
        usual = medians[doubt[told] - before] + seconds
        deadline[told] = np.where(deadline[told] > usual + _ABSURD_SECONDS, usual, deadline[told])
        doubt[told] = -1
        self._hold(replace(waiting, deadline=deadline, doubt=doubt))

    def _close(self, marks: np.ndarray, rules: Rules, new: int = 0) -> tuple[Batch, np.ndarray]:
        """`marks` is the watermark at each moment. Returns pages, and the moments they closed."""
        marks = np.floor(marks / (step := rules.seconds / _STEPS)) * step
        if marks.max() <= self._earliest and self.nbytes <= rules.budget:
            return Batch.concat([]), np.zeros(0, np.int64)
        waiting, last = self._table(), len(marks) - 1
        came = np.maximum(np.arange(len(waiting)) - (len(waiting) - new), -1)
        ends, due = np.full(len(waiting), NEVER), np.flatnonzero(waiting.deadline < marks.max())
        found = first_above(marks, came[due].clip(0), waiting.deadline[due])
        ends[due] = np.where(found <= last, found, NEVER)
        early = _over_budget(waiting.size * (ends == NEVER), rules.budget)
        ends[early] = last
        is_click = waiting.number < 0
        records, clicks = np.flatnonzero(~is_click), np.flatnonzero(is_click)

        # The first record of a page to fall due takes those with it that have come by then.
        first = records[ends[records] < NEVER]
        together = least(waiting.code[first], ends[first], waiting.code[records])
        ends[records] = np.where(came[records] <= together, together, ends[records])
        closing, staying = records[ends[records] < NEVER], records[ends[records] == NEVER]
        pages, leaders = self._pages_of(waiting, closing, ends)
        self.closed_early += int(early[leaders].sum())

        row = _rows_clicked(pages, waiting.code[clicks], rules)
        page = leaders[pages.owners[row[row < NEVER]]]
        tried = clicks[row < NEVER]
        in_time = (came[tried] <= ends[page]) & (came[page] <= ends[tried])
        pages.column("chosen")[row[row < NEVER][in_time]] = True
        self.matched += int(pages.column("chosen").sum())

        # A click outlasts its deadline while its page waits: the two clocks may disagree.
        gone = ends < NEVER
        gone[tried[in_time]] = True
        expired = np.setdiff1d(clicks[ends[clicks] < NEVER], tried[in_time], assume_unique=True)
        kept = expired[:0]
        if len(expired):
            page_came = least(waiting.page[staying], came[staying], waiting.page[expired])
            kept = expired[(page_came <= ends[expired]) & ~early[expired]]
        self.unmatched += len(expired) - len(kept)
        deadline = waiting.deadline.copy()
        gone[kept], deadline[kept] = False, marks[last] + rules.seconds

        number = waiting.number.copy()
        number[staying] = self.shelf.keep(number[staying])
        self._hold(replace(waiting, deadline=deadline, number=number)[~gone])
        return pages, ends[leaders]

    def _pages_of(
        self, waiting: Waiting, closing: np.ndarray, ends: np.ndarray
    ) -> tuple[Batch, np.ndarray]:
        """The pages in the order in which they fell due, and the first record of each."""
        if not len(closing):
            return Batch.concat([]), closing
        codes = mixed(waiting.code[closing], ends[closing].astype(np.uint64))
        _, first, page = np.unique(codes, return_index=True, return_inverse=True)
        leaders = closing[first]
        order = np.lexsort((leaders, waiting.deadline[leaders], ends[leaders]))
        records = self.shelf.take(waiting.number[closing])
        return as_pages(records, order.argsort()[page]), leaders[order]


def is_for_join(batch: Batch) -> np.ndarray:
    return (batch.kind >= PAGE) & (batch.kind <= IMPRESSION)


def _lanes(new: Batch, stream: str | None) -> dict[str, np.ndarray]:
    if stream:
        return {stream: np.ones(len(new), bool)}
    is_click = new.kind == CLICK
    clicked = is_click | (np.bincount(new.owners, new.column("chosen"), len(new)) > 0)
    return {"clicks": clicked, "pages": ~is_click}


def _key_codes(batch: Batch, rules: Rules) -> np.ndarray:
    """0 where there is no key."""
    if not rules.keyed or batch.key is None:
        return np.zeros(len(batch), np.uint64)
    which, keys = factorize(batch.key.tolist())
    codes = id_codes([key.hex() if key else "" for key in keys])
    return np.where([bool(key) for key in keys], codes, 0).astype(np.uint64)[which]


def _rows_clicked(pages: Batch, clicks: np.ndarray, rules: Rules) -> np.ndarray:
    """Each click's result, or `NEVER`. A click that has a key finds only that key's pages."""
    owners, rows = pages.owners, np.arange(len(pages.others))
    codes = mixed(pages.column("page")[owners], pages.others.ids())
    if rules.keyed:
        codes, rows = np.append(codes, codes ^ _key_codes(pages, rules)[owners]), np.tile(rows, 2)
    return least(codes, rows, clicks)


def _over_budget(sizes: np.ndarray, budget: int) -> np.ndarray:
    """The oldest, down to nine tenths of the budget, so that the next batch has room."""
    newer = sizes[::-1].cumsum()[::-1]
    return (newer > 0.9 * budget) & (sizes > 0) & (sizes.sum() > budget)
