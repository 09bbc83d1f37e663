"""One chunk's way from bytes to updated models: decode, group by key, validate, learn."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from oml.clock import Clock
from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.events.batch import Batch, assemble
from oml.events.decode import Decoded, Event, decode
from oml.events.faults import Fault
from oml.events.keys import DEFAULT_MODEL, model_name
from oml.model.model import Model
from oml.service.factory import ModelFactory
from oml.service.jobs import Jobs
from oml.service.ownership import Ownership, Shard
from oml.service.publisher import Publisher
from oml.service.rejects import Rejects
from oml.sources.chunk import Chunk
from oml.storage.dead_letters import DeadLetter

log = logging.getLogger(__name__)

_BATCH_NUMBERS = 1 << 18
"""Bounds the arrays of one batch, even where short events are sent to a wide model."""


class Ingest:
    def __init__(
        self,
        settings: Settings,
        factory: ModelFactory,
        ownership: Ownership,
        jobs: Jobs,
        rejects: Rejects,
        publisher: Publisher,
        clock: Clock,
    ) -> None:
        self._clock = clock
        self._settings, self._factory, self._ownership = settings, factory, ownership
        self._jobs, self._rejects, self._publisher = jobs, rejects, publisher
        self._use: tuple[list[tuple[str, int]], int, int] = [], 0, 0

    def take(self, chunk: Chunk) -> None:
        """Apply every record, then move the position: no snapshot can fall in between."""
        shard, counts = self._ownership.shards[chunk.shard], self._publisher.counts
        decoded = decode(chunk.values, self._settings.max_message_bytes, chunk.faults)
        items: list[Any] = decoded.items
        faults = {index: item for index, item in enumerate(items) if type(item) is Fault}
        for name, indices in self._by_model(chunk, decoded, faults).items():
            found = self._learn(shard, name, [items[index] for index in indices])
            faults.update((indices[index], fault) for index, fault in found.items())
        if faults:
            now = self._clock.time()
            letters = [_letter(now, chunk, decoded, *found) for found in sorted(faults.items())]
            shard.state.rejected.update(letter.reason for letter in letters)
            self._rejects.add(shard.name, letters)
        shard.state.records += len(chunk.values)
        shard.state.skipped += decoded.skipped
        if chunk.position is not None:
            shard.state.positions[chunk.stream] = chunk.position
        self._ownership.changed(shard, len(items))
        counts.records += len(chunk.values)
        counts.skipped += decoded.skipped
        if len(items) > len(faults):
            counts.events += len(items) - len(faults)
            counts.last_event_at = self._clock.time()

    def _by_model(
        self, chunk: Chunk, decoded: Decoded, faults: dict[int, Fault]
    ) -> dict[str, Sequence[int]]:
        readable: Sequence[int] = range(len(decoded.items))
        if faults:
            readable = [index for index in readable if index not in faults]
        if not self._settings.model_per_key:
            return {DEFAULT_MODEL: readable} if readable else {}
        by_key = defaultdict(list)
        for index in readable:
            by_key[chunk.keys[decoded.messages[index]] if chunk.keys else None].append(index)
        groups: dict[str, Sequence[int]] = {}
        for key, indices in by_key.items():
            if isinstance(name := model_name(key), Fault):
                faults.update(dict.fromkeys(indices, name))
            else:
                groups[name] = indices
        return groups

    def _learn(self, shard: Shard, name: str, events: list[Event]) -> dict[int, Fault]:
        """Learn one model's events, and return the faults of those that it could not."""
        faults: dict[int, Fault] = {}
        while name not in shard.state.models:
            if len(faults) == len(events):
                return faults
            if fault := self._create(shard, name, events[len(faults)]):
                faults[len(faults)] = fault
        model, first = shard.state.models[name], len(faults)
        schema = self._factory.schema(model)
        step = _BATCH_NUMBERS // model.dim
        for start in range(first, len(events), step):
            batch, found = assemble(
                events[start : start + step], schema, self._settings.plain_distances
            )
            faults.update((start + index, fault) for index, fault in found.items())
            self._feed(shard, name, model, batch)
        return faults

    def _feed(self, shard: Shard, name: str, model: Model, batch: Batch) -> None:
        while self._jobs.repeatable and (due := model.events_until_refit()) is not None:
            if due > len(batch.d):
                break
            if due:
                model.learn(*(array[:due] for array in batch))
                batch = Batch(*(array[due:] for array in batch))
            self._jobs.refit_now(shard, name, model)
        if len(batch.d):
            model.learn(*batch)
        self._publisher.changed(shard.name, name, model)
        self._jobs.consider(shard, name, model)

    def _create(self, shard: Shard, name: str, event: Event) -> Fault | None:
        """Make the model, if this event is valid and may be its first."""
        if isinstance(schema := self._factory.first_schema(event), Fault):
            return schema
        if faults := assemble([event], schema, self._settings.plain_distances)[1]:
            return faults[0]
        if fault := self._reserve(Model.max_bytes(schema.dim, self._factory.options)):
            return fault
        if twins := [s.name for s in self._ownership.shards.values() if name in s.state.models]:
            log.warning(
                "The key %r is in both %s and %s. Each learns a model of its own, and the one "
                "with more events is served. Give all producers the same partitioner.",
                *(name, twins[0], shard.name),
            )
        model = shard.state.models[name] = Model(schema.dim, self._factory.options, schema.features)
        self._publisher.add(shard.name, name, model)
        return None

    def _reserve(self, size: int) -> Fault | None:
        settings, shards = self._settings, list(self._ownership.shards.values())
        owned = [(shard.name, shard.epoch.number) for shard in shards]
        counted, count, used = self._use
        if counted != owned:
            dims = [model.dim for shard in shards for model in shard.state.models.values()]
            count = len(dims)
            used = sum(Model.max_bytes(dim, self._factory.options) for dim in dims)
            self._use = owned, count, used
        if count >= settings.max_models:
            return Fault("too_many_models", f"--max-models is {settings.max_models}")
        if used + size > settings.max_memory_mb * MEGABYTE:
            return Fault(
                "too_many_models",
                f"its model could take {size / MEGABYTE:.1f} MB beside {used / MEGABYTE:.0f} MB; "
                f"--max-memory-mb is {settings.max_memory_mb:g}",
            )
        self._use = owned, count + 1, used + size
        return None


def _letter(now: float, chunk: Chunk, decoded: Decoded, item: int, fault: Fault) -> DeadLetter:
    message = decoded.messages[item]
    key = chunk.keys[message] if chunk.keys else None
    where = chunk.origin, chunk.offsets[message], decoded.element(item)
    return DeadLetter(now, *where, fault.reason, fault.detail, key, decoded.original(item))
