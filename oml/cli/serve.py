"""`oml serve`: HTTP over a state directory, which it only reads."""

import time
from dataclasses import replace

from oml.config.settings import Settings
from oml.service.http.server import serving
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from oml.sources.base import SourceStatus
from oml.storage.saved import saved_shards


def serve_saved(directory: str, settings: Settings) -> None:
    saved_shards(directory)
    stop, publisher = Stop().on_signals(), Publisher(settings.max_model_labels)
    publisher.publish(None, SourceStatus(), {})
    with serving(publisher, replace(settings, state=str(directory))):
        while not stop.requested:
            publisher.heartbeat()
            time.sleep(0.1)
