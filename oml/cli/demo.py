"""`oml demo`: the service on a built-in stream, with a running commentary."""

import logging
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from oml.cli.commentary import OnClicks, OnDistances
from oml.config.declare import HTTP, LOGS
from oml.config.settings import FIELDS, Settings
from oml.errors import OmlError
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.sender import Sender
from oml.kafka.source import KafkaSource
from oml.service.stop import Stop
from oml.sources.base import Source
from oml.sources.demo.source import DemoSource

log = logging.getLogger(__name__)

_TOPIC = "oml-demo"


def own_settings(given: Settings, stream: str, brokers: str | None, state: str | None) -> Settings:
    """Only how to serve and log carries over. The environment may describe a real service."""
    kept = {
        name: getattr(given, name)
        for name, about in FIELDS.items()
        if about.metadata["group"] in (HTTP, LOGS)
    }
    topic = _TOPIC if stream == "distances" else f"{_TOPIC}-{stream}"
    return Settings(**kept, brokers=brokers, topic=topic, state=state, snapshot_every_seconds=2.0)


def run_demo(settings: Settings, stream: str, rate: float, seconds: float) -> None:
    stop = Stop().on_signals()
    commentary = OnClicks() if stream == "clicks" else OnDistances()
    print(commentary.opening)
    print("The first start compiles the learner. Ctrl-C stops it.", flush=True)
    from oml.cli.wiring import started

    with ExitStack() as stack:
        if not settings.state:
            state = stack.enter_context(tempfile.TemporaryDirectory(prefix="oml-demo-"))
            settings = replace(settings, state=state, start_empty=True)
        source: Source = DemoSource(rate, stream)
        if settings.brokers:
            source = KafkaSource(settings)
            with closing(Cluster(Clients(settings))) as cluster:
                cluster.create_if_missing(settings.required("topic"), partitions=3)
        service = stack.enter_context(started(settings, source, stop))
        feeder = None
        deadline = time.monotonic() + seconds

        def on_step() -> None:
            nonlocal feeder
            if settings.brokers and not feeder and service.publisher.view.shards:
                feeder = threading.Thread(
                    target=_feed, args=(settings, stream, rate, stop), daemon=True
                )
                feeder.start()
            commentary.tell(service.publisher.view)
            if time.monotonic() >= deadline:
                stop.request()

        service.run(stop, on_step)


def print_events(stream: str, rate: float, seconds: float, count: int | None) -> None:
    """So many at once, or else at the demo's own pace."""
    left = sys.maxsize if count is None else count
    deadline = time.monotonic() + seconds
    for values in _stream(stream, rate if count is None else float("inf"), Stop().on_signals()):
        sys.stdout.buffer.writelines(value + b"\n" for value in values[:left])
        sys.stdout.buffer.flush()
        left -= len(values)
        if left <= 0 or time.monotonic() >= deadline:
            return


def _stream(stream: str, rate: float, stop: Stop) -> Iterator[list[bytes]]:
    source = DemoSource(rate, stream)
    while not stop.requested:
        yield [value for chunk in source.poll(0.1) for value in chunk.values if value]


def _feed(settings: Settings, stream: str, rate: float, stop: Stop) -> None:
    try:
        with closing(Sender(Clients(settings), settings.required("topic"))) as sender:
            for values in _stream(stream, rate, stop):
                for value in values:
                    sender.send(value, None, None)
    except OmlError as error:
        if not stop.requested:
            log.error("The demo's producer stopped: %s", error)
            stop.request()
