"""Wiring a source, the loop and HTTP together."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from oml.config.settings import Settings
from oml.kafka.client import Clients
from oml.kafka.source import KafkaSource
from oml.model.model import warm_up
from oml.service.assembly import assembled
from oml.service.loop import Service
from oml.service.publisher import Publisher
from oml.service.rejects import DeadLetterTopic
from oml.service.stop import Stop
from oml.sources.base import Source


@contextmanager
def started(
    settings: Settings, source: Source, stop: Stop, topic: DeadLetterTopic | None = None
) -> Iterator[Service]:
    settings.required("state")
    publisher = Publisher(settings.max_model_labels)
    with ExitStack() as stack:
        if source.is_live or settings.listen:
            from oml.service.http.server import serving  # slow to import, and a replay needs none

            stack.enter_context(serving(publisher, settings))
        service = stack.enter_context(assembled(settings, source, publisher, topic=topic))
        with stop.at_once():
            warm_up()
        # A poll makes many short-lived objects; do not scan the libraries' for each batch of them.
        gc.freeze()
        gc.set_threshold(100_000)
        yield service


def run_on_kafka(settings: Settings, stop: Stop) -> None:
    source, name = KafkaSource(settings), settings.dead_letter_topic
    topic = DeadLetterTopic(Clients(settings), name) if name else None
    with started(settings, source, stop, topic) as service:
        service.run(stop)
