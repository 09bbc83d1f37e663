"""An authority as `openssl req` makes it, which Python refuses by default since 3.13."""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from oml.config.settings import Settings
from oml.errors import TransientError
from oml.events.registry_client import RegistryClient
from oml.kafka.tokens import Tokens
from tests.needs import program


class Answer(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'{"schema": "text", "access_token": "token"}')

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def url(tmp_path):
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for command in (
        f"{new} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"{new} -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        openssl = program("openssl", "install OpenSSL")
        subprocess.run([openssl, *command.split()], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_registry_and_the_token_url_trust_it_and_no_other(url, tmp_path, monkeypatch):
    def strict(make=ssl.create_default_context, **given):
        context = make(**given)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def schema(authority):
        settings = Settings(schema_registry=url, schema_registry_ca_file=authority)
        return RegistryClient(settings).by_id(1, None).schema

    def token(authority):
        client = {"sasl_username": "app", "sasl_password": "secret", "ssl_ca_file": authority}
        return Tokens(Settings(sasl_token_url=url, **client)).token()

    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert [ask(str(tmp_path / "ca.pem")) for ask in (schema, token)] == ["text", "token"]
    for ask in (schema, token):
        with pytest.raises(TransientError, match="CERTIFICATE_VERIFY_FAILED"):
            ask(None)
