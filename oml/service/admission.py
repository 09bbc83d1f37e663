"""Making a key's model at its first valid event, if there is room for it."""

import logging
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from oml.clock import Clock
from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.events.batch import Batch
from oml.events.columns import Faults
from oml.events.faults import Fault
from oml.events.widths import misread, raw_bytes
from oml.features.assemble import Assembler
from oml.features.catalogue import Catalogue
from oml.features.vectors import Vectors
from oml.model.model import Model
from oml.records.encoder import Encoder
from oml.service.factory import ModelFactory
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.shard import Shard

log = logging.getLogger(__name__)

_COUNT_EVERY_SECONDS, _COUNT_FOR_SECONDS = 1.0, 0.1
_FEWEST_SAMPLED, _MOST_SAMPLED = 256, 20_000
_SAMPLE_NUMBERS, _SAMPLE_NUMBERS_PER_KEY = 1 << 20, 1 << 14
"""A model keeps its sample of the catalogue, in snapshots too, until its objective is settled."""


@dataclass
class Admission:
    settings: Settings
    factory: ModelFactory
    assembler: Assembler
    ownership: Ownership
    publisher: Publisher
    vectors: Vectors | None
    clock: Clock

    def __post_init__(self) -> None:
        self._memory = _Memory(self.ownership, self.clock)
        self._sample: tuple[int, np.ndarray] | None = None
        self._said_width = False

    def admit(self, shard: Shard, name: str, events: Batch) -> Faults:
        """Give the shard this model if it can be. Returns why no earlier event could begin it."""
        faults, candidates = {}, np.flatnonzero(events.is_feedback).tolist()
        for number, at in enumerate(candidates):
            if not (refusal := self._refusal(0)):
                if isinstance(encoder := self._encoder(events[at : at + 1]), Fault):
                    faults[at] = encoder
                    continue
                refusal = self._add(shard, name, encoder)
            return faults | dict.fromkeys(candidates[number:], refusal) if refusal else faults
        return faults

    def _encoder(self, event: Batch) -> Encoder | Fault:
        guessed = self.settings.vector_type is None and raw_bytes(event)
        if guessed and not self.settings.dim and (fault := misread(guessed)):
            return fault
        encoder = self.assembler.first(event)
        if guessed and isinstance(encoder, Encoder) and not self._said_width:
            self._said_width = True
            log.warning(
                "Reading raw vectors as %d numbers of float32. --vector-type says what they are.",
                encoder.dim,
            )
        return encoder

    def _add(self, shard: Shard, name: str, encoder: Encoder) -> Fault | None:
        model = self.factory.create(encoder)
        if refusal := self._refusal(size := model.nbytes):
            return refusal
        if twins := [s.name for s in self.ownership.shards.values() if name in s.state.models]:
            log.warning(
                "The key %r is in both %s and %s. Each learns a model of its own, and the one "
                "with more events is served. Give all producers the same partitioner.",
                *(name, twins[0], shard.name),
            )
        if replayed := self.ownership.warm_start(shard, name):
            model = replayed
        elif self.vectors and len(self.vectors.items) and self.vectors.items.dim == model.dim:
            model.calibrate(self._sample_of(self.vectors.items))
        shard.state.models[name] = model
        self._memory.add(size)
        if earlier := shard.state.rejected_keys.pop(name):
            model.health.rejections = earlier
        self.publisher.add(shard.name, name, model)
        return None

    def _refusal(self, size: int) -> Fault | None:
        """Why there is no room for one more model of so many bytes."""
        settings, (count, held) = self.settings, self._memory.use()
        if count >= settings.max_models:
            return Fault("too_many_models", f"--max-models is {settings.max_models}")
        if held + size <= settings.max_memory_mb * MEGABYTE:
            return None
        limit = f"--max-memory-mb is {settings.max_memory_mb:g}"
        own = f", and this one needs {size / MEGABYTE:.1f} MB" * bool(size)
        return Fault("too_many_models", f"the models hold {held / MEGABYTE:.0f} MB{own}; {limit}")

    def _sample_of(self, items: Catalogue) -> np.ndarray:
        """Drawing one reads all the ids, so it serves until a hundredth of them has changed."""
        if not self._sample or items.version - self._sample[0] > len(items) // 100:
            numbers = _SAMPLE_NUMBERS_PER_KEY if self.settings.model_per_key else _SAMPLE_NUMBERS
            count = min(max(numbers // items.dim, _FEWEST_SAMPLED), _MOST_SAMPLED)
            self._sample = items.version, items.sample(count)
        return self._sample[1]


class _Memory:
    """What the models really hold. Counting is slow, so those that have grown most go first."""

    def __init__(self, ownership: Ownership, clock: Clock) -> None:
        self._ownership, self._clock = ownership, clock
        self._counted: WeakKeyDictionary[Model, tuple[int, int]] = WeakKeyDictionary()
        """Each model's events when it was last counted, and its bytes then."""
        self._models, self._bytes, self._next_count = 0, 0, 0.0

    def use(self) -> tuple[int, int]:
        """How many models there are, and their bytes."""
        owned = [shard.state.models for shard in self._ownership.shards.values()]
        if sum(map(len, owned)) != self._models or self._clock.monotonic() >= self._next_count:
            self._count([model for models in owned for model in models.values()])
        return self._models, self._bytes

    def add(self, size: int) -> None:
        self._models, self._bytes = self._models + 1, self._bytes + size

    def _count(self, models: list[Model]) -> None:
        """Those that there has been no time for yet are taken to be like the others."""
        counted, end = self._counted, self._clock.monotonic() + _COUNT_FOR_SECONDS
        for model in sorted(
            models, key=lambda each: counted.get(each, (0, 0))[0] / (each.events + 1)
        ):
            counted[model] = model.events, model.nbytes
            if self._clock.monotonic() > end:
                break
        sizes = [counted[model][1] for model in models if model in counted]
        self._models, self._bytes = len(models), sum(sizes) * len(models) // max(len(sizes), 1)
        self._next_count = self._clock.monotonic() + _COUNT_EVERY_SECONDS
