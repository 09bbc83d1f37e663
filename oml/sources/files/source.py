"""A file as a source of events."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path

from oml.config.settings import Settings
from oml.errors import InputError
from oml.sources.base import Chunk, Position, Source
from oml.sources.files.batch import Batch
from oml.sources.files.forms import read_batches
from oml.sources.files.positions import VERSION, Known, Trail, known_files, next_stream, thinned
from oml.sources.files.reading import Reading
from oml.sources.files.recognise import Skipper, Survey
from oml.sources.files.remarks import Remarks
from oml.sources.files.stored import StoredFile

_HELD_BYTES = 1 << 23
"""How much of a pipe may be held while it is compared with the known files."""

Steps = Iterator[list[Chunk]]
"""Each step is a bounded amount of work, so that the loop stays responsive. Some give nothing."""


class FileSource(Source):
    """The events in a file, or in standard input if `path` is `-`.

    `poll` raises `InputError` where the file cannot be read on, after the records before that.
    """

    def __init__(self, path: str, settings: Settings) -> None:
        name = "standard input" if path == "-" else Path(path).name
        self._name = "".join(char if char.isprintable() else "?" for char in name)
        self._reading = Reading(path, settings)
        self._file = StoredFile(path, self._reading)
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
        return thinned(positions)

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

    def _read(self, files: dict[str, Known], new_stream: str) -> Steps:
        match, batches = yield from self._recognise(files)
        stream = match or new_stream
        trail = Trail(files[match].version if match else VERSION)
        skipper = Skipper(files[match], trail, self._reading) if match else None
        remarks = Remarks(self._reading)
        for batch in batches:
            remarks.add(batch)
            if skipper:
                old, batch = skipper.split(batch)
                blanks = len(old.table.blank) if old.table else old.values.count(b"")
                self.already_read += len(old) - blanks
            if not batch:
                yield []
            step = self.max_records
            for start in range(0, len(batch), step):
                part = batch.part(start, start + step)
                trail.add(part)
                yield [self._chunk(stream, part, trail.position(self._name))]
        if skipper:
            skipper.finish()
        if not files:  # Otherwise the model may know points to pair these with.
            remarks.check_pairs()
        yield [self._chunk(stream, Batch([], ()), trail.position(self._name, finished=True))]

    def _recognise(
        self, files: dict[str, Known]
    ) -> Generator[list[Chunk], None, tuple[str | None, Iterator[Batch]]]:
        """Returns the known stream that this file goes on from, and its batches from the start."""
        reading = self._reading
        if not files:
            return None, read_batches(self._file, reading)
        if self._file.size is not None:
            match = yield from self._survey(files)
            older = {stream: known for stream, known in files.items() if known.version == 1}
            if not match and older and reading.has_dropped_ids:
                reading.keeps_ids = True
                match = yield from self._survey(older)
                reading.keeps_ids = bool(match)
            return match, read_batches(self._file, reading)
        survey, batches = Survey(files, reading), read_batches(self._file, reading)
        held: list[Batch] = []
        size = 0
        for batch in batches:
            survey.add(batch)
            held += [batch] if batch else []
            size += sum(map(len, batch.values)) + 100 * len(batch)
            if not survey.undecided or size > _HELD_BYTES:
                return survey.verdict(whole=False), chain(held, batches)
            yield []
        return survey.verdict(whole=True), iter(held)

    def _survey(self, files: dict[str, Known]) -> Generator[list[Chunk], None, str | None]:
        survey = Survey(files, self._reading)
        with suppress(InputError):  # The next pass raises it, after the good part.
            for batch in read_batches(self._file, self._reading):
                survey.add(batch)
                yield []
        return survey.verdict(whole=True)

    def _chunk(self, stream: str, batch: Batch, position: Position | None) -> Chunk:
        origin = f"{self._name} {batch.unit}"
        values, offsets, faults = batch.values, batch.offsets, batch.faults
        return Chunk(stream, origin, values, offsets, position, faults=faults, table=batch.table)
