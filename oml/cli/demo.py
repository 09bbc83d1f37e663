"""`oml demo`: the service on a built-in stream, with a running commentary."""

import logging
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from oml.config.declare import HTTP, LOGS
from oml.config.settings import FIELDS, Settings
from oml.errors import OmlError
from oml.events.keys import DEFAULT_MODEL
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.sender import Sender
from oml.kafka.source import KafkaSource
from oml.service.stop import Stop
from oml.service.view import ServiceView
from oml.sources.base import Source
from oml.sources.demo import DRIFT_EVERY, DemoSource

log = logging.getLogger(__name__)

_TOPIC = "oml-demo"
_ROW_SECONDS = 0.5


def own_settings(given: Settings, brokers: str | None, state: str | None) -> Settings:
    """Only how to serve and log carries over. The environment may describe a real service."""
    kept = {
        name: getattr(given, name)
        for name, about in FIELDS.items()
        if about.metadata["group"] in (HTTP, LOGS)
    }
    return Settings(**kept, brokers=brokers, topic=_TOPIC, state=state, snapshot_every_seconds=2.0)


def run_demo(settings: Settings, rate: float, seconds: float) -> None:
    stop = Stop().on_signals()
    print("Learning how alike two flats are, from pairs with six features in mixed units.")
    print("The first start compiles the learner. Ctrl-C stops it.", flush=True)
    from oml.cli.wiring import started

    with ExitStack() as stack:
        if not settings.state:
            state = stack.enter_context(tempfile.TemporaryDirectory(prefix="oml-demo-"))
            settings = replace(settings, state=state, start_empty=True)
        source: Source = DemoSource(rate)
        if settings.brokers:
            source = KafkaSource(settings)
            with closing(Cluster(Clients(settings))) as cluster:
                cluster.create_if_missing(_TOPIC, partitions=3)
        service = stack.enter_context(started(settings, source, stop))
        commentary, feeder = _Commentary(), None
        deadline = time.monotonic() + seconds

        def on_step() -> None:
            nonlocal feeder
            if settings.brokers and not feeder and service.publisher.view.shards:
                feeder = threading.Thread(target=_feed, args=(settings, rate, stop), daemon=True)
                feeder.start()
            commentary.tell(service.publisher.view)
            if time.monotonic() >= deadline:
                stop.request()

        service.run(stop, on_step)


def print_events(rate: float, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for values in _stream(rate, Stop().on_signals()):
        sys.stdout.buffer.writelines(value + b"\n" for value in values)
        sys.stdout.buffer.flush()
        if time.monotonic() >= deadline:
            return


def _stream(rate: float, stop: Stop) -> Iterator[list[bytes]]:
    source = DemoSource(rate)
    while not stop.requested:
        yield [value for chunk in source.poll(0.1) for value in chunk.values if value]


def _feed(settings: Settings, rate: float, stop: Stop) -> None:
    try:
        with closing(Sender(Clients(settings), _TOPIC)) as sender:
            for values in _stream(rate, stop):
                for value in values:
                    sender.send(value, None, None)
    except OmlError as error:
        if not stop.requested:
            log.error("The demo's producer stopped: %s", error)
            stop.request()


class _Commentary:
    def __init__(self) -> None:
        self._next_row = 0.0
        self._last: ServiceView | None = None
        self._worst: float | None = None
        self._peak = 0.0  # since the last row: a drift can come and go between two

    def tell(self, view: ServiceView) -> None:
        model = view.models.get(DEFAULT_MODEL)
        if not model or not model.recent_loss_ratio:
            return
        self._peak = max(self._peak, model.recent_loss_ratio)
        if time.monotonic() < self._next_row:
            return
        peak, self._peak = self._peak, 0.0
        self._next_row = time.monotonic() + _ROW_SECONDS
        last, self._last = self._last, view
        if not last:
            print(f"\n{'events':>9} {'loss':>9} {'Euclidean':>10} {'ratio':>6}")
        ratio, notes = model.recent_loss_ratio, []
        if last and model.events // DRIFT_EVERY > last.models[DEFAULT_MODEL].events // DRIFT_EVERY:
            notes.append("drift: the true metric has changed")
            self._worst = peak
        elif self._worst is not None:
            self._worst = max(self._worst, peak)
            if ratio < self._worst / 2:
                notes.append("recovered")
                self._worst = None
        if last and view.counts.snapshots["ok"] > last.counts.snapshots["ok"]:
            notes.append("snapshot saved")
        for note in view.counts.recent_refits:
            if not last or note not in last.counts.recent_refits:
                notes.append(f"refit: {note.reason.replace('_', ' ')}")
        bar = "#" * round(20 * min(ratio, 1)) or "."
        row = f"{model.events:9,} {model.recent_loss:9.3g} {model.recent_baseline_loss:10.3g}"
        print(f"{row} {ratio:6.3f} {bar:20} {'; '.join(notes)}".rstrip(), flush=True)
