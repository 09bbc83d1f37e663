"""Dividing what was decoded among the models that it is for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, groupby

import numpy as np

from oml.events.decode import Decoded
from oml.events.event import Event, Rows

_SHORTEST_RUN = 16
"""Rows are not worth keeping as arrays if events cut them into shorter runs than this."""

_NONE = np.zeros(0, np.int64)

Run = tuple[Rows | list[Event], Sequence[int] | np.ndarray]
"""Consecutive events of one model, and their items."""


@dataclass(slots=True)
class Share:
    """The items of one key."""

    rows: Rows | None = None
    at: np.ndarray = field(default_factory=lambda: _NONE)
    """The items of the rows."""
    events: dict[int, Event] = field(default_factory=dict)
    broken: list[int] = field(default_factory=list)
    """The items that could not be decoded."""

    def items(self) -> np.ndarray:
        """Those of the rows and the events, in order."""
        return np.sort(np.concatenate([self.at, np.fromiter(self.events, np.int64)]))

    def runs(self) -> list[Run]:
        rows, events = self.rows, self.events
        if rows and not events:
            return [(rows, self.at)]
        if not rows or len(rows) < _SHORTEST_RUN * len(events):
            events = (
                events | dict(zip(self.at.tolist(), rows.events(), strict=True)) if rows else events
            )
            items = sorted(events)
            return [([events[item] for item in items], items)] if items else []
        runs: list[Run] = []
        start = 0
        for end, group in groupby(sorted(events), lambda item: int(self.at.searchsorted(item))):
            items = list(group)
            runs += [(rows[start:end], self.at[start:end]), ([events[i] for i in items], items)]
            start = end
        runs.append((rows[start:], self.at[start:]))
        return [run for run in runs if len(run[1])]


def whole(decoded: Decoded) -> Share:
    rows, at, _ = decoded.block or (None, _NONE, None)
    return Share(rows, at, decoded.events, list(decoded.faults))


def by_key(
    decoded: Decoded, message_keys: Sequence[bytes | None] | None
) -> Iterator[tuple[bytes | None, Share]]:
    """By the keys of the messages; or, without those, by the keys that were in a field."""
    codes: dict[bytes | None, int] = defaultdict(count().__next__)
    rows, at, keys = decoded.block or (None, _NONE, None)
    if message_keys is not None:
        owners = np.fromiter(map(codes.__getitem__, message_keys), np.int64)[decoded.messages]
    else:
        owners = np.zeros(len(decoded.messages), np.int64)
        owners[at] = np.fromiter(map(codes.__getitem__, keys or [None] * len(at)), np.int64)
        for item, found in (decoded.events | decoded.faults).items():
            owners[item] = codes[found.key]
    shares = [Share() for _ in codes]
    for item, event in decoded.events.items():
        shares[owners[item]].events[item] = event
    for item in decoded.faults:
        shares[owners[item]].broken.append(item)
    if rows:
        owned = owners[at].astype(np.min_scalar_type(len(codes)))  # short integers sort fastest
        order = owned.argsort(kind="stable")
        rows, at, start = rows[order], at[order], 0
        for share, end in zip(shares, np.bincount(owned).cumsum().tolist(), strict=False):
            share.rows, share.at, start = rows[start:end], at[start:end], end
    if message_keys is not None or not (decoded.events or decoded.faults):
        return zip(codes, shares, strict=True)
    names = list(codes)  # in the order of their first events, which decides who gets the last model
    return ((names[code], shares[code]) for code in dict.fromkeys(owners.tolist()))
