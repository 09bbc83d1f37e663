"""`oml demo`: the service on a built-in stream, with a running commentary."""

import logging
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from oml.cli.commentary import OnClicks, OnDistances
from oml.cli.scenes import Flats, Scene, Shop, messages_of
from oml.config.declare import HTTP, LOGS
from oml.config.settings import FIELDS, Settings
from oml.errors import OmlError
from oml.service.stop import Stop

log = logging.getLogger(__name__)


def own_settings(given: Settings, brokers: str | None, state: str | None) -> Settings:
    """Only how to serve and log carries over. The environment may describe a real service."""
    kept = {
        name: getattr(given, name)
        for name, about in FIELDS.items()
        if about.metadata["group"] in (HTTP, LOGS)
    }
    return Settings(**kept, brokers=brokers, state=state, snapshot_every_seconds=2.0)


def run_demo(settings: Settings, stream: str, rate: float | None, seconds: float) -> None:
    stop = Stop().on_signals()
    commentary = OnClicks() if stream == "clicks" else OnDistances()
    print(commentary.opening)
    print("Ctrl-C stops it.", flush=True)
    from oml.cli.wiring import started

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oml-demo-")))
        if not settings.state:
            settings = replace(settings, state=str(folder / "state"), start_empty=True)
        scene = Shop(settings, rate, folder) if stream == "clicks" else Flats(settings, rate)
        stack.callback(scene.close)
        service = stack.enter_context(started(scene.settings, scene.source, stop))
        url, deadline = service.publisher.url, time.monotonic() + seconds
        player = threading.Thread(target=_play, args=(scene, url, stop), daemon=True)

        def on_step() -> None:
            if not player.ident and service.publisher.view.shards:
                player.start()
                stack.callback(player.join, 5)
                stack.callback(stop.request)
            commentary.tell(service.publisher.view)
            if time.monotonic() >= deadline:
                stop.request()

        service.run(stop, on_step)


def print_events(stream: str, rate: float, seconds: float, count: int | None) -> None:
    """So many at once, or else at the demo's own pace."""
    left = sys.maxsize if count is None else count
    deadline = time.monotonic() + seconds
    for values in messages_of(stream, rate if count is None else float("inf"), Stop().on_signals()):
        sys.stdout.buffer.writelines(value + b"\n" for value in values[:left])
        sys.stdout.buffer.flush()
        left -= len(values)
        if left <= 0 or time.monotonic() >= deadline:
            return


def _play(scene: Scene, url: str, stop: Stop) -> None:
    try:
        scene.play(url, stop)
    except OmlError as error:
        if not stop.requested:
            log.error("The demo's producer stopped: %s", error)
            stop.request()
