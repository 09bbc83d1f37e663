import socket
from contextlib import ExitStack

import httpx
import numpy as np
import pytest

from oml.config.settings import Settings
from oml.service.http import outbox
from oml.service.http.server import serving
from oml.service.publisher import Publisher
from tests.export.metrics import model, save
from tools.harness import wait_for


def test_the_tag_follows_the_metric_and_not_its_version(serve, tmp_path):
    learned = model(100)
    site = serve({"default": learned})
    tag = site.get("/v1/metric").headers["etag"]

    def status(path="/v1/metric", held=tag):
        return site.get(path, headers={"If-None-Match": held}).status_code

    unchanged = site.get("/v1/metric", headers={"If-None-Match": tag})
    assert (unchanged.status_code, unchanged.content, unchanged.headers["etag"]) == (304, b"", tag)
    assert status(held=f'"other", {tag.removeprefix("W/")}') == status(held="*") == 304
    assert status("/v1/metric?format=npz") == status(held='"other"') == 200
    site.publish({"default": model(100, seed=1)})  # the same version, as after a rollback
    assert status() == 200
    site.publish({})
    assert status() == 404
    save(tmp_path, {"default": learned})
    site.publish(shards=())
    assert status() == 304


@pytest.mark.parametrize("room", [outbox.MAX_BYTES, 1])
def test_stalled_downloads_keep_nobody_out_and_hold_bounded_memory(serve, monkeypatch, room):
    monkeypatch.setattr(outbox, "MAX_BYTES", room)
    monkeypatch.setattr(outbox, "STALLED_SECONDS", 0.05)
    site = serve({"default": model(3, features=None, units=np.ones(900), centre=0.0)})
    path = "/v1/metric?format=npz"
    size = len(site.get(path).content)

    def stall():
        client = stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect((site.base_url.host, site.base_url.port))
        client.sendall(
            f"GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n".encode()
        )
        return client.recv(12).endswith(b"200") and client

    with ExitStack() as stack:
        first, *_ = [wait_for(stall) for _ in range(5)]
        wait_for(lambda: site.get(path).status_code == 200, seconds=20)
        with first.makefile("rb") as rest:
            assert (len(rest.read()) > size) == (room > 1)


def test_it_listens_on_ipv6():
    if not socket.has_dualstack_ipv6():
        pytest.skip("This machine has no IPv6.")
    with serving(Publisher(1), Settings(listen="[::1]:0")) as url:
        assert url.startswith("http://[::1]:")
        assert httpx.get(f"{url}/livez", trust_env=False).text == "ok\n"
