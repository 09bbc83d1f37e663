"""Wiring a source, the loop and HTTP together."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from oml.config.settings import Settings
from oml.kafka.source import KafkaSource
from oml.service.loop import Service
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from oml.sources.base import Source


@contextmanager
def started(settings: Settings, source: Source, stop: Stop) -> Iterator[tuple[Service, Publisher]]:
    settings.required("state")
    publisher = Publisher(settings.max_model_labels)
    with ExitStack() as stack:
        if source.is_live or settings.listen:
            from oml.service.http.server import serving  # slow to import, and a replay needs none

            stack.enter_context(serving(publisher, settings))
        service = stack.enter_context(Service(settings, source, publisher, stop))
        # A poll makes many short-lived objects; do not scan the libraries' for each batch of them.
        gc.freeze()
        gc.set_threshold(100_000)
        yield service, publisher


def run_on_kafka(settings: Settings, stop: Stop) -> None:
    with started(settings, KafkaSource(settings), stop) as (service, _):
        service.run()
