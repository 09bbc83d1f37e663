"""A file as a source of events."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from oml.config.settings import Settings
from oml.errors import InputError
from oml.sources.base import Chunk, Position, Source
from oml.sources.files.forms import read_rows
from oml.sources.files.positions import VERSION, KnownFile, Trail, known_files, next_stream
from oml.sources.files.reading import FileReading
from oml.sources.files.recognise import Skipper, Survey
from oml.sources.files.remarks import Remarks
from oml.sources.files.rows import FileRows
from oml.sources.files.scores import EqualScores
from oml.sources.files.stored import StoredFile

_HELD_BYTES = 1 << 23
"""How much of a pipe may be held while it is compared with the known files."""

Steps = Iterator[list[Chunk]]
"""Each step is a bounded amount of work, so that the loop stays responsive. Some give nothing."""
Recognised = Generator[list[Chunk], None, tuple[str | None, Iterator[FileRows]]]
"""Steps that end with the known stream that the file goes on from, and its rows from the start."""


class FileSource(Source):
    """The events in a file, or in standard input if `path` is `-`.

    `poll` raises `InputError` where the file cannot be read on, after the records before that.
    """

    def __init__(self, path: str, settings: Settings, *, alone: bool = True) -> None:
        """Unless `alone`, the file need not be able to teach anything by itself."""
        name = "standard input" if path == "-" else Path(path).name
        self._name = "".join(char if char.isprintable() else "?" for char in name)
        self._reading = FileReading(path, settings)
        self._file = StoredFile(path, self._reading)
        self._alone = alone
        self._steps: Steps | None = None
        self.already_read = 0
        """Records passed over as learned before. It grows during the first polls."""

    def resume(self, shard: str, positions: Mapping[str, Position]) -> dict[str, Position]:
        files = known_files(positions)
        piped = self._file.size is None
        if self._reading.settings.as_new:
            # The same command, run again after an interruption, must not start over.
            files = {name: known for name, known in files.items() if not (known.finished or piped)}
        self._steps = self._read(files, next_stream(positions))
        return dict(positions)

    def poll(self, timeout: float) -> list[Chunk]:
        if self.finished or self._steps is None:
            return []
        self._file.patience = timeout
        try:
            return next(self._steps)
        except StopIteration:
            self.finished = True
            return []

    def progress(self) -> tuple[int, int | None]:
        """Bytes read, as stored, and the file's size. A pipe has none."""
        done, size = self._file.done, self._file.size
        return done, None if size is None else max(size, done)

    def close(self) -> None:
        self._file.close()

    def _read(self, files: dict[str, KnownFile], new_stream: str) -> Steps:
        match, all_rows = None, read_rows(self._file, self._reading)
        if files:
            recognise = self._recognise_pipe if self._file.size is None else self._recognise_file
            match, all_rows = yield from recognise(files)
        elif self._alone and self._file.size is not None:
            yield from self._refuse_equal_scores()
        stream, trail = match or new_stream, Trail(files[match].version if match else VERSION)
        skipper = Skipper(files[match], trail, self._reading) if match else None
        remarks, scores = Remarks(self._reading), EqualScores(self._reading)
        for rows in all_rows:
            remarks.add(rows)
            scores.add(rows)
            if first := skipper.skip(rows) if skipper else 0:
                old = rows.part(0, first)
                blanks = len(old.table.blank) if old.table else old.values.count(b"")
                self.already_read += first - blanks
            if first == len(rows):
                yield []
            for start in range(first, len(rows), step := self.max_records):
                yield [self._chunk(stream, rows.part(start, start + step), trail)]
        if skipper:
            skipper.finish()
        if self._alone and files.keys() <= {stream}:  # else there is more to compare these with
            scores.check()
            remarks.check_classes()
        yield [Chunk(stream, self._name, [], (), trail.position(self._name, finished=True))]

    def _refuse_equal_scores(self) -> Steps:
        """Before they are learned: sent again as matches, they would count as repeats."""
        scores = EqualScores(self._reading)
        try:
            for rows in read_rows(self._file, self._reading):
                scores.add(rows)
                if scores.is_ruled_out:
                    return
                yield []
        except InputError:  # The next pass raises it, after the good part.
            return
        scores.check()

    def _recognise_file(self, files: dict[str, KnownFile]) -> Recognised:
        reading, surveys = self._reading, []
        for version in sorted({VERSION, *(known.version for known in files.values())})[::-1]:
            reading.version = version
            surveys.append(survey := Survey(files, reading))
            with suppress(InputError):  # The next pass raises it, after the good part.
                for rows in read_rows(self._file, reading):
                    survey.add(rows)
                    if not survey.is_open():
                        break
                    yield []
            if match := survey.match():
                return match, read_rows(self._file, reading)
        reading.version = VERSION
        for survey in () if reading.settings.as_new else surveys:
            survey.refuse_copies()
        return None, read_rows(self._file, reading)

    def _recognise_pipe(self, files: dict[str, KnownFile]) -> Recognised:
        survey, all_rows = Survey(files, self._reading), read_rows(self._file, self._reading)
        held, size, has_ended = [], 0, True
        for rows in all_rows:
            survey.add(rows)
            held += [rows] if rows else []
            size += sum(map(len, rows.values)) + 100 * len(rows)
            if not survey.is_open() or survey.has_begun_alike() or size > _HELD_BYTES:
                has_ended = False
                break
            yield []
        if not (match := survey.match(on_trust=not has_ended)):
            survey.refuse_copies()
        return match, chain(held, all_rows)

    def _chunk(self, stream: str, rows: FileRows, trail: Trail) -> Chunk:
        """Moves the trail on."""
        before = trail.copy()
        trail.add(rows)

        def position_after(count: int) -> Position | None:
            (between := before.copy()).add(rows.part(0, count))
            return between.position(self._name)

        return Chunk(
            stream,
            f"{self._name} {rows.unit}",
            rows.values,
            rows.offsets,
            trail.position(self._name),
            faults=rows.faults,
            table=rows.table,
            position_after=position_after,
        )
