"""Making the loop's parts from the settings, and closing them after it."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from oml.clock import SYSTEM, Clock
from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.errors import StateError, TransientError
from oml.service.factory import ModelFactory
from oml.service.ingest import Ingest
from oml.service.jobs import Jobs
from oml.service.loop import Service
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import DeadLetterTopic, Rejects
from oml.service.worker import Worker
from oml.sources.base import Source
from oml.sources.chunk import WHOLE
from oml.storage.dead_letters import DeadLetterFiles
from oml.storage.presence import Presence
from oml.storage.saved import shards_in
from oml.storage.store import open_store


@contextmanager
def assembled(
    settings: Settings,
    source: Source,
    publisher: Publisher,
    *,
    topic: DeadLetterTopic | None = None,
    worker: Worker | None = None,
    clock: Clock = SYSTEM,
) -> Iterator[Service]:
    """Holds the state directory while the block runs, and closes the source after it."""
    directory = Path(settings.required("state"))
    source.max_records = min(source.max_records, settings.snapshot_every_events)
    with ExitStack() as stack:
        stack.enter_context(closing(source))
        factory = ModelFactory(settings, shared=source.is_shared)
        presence = stack.enter_context(closing(_announce(directory, settings, source.is_shared)))
        _check_layout(directory, by_partition=source.is_shared and settings.model_per_key)
        if source.is_shared:  # a standby should fail now, not when it is needed
            for shard in shards_in(open_store(directory))[:1]:
                factory.check(shard.read(lambda snapshot: snapshot.state())[1], directory)
        files = DeadLetterFiles(directory, int(settings.dead_letter_mb * MEGABYTE))
        rejects = stack.enter_context(closing(Rejects(publisher.counts, files, topic, clock)))
        ownership = Ownership(settings, factory, source, presence, rejects, publisher, clock)
        worker = stack.enter_context(closing(worker or Worker(settings.worker_timeout_seconds)))
        jobs = Jobs(settings, ownership, publisher, worker, clock, repeatable=not source.is_live)
        ingest = Ingest(settings, factory, ownership, jobs, rejects, publisher, clock)
        yield Service(source, ownership, ingest, jobs, rejects, publisher, clock)


def _announce(directory: Path, settings: Settings, shared: bool) -> Presence:
    role = "a replay or a demo"
    if shared:
        role = f"the group {settings.consumer_group!r} on the topic {settings.topic!r}"
        role += ", with a model per key" * settings.model_per_key
    try:
        return Presence(directory, role, shareable=shared)
    except OSError as error:
        raise TransientError(
            f"Cannot write in the state directory {directory}: {error.strerror}. "
            "Check --state, its permissions and its free space."
        ) from None


def _check_layout(directory: Path, *, by_partition: bool) -> None:
    if any((shard.name == WHOLE) == by_partition for shard in shards_in(open_store(directory))):
        raise StateError(
            f"The state in {directory} was {'not ' * by_partition}written by `oml run "
            "--model-per-key`, which saves each partition apart. Only that command can continue "
            "such a state, and it can continue no other. Use another --state."
        )
