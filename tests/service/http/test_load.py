"""`oml.load` on a running service."""

import socket

import numpy as np
import pytest

import oml
from oml.errors import InputError, TransientError
from tests.export.metrics import model, points


def test_it_gives_the_live_metric_of_any_model(serve):
    models = {"default": model(100), "a/b&c": model(200, seed=1)}
    url, (x, y) = serve(models).url, points(2)
    for loaded in (
        oml.load(url),
        oml.load(f"{url}/", "a/b&c"),
        oml.load(f"{url}/v1/metric?model=a%2Fb%26c&format=json"),
    ):
        wanted = models[loaded.name].view().metric
        np.testing.assert_allclose(loaded.distance(x, y), wanted.distance(x, y))
    assert loaded.name == "a/b&c"
    with pytest.raises(InputError, match=r"answered 404.*'a/b&c'"):
        oml.load(url, "other")


def test_it_asks_for_the_token(serve):
    url = serve({"default": model(100)}, api_token="secret").url
    with pytest.raises(InputError, match="token="):
        oml.load(url)
    assert oml.load(url, token="secret\n").version == 100


def test_a_service_that_is_away_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(TransientError, match=r"Cannot reach http://127\.0\.0\.1"):
            oml.load(f"http://127.0.0.1:{closed.getsockname()[1]}")
