"""`oml evaluate`: a saved metric against its base, on feedback that it has not learned."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.ranking import evaluate
from oml.errors import InputError
from oml.events.decode import Decoder
from oml.events.faults import Fault
from oml.events.keys import DEFAULT_MODEL
from oml.events.shares import Share, by_key, whole
from oml.export.load import saved_view
from oml.features.assemble import Assembler
from oml.records.encoder import FixedEncoder
from oml.records.encoding import Encoding
from oml.service.vectors import open_vectors
from oml.sources.chunk import WHOLE, Chunk
from oml.sources.files import FileSource


def evaluate_file(state: str, path: str, settings: Settings, model: str, as_json: bool) -> None:
    if Path(state).is_file():
        raise InputError(f"{state} is a file. Name the state: an export does not hold the base.")
    view = saved_view(state, model)
    held_out = _HeldOut(settings, model, view.encoding)
    with closing(FileSource(path, settings)) as source:
        verdict = evaluate(view.metric, view.base, held_out.read(source))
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

    def read(self, source: FileSource) -> Iterator[Feedback]:
        settings = replace(self.settings, dim=None, features=self.encoding.columns or ())
        if vectors := open_vectors(settings):
            vectors.load()
        decoder = Decoder.from_settings(settings, file=True)
        assembler = Assembler(settings, None, vectors)
        encoder = FixedEncoder.like(self.encoding)
        source.resume(WHOLE, {})
        while not source.finished:
            for chunk in source.poll(0.1):
                decoded = decoder.chunk(chunk.values, chunk.table, chunk.faults)
                share = whole(decoded)
                if self.model != DEFAULT_MODEL and "key" in decoder.mapping.fields:
                    share = dict(by_key(decoded, None)).get(self.model.encode(), Share())
                faults = {item: decoded.faults[item] for item in share.broken}
                for feedback in assembler.runs(share.runs(), encoder, faults):
                    self.events += len(feedback)
                    yield feedback
                for item in sorted(faults):
                    self._reject(chunk, int(decoded.messages[item]), faults[item])

    def _reject(self, chunk: Chunk, record: int, fault: Fault) -> None:
        self.rejected[fault.reason] += 1
        where = f"{chunk.origin} {chunk.offsets[record]}"
        self.example = self.example or f"The first is {where} ({fault.reason}): {fault.detail}"
