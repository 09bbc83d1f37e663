"""`oml serve`: HTTP over a state directory, which it only reads."""

import time
from contextlib import ExitStack
from dataclasses import replace

from oml.config.settings import Settings
from oml.service.http.server import serving
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from oml.service.vectors import vectors_for
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import latest_dead_letters
from oml.storage.saved import saved_shards
from oml.storage.store import Location, open_store


def serve_saved(location: Location, settings: Settings) -> None:
    saved_shards(location)
    stop = Stop().on_signals()
    with ExitStack() as stack:
        with stop.at_once():
            vectors = stack.enter_context(vectors_for(location, settings))
        publisher = Publisher(settings.max_model_labels, vectors=vectors)
        publisher.counts.keep_rejects(latest_dead_letters(open_store(location)))
        publisher.publish(None, SourceStatus(), {})
        settings = replace(settings, state=str(location))
        stack.enter_context(serving(publisher, settings, saved_only=True))
        while not stop.requested:
            publisher.heartbeat()
            if vectors:
                vectors.refresh()
            publisher.publish(None, SourceStatus(), {})
            time.sleep(0.1)
