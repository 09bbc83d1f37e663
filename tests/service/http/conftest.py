import time
from contextlib import ExitStack
from dataclasses import replace

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from oml.config.settings import Settings
from oml.service.http import saved_models
from oml.service.http.server import serving
from oml.service.publisher import Publisher
from oml.service.view import ShardView
from tests import needs

QUIET = ["background-networking", "component-update", "sync", "quic"]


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
    monkeypatch.setattr(saved_models, "RECHECK_SECONDS", 0)
    monkeypatch.setattr(saved_models, "_READING_SHARE", float("inf"))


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


@pytest.fixture(scope="module")
def browser():
    path = needs.program("chromium", "apt-get install chromium")
    flags = [*(f"--disable-{name}" for name in QUIET), "--no-first-run"]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser, serve):
    """Opens a page. A script error, a breach of the policy or an outside request fails the test."""
    pages, faults = [], []

    def open_page(site, path="/", width=1280, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        page.on("pageerror", faults.append)
        page.on("console", lambda m: "Content Security" in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith(site.url) or faults.append(r.url))
        assert "default-src 'none'" in page.goto(site.url + path).headers["content-security-policy"]
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
