"""TLS and SASL against a real broker."""

import socket
import subprocess
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from kafka.net import KafkaTCPTransport

from oml.config.settings import Settings
from oml.errors import SettingsError
from oml.kafka import librdkafka_reader
from oml.kafka.client import Clients
from oml.kafka.cluster import Cluster
from oml.kafka.compacted import Follower
from oml.kafka.internals import repair
from oml.kafka.sender import Sender
from tests.broker import Broker
from tests.kafka.reading import poll_until, positions_of, read, until_caught_up, values_of
from tests.kafka.tokens import unsigned
from tests.needs import program
from tests.streams import events, write_lines

pytestmark = pytest.mark.server

PASSWORD = "s3cret-horse"
PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule"
OAUTH = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"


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


def free_ipv6_address():
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6) as free:
        return f"[::1]:{free.getsockname()[1]}"
    return None


@pytest.fixture(scope="module")
def secure(tmp_path_factory):
    """One broker, with a SASL_SSL listener and one that demands a client certificate.

    A third takes unsigned tokens, and hangs up on a client whose token has expired.
    """
    folder = tmp_path_factory.mktemp("secure")
    key, cert = certificate(folder, "broker")
    certificate(folder, "client")
    (folder / "keystore.pem").write_text(key.read_text() + cert.read_text())
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        sasl, mutual = (f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b))
        with socket.create_server(("127.0.0.1", 0)) as c:
            oauth = f"127.0.0.1:{c.getsockname()[1]}"
    six = free_ipv6_address()
    properties = [
        "listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller},"
        f"SASL_SSL://{sasl},SSL://{mutual},SASL_PLAINTEXT://{oauth}" + f",SIX://{six}" * bool(six),
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
        "SASL_SSL:SASL_SSL,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SIX:PLAINTEXT",
        "listener.name.sasl_plaintext.sasl.enabled.mechanisms=OAUTHBEARER",
        "listener.name.sasl_plaintext.oauthbearer.connections.max.reauth.ms=3600000",
        f"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config={OAUTH} required "
        'unsecuredLoginStringClaim_sub="broker";',
        "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found=true",
        "super.users=User:ANONYMOUS",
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
        broker.folder, broker.sasl, broker.mutual, broker.oauth = folder, sasl, mutual, oauth
        broker.six = six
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

    assert "with librdkafka" in service.log
    assert "in place of librdkafka" not in service.log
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


def with_token(path):
    return {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "OAUTHBEARER",
        "sasl_token_file": str(path),
    }


def test_tokens_are_renewed_in_time_and_an_expired_one_is_named(
    secure, source_of, reader, tmp_path, caplog
):
    name, path, life = f"tokens-{reader}", tmp_path / "token", 4
    secure.create_topic(name)

    def renew():
        (tmp_path / "next").write_text(unsigned(time.time() + life) + "\n")
        (tmp_path / "next").replace(path)

    renew()
    caplog.set_level("INFO", "oml")
    source = source_of(secure.oauth, name, reader=reader, **with_token(path))
    until = time.monotonic() + life + 1
    while time.monotonic() < until:
        renew()
        secure.send(name, [b"in time"])
        assert values_of(read(source, 1)) == [b"in time"]
    assert "expired" not in caplog.text
    assert "in place of librdkafka" not in caplog.text

    poll_until(source, lambda: "--sasl-token-file expired at" in (source.status().problem or ""))
    with pytest.raises(SettingsError, match="--sasl-token-file expired at"):
        source_of(secure.oauth, name, reader=reader, **with_token(path))
    life = 600
    renew()
    secure.send(name, [b"again"])
    assert values_of(read(source, 1)) == [b"again"]


def test_a_token_for_a_new_principal_each_time_is_no_obstacle(secure, source_of, reader, tmp_path):
    """As on MSK with a role that is assumed anew: a connection may not change its principal."""
    name, path, life = f"principals-{reader}", tmp_path / "token", 4
    secure.create_topic(name)

    def renew():
        (tmp_path / "next").write_text(unsigned(time.time() + life, f"role-{time.time()}"))
        (tmp_path / "next").replace(path)

    renew()
    source = source_of(secure.oauth, name, reader=reader, group=name, **with_token(path))
    until, chunks = time.monotonic() + 2 * life, []
    while time.monotonic() < until:
        renew()
        secure.send(name, [sent := b"%f" % time.time()])
        chunks = read(source, 1)
        assert values_of(chunks) == [sent]
    assert "Cannot change principals" in (secure.directory / "broker.log").read_text()
    path.write_text(unsigned(time.time() + 600))
    wanted = {0: secure.end_offset(name)}
    poll_until(
        source, lambda: source.commit(positions_of(chunks)) or secure.commits(name) == wanted
    )


def test_a_login_that_has_worked_is_tried_again_and_a_new_password_is_taken(
    secure, source_of, tmp_path
):
    def change(password):
        with secure.admin() as admin:
            user = UserScramCredentialUpsertion("rota", ScramMechanism.SCRAM_SHA_512, password)
            admin.alter_user_scram_credentials([user])

    change("first")
    (path := tmp_path / "password").write_text("first")
    secure.create_topic(name := "rotated")
    settings = {
        "security_protocol": "SASL_SSL",
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_username": "rota",
        "sasl_password_file": str(path),
        "ssl_ca_file": str(secure.folder / "broker.crt"),
    }
    source = source_of(secure.sasl, name, **settings)
    change("second")

    def refused():
        source._consumer.close()  # as when a broker restarts
        return "refused the SCRAM-SHA-512 login" in (source.status().problem or "")

    poll_until(source, refused)
    path.write_text("second")
    secure.send(name, [b"again"])
    assert values_of(read(source, 1)) == [b"again"]
    poll_until(source, lambda: source.assigned() and not source.status().problem)


def test_a_librdkafka_that_is_not_let_in_is_passed_over_at_the_start(
    secure, source_of, tmp_path, monkeypatch, caplog
):
    usual = librdkafka_reader._security
    wrong = {"ssl.ca.location": str(secure.folder / "client.crt")}
    monkeypatch.setattr(librdkafka_reader, "_security", lambda clients: usual(clients) | wrong)
    files = {"ca": "broker.crt", "cert": "client.crt", "key": "client.key"}
    settings = {f"ssl_{use}_file": str(secure.folder / file) for use, file in files.items()}
    secure.create_topic(name := "own-openssl")
    secure.send(name, [b"event"])
    caplog.set_level("INFO", "oml")
    source = source_of(secure.mutual, name, security_protocol="SSL", **settings)
    assert values_of(read(source, 1)) == [b"event"]
    assert "with kafka-python" in caplog.text
    assert "with librdkafka" not in caplog.text


def test_a_follower_needs_no_right_to_any_group(secure, reader, tmp_path):
    secure.create_topic(name := f"no-group-{reader}")
    secure.send(name, [b"vector"], key=b"id")
    group = ResourcePattern(ResourceType.GROUP, name)
    with secure.admin() as admin:
        admin.create_acls([ACL("User:app", "*", ACLOperation.ALL, ACLPermissionType.DENY, group)])
    (path := tmp_path / "token").write_text(unsigned(time.time() + 600))
    settings = Settings(brokers=secure.oauth, group=name, reader=reader, **with_token(path))
    with closing(Follower(Clients(settings), name)) as follower:
        assert values_of(until_caught_up(follower)) == [b"vector"]
        for _ in range(10):
            assert (follower.poll(0.1), follower.problem) == ([], None)
    with closing(Cluster(Clients(settings))) as cluster:
        assert cluster.has_members(name) is None


def test_a_token_that_the_broker_refuses_is_a_settings_error(secure, tmp_path):
    (tmp_path / "token").write_text("not-a-web-token")
    clients = Clients(Settings(brokers=secure.oauth, **with_token(tmp_path / "token")))
    with pytest.raises(SettingsError, match="refused the OAUTHBEARER token") as caught:
        clients.connect()
    assert "not-a-web-token" not in str(caught.value)


def allow_only_writing(secure, name, **configs):
    secure.create_topic(name, **configs)
    resource = ResourcePattern(ResourceType.TOPIC, name)
    with secure.admin() as admin:
        cluster = ResourcePattern(ResourceType.CLUSTER, "kafka-cluster")
        allowed = ACLPermissionType.ALLOW
        rights = [
            ACL("User:nobody", "*", ACLOperation.DESCRIBE, allowed, cluster),
            ACL("User:app", "*", ACLOperation.WRITE, allowed, resource),
        ]
        assert not admin.create_acls(rights)["failed"]


def test_produce_needs_only_the_right_to_write(oml, secure, tmp_path):
    allow_only_writing(secure, "write-only", max_message_bytes="10000")
    good = events(2000)
    large = good[0] | {"note": "x" * 12_000}
    path = write_lines(tmp_path / "events.jsonl", [*good[:10], large, *good[10:]])
    flags = *login(secure), "--topic", "write-only", "--partitions", 3
    done = oml("produce", path, *flags, env={"OML_SASL_PASSWORD": PASSWORD}, status=4)
    assert "1 messages were too large, first events.jsonl line 11" in done.stderr
    assert secure.end_offset("write-only") == 2000


def test_a_topic_that_may_not_be_read_is_a_settings_error(secure, source_of, reader, tmp_path):
    allow_only_writing(secure, name := f"unreadable-{reader}")
    (tmp_path / "token").write_text(unsigned(time.time() + 600))
    source = source_of(secure.oauth, name, reader=reader, **with_token(tmp_path / "token"))
    with pytest.raises(SettingsError, match="needs Read and Describe"):
        read(source, 1)


def test_a_broker_is_reached_over_ipv6(secure, source_of, reader):
    if not secure.six:
        pytest.skip("this machine has no IPv6 loopback")
    secure.create_topic(name := f"six-{reader}")
    with closing(Sender(Clients(Settings(brokers=secure.six)), name)) as sender:
        sender.send(b"event", None, None)
        sender.flush()
    assert values_of(read(source_of(secure.six, name, reader=reader), 1)) == [b"event"]
    with pytest.raises(SettingsError, match="in brackets"):
        Settings(brokers="::1:9092")


def test_a_refusal_is_heard_although_the_broker_hangs_up_with_it():
    repair()
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(b"refused")
        theirs.shutdown(socket.SHUT_WR)
        transport = SimpleNamespace(_sock=ours)
        assert KafkaTCPTransport._sock_recv(transport) == (b"refused", None)
        assert "disconnected" in str(KafkaTCPTransport._sock_recv(transport)[1])
