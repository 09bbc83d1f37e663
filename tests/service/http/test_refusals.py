import http.client
import json
import urllib.error
import urllib.request
from contextlib import ExitStack, closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.config.settings import Settings
from oml.errors import SettingsError
from oml.service.http import api, reading
from oml.service.http.listener import token_of
from oml.service.http.schemas import MAX_BODY_BYTES, MAX_POINTS
from tests.export.metrics import FEATURES, model
from tools.harness import wait_for

GUARDED = ["/v1/models", "/v1/metric", "/internal/status"]
QUERIES = ["/v1/distances", "/v1/transform", "/v1/rank"]


def one(point):
    return b'{"points": [[1, 2, 3], %s]}' % point


def ranking(rest):
    return b'{"query": [1, 2, 3], "candidates": [], %s}' % rest


BAD = [  # route, body, status, field, words
    ("transform", b"", 400, "body", "not UTF-8 JSON"),
    ("transform", b'{"points": [[1, 2', 400, "body", "not UTF-8 JSON"),
    ("transform", one(b'{"\xff": 1}'), 400, "body", "not UTF-8 JSON"),
    ("transform", one(b'{"\\ud800": 1}'), 400, "body", "not UTF-8 JSON"),
    ("transform", b'{"\\udc00": 1}', 400, "body", "not UTF-8 JSON"),
    ("transform", b"[]", 422, "body", "Expected `object`"),
    ("transform", b"{}", 422, "points", "required"),
    ("transform", b'{"points": ' + b"[" * 10_000, 422, "points[0][0]", "Expected `float`"),
    ("transform", b'{"points": ' + b"[" * 1_000_000, 422, "body", "nested too deeply"),
    ("transform", one(b"[]," * 1_000_000 + b"[]"), 413, "points", "10,000"),
    ("transform", b'{"a": ' * 10_000, 422, "a", "not a field"),
    ("transform", b'{"points": [1, 2, 3]}', 422, "points[0]", "Expected"),
    ("transform", one(b"[1, NaN, 3]"), 422, "points[1][1]", "finite"),
    ("transform", one(b"[1, 2, -Infinity]"), 422, "points[1][2]", "finite"),
    ("transform", one(b"[1e999, 2, 3]"), 422, "points[1][0]", "finite"),
    ("transform", one(b"[1, 2, 1e308]"), 422, "points[1][2]", "within ±1e+20"),
    ("transform", one(b"[1, 2, %s]" % (b"9" * 5000)), 422, "points[1][2]", "finite"),
    ("transform", one(b'[1, "2", 3]'), 422, "points[1][1]", "got `str`"),
    ("transform", one(b"[1, true, 3]"), 422, "points[1][1]", "got `bool`"),
    ("transform", one(b"[1, null, 3]"), 422, "points[1][1]", "got `null`"),
    ("transform", one(b"[1]"), 422, "points[1]", "has 1 numbers, but the model has 3"),
    ("transform", one(b'{"price": NaN}'), 422, "points[1]", "finite"),
    ("transform", one(b'{"price": 1, "rooms": 2}'), 422, "points[1]", "lacks the feature 'lati"),
    ("transform", one(b'{"price": 1, "rooms": 2, "x": 3}'), 422, "points[1]", "feature 'x'"),
    ("transform", one(b'{"rooms":1e30,"price":1,"latitude":3}'), 422, "points[1].rooms", "1e+30"),
    ("transform?model=plain", b'{"points": [{"a": 1}]}', 422, "points[0]", "has no names"),
    ("transform", one(b",".join([b"[1,2,3]"] * MAX_POINTS)), 413, "points", "10,000"),
    ("transform?model=plain", one(b",".join([b"[]"] * 5000)), 413, "points", "5,000 items"),
    ("distances", b'{"pairs": [{"x": [1, 2, 3]}]}', 422, "pairs[0].y", "required"),
    ("distances", b'{"pairs": [{"x": [1, 2, 3], "y": []}]}', 422, "pairs[0].y", "has 0 numbers"),
    ("rank", b'{"query": [1], "candidates": []}', 422, "query", "has 1 numbers"),
    ("rank", ranking(b'"k": 0'), 422, "k", ">= 1"),
    ("rank", ranking(b'"k": 1.5'), 422, "k", "Expected `int"),
    ("rank", ranking(b'"model": "a"'), 422, "model", "?model=NAME"),
    ("rank", ranking(b'"ids": ["a"]'), 422, "ids", "candidates has 0"),
    ("rank", b'{"query": "a", "candidates": []}', 422, "query", "--vectors"),
    ("nearest", b'{"query": [1, 2, 3]}', 422, "query", "--vectors"),
    ("nearest", b'{"query": [1, 2, 3], "k": 10001}', 422, "k", "<= 10000"),
    ("rank?model=other", b"{}", 404, "model", "Choose from: 'default', 'plain'."),
    ("rank?model=", b"{}", 404, "model", "no model ''"),
    ("rank?modle=plain", b"{}", 422, "modle", "takes model"),
    ("rank?model=plain&model=default", b"{}", 422, "model", "twice"),
    ("rank?model=%ED%A0%80", b"{}", 400, "query string", "UTF-8"),
    ("metric?format=csv", None, 422, "format", "json or npz"),
    ("models/default", None, 404, None, "?model=NAME"),
    ("rank", None, 405, None, "takes POST"),
]


def test_each_bad_request_is_told_its_field(serve):
    plain = model(3, features=None, units=np.ones(100), centre=0.0)
    site = serve({"default": model(), "plain": plain})
    for route, body, status, field, words in BAD:
        answer = site.request("GET" if body is None else "POST", f"/v1/{route}", content=body)
        case = route, (body or b"")[:80], answer.text
        assert (answer.status_code, answer.json()["field"]) == (status, field), case
        assert words in answer.json()["error"], case


def test_no_json_causes_a_server_error_or_a_null(serve):
    site = serve({"default": model()})
    numbers = st.floats() | st.floats(-1e20, 1e20) | st.integers()
    text = st.text(st.characters(categories=["L", "Cs", "Cc", "P", "Sk"]), max_size=4)
    keys = st.sampled_from([*FEATURES, "x", "y"]) | text
    junk = st.recursive(
        numbers | text | st.none(), lambda s: st.lists(s) | st.dictionaries(keys, s), max_leaves=6
    )
    point = st.lists(numbers, min_size=3, max_size=3) | st.dictionaries(keys, numbers) | junk
    pair = st.fixed_dictionaries({"x": point, "y": point})
    bodies = [
        {"pairs": st.lists(pair | junk, max_size=2)},
        {"points": st.lists(point, max_size=2)},
        {"query": point, "candidates": st.lists(point, max_size=2), "k": st.integers() | junk},
    ]

    @settings(max_examples=200)
    @given(st.integers(0, 2), st.data())
    def check(which, data):
        body = json.dumps(data.draw(st.fixed_dictionaries(bodies[which]) | junk))
        answer = site.post(QUERIES[which], content=body)
        assert answer.status_code in (200, 400, 422)
        if answer.status_code == 200:
            assert answer.text.count("null") == 1  # saved_at

    check()


def test_the_body_is_limited_however_it_is_sent(serve):
    site = serve({"default": model()})
    full = b'{"points": []}'.ljust(MAX_BODY_BYTES)
    for content, status in ((full, 200), (iter([full]), 200), (full + b" ", 413)):
        assert site.post("/v1/transform", content=content).status_code == status
    chunked = site.post("/v1/transform", content=iter([full, b" "]))
    assert (chunked.status_code, chunked.json()["field"]) == (413, "body")
    assert site.post("/v1/transform", headers={"Content-Encoding": "gzip"}).status_code == 415


@pytest.mark.parametrize(("path", "status"), [("/v1/rank", 413), ("/v1/none", 404)])
def test_a_client_that_sends_all_before_it_reads_gets_the_refusal(serve, path, status):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError) as refused:
        direct.open(serve({"default": model()}).url + path, b" " * 8 * MAX_BODY_BYTES)
    assert refused.value.code == status and json.load(refused.value)["error"]


def test_without_a_token_loopback_answers_only_to_local_names(serve):
    site, guarded = serve({"default": model()}), serve(api_token="sesame")

    def status(path, host):
        return site.get(path, headers={"Host": host}).status_code

    for host in ("localhost", "LOCALHOST.:1", "a.localhost", "127.0.0.2:1", "[::1]:1", "0.0.0.0"):
        assert status("/v1/models", host) == 200
    for path in ("/", "/metrics", "/readyz", *GUARDED):
        for host in ("shop.example", "localhost.shop.example:1", "127.0.0.1.shop.example"):
            assert status(path, host) == 403
    assert status("/v1/models", "192.0.2.7:9464") == 403
    for path in ("/metrics", "/livez", "/readyz"):
        assert status(path, "192.0.2.7:9464") == status(path, "host.docker.internal:9464") == 200
    assert "--api-token-file" in site.get("/", headers={"Host": "shop.example"}).json()["error"]
    headers = {"Host": "shop.example", "Authorization": "Bearer sesame"}
    assert guarded.get("/v1/models", headers=headers).status_code == 200


def begun(site):
    """A request whose body has yet to come."""
    connection = http.client.HTTPConnection(site.url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/v1/transform", headers={"Content-Length": "14"})
    return closing(connection)


def test_a_full_house_turns_queries_away_but_not_probes_or_the_page(serve, monkeypatch, caplog):
    monkeypatch.setattr(api, "MAX_QUERIES", 2)
    site = serve({"default": model()})
    with ExitStack() as stack:
        first, _ = (stack.enter_context(begun(site)) for _ in range(2))
        wait_for(lambda: site.get("/v1/models").status_code == 429)
        assert site.get("/v1/models").headers["retry-after"] == "1"
        for path in ("/livez", "/readyz", "/metrics", "/internal/status"):
            assert site.get(path).status_code == 200
        first.send(b'{"points": []}')
        assert first.getresponse().status == 200
    with begun(site):  # the client that left has freed its place too
        wait_for(lambda: site.get("/v1/models").status_code == 200)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_body_that_never_comes_is_given_up(serve, monkeypatch):
    monkeypatch.setattr(reading, "BODY_SECONDS", 0.05)
    with begun(serve({"default": model()})) as connection:
        assert connection.getresponse().status == 408


def test_the_token_guards_all_that_shows_a_model(serve, tmp_path):
    (tmp_path / "token").write_text("sésame\n", "utf-8")
    site = serve({"default": model()}, api_token_file=str(tmp_path / "token"))
    right = {"Authorization": "bearer sésame".encode()}
    for path in GUARDED + QUERIES:
        method = "POST" if path in QUERIES else "GET"
        refused = site.request(method, f"{path}?model=other")
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        assert "default" not in refused.text
        assert site.request(method, path, headers=right).status_code == (
            400 if path in QUERIES else 200
        )
    for wrong in ("Bearer", "Bearer sésam", "Bearer sésame!", "Basic sésame", "sésame"):
        assert site.get("/v1/models", headers={"Authorization": wrong.encode()}).status_code == 401
    for path in ("/", "/docs", "/openapi.json", "/livez", "/readyz", "/metrics"):
        assert site.get(path).status_code == 200


@pytest.mark.parametrize("token", [" ", "two\nlines"])
def test_a_token_that_no_header_can_carry_stops_the_start(token):
    with pytest.raises(SettingsError, match="one line"):
        token_of(Settings(api_token=token))
