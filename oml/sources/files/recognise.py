"""Telling by its beginning whether a file is new, or goes on from one that was learned before.

Records that come again further on say nothing: in a click log, popular queries give equal lines.
"""

from itertools import takewhile

import numpy as np

from oml.errors import InputError
from oml.sources.files.positions import VERSION, KnownFile, Trail
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows

BEGINNING = 32
"""Files that agree until they have had this many different records are the same file."""

_REMEDY = (
    "Nothing was learned from it, so that no record counts twice. To learn only its new records, "
    "put them in a file of their own. To learn all of it on top of the model, add --as-new. "
    "To start over, use another --state."
)


class Survey:
    """Compares the first rows of a file with the known files, before any is learned."""

    def __init__(self, files: dict[str, KnownFile], reading: FileReading) -> None:
        self._files, self._reading = files, reading
        stops = {known.records - back for known in files.values() for back in (0, 1)}
        self._trails = {v: Trail(v, stops) for v in {known.version for known in files.values()}}
        self._trails.setdefault(VERSION, Trail(VERSION))
        self._different: set[int] = set()
        self._beginning = 0
        """How many records it took to have had BEGINNING different ones, or has taken so far."""
        self._open_rows = {(k.version, k.records): b"" for k in files.values() if k.open_row}
        """What stands where a known file ended in an open row."""

    def add(self, rows: FileRows) -> None:
        for fingerprint in filter(None, rows.prints):
            if len(self._different) == BEGINNING:
                break
            self._different.add(fingerprint)
            self._beginning += 1
        for version, record in self._open_rows:
            trail = self._trails[version]
            counted = np.flatnonzero(trail.prints_of(rows))
            if 0 <= (place := record - trail.records - 1) < len(counted):
                self._open_rows[version, record] = rows.values[counted[place]]
        for trail in self._trails.values():
            trail.add(rows)

    def is_open(self) -> bool:
        """Whether the file may yet turn out to hold all of a known one."""
        return any(map(self._may_be, self._files.values()))

    def has_begun_alike(self) -> bool:
        return any(self._may_be(each) and self._begins_as(each) for each in self._files.values())

    def match(self, *, on_trust: bool = False) -> str | None:
        """The stream that the file goes on from. A pipe cannot be read twice, so it is trusted."""
        found = [
            stream
            for stream, known in reversed(self._files.items())
            if self._continues(known) or (on_trust and self._may_be(known))
        ]
        return max(found, key=lambda stream: self._files[stream].records, default=None)

    def refuse_copies(self) -> None:
        """For a file with no match, which must not begin as a known one does and then part."""
        for known in reversed(self._files.values()):
            shorter = min(known.records, self._trails[known.version].records)
            if self._begins_as(known) or 2 * self._agreed(known) > shorter:
                raise (_shorter if self._may_be(known) else _edited)(self._reading, known)

    def _continues(self, known: KnownFile) -> bool:
        digests, row = self._trails[known.version].digests, known.open_row
        if digests.get(known.records) == known.digest:
            return True
        if row is None or not row.begins(self._open_rows[known.version, known.records]):
            return False
        return known.records == 1 or digests.get(known.records - 1) == row.before

    def _may_be(self, known: KnownFile) -> bool:
        """Whether what has been seen is shorter than `known`, and agrees where it can be told."""
        seen = self._trails[known.version].records
        marks_passed = min(seen.bit_length(), len(known.marks))
        return seen < known.records and self._agreed(known).bit_length() == marks_passed

    def _begins_as(self, known: KnownFile) -> bool:
        return len(self._different) == BEGINNING and self._agreed(known) >= self._beginning

    def _agreed(self, known: KnownFile) -> int:
        """For how many records the file is sure to agree with `known`."""
        digests = self._trails[known.version].digests
        marks = ((1 << power, mark) for power, mark in enumerate(known.marks))
        agreed = takewhile(lambda mark: digests.get(mark[0]) == mark[1], marks)
        return max((records for records, _ in agreed), default=0)


class Skipper:
    """Passes over the part of a file that was learned before, and checks that it is that part."""

    def __init__(self, known: KnownFile, trail: Trail, reading: FileReading) -> None:
        self._known, self._trail, self._reading = known, trail, reading
        self._trailing = known.trailing

    def skip(self, rows: FileRows) -> int:
        """How many of the rows are old. Those are added to the trail."""
        trail, prints = self._trail, self._trail.prints_of(rows)
        counted, wanted = np.flatnonzero(prints), self._known.records - trail.records
        if wanted > len(counted):
            trail.add(rows)
            return len(rows)
        end = int(counted[wanted - 1]) + 1 if wanted > 0 else 0
        if end:
            trail.add(rows.part(0, end - 1))
            self._add_last(rows.part(end - 1, end))
        # A footer or half a line may since have given way to new records.
        stop = end
        while self._trailing and stop < len(rows) and not prints[stop]:
            self._trailing -= 1
            stop += 1
        if stop < len(rows):
            self._trailing = 0
        trail.add(rows.part(end, stop))
        return stop

    def finish(self) -> None:
        if self._trail.records < self._known.records:
            raise _shorter(self._reading, self._known)

    def _add_last(self, last: FileRows) -> None:
        row, before = self._known.open_row, self._trail.digest
        self._trail.add(last)
        if self._trail.digest == self._known.digest:
            return
        if not (row and row.before == before and row.begins(last.values[0])):
            raise _edited(self._reading, self._known)
        self._reading.warn(
            f"line {last.offsets[0]} was learned while it was only partly written; "
            "it is not learned again"
        )


def _shorter(reading: FileReading, known: KnownFile) -> InputError:
    return reading.error(
        f"looks like a shorter copy of {known.name!r}, of which this state has read "
        f"{known.records:,} records. {_REMEDY}"
    )


def _edited(reading: FileReading, known: KnownFile) -> InputError:
    return reading.error(
        f"begins as {known.name!r} does, of which this state has read {known.records:,} records, "
        f"but is not that file with more added: it may have been edited. {_REMEDY}"
    )
