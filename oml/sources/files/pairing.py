"""From labelled points to similar and dissimilar pairs, in bounded memory.

Each point is paired with one of its class and one of another, and then joins a pool from which
its other pairs are drawn. Those keep every class in play when the file is sorted by label. The
pairs depend only on the rows so far, so a resumed or grown file gives those of a single pass.
"""

import re
from random import Random
from unicodedata import normalize

from oml.errors import InputError
from oml.sources.files.batch import Batch, Reading, quote

_POOL_POINTS = 8192
_POOL_NUMBERS = 1 << 19
_MAX_KEYS = 4096
_COMPARED_LABELS = 1000


class Pairing:
    """Points are paired only with points of the same key."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._pools: dict[bytes | None, _Pool] = {}
        self._evictions = Random(0)
        self._spellings: dict[str, str] = {}
        self._points = 0
        self._pairable = False

    def remember(self, batch: Batch) -> None:
        """Take in points whose pairs were learned in an earlier run."""
        for index in range(len(batch.labels)):
            if batch.labels[index]:
                self._add(batch, index)

    def pair(self, batch: Batch) -> Batch:
        offsets: list[int] = []
        pairs = Batch([], offsets)
        for index, value in enumerate(batch.values):
            if index in batch.faults:
                pairs.faults[len(pairs)] = batch.faults[index]
            label = batch.labels[index]
            events = self._draw(self._add(batch, index), label) if label else [value]
            pairs.values += events
            offsets += [batch.offsets[index]] * len(events)
            pairs.keys += batch.keys[index : index + 1] * len(events)
        return pairs

    def finish(self) -> None:
        if self._points and not self._pairable:
            raise InputError(
                f"{self._reading.name} gives no pairs: that takes two rows with the same label and "
                "one with another. Check --label-column."
            )

    def _add(self, batch: Batch, index: int) -> "_Pool":
        key = batch.keys[index] if batch.keys else None
        pool = self._pools[key] = self._pools.pop(key) if key in self._pools else _Pool()
        if len(self._pools) > _MAX_KEYS:
            del self._pools[next(iter(self._pools))]  # The one that has waited longest.
        point, label = batch.values[index], batch.labels[index]
        capacity = min(_POOL_POINTS, _POOL_NUMBERS // (point.count(b",") + 1)) // len(self._pools)
        while pool.size >= max(capacity, 16):
            pool.evict(label, self._evictions)
        if label not in pool.members:
            self._check_spelling(label)
        pool.add(point, label)
        self._points += 1
        self._pairable = self._pairable or pool.size > len(pool.labels) > 1
        return pool

    def _check_spelling(self, label: str) -> None:
        """`a` and `A` can be two classes, so labels that look alike are pointed out, not merged."""
        if len(self._spellings) < _COMPARED_LABELS:
            plain = re.sub(r"[\s\x00-\x1f]+|\.$", "", normalize("NFKC", label).casefold())
            if (first := self._spellings.setdefault(plain, label)) != label:
                self._reading.warn(f"the labels {quote(first)} and {quote(label)} are two classes")

    def _draw(self, pool: "_Pool", newest: str) -> list[bytes]:
        if len(pool.labels) < 2:
            return []  # Similar pairs alone would only shrink the metric.
        count = self._reading.settings.pairs_per_point
        random = Random(self._points)
        events = []
        for turn in range(0, count, 2):
            label = pool.labels[_below(len(pool.labels), random)] if turn else newest
            members = pool.members[label]
            if len(members) < 2:
                continue
            at = _below(len(members), random) if turn else len(members) - 1
            mate = members[(at + 1 + _below(len(members) - 1, random)) % len(members)]
            other = pool.labels[_below(len(pool.labels) - 1, random)]
            strangers = pool.members[pool.labels[-1] if other == label else other]
            stranger = strangers[_below(len(strangers), random)]
            both = [
                b'{"x":%b,"y":%b,"similar":true}' % (members[at], mate),
                b'{"x":%b,"y":%b,"similar":false}' % (members[at], stranger),
            ]
            events += both if turn + 1 < count else [both[_below(2, random)]]
        return events


class _Pool:
    def __init__(self) -> None:
        self.members: dict[str, list[bytes]] = {}
        self.labels: list[str] = []
        self.size = 0

    def add(self, point: bytes, label: str) -> None:
        if label not in self.members:
            self.members[label] = []
            self.labels.append(label)
        self.members[label].append(point)
        self.size += 1

    def evict(self, arriving: str, random: Random) -> None:
        """Drop a point of the arriving class or of a random one, whichever is larger."""
        at = _below(len(self.labels), random)
        members = max(self.members[self.labels[at]], self.members.get(arriving, []), key=len)
        del members[_below(len(members), random)]
        self.size -= 1
        if not members:
            del self.members[self.labels.pop(at)]


def _below(count: int, random: Random) -> int:
    """Of `Random`'s methods, only `random` is promised to be the same in every Python."""
    return int(random.random() * count)
