import time
from contextlib import ExitStack
from dataclasses import replace

import httpx
import pytest

from oml.config.settings import Settings
from oml.service.http import models as finding
from oml.service.http.server import serving
from oml.service.publisher import Publisher
from oml.service.view import ShardView


class Site(httpx.Client):
    """A client of the real server on loopback. The test stands in for the loop."""

    def __init__(self, url, publisher):
        super().__init__(base_url=url, trust_env=False, timeout=60)
        self.url, self.publisher = url, publisher

    def publish(self, models=None, shards=("all",), **changes):
        views = {name: model.view() for name, model in (models or {}).items()}
        owned = dict.fromkeys(shards, ShardView(1, 0, time.time(), None))
        changes = {"problem": None, "models": views, "shards": owned} | changes
        self.publisher.view = replace(self.publisher.view, **changes)
        return self


@pytest.fixture
def unhurried(monkeypatch):
    """No waiting before looking at the snapshots again."""
    monkeypatch.setattr(finding, "RECHECK_SECONDS", 0)
    monkeypatch.setattr(finding, "_READING_SHARE", float("inf"))


@pytest.fixture
def serve(tmp_path, unhurried):
    """Call with live models, and settings, to get a `Site` whose state is in `tmp_path`."""
    with ExitStack() as stack:

        def start(models=None, shards=("all",), vectors=None, **settings):
            publisher = Publisher(10, vectors=vectors)
            publisher.seconds_since_turn = lambda: 0
            chosen = Settings(listen="127.0.0.1:0", state=str(tmp_path), **settings)
            url = stack.enter_context(serving(publisher, chosen))
            return stack.enter_context(Site(url, publisher)).publish(models, shards)

        yield start
