"""One chunk's way from bytes to updated models: decode, group by key, validate, learn."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from oml.clock import Clock
from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.events.decode import Decoded, Decoder, warm_up
from oml.events.event import Event, Rows
from oml.events.faults import Fault
from oml.events.keys import DEFAULT_MODEL, model_name
from oml.events.shares import Run, Share, by_key, whole
from oml.events.widths import is_raw, misread
from oml.features.assemble import Assembler
from oml.features.vectors import Vectors
from oml.service.factory import ModelFactory
from oml.service.jobs import Jobs
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import Rejects
from oml.service.shard import Shard
from oml.sources.chunk import Chunk
from oml.storage.dead_letters import DeadLetter

log = logging.getLogger(__name__)

Faults = dict[int, Fault]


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

    def __post_init__(self) -> None:
        settings = self.settings
        file = self.factory.origin.group is None
        self._decoder = Decoder.from_settings(settings, file=file, clock=self.clock)
        self._assembler = Assembler(settings, self.factory.start, self.vectors)
        self._key_in_field = "key" in self._decoder.mapping.fields
        self._key_format = "text" if self._key_in_field else settings.key_format
        self._use: tuple[object, int, int] = None, 0, 0
        self._said_width = False
        warm_up()

    def take(self, chunk: Chunk) -> None:
        """Apply every record, then move the position: no snapshot can fall in between.

        If the schema registry is away, this raises `TransientError` before anything has changed.
        """
        shard, counts = self.ownership.shards[chunk.shard], self.publisher.counts
        decoded = self._decoder.chunk(chunk.values, chunk.table, chunk.faults)
        faults, learned = decoded.faults, 0
        keys: dict[int, bytes | None] = {}
        for key, name, share in self._shares(chunk, decoded):
            if isinstance(name, Fault):
                rejected = dict.fromkeys(share.items().tolist(), name)
            else:
                rejected = self._learn(shard, name, share, faults)
                learned += len(share.at) + len(share.events) - len(rejected)
            if rejected or share.broken:
                faults |= rejected
                keys |= dict.fromkeys([*rejected, *share.broken], key)
        if faults:
            letters = [self._letter(chunk, decoded, item, keys[item]) for item in sorted(faults)]
            shard.state.rejected.update(letter.reason for letter in letters)
            self.rejects.add(shard.name, letters)
        shard.state.records += len(chunk.values)
        shard.state.skipped += decoded.skipped
        if chunk.position is not None:
            shard.state.positions[chunk.stream] = chunk.position
        self.ownership.changed(shard, learned + len(faults))
        counts.records += len(chunk.values)
        counts.skipped += decoded.skipped
        if learned:
            counts.events += learned
            counts.last_event_at = self.clock.time()

    def _shares(
        self, chunk: Chunk, decoded: Decoded
    ) -> Iterator[tuple[bytes | None, str | Fault, Share]]:
        if not self.settings.model_per_key:
            yield None, DEFAULT_MODEL, whole(decoded)
            return
        for key, share in by_key(decoded, None if self._key_in_field else chunk.keys or None):
            yield key, model_name(key, self._key_format), share

    def _learn(self, shard: Shard, name: str, share: Share, broken: Faults) -> Faults:
        """Learn one model's events, and return the faults of those that it could not."""
        faults: Faults = {}
        runs = share.runs()
        if not (runs or share.broken):
            return faults
        if name not in shard.state.models:
            runs = self._begin(shard, name, runs, faults)
        now = None if self.jobs.repeatable else self.clock.time()
        if (model := shard.state.models.get(name)) is None:
            found = faults | {item: broken[item] for item in share.broken}
            reasons = [found[item].reason for item in sorted(found)]
            shard.state.rejected_keys.note(name, reasons, now)
            return faults
        if now is not None:
            model.note_time(now)
        before, parts = model.events, self._assembler.runs(runs, model.encoder, faults)
        if len(runs) > 1:  # a call into the model costs as much as a hundred events
            parts = (Feedback.join(list(same)) for _, same in groupby(parts, lambda f: f.dim))
        for feedback in parts:
            self.jobs.learn(shard, name, model, feedback)
        if faults or share.broken:
            found = faults | {item: broken[item] for item in share.broken}
            items, good = sorted(found), np.setdiff1d(share.items(), list(faults), True)
            after = before + good.searchsorted(items)
            model.note_rejects([found[item].reason for item in items], after.tolist())
            self.publisher.changed(shard.name, name, model)
        return faults

    def _begin(self, shard: Shard, name: str, runs: list[Run], faults: Faults) -> list[Run]:
        """Make the model at the first event that may be its first, and return the rest."""
        for number, (run, items) in enumerate(runs):
            for index, item in enumerate(items):
                event = run[index : index + 1].events()[0] if isinstance(run, Rows) else run[index]
                if (fault := self._create(shard, name, event)) is None:
                    return [(run[index:], items[index:]), *runs[number + 1 :]]
                faults[int(item)] = fault
        return []

    def _create(self, shard: Shard, name: str, event: Event) -> Fault | None:
        guesses_width = self.settings.vector_type is None and is_raw(event)
        if guesses_width and not self.settings.dim and (fault := misread(event)):
            return fault
        if isinstance(encoder := self._assembler.first(event), Fault):
            return encoder
        if fault := self._reserve(self.factory.create(encoder).nbytes):
            return fault
        if guesses_width and not self._said_width:
            self._said_width = True
            log.warning(
                "Reading raw vectors as %d numbers of float32. --vector-type says what they are.",
                encoder.dim,
            )
        if twins := [s.name for s in self.ownership.shards.values() if name in s.state.models]:
            log.warning(
                "The key %r is in both %s and %s. Each learns a model of its own, and the one "
                "with more events is served. Give all producers the same partitioner.",
                *(name, twins[0], shard.name),
            )
        model = self.ownership.warm_start(shard, name) or self.factory.create(encoder)
        shard.state.models[name] = model
        if earlier := shard.state.rejected_keys.pop(name):
            model.health.rejections = earlier
        self.publisher.add(shard.name, name, model)
        return None

    def _reserve(self, size: int) -> Fault | None:
        settings, shards = self.settings, list(self.ownership.shards.values())
        owned: list[object] = [(shard.name, shard.epoch.number, shard.removed) for shard in shards]
        owned.append((self.publisher.counts.events**8).bit_length())  # models grow as they learn
        counted, count, used = self._use
        if counted != owned:
            models = [model for shard in shards for model in shard.state.models.values()]
            count = len(models)
            used = sum(each.nbytes for each in models)
            self._use = owned, count, used
        if count >= settings.max_models:
            return Fault("too_many_models", f"--max-models is {settings.max_models}")
        if used + size > settings.max_memory_mb * MEGABYTE:
            return Fault(
                "too_many_models",
                f"its model would take {size / MEGABYTE:.1f} MB beside {used / MEGABYTE:.0f} MB; "
                f"--max-memory-mb is {settings.max_memory_mb:g}",
            )
        self._use = owned, count + 1, used + size
        return None

    def _letter(self, chunk: Chunk, decoded: Decoded, item: int, key: bytes | None) -> DeadLetter:
        message, fault = int(decoded.messages[item]), decoded.faults[item]
        key = key or (chunk.keys[message] if chunk.keys else None)
        if (
            fault.reason == "wrong_length"
            and item in decoded.events
            and is_raw(decoded.events[item])
        ):
            fault = replace(fault, detail=f"{fault.detail}; see --vector-type")
        value = decoded.parts.get(item) or chunk.values[message] or b""
        where = chunk.origin, chunk.offsets[message], decoded.element(item)
        return DeadLetter(self.clock.time(), *where, fault.reason, fault.detail, key, value)
