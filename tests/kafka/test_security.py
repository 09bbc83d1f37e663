"""TLS and SASL against a real broker."""

import socket
import subprocess
from types import SimpleNamespace

import pytest
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion
from kafka.net import KafkaTCPTransport

from oml.kafka.transport import keep_last_bytes
from tests.broker import Broker
from tests.needs import program
from tests.streams import events, write_lines

PASSWORD = "s3cret-horse"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"


def certificate(folder, name):
    key, cert = folder / f"{name}.key", folder / f"{name}.crt"
    request = f"req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN={name}"
    command = [
        program("openssl", "install OpenSSL"),
        *request.split(),
        "-keyout",
        key,
        "-out",
        cert,
    ]
    subprocess.run(
        [*command, "-addext", "subjectAltName=IP:127.0.0.1"], check=True, capture_output=True
    )
    return key, cert


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """One broker, with a SASL_SSL listener and one that demands a client certificate."""
    folder = tmp_path_factory.mktemp("secure")
    key, cert = certificate(folder, "broker")
    certificate(folder, "client")
    (folder / "keystore.pem").write_text(key.read_text() + cert.read_text())
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        sasl, mutual = (f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b))
    properties = [
        "listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},"
        f"SASL_SSL://{sasl},SSL://{mutual}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "SASL_SSL:SASL_SSL,SSL:SSL",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'keystore.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={folder / 'client.crt'}",
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
        f'listener.name.sasl_ssl.plain.sasl.jaas.config={PLAIN} required user_app="{PASSWORD}";',
        f"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={SCRAM} required;",
    ]
    with Broker(folder / "kafka", properties) as broker:
        with broker.admin() as admin:
            user = UserScramCredentialUpsertion("app", ScramMechanism.SCRAM_SHA_512, PASSWORD)
            admin.alter_user_scram_credentials([user])
        broker.folder, broker.sasl, broker.mutual = folder, sasl, mutual
        yield broker


def login(secure, mechanism="PLAIN", authority="broker.crt"):
    return [
        *("--brokers", secure.sasl, "--security-protocol", "SASL_SSL"),
        *("--sasl-mechanism", mechanism, "--sasl-username", "app"),
        *("--ssl-ca-file", secure.folder / authority),
    ]


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM-SHA-512", "certificate"])
def test_events_go_in_and_out_and_the_secret_stays_secret(oml, secure, tmp_path, way):
    (tmp_path / "password").write_text(PASSWORD + "\n")
    flags, env = login(secure, way), {}
    if way == "PLAIN":
        env = {"OML_SASL_PASSWORD": PASSWORD}
    elif way == "certificate":
        flags = ["--brokers", secure.mutual, "--security-protocol", "SSL"]
        for flag, file in [("ca", "broker.crt"), ("cert", "client.crt"), ("key", "client.key")]:
            flags += [f"--ssl-{flag}-file", secure.folder / file]
    else:
        flags += ["--sasl-password-file", "password"]
    flags += ["--topic", way, "--kafka-options", "client.id=Passed-Through", "--log-level", "debug"]
    path = write_lines(tmp_path / "events.jsonl", events(50))
    produced = oml("produce", path, *flags, "--partitions", 1, env=env)
    service = oml.start("run", *flags, "--state", "state", env=env).until_events(50)
    with secure.admin() as admin:
        assert "Passed-Through" in str(admin.describe_groups([f"oml-{way}"]))
    assert service.stop() == 0

    assert PASSWORD not in produced.stderr + service.log
    for snapshot in (tmp_path / "state").rglob("*.snapshot"):
        assert PASSWORD.encode() not in snapshot.read_bytes()


@pytest.mark.parametrize(
    ("options", "password", "message"),
    [
        ({"mechanism": "PLAIN"}, "wrong-horse", "refused the PLAIN login of 'app'"),
        ({"mechanism": "SCRAM-SHA-512"}, "wrong-horse", "refused the SCRAM-SHA-512 login"),
        ({"mechanism": "SCRAM-SHA-256"}, PASSWORD, "--sasl-mechanism"),
        ({"authority": "client.crt"}, PASSWORD, "--ssl-ca-file"),
    ],
)
def test_wrong_credentials_are_a_settings_error(oml, secure, options, password, message):
    flags = *login(secure, **options), "--topic", "any", "--state", "state"
    service = oml.start("run", *flags, env={"OML_SASL_PASSWORD": password})
    assert service.wait() == 2
    assert message in service.log
    assert password not in service.log


def test_a_refusal_is_heard_although_the_broker_hangs_up_with_it():
    keep_last_bytes()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"refused")
        theirs.shutdown(socket.SHUT_WR)
        transport = SimpleNamespace(_sock=ours)
        assert KafkaTCPTransport._sock_recv(transport) == (b"refused", None)
        assert "disconnected" in str(KafkaTCPTransport._sock_recv(transport)[1])
