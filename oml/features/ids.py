"""Putting vectors in the place of ids."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from oml.core.ids import id_codes
from oml.events.event import Event
from oml.events.faults import Fault
from oml.features.arrays import name_of
from oml.features.catalogue import Catalogue
from oml.features.vectors import Vectors

_ID = (str, int)


class Ids:
    def __init__(self, vectors: Vectors | None) -> None:
        self._vectors = vectors

    def resolve(self, events: Sequence[Event]) -> Sequence[Event | Fault]:
        ids = [p for event in events for p in (event.x, *event.others) if isinstance(p, _ID)]
        if not ids:
            return events
        if self._vectors:
            self._vectors.refresh()
        table = self._vectors.items if self._vectors else None
        rows = iter(table.rows(id_codes(ids)).tolist() if table else [-1] * len(ids))
        return [_resolved(event, rows, table) for event in events]


def _resolved(event: Event, rows: Iterator[int], table: Catalogue | None) -> Event | Fault:
    points, fault = [event.x, *event.others], None
    for at, point in enumerate(points):
        if not isinstance(point, _ID):
            continue
        if (row := next(rows)) >= 0 and table:
            points[at] = table.take(np.array(row))
        elif table:
            text = f"{name_of(event, at)} is the id {point!r:.80}, which --vectors does not hold"
            fault = fault or Fault("unknown_id", text)
        else:
            text = f"{name_of(event, at)} is {point!r:.80}, not a point; ids need --vectors FILE"
            fault = fault or Fault("wrong_type", text)
    return fault or replace(event, x=points[0], others=points[1:])
