"""Deciding whether a file is new, goes on from a known one, or overlaps one and is refused."""

from itertools import takewhile

import numpy as np

from oml.errors import InputError
from oml.sources.files.batch import Batch
from oml.sources.files.positions import VERSION, Known, Trail
from oml.sources.files.reading import Reading

PIPE_RECORDS = 16
"""A pipe that agrees with a known file for this many records is taken to be that file."""

_REMEDY = (
    "Nothing was learned from it, so that no record counts twice. To learn only its new records, "
    "put them in a file of their own. To learn all of it on top of the model, add --as-new. "
    "To start over, use another --state."
)


class Survey:
    """Compares the batches of a file with the known files, before any is learned."""

    def __init__(self, files: dict[str, Known], reading: Reading) -> None:
        self._files = files
        self._reading = reading
        ends = {known.records for known in files.values()}
        stops = ends | {end - 1 for end in ends}
        versions = {VERSION, *(known.version for known in files.values())}
        self._trails = {version: Trail(version, stops) for version in versions}
        self._samples = np.array([p for known in files.values() for p in known.sample], "<u4")
        self._last_seen: dict[tuple[int, int], int] = {}
        self._open_rows = {(k.version, k.records) for k in files.values() if k.open_row}
        self._texts: dict[tuple[int, int], bytes] = {}

    def add(self, batch: Batch) -> None:
        for version, trail in self._trails.items():
            before = trail.records
            prints = trail.add(batch)
            for index in np.flatnonzero(np.isin(prints, self._samples)).tolist():
                self._last_seen[version, int(prints[index])] = before + index + 1
            for each, record in self._open_rows:
                if each == version and before < record <= trail.records:
                    at = np.flatnonzero(batch.prints_in(version))[record - before - 1]
                    self._texts[version, record] = batch.values[at]

    @property
    def undecided(self) -> bool:
        """Whether more of a pipe must be seen."""
        seen = self._trails[VERSION].records
        return seen < PIPE_RECORDS and any(map(self._may_be, self._files.values()))

    def verdict(self, *, whole: bool) -> str | None:
        """The stream that the file goes on from, or None if it is new. Raises if it overlaps.

        `whole` says that all of the file has been seen, rather than the start of a pipe.
        """
        files = self._files
        matches = [
            stream
            for stream, known in files.items()
            if self._continues(known) or (not whole and self._may_be(known))
        ]
        if not self._trails[VERSION].records:
            return None
        match = max(reversed(matches), key=lambda stream: files[stream].records, default=None)
        if not self._reading.settings.as_new:
            for stream in reversed(files):
                if stream not in matches:
                    self._check_overlap(files[stream], files.get(match or ""), whole)
        return match

    def _continues(self, known: Known) -> bool:
        digests, row = self._trails[known.version].digests, known.open_row
        if digests.get(known.records) == known.digest:
            return True
        if row is None or not row.begins(self._texts.get((known.version, known.records), b"")):
            return False
        return known.records == 1 or digests.get(known.records - 1) == row.before

    def _may_be(self, known: Known) -> bool:
        """Whether what has been seen is shorter than `known`, and agrees where it can be told."""
        seen = self._trails[known.version].records
        return seen < known.records and 2 * self._agreed(known) >= seen + bool(seen)

    def _agreed(self, known: Known) -> int:
        """For how many records the file is sure to begin as `known` does."""
        digests = self._trails[known.version].digests
        marks = ((1 << power, mark) for power, mark in enumerate(known.marks))
        agreed = takewhile(lambda mark: digests.get(mark[0]) == mark[1], marks)
        return max((records for records, _ in agreed), default=0)

    def _check_overlap(self, other: Known, match: Known | None, whole: bool) -> None:
        start = match.records if match else 0
        version = (match or other).version
        unread = self._trails[version].records - start
        if unread <= 0:
            return
        agreed = 0 if match else self._agreed(other)
        hits = sum(self._last_seen.get((version, each), 0) > start for each in other.sample)
        if hits < 3 and 2 * hits <= len(other.sample):
            hits = 0  # A few records may repeat by chance.
        shared = max(agreed, hits * other.records / max(len(other.sample), 1))
        if not shared:
            return
        if whole:
            refuse = 2 * shared > min(other.records, unread)
        else:
            refuse = agreed >= PIPE_RECORDS or 2 * shared > other.records
        if not refuse or (match and not match.finished):  # An interrupted run always goes on.
            self._reading.warn(
                f"some records are also in {other.name!r}, which was learned before; "
                "they are learned again"
            )
        elif whole and not match and self._may_be(other):
            raise shorter_copy(self._reading, other)
        else:
            raise edited(self._reading, other)


class Skipper:
    """Passes over the part of a file that was learned before, and checks that it is that part."""

    def __init__(self, known: Known, trail: Trail, reading: Reading) -> None:
        self._known = known
        self._trail = trail
        self._reading = reading
        self._trailing = known.trailing

    def split(self, batch: Batch) -> tuple[Batch, Batch]:
        """The old and the new part of `batch`. The old part is added to the trail."""
        known, trail = self._known, self._trail
        prints = batch.prints_in(known.version)
        counted = np.flatnonzero(prints)
        wanted = known.records - trail.records
        if wanted > len(counted):
            trail.add(batch)
            return batch, batch.part(0, 0)
        end = 0
        if wanted > 0:
            end = int(counted[wanted - 1]) + 1
            trail.add(batch.part(0, end - 1))
            before = trail.digest
            last = batch.part(end - 1, end)
            trail.add(last)
            self._check(before, last)
        # A footer or half a line may since have given way to new records.
        stop = end
        while self._trailing and stop < len(batch) and not prints[stop]:
            self._trailing -= 1
            stop += 1
        if stop < len(batch):
            self._trailing = 0
        trail.add(batch.part(end, stop))
        return batch.part(0, stop), batch.part(stop, len(batch))

    def finish(self) -> None:
        if self._trail.records < self._known.records:
            raise shorter_copy(self._reading, self._known)

    def _check(self, before: str, last: Batch) -> None:
        row = self._known.open_row
        if self._trail.digest == self._known.digest:
            return
        if not (row and row.before == before and row.begins(last.values[0])):
            raise edited(self._reading, self._known)
        self._reading.warn(
            f"line {last.offsets[0]} was learned while it was only partly written; "
            "it is not learned again"
        )


def shorter_copy(reading: Reading, known: Known) -> InputError:
    return InputError(
        f"{reading.name} looks like a shorter copy of {known.name!r}, of which this state has "
        f"read {known.records:,} records. {_REMEDY}"
    )


def edited(reading: Reading, known: Known) -> InputError:
    return InputError(
        f"{reading.name} repeats much of {known.name!r}, of which this state has read "
        f"{known.records:,} records, but is not that file with more added: it may have been "
        f"edited, sorted or merged. {_REMEDY}"
    )
