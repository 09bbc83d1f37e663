"""One chunk's way from bytes to models: decode, join, encode, learn, and report the rejects."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np

from oml.clock import Clock
from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.kinds import CLICKS
from oml.events.batch import SKIPPED, Batch
from oml.events.columns import Faults
from oml.events.decode import Decoder, own_bytes, warm_up
from oml.events.faults import Fault
from oml.events.keys import DEFAULT_MODEL, model_name
from oml.events.mapping import JOINED
from oml.events.reading import Reading
from oml.events.serialize import records_of
from oml.events.widths import raw_bytes
from oml.features.assemble import Assembler
from oml.features.vectors import Vectors
from oml.kafka.positions import topic_of
from oml.service.admission import Admission
from oml.service.factory import ModelFactory
from oml.service.jobs import Jobs
from oml.service.joining import Joining
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import Rejects
from oml.service.shard import Shard
from oml.service.worker import Worker, WorkerError
from oml.sources.chunk import Chunk
from oml.storage.dead_letters import DeadLetter

log = logging.getLogger(__name__)


@dataclass
class Ingest:
    settings: Settings
    factory: ModelFactory
    ownership: Ownership
    jobs: Jobs
    rejects: Rejects
    publisher: Publisher
    clock: Clock
    vectors: Vectors | None
    joining: Joining
    decoding: Worker

    def __post_init__(self) -> None:
        settings = self.settings
        file = self.factory.origin.group is None
        self._decoder = Decoder.from_settings(
            settings, file=file, clock=self.clock, apart=self._read
        )
        self._assembler = Assembler(settings, self.factory.start, self.vectors)
        self._key_format = "text" if "key" in self._decoder.mapping.fields else settings.key_format
        self._admission = Admission(
            settings,
            self.factory,
            self._assembler,
            self.ownership,
            self.publisher,
            self.vectors,
            self.clock,
        )
        self._said_failed = False
        warm_up()

    def decode(self, chunk: Chunk) -> Batch:
        """Changes nothing. `TransientError` says that schemas or vectors cannot be had now."""
        keys = chunk.keys if self.settings.model_per_key else None
        batch = self._decoder.decode(
            chunk.values, chunk.table, chunk.faults, keys, chunk.times, topic_of(chunk.stream)
        )
        if self.vectors:
            self.vectors.wait_for(batch.x.id, batch.others.id)
        return batch

    def take(self, chunk: Chunk, batch: Batch) -> None:
        """Apply every record, then move the position: no snapshot can fall in between."""
        if self.vectors:
            self.vectors.refresh()  # first, since it may stop the service, which then saves
        shard = self.ownership.shards[chunk.shard]
        batch = shard.state.inputs.clicks.settle(batch, self.settings.clicked_as)
        self.learn(shard, self.joining.add(shard, batch, chunk), chunk)
        shard.state.records += len(chunk.values)
        self.publisher.counts.records += len(chunk.values)
        if chunk.position is not None:
            shard.state.positions[chunk.stream] = chunk.position

    def learn(self, shard: Shard, given: Batch, chunk: Chunk | None = None) -> None:
        """Each event goes to its model, or to the dead letters."""
        batch, unknown = self._assembler.prepare(given)
        self.publisher.counts.unknown_items += unknown
        faults: Faults = {}
        for name, at, events in self._by_model(batch):
            if isinstance(name, Fault):
                faults |= dict.fromkeys(at[events.is_feedback].tolist(), name)
            else:
                found = self._learn_model(shard, name, events)
                faults |= {int(at[event]): fault for event, fault in found.items()}
        faults |= batch.faults()
        if faults:
            letters = self._letters(given, faults, chunk)
            shard.state.rejected.update(letter.reason for letter in letters)
            self.rejects.add(shard.name, letters)
        counts, skipped = self.publisher.counts, int(np.count_nonzero(batch.kind == SKIPPED))
        shard.state.skipped += skipped
        counts.skipped += skipped
        self.ownership.changed(shard, len(batch) - skipped)
        if learned := len(batch) - skipped - len(faults):
            counts.events += learned
            counts.last_event_at = self.clock.time()
        if (unclicked := given.kind == CLICKS).any():
            unclicked[given.owners[given.column("chosen")]] = False
            counts.unclicked_rejected += (rejected := int(unclicked[list(faults)].sum()))
            counts.unclicked_learned += int(unclicked.sum()) - rejected

    def model_names(self, batch: Batch) -> list[str]:
        return [name for name, _, _ in self._by_model(batch) if isinstance(name, str)]

    def _read(self, reading: Reading) -> Batch:
        """In the decoding process, so that learning need not wait for the interpreter's lock."""
        try:
            return self.decoding.submit(reading).result()
        except WorkerError as error:
            if self.decoding.is_closed:
                raise
            if not self._said_failed:
                self._said_failed = True
                log.warning("The decoding process failed, which costs only time. %s", error)
            return reading.run()

    def _by_model(self, batch: Batch) -> Iterator[tuple[str | Fault, np.ndarray, Batch]]:
        if not self.settings.model_per_key:
            yield DEFAULT_MODEL, np.arange(len(batch)), batch
            return
        for key, at, events in batch.by_key():
            yield model_name(key, self._key_format), at, events

    def _learn_model(self, shard: Shard, name: str, events: Batch) -> Faults:
        """Learn one model's events, and return the faults of those that it could not."""
        if (events.kind == SKIPPED).all():
            return {}
        if name not in shard.state.models:
            events = events.rejected(self._admission.admit(shard, name, events))
        faults, now = events.faults(), None if self.jobs.repeatable else self.clock.time()
        if (model := shard.state.models.get(name)) is None:
            if not shard.state.inputs.join.is_filling:  # else its good events are on their way
                shard.state.rejected_keys.note(name, [each.reason for each in faults.values()], now)
            return faults
        if now is not None:
            model.note_time(now)
        before = model.events
        for feedback in self._assembler.feedback(events, model.encoder, faults):
            self.jobs.learn(shard, name, model, feedback)
            if model.objective == "ranking" and (zeros := _zero_vectors(feedback)):
                self._note_zeros(zeros * model.normalises)
        if faults:
            at, is_learned = sorted(faults), events.is_feedback
            is_learned[at] = False
            after = before + is_learned.cumsum()[at]
            model.note_rejects([faults[event].reason for event in at], after.tolist())
            self.publisher.changed(shard.name, name, model)
        return faults

    def _note_zeros(self, count: int) -> None:
        if count and not self.publisher.counts.zero_points:
            log.warning(
                "Some events have vectors that are all zero, as a failed embedding leaves them. "
                "Those have no direction, and so are nobody's neighbours."
            )
        self.publisher.counts.zero_points += count

    def _letters(self, batch: Batch, faults: Faults, chunk: Chunk | None) -> list[DeadLetter]:
        letters, now, parts = [], self.clock.time(), lru_cache(1)(own_bytes)
        records, elements, keys = batch.record, batch.column("element"), batch.column("key")
        for at, fault in sorted(faults.items()):
            detail, key, record, element = fault.detail, keys[at], records[at], int(elements[at])
            if fault.reason == "wrong_length" and raw_bytes(batch[at : at + 1]):
                detail += "; see --vector-type"
            if chunk is None or record < 0:
                (joined,) = records_of(batch[at : at + 1])
                joined[JOINED] = batch.column("page_name")[at]
                if key and "key" in self._decoder.mapping.fields:
                    joined["key"] = key.decode(errors="replace")
                where, value = ("joined page", 0), msgspec.json.encode(joined, enc_hook=str)
            else:
                where, value = (chunk.origin, chunk.offsets[record]), chunk.values[record] or b""
                key = key or (chunk.keys[record] if chunk.keys else None)
                value = value if element < 0 else parts(value)[element]
            letters.append(
                DeadLetter(now, *where, max(element, 0), fault.reason, detail, key, value)
            )
        return letters


def _zero_vectors(feedback: Feedback) -> int:
    sides = feedback.x, feedback.others
    return sum(int((~points[points[:, 0] == 0].any(axis=1)).sum()) for points in sides)
