"""Finding the vectors that a batch's ids stand for."""

from dataclasses import dataclass, replace

import numpy as np

from oml.core.kinds import CLICKS, TRIPLET
from oml.events.batch import Batch
from oml.events.faults import Fault
from oml.events.points import NO_BLOCK, Points
from oml.features.catalogue import Catalogue
from oml.features.vectors import Vectors


@dataclass(frozen=True, slots=True)
class _Block:
    """A catalogue as a block of points, so that no vector is copied until it is learned."""

    catalogue: Catalogue

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self.catalogue.take(rows)


def look_up(batch: Batch, vectors: Vectors | None) -> tuple[Batch, int]:
    """The batch with its ids' vectors, and how many unknown items were left out of their lists.

    Any other unknown id rejects its event, as does a list of which nothing is left.
    """
    if batch.x.id is None and batch.others.id is None:
        return batch, 0
    found = _found(batch, vectors)
    no_x, unknown = _unknown(found)
    if not (no_x.any() or unknown.any()):
        return found, 0

    owners, kind = batch.owners, batch.kind
    near, far = (
        np.bincount(owners[~unknown & (batch.column("chosen") == side)], minlength=len(batch)) > 0
        for side in (True, False)
    )
    goes_on = ((kind == CLICKS) & (near | far)) | ((kind == TRIPLET) & near & far)
    left_out = unknown & (goes_on & ~no_x & bool(vectors))[owners]
    lost = np.flatnonzero(unknown & ~left_out)[::-1]  # so that an event's first one is named
    points = dict(zip(owners[lost].tolist(), (batch.places[lost] + 1).tolist(), strict=True))
    points |= dict.fromkeys(np.flatnonzero(no_x).tolist(), 0)
    faults = {at: _fault(batch.point_name(at, point), vectors) for at, point in points.items()}
    found = found.rejected(faults)
    return found.with_others(~left_out) if left_out.any() else found, int(left_out.sum())


def _found(batch: Batch, vectors: Vectors | None) -> Batch:
    if not vectors:
        return batch
    return replace(batch, x=_in(batch.x, vectors.queries), others=_in(batch.others, vectors.items))


def _in(points: Points, catalogue: Catalogue) -> Points:
    if points.id is None:
        return points
    rows = catalogue.rows(points.id)
    return replace(
        points,
        blocks=(*points.blocks, _Block(catalogue)),
        block=np.where(rows < 0, points.block, len(points.blocks)),
        row=np.where(rows < 0, points.row, rows),
    )


def _unknown(batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """Which of the points x, and which of the others, are needed and have no values."""
    needed = batch.is_feedback
    no_x = (batch.x.block == NO_BLOCK) & needed
    return no_x, (batch.others.block == NO_BLOCK) & needed.repeat(batch.counts)


def _fault(point: str, vectors: Vectors | None) -> Fault:
    if not vectors:
        return Fault("wrong_type", f"{point} is an id, not a point; ids need --vectors FILE")
    has_own = point == "x" and vectors.queries is not vectors.items
    holder = "--query-vectors" if has_own else "the catalogue of vectors"
    return Fault("unknown_id", f"{point} is an id that {holder} does not hold")
