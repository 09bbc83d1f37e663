"""Making the loop's parts from the settings, and closing them after it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from oml.clock import SYSTEM, Clock
from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.errors import StateError, TransientError
from oml.features.vectors import Vectors
from oml.service.checkpoint import Checkpoints
from oml.service.executor import StoreExecutor
from oml.service.factory import ModelFactory
from oml.service.forgetting import Forgetting
from oml.service.ingest import Ingest
from oml.service.jobs import Jobs
from oml.service.joining import Joining
from oml.service.loop import Service
from oml.service.model_topic import ModelTopic
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import DeadLetterTopic, Rejects
from oml.service.vectors.keeping import VectorsKeeper
from oml.service.warm_start import Replayed
from oml.service.worker import Worker
from oml.sources.base import Source
from oml.sources.chunk import WHOLE
from oml.storage.base import Store
from oml.storage.dead_letters import DeadLetterFiles
from oml.storage.presence import Presence, announce
from oml.storage.saved import shards_in
from oml.storage.shard import Snapshot


@contextmanager
def assembled(
    settings: Settings,
    source: Source,
    publisher: Publisher,
    executor: StoreExecutor,
    *,
    dead_letters: DeadLetterTopic | None = None,
    models: ModelTopic | None = None,
    vectors: Vectors | None = None,
    worker: Worker | None = None,
    clock: Clock = SYSTEM,
) -> Iterator[Service]:
    """Holds the state while the block runs, and closes the source after it."""
    store, counts = executor.store, publisher.counts
    source.max_records = min(source.max_records, settings.snapshot_every_events)
    with ExitStack() as stack:
        stack.enter_context(closing(source))
        if vectors:
            with executor.stop.at_once():
                stack.enter_context(closing(vectors)).load(publisher.heartbeat)
        factory = ModelFactory(settings, shared=source.is_shared, vectors=vectors)
        try:
            presence = executor.run(partial(_announce, executor, settings, source.is_shared))
            stack.callback(_withdraw, executor, presence)
            replayed = executor.run(partial(_look_over, store, factory, source.is_shared))
        except OSError as error:
            raise TransientError(f"Cannot start in {store}: {error}") from None
        files = DeadLetterFiles(store, int(settings.dead_letter_mb * MEGABYTE))
        rejects = stack.enter_context(closing(Rejects(counts, files, dead_letters, clock)))
        on_saved = models.saved if models else lambda shard: None
        checkpoints = Checkpoints(settings, source, rejects, executor, counts, clock, on_saved)
        ownership = Ownership(
            settings, factory, source, presence, executor, checkpoints, replayed, publisher, clock
        )
        if models:
            models.owned, models.has_replay = ownership.shards.copy, replayed is not None
        worker = worker or Worker(settings.worker_timeout_seconds, gives_way=source.is_live)
        stack.enter_context(closing(worker))
        jobs = Jobs(settings, ownership, publisher, worker, clock, repeatable=not source.is_live)
        joining = Joining(settings, source, ownership, vectors, clock)
        keeper = VectorsKeeper(vectors, ownership, rejects) if vectors else None
        decoding = Worker(settings.worker_timeout_seconds, gives_way=False)
        stack.enter_context(closing(decoding))
        ingest = Ingest(
            settings,
            factory,
            ownership,
            jobs,
            rejects,
            publisher,
            clock,
            vectors,
            joining,
            decoding,
        )
        idle = settings.forget_idle_hours if source.is_shared else None
        forgetting = Forgetting(idle and idle * 3600, ownership, executor, publisher, clock)
        yield Service(
            source, ownership, ingest, jobs, rejects, forgetting, executor, publisher, clock, keeper
        )


def _announce(executor: StoreExecutor, settings: Settings, shared: bool) -> Presence:
    role = "a replay or a demo"
    if shared:
        role = f"the group {settings.consumer_group!r} on the topic {settings.topic!r}"
        role += ", with a model per key" * settings.model_per_key
    with executor.store.timed():
        return announce(executor.store.plain, role, shareable=shared)


def _withdraw(executor: StoreExecutor, presence: Presence) -> None:
    with suppress(OSError):
        executor.run(executor.store.timed()(presence.close))


def _look_over(store: Store, factory: ModelFactory, shared: bool) -> Replayed | None:
    """Refuse a state that this command cannot continue. Returns a per-key replay's models."""
    shards, by_partition = shards_in(store), shared and factory.origin.model_per_key
    if not by_partition and any(shard.name != WHOLE for shard in shards):
        raise StateError(
            f"The state in {store} was written by `oml run --model-per-key`, which saves each "
            "partition apart. Only that command can continue it. Use another --state."
        )
    if shared and shards:  # a standby should fail now, not when it is needed
        factory.check(shards[0].read(Snapshot.sample)[1], store.location)
    if by_partition and shards and shards[0].name == WHOLE:
        return Replayed(shards[0], factory)
    return None
