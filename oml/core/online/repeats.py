"""Events that were seen before, and are no new evidence.

An event is known by its difference and its target. A known event is a repeat if it

- follows itself, or the event that it followed last time: it was sent again; or
- has been learned far more often than the typical known event: it is a hot pair.

On a small set of points events recur by chance, and how often each does so is information. So an
event that is common enough may follow anything, and a pair that gets several answers is never hot.
A pass over the whole stream from its start is learned too, since it favours no event, but it is no
evidence.
"""

from typing import Any, Self

import numpy as np

from oml.core.kinds import EXACT
from oml.core.native.jit import cached_jit
from oml.core.native.simd import OPTIONS, kernel
from oml.core.online.scores import FRESH, LAPPED, OWED, REPEAT, SKIPPED

HOT = 4  # times the typical count; a uniform draw of pairs seldom gets there
COMMON, PROVEN = 16, 4  # with one in 16 of the counts, and 4 or more, it may follow itself
OPENING = 8  # the events by which a new pass over the stream is known; hot pairs could mimic two
WAYS = 8  # events in a bucket, which is one cache line; the one longest unseen makes room
FIRST_BUCKETS, FEW_BUCKETS, MOST_BUCKETS = 8, 128, 1024  # up to 64 kB, which stays in the cache
_ENDLESS = 2**62
_BUDGET_SHARE = 8  # of the bytes for past events, from FEW_BUCKETS up

# An entry holds bits of the difference's hash, the target's, the earlier event's, and a count.
_PAIR, _EVENT, _BEFORE = 40, 28, 16  # where each begins
_PAIR_MASK, _TAG_MASK, _COUNT_MASK = 2**23 - 1, 2**12 - 1, 2**16 - 1
_ODD = 0x2545F4914F6CDD1D
_TALLIES = (
    "entries",
    "counts",  # their sum over the entries
    "singles",  # entries with a count of 1
    "last",  # the hash of the last event,
    "recent",  # of the last few,
    "opening",  # and of the first few
    "strangers",  # unknown events in a row
    "lap",  # events since the opening
    "lap_left",  # events that are left of a new pass
    "owed",  # events that were learned though well known
)
_ENTRIES, _COUNTS, _SINGLES, _LAST, _RECENT = range(5)
_OPENING, _STRANGERS, _LAP, _LAP_LEFT, _OWED = range(5, len(_TALLIES))


@kernel
def _mixed(bits: Any) -> int:
    bits = (bits ^ (bits >> 32 & 0xFFFFFFFF)) * _ODD
    return bits ^ (bits >> 29 & 0x7FFFFFFFF)


@kernel
def _look_up(table: np.ndarray, tally: np.ndarray, pair: int, event: int) -> int:
    """Judge an event by these two hashes, and put it first in its bucket."""
    pair &= _PAIR_MASK
    bucket, key = pair & (len(table) - 1), pair << (_PAIR - _EVENT) | event & _TAG_MASK
    place, answers = WAYS - 1, 0
    for way in range(WAYS):
        answers += table[bucket, way] >> _PAIR == pair
    for way in range(WAYS if answers else 0):
        place = way if table[bucket, way] >> _EVENT == key else place
    entry, before = table[bucket, place], tally[_LAST] & _TAG_MASK
    count = entry & _COUNT_MASK if entry >> _EVENT == key else 0

    verdict = LAPPED if _in_lap(tally, event, count > 0) else FRESH
    if count >= PROVEN and count * COMMON >= tally[_COUNTS]:
        verdict = FRESH
    elif event == tally[_LAST] or (
        count and not verdict and entry >> _BEFORE & _TAG_MASK == before
    ):
        verdict = SKIPPED
    if verdict == FRESH and answers == 1 and count >= HOT * _typical_count(tally):
        verdict = SKIPPED
    tally[_OWED] += verdict == LAPPED or (verdict == FRESH and count >= HOT)
    count = min(count + (verdict == FRESH or not count), _COUNT_MASK)

    tally[_ENTRIES] += entry == 0
    tally[_COUNTS] += count - (entry & _COUNT_MASK)
    tally[_SINGLES] += (count == 1) - (entry & _COUNT_MASK == 1)
    for way in range(WAYS - 1, 0, -1):  # a fixed count, so that it is unrolled
        if way <= place:
            table[bucket, way] = table[bucket, way - 1]
    if event == tally[_LAST]:
        before = entry >> _BEFORE & _TAG_MASK
    table[bucket, 0], tally[_LAST] = key << _EVENT | before << _BEFORE | count, event
    return verdict


@kernel
def _typical_count(tally: np.ndarray) -> float:
    return 1.0 if 2 * tally[_SINGLES] >= tally[_ENTRIES] else tally[_COUNTS] / tally[_ENTRIES]


@kernel
def _in_lap(tally: np.ndarray, event: int, known: bool) -> bool:
    """Whether the stream has begun again with its first events, and is still in that pass."""
    if event != tally[_LAST]:
        tally[_RECENT] = tally[_RECENT] << 64 // OPENING | event & 2 ** (64 // OPENING) - 1
        tally[_STRANGERS] = 0 if known else tally[_STRANGERS] + 1
        tally[_LAP] += 1
        tally[_LAP_LEFT] = max(tally[_LAP_LEFT] - 1, 0)
        if tally[_LAP] == OPENING and not tally[_OPENING]:
            tally[_OPENING], tally[_LAP] = tally[_RECENT], 0
        elif tally[_RECENT] == tally[_OPENING] and tally[_STRANGERS] < OPENING:
            tally[_LAP_LEFT], tally[_LAP] = tally[_LAP], 0
    return bool(tally[_LAP_LEFT] > 0)


@cached_jit(**OPTIONS)
def _mark(
    z: np.ndarray,
    d: np.ndarray,
    kind: np.ndarray,
    scores: np.ndarray,
    t: int,
    table: np.ndarray,
    tally: np.ndarray,
    room: int,
) -> int:
    """Judge the events from t on, while the table has fewer than `room` entries."""
    t = max(t, 0)  # spares the checks for negative indices
    while t < len(d) and tally[_ENTRIES] < room:
        pair = 0
        for i in range(z.shape[1]):  # a zero adds nothing, so new features change no hash
            pair += _mixed(np.float64(z[t, i] + 0.0).view(np.int64) * (2 * i + 1))
        if pair:
            target = np.float64(d[t]).view(np.int64) if kind[t] == EXACT else np.int64(kind[t])
            pair = _mixed(pair)
            scores[REPEAT, t] = _look_up(table, tally, pair, _mixed(pair + _mixed(target)))
            if tally[_OWED] and scores[REPEAT, t] == FRESH and _typical_count(tally) == 1:
                scores[OWED, t], tally[_OWED] = tally[_OWED], 0
        t += 1
    return t


class Repeats:
    """A table of the last few thousand different events, which takes its memory as they arrive."""

    def __init__(self) -> None:
        self._tally = np.zeros(len(_TALLIES), np.int64)
        self._most, self._room = MOST_BUCKETS, 0
        self._fill(FIRST_BUCKETS, np.empty(0, np.int64))

    def limit(self, budget: int) -> None:
        """Grow no further than suits a model that has `budget` bytes for past events."""
        buckets = min(max(budget // (_BUDGET_SHARE * 8 * WAYS), FEW_BUCKETS), MOST_BUCKETS)
        self._most = 1 << buckets.bit_length() - 1
        self._room = self._room if len(self._table) < self._most else _ENDLESS

    def mark(self, z: np.ndarray, d: np.ndarray, kind: np.ndarray, scores: np.ndarray) -> None:
        """Mark the repeats in the scores, where every event is fresh so far."""
        t = 0
        while (t := _mark(z, d, kind, scores, t, self._table, self._tally, self._room)) < len(d):
            self._fill(2 * len(self._table), self._entries())

    def state(self) -> dict[str, Any]:
        """What `from_state` takes."""
        tallies = dict(zip(_TALLIES, self._tally.tolist(), strict=True))
        return {"tallies": tallies, "buckets": len(self._table), "table": self._entries()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        repeats = cls()
        repeats._tally[:] = [state["tallies"][name] for name in _TALLIES]
        repeats._fill(state["buckets"], state["table"])
        return repeats

    def _entries(self) -> np.ndarray:
        return self._table[self._table != 0]

    def _fill(self, buckets: int, entries: np.ndarray) -> None:
        """Put the entries in a new table, in their order. It is doubled when a quarter full."""
        self._table = np.zeros((buckets, WAYS), np.int64)
        self._room = buckets * WAYS // 4 if buckets < self._most else _ENDLESS
        if len(entries):
            bucket = entries >> _PAIR & (buckets - 1)
            order = np.argsort(bucket, kind="stable")
            bucket = bucket[order]
            way = np.arange(len(bucket)) - np.searchsorted(bucket, bucket)
            self._table[bucket, way] = entries[order]
