"""`oml serve`: HTTP over a state directory, which it only reads."""

import time
from dataclasses import replace

from oml.config.settings import Settings
from oml.service.http.server import serving
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import latest_dead_letters
from oml.storage.saved import saved_shards
from oml.storage.store import Location, open_store


def serve_saved(location: Location, settings: Settings) -> None:
    saved_shards(location)
    stop, publisher = Stop().on_signals(), Publisher(settings.max_model_labels)
    publisher.counts.recent_rejects = tuple(latest_dead_letters(open_store(location)))
    publisher.publish(None, SourceStatus(), {})
    with serving(publisher, replace(settings, state=str(location)), saved_only=True):
        while not stop.requested:
            publisher.heartbeat()
            time.sleep(0.1)
