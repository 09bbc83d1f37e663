"""Noticing a file whose scores are all the same, such as a list of only the relevant results."""

from contextlib import suppress

import numpy as np

from oml.core.kinds import SCORE
from oml.events.batch import Batch
from oml.events.wire import ERRORS, JSON
from oml.sources.files.reading import FileReading
from oml.sources.files.rows import FileRows

_FIRST_ROWS = 64


class EqualScores:
    """Decodes rows only until they show other feedback, or a second score."""

    def __init__(self, reading: FileReading) -> None:
        self._reading = reading
        self._scores: list[float] = []
        self.is_ruled_out = False

    def add(self, rows: FileRows) -> None:
        for part in (rows.part(0, _FIRST_ROWS), rows.part(_FIRST_ROWS, len(rows))):
            if not self.is_ruled_out and any(part.prints):
                batch = self._events(part)
                scores = [*self._scores, *batch.value[batch.kind == SCORE].tolist()]
                self.is_ruled_out = len(set(scores)) != 1 or any(
                    batch.kind[batch.is_feedback] != SCORE
                )
                self._scores = scores[:2]

    def check(self) -> None:
        """At the end of the file."""
        if not self.is_ruled_out and len(self._scores) > 1:
            raise self._reading.error(
                f"has the same score, {self._scores[0]:g}, in every row, and scores teach only "
                "where they differ. If each row is a match, give --field similar=true in place "
                "of the score."
            )

    def _events(self, rows: FileRows) -> Batch:
        sound, mapping = np.flatnonzero(rows.prints), self._reading.mapping
        if rows.table:
            return mapping.read_table(rows.table.rows(sound))
        records = [None] * len(sound)
        for place, at in enumerate(sound.tolist()):
            with suppress(*ERRORS):
                records[place] = JSON.record(rows.values[at])
        return mapping.read(records)
