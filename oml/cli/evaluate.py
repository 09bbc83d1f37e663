"""`oml evaluate`: a saved metric against its base, on feedback that it has not learned."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.ranking import evaluate
from oml.errors import InputError
from oml.events.batch import Batch
from oml.events.clicks import Clicks
from oml.events.decode import Decoder
from oml.events.faults import Fault
from oml.events.keys import DEFAULT_MODEL
from oml.export.load import saved_view
from oml.features.assemble import Assembler
from oml.features.vectors import Vectors
from oml.join.join import BUDGET, Join, Rules
from oml.records.encoder import FixedEncoder
from oml.records.encoding import Encoding
from oml.service.vectors import vectors_for
from oml.sources.chunk import WHOLE, Chunk
from oml.sources.files import FileSource


def evaluate_file(state: str, path: str, settings: Settings, model: str, as_json: bool) -> None:
    if Path(state).is_file():
        raise InputError(f"{state} is a file. Name the state: an export does not hold the base.")
    view = saved_view(state, model)
    held_out = _HeldOut(settings, model, view.encoding)
    with closing(FileSource(path, settings)) as source, vectors_for(state, settings) as vectors:
        verdict = evaluate(
            view.metric, view.base, held_out.read(source, vectors), view.verdict.base
        )
    if not held_out.events:
        why = held_out.example or f"It has none for the model {model!r}."
        raise InputError(f"No event of {path!r} can be scored. {why}")
    if as_json:
        figures = asdict(verdict)
        about = {"model": model, "version": view.version, "verdict": figures.pop("name")}
        print(json.dumps(about | figures | {"rejected": held_out.rejected}, indent=2))
        return
    print(f"Read {held_out.events:,} events; rejected {held_out.rejected.total():,}.")
    if held_out.example:
        print(held_out.example)
    print(f"Model {model!r}, version {view.version:,}. {verdict.sentence()}")


@dataclass
class _HeldOut:
    """A file's events for one model, read as a replay reads them."""

    settings: Settings
    model: str
    encoding: Encoding
    events: int = 0
    rejected: Counter[str] = field(default_factory=Counter)
    example: str = ""

    def read(self, source: FileSource, vectors: Vectors | None) -> Iterator[Feedback]:
        settings = replace(self.settings, dim=None, features=self.encoding.columns or ())
        assembler, encoder = Assembler(settings, None, vectors), FixedEncoder.like(self.encoding)
        for chunk, batch in self._batches(source):
            if self.model != DEFAULT_MODEL and batch.key is not None:
                batch = batch[batch.key == np.array(self.model.encode(), object)]
            batch, _ = assembler.prepare(batch)
            faults = batch.faults()
            for feedback in assembler.feedback(batch, encoder, faults):
                self.events += len(feedback)
                yield feedback
            for event in sorted(faults):
                self._reject(chunk, int(batch.record[event]), faults[event])

    def _batches(self, source: FileSource) -> Iterator[tuple[Chunk | None, Batch]]:
        decoder, clicks, join = Decoder.from_settings(self.settings, file=True), Clicks(), Join()
        rules = Rules(self.settings.join_seconds, BUDGET, keyed=self.model != DEFAULT_MODEL)
        source.resume(WHOLE, {})
        while not source.finished:
            for chunk in source.poll(0.1):
                batch = decoder.decode(chunk.values, chunk.table, chunk.faults)
                yield chunk, join.add(clicks.settle(batch, self.settings.clicked_as), rules)
        clicks.finish()
        yield None, join.flush(rules)

    def _reject(self, chunk: Chunk | None, record: int, fault: Fault) -> None:
        self.rejected[fault.reason] += 1
        where = f"{chunk.origin} {chunk.offsets[record]}" if chunk and record >= 0 else "a page"
        self.example = self.example or f"The first is {where} ({fault.reason}): {fault.detail}"
