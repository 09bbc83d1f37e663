"""How far the events' own time has come. A lane is a run of records that are roughly in order."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

RECENT = 15
"""A lane's time is the median of so many records' times, so that a few absurd ones say nothing."""
_UNTIMED_SECONDS = 0.001
"""A record without a time comes so long after the one before it."""


@dataclass
class Watermark:
    recent: dict[str, list[float]] = field(default_factory=dict)
    """Each lane's latest times."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many records each lane has had."""
    last_time: float = 0.0
    untimed: int = 0
    """The records since the last one that had a time."""

    def time_of(self, lane: str) -> float:
        times = sorted(self.recent.get(lane, ()), reverse=True)
        return times[RECENT // 2] if len(times) > RECENT // 2 else -np.inf

    def time(self, holding: Collection[str]) -> float:
        """That of the slowest lane that holds it back; if none does, that of the fastest."""
        fastest = max(map(self.time_of, self.recent), default=-np.inf)
        return min([fastest, *map(self.time_of, holding)])

    def filled(self, times: np.ndarray) -> np.ndarray:
        """With a time in place of each NaN."""
        places, known = np.arange(len(times)), np.isfinite(times)
        last = np.maximum.accumulate(np.where(known, places, -1))
        bases = np.where(last < 0, self.last_time, times[last])
        since = places - last + self.untimed * (last < 0)
        self.last_time, self.untimed = float(bases[-1]), int(since[-1])
        return bases + _UNTIMED_SECONDS * since

    def advance(self, times: np.ndarray, lanes: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Each lane's time after each record. `lanes` masks the records that are in each."""
        found = {}
        for lane, mask in lanes.items():
            before = self.recent.get(lane, [])
            every = np.concatenate([np.full(RECENT - len(before), -np.inf), before, times[mask]])
            medians = np.sort(sliding_window_view(every, RECENT))[:, RECENT // 2]
            found[lane] = medians[mask.cumsum()]
            self.recent[lane] = [time for time in every[-RECENT:].tolist() if time > -np.inf]
            self.counts[lane] = self.counts.get(lane, 0) + int(mask.sum())
        return found


def first_above(values: np.ndarray, starts: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """For each start, the first index from there whose value is above its limit, or `len(values)`.

    >>> first_above(np.array([1, 5, 2, 3]), np.array([0, 2, 2]), np.array([2, 2, 3])).tolist()
    [1, 3, 4]
    """
    greatest = [np.append(values, np.inf)]  # of the 1, 2, 4, ... values from each index on
    while (span := 1 << len(greatest) - 1) <= len(values):
        greatest.append(np.maximum(greatest[-1], np.append(greatest[-1][span:], [np.inf] * span)))
    found = starts.copy()
    for level in reversed(range(len(greatest))):
        found += (greatest[level][found] <= limits) << level
    return found
