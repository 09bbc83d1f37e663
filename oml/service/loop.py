"""The loop that `oml run`, `oml replay` and `oml demo` share. It alone changes state."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from oml.config.declare import MEGABYTE
from oml.config.settings import Settings
from oml.errors import OmlError, StateError, TransientError
from oml.kafka.client import Clients
from oml.kafka.source import KafkaSource
from oml.model.model import warm_up
from oml.service.factory import ModelFactory
from oml.service.ingest import Ingest
from oml.service.jobs import Jobs
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import DeadLetterTopic, Rejects
from oml.service.stop import Stop
from oml.sources.base import WHOLE, Source
from oml.storage.dead_letters import DeadLetterFiles
from oml.storage.epochs import shard_stores
from oml.storage.presence import Presence
from oml.storage.report import solve_regret

_POLL_SECONDS = 0.1
_PUBLISH_SECONDS = 0.1
_PUBLISH_SHARE = 0.05
"""The most of the loop's time that publishing takes, however many models there are."""


class Service:
    """A context manager, which holds the state directory and closes the source."""

    def __init__(
        self, settings: Settings, source: Source, publisher: Publisher, stop: Stop
    ) -> None:
        self._source, self._publisher, self._stop = source, publisher, stop
        self._next_publish = 0.0
        directory = Path(settings.required("state"))
        from_kafka = isinstance(source, KafkaSource)
        source.max_records = min(source.max_records, settings.snapshot_every_events)
        with ExitStack() as resources:
            resources.callback(source.close)
            factory = ModelFactory(settings, from_kafka=from_kafka)
            presence = resources.enter_context(_announce(directory, settings, from_kafka))
            _check_layout(directory, by_partition=from_kafka and settings.model_per_key)
            if from_kafka:  # a standby should fail now, not when it is needed
                for store in shard_stores(directory)[:1]:
                    if loaded := store.load():
                        factory.check(loaded.state, directory)
            files = DeadLetterFiles(directory, int(settings.dead_letter_mb * MEGABYTE))
            topic = None
            if from_kafka and settings.dead_letter_topic:
                topic = DeadLetterTopic(Clients(settings), settings.dead_letter_topic)
            self._rejects = Rejects(publisher.counts, files, topic)
            resources.callback(self._rejects.close)
            self._ownership = Ownership(
                settings, factory, source, presence, self._rejects, publisher
            )
            self._jobs = Jobs(
                settings, self._ownership, publisher, stop.seconds, repeatable=not source.is_live
            )
            resources.callback(self._jobs.close)
            self._ingest = Ingest(
                settings, factory, self._ownership, self._jobs, self._rejects, publisher
            )
            with stop.at_once():
                warm_up()
            self._resources = resources.pop_all()

    def run(self, on_step: Callable[[], None] = lambda: None) -> None:
        """Step until the source ends or a stop is requested, then save.

        An OmlError comes from between two chunks, where the state is whole, so it is saved too.
        After any other error it may not be, and the last snapshot stands.
        """
        try:
            while not self._source.finished and not self._stop.requested:
                self.step()
                on_step()
        except OmlError:
            self._finish()
            raise
        if not self._finish():
            raise TransientError(
                "The last snapshot failed, for the reason logged above. Once that is mended, "
                "the next start learns again what came after the one before."
            )

    def step(self) -> None:
        self._publisher.heartbeat()
        self._ownership.reconcile()
        if self._rejects.backed_up:
            time.sleep(_POLL_SECONDS)
        elif chunks := self._source.poll(_POLL_SECONDS):
            started, counts = time.monotonic(), self._publisher.counts
            for chunk in chunks:
                self._ingest.take(chunk)
            counts.batch_seconds = counts.batch_seconds.with_duration(time.monotonic() - started)
        self._jobs.tick()
        self._rejects.tick()
        self._ownership.save_due()
        if time.monotonic() >= self._next_publish:
            self._publish()

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _finish(self) -> bool:
        self._jobs.close()
        shards = list(self._ownership.shards.values())
        if self._source.finished:
            for shard in shards:
                for name in solve_regret(shard.state.models):
                    self._publisher.changed(shard.name, name, shard.state.models[name])
                    self._ownership.changed(shard)
        self._publish("Stopping.")
        return all([self._ownership.give_up(shard) for shard in shards])  # noqa: C419

    def _publish(self, problem: str | None = None) -> None:
        started, status = time.monotonic(), self._source.status()
        if self._rejects.backed_up:
            problem = "Paused until dead letters can be stored."
        problem = problem or status.problem or self._ownership.problem
        self._publisher.publish(problem, status, self._ownership.views())
        spent = time.monotonic() - started
        self._next_publish = started + max(_PUBLISH_SECONDS, spent / _PUBLISH_SHARE)


def _announce(directory: Path, settings: Settings, from_kafka: bool) -> Presence:
    role = "a replay or a demo"
    if from_kafka:
        role = f"the group {settings.consumer_group!r} on the topic {settings.topic!r}"
        role += ", with a model per key" * settings.model_per_key
    try:
        return Presence(directory, role, shareable=from_kafka)
    except OSError as error:
        raise TransientError(
            f"Cannot write in the state directory {directory}: {error.strerror}. "
            "Check --state, its permissions and its free space."
        ) from None


def _check_layout(directory: Path, *, by_partition: bool) -> None:
    if any((store.name == WHOLE) == by_partition for store in shard_stores(directory)):
        raise StateError(
            f"The state in {directory} was {'not ' * by_partition}written by `oml run "
            "--model-per-key`, which saves each partition apart. Only that command can continue "
            "such a state, and it can continue no other. Use another --state."
        )
