"""Reads a file as the loop does, and keeps what a test wants to look at."""

import json
from contextlib import closing
from dataclasses import dataclass, field

import msgspec

from oml.config.settings import Settings
from oml.errors import InputError
from oml.events.clicks import Clicks
from oml.events.decode import Decoder
from oml.events.mapping import Mapping
from oml.events.serialize import records_of
from oml.sources.chunk import WHOLE
from oml.sources.files import FileSource


@dataclass
class Result:
    positions: dict
    values: list = field(default_factory=list)
    """Those that are neither blank nor faults, as are `offsets` and `keys`."""
    offsets: list = field(default_factory=list)
    keys: list = field(default_factory=list)
    faults: list = field(default_factory=list)
    """Offset, reason, explanation and value."""
    already_read: int = 0
    error: str | None = None

    @property
    def events(self):
        return [json.loads(value) for value in self.values]

    def _keep(self, value, offset, key):
        self.values.append(value)
        self.offsets.append(offset)
        self.keys.append(key)

    def add(self, chunk):
        if chunk.table:
            batch = Decoder(Mapping(), 0).decode(chunk.values, chunk.table, chunk.faults)
            batch = Clicks().settle(batch, None)
            rows, faults, keys = records_of(batch), batch.faults(), batch.column("key")
        for index, (offset, value) in enumerate(zip(chunk.offsets, chunk.values, strict=True)):
            if index in chunk.faults:
                self.faults.append((offset, *chunk.faults[index], value))
            elif value and chunk.table:
                if fault := faults.get(index):
                    self.faults.append((offset, fault.reason, fault.detail, value))
                elif rows[index]:
                    self._keep(msgspec.json.encode(rows[index], enc_hook=str), offset, keys[index])
            elif value:
                self._keep(value, offset, None)
        if chunk.position is not None:
            self.positions[chunk.stream] = json.loads(json.dumps(chunk.position))


def read(path, positions=None, *, stop_after=None, **options):
    """`stop_after` abandons the file once so many values have come, as a kill would."""
    source = FileSource(str(path), Settings(**options))
    try:
        result = Result(source.resume(WHOLE, positions or {}))
        try:
            while not source.finished and (stop_after is None or len(result.values) < stop_after):
                for chunk in source.poll(1.0):
                    result.add(chunk)
        except InputError as error:
            result.error = str(error)
        result.already_read = source.already_read
        return result
    finally:
        source.close()


def event(number):
    return {"x": [number, 0.5], "y": [1.5, -number], "d": number + 0.25}


def events(numbers):
    return [event(number) for number in numbers]


def as_lines(numbers):
    return "".join(json.dumps(event(number)) + "\n" for number in numbers)


def as_array(numbers):
    return json.dumps(events(numbers), indent=2)


def as_table(numbers):
    return "x0,x1,y0,y1,d\n" + "".join(f"{n},0.5,1.5,{-n},{n + 0.25}\n" for n in numbers)


def chunks(path, **options):
    with closing(FileSource(str(path), Settings(**options))) as source:
        source.resume(WHOLE, {})
        found = []
        while not source.finished:
            found += source.poll(1.0)
        return found
