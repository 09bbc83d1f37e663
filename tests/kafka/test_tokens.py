"""Where a token comes from, when it is replaced, and what is said when there is none."""

import base64
import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs

import pytest

from oml.config.settings import Settings
from oml.errors import SettingsError, TransientError
from oml.kafka.client import Clients
from oml.kafka.tokens import Tokens
from tests.clock import FakeClock
from tests.kafka.tokens import unsigned


def test_a_token_is_replaced_halfway_and_serves_to_its_end_if_it_cannot_be(tmp_path):
    clock, path = FakeClock(), tmp_path / "token"
    first, second = unsigned(clock.time() + 100), unsigned(clock.time() + 200)
    path.write_text(f"\ufeff{first}\r\n")
    tokens = Tokens(Settings(sasl_token_file=str(path)), clock)
    assert tokens.token() == first
    path.write_text(second)
    clock.sleep(49)
    assert tokens.token() == first
    clock.sleep(2)
    assert tokens.token() == second

    path.unlink()
    clock.sleep(148)
    assert tokens.token() == second
    clock.sleep(1)
    with pytest.raises(TransientError, match=r"has expired.*cannot read"):
        tokens.token()


def command(code):
    return Tokens(Settings(sasl_token_command=shlex.join([sys.executable, "-c", code])))


def test_a_command_prints_the_token():
    assert command("print('abc-123')").token() == "abc-123"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("exit('no credentials')", "code 1: no credentials"),
        ("print({'token': 'hush'})", "the token alone"),
        ("", "the token alone"),
        (f"print('{unsigned(86_400)}')", "expired at 1970-01-02T00:00:00Z"),
    ],
    ids=["fails", "prints more", "prints nothing", "expired"],
)
def test_a_command_that_gives_no_good_token_is_explained(code, message):
    with pytest.raises(SettingsError, match=message) as caught:
        command(code).token()
    assert "hush" not in str(caught.value)


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        self.server.asked.append((login, form))
        self.send_response(self.server.status)
        self.end_headers()
        grant = {"access_token": f"token-{len(self.server.asked)}", "expires_in": "600"}
        self.wfile.write(json.dumps(grant if self.server.status == 200 else {}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint():
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        server.asked, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.settings = Settings(
            sasl_token_url=f"http://127.0.0.1:{server.server_port}/token",
            sasl_username="app",
            sasl_password="a:b c",
            sasl_token_scope="kafka",
        )
        yield server
        server.shutdown()


def test_client_credentials_are_exchanged_for_tokens(endpoint):
    clock = FakeClock()
    tokens = Tokens(endpoint.settings, clock)
    assert [tokens.token(), tokens.token()] == ["token-1", "token-1"]
    clock.sleep(301)
    assert tokens.token() == "token-2"
    form = {"grant_type": ["client_credentials"], "scope": ["kafka"]}
    assert endpoint.asked[0] == (b"app:a%3Ab+c", form)


@pytest.mark.parametrize(("status", "error"), [(401, SettingsError), (503, TransientError)])
def test_a_refusal_is_for_good_and_an_outage_is_not(endpoint, status, error):
    endpoint.status = status
    with pytest.raises(error, match=str(status)):
        Tokens(endpoint.settings).token()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sasl_token_file": "token"}, "needs --sasl-mechanism OAUTHBEARER"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}, "exactly one of"),
    ],
)
def test_half_a_login_is_refused(given, message):
    with pytest.raises(SettingsError, match=message):
        Clients(Settings(brokers="127.0.0.1:1", **given))
