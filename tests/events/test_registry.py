"""Avro, Protobuf and JSON Schema, with a real registry."""

import base64
import datetime
import json
import ssl
import threading
import urllib.request
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from oml import load
from oml.config.settings import Settings
from oml.errors import SettingsError, TransientError
from oml.events.avro import Avro
from oml.events.protobuf import Protobuf
from oml.events.registry import Registry
from tests.events import producers
from tests.events.producers import VECTOR, avro_record
from tests.events.reading import mapping, read, reasons, text
from tests.kafka.test_security import certificate
from tests.service.inline import Site

PAIR = {"x": [1.5, 2], "y": [3, 4], "d": 5}
AVRO_PAIR = avro_record("Pair", x=VECTOR, y=VECTOR, d="double")
PROTO_PAIR = """syntax = "proto3";
message Pair { repeated double x = 1; repeated double y = 2; double d = 3; }"""
POINT = 'syntax = "proto3"; package geo; message Point { double lat = 1; double lon = 2; }'
TRIPS = """syntax = "proto3";
package trips;
import "geo/point.proto";
import "google/protobuf/wrappers.proto";
message Other { string note = 1; }
message Outer {
  message Unused {}
  message Trip {
    geo.Point x = 1;
    geo.Point y = 2;
    google.protobuf.DoubleValue d = 3;
    optional bool similar = 4;
    map<string, double> extra = 5;
  }
}"""
ZERO, HERE = {"lat": 0, "lon": 0}, {"lat": 1.5, "lon": 0}


def registry_at(url, **settings):
    return Registry(Settings(schema_registry=url, **settings))


def test_avro_with_references_decimals_and_a_schema_that_changes(registry_url):
    point = Schema(json.dumps(avro_record("Point", lat="double", lon="float")), "AVRO")
    producers.client(registry_url).register_schema("a point", point)
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    day = {"type": "int", "logicalType": "date"}
    first = producers.avro(registry_url, AVRO_PAIR)
    second = producers.avro(
        registry_url,
        avro_record("Trip", day=day, d=["null", price], x="Point", y="Point"),
        [SchemaReference("Point", "a point", 1)],
    )
    trip = {"x": HERE, "y": ZERO, "d": Decimal("2.25")}
    values = [first(PAIR), second(trip | {"day": datetime.date.max}), text(PAIR)]
    values += [second(trip | {"day": 2**31 - 1}), producers.json_schema(registry_url)(PAIR)]
    assert read(*values, registry=registry_at(registry_url)) == [PAIR, trip, PAIR, trip, PAIR]


def test_protobuf_with_imports_nested_types_and_zeros(registry_url, tmp_path):
    files = {"geo/point.proto": POINT, "trips.proto": TRIPS}
    message = producers.message_class(tmp_path, files, "trips.Outer.Trip")
    write, points = producers.protobuf(registry_url, message), {"x": HERE, "y": ZERO}
    values = [
        write(points | {"d": {"value": 0}}),
        write(points | {"similar": False}),
        write(points),
    ]
    found = read(*values, registry=registry_at(registry_url))
    assert found[:2] == [points | {"d": 0}, points | {"similar": False}]
    assert reasons(found[2:]) == ["no_target"]

    as_text = Protobuf(TRIPS, {"geo/point.proto": POINT}, mapping())
    assert as_text.record(values[0]) == points | {"d": 0, "similar": None, "extra": {}}


def test_a_zero_that_protobuf_fills_in_hides_no_other_target(registry_url, tmp_path):
    files = {"both.proto": PROTO_PAIR.replace("}", "bool similar = 4; }")}
    write = producers.protobuf(registry_url, producers.message_class(tmp_path, files, "Pair"))
    points = {"x": [1], "y": [2]}
    values = write(points | {"d": 3}), write(points | {"similar": True}), write(points)
    *good, doubtful = read(*values, registry=registry_at(registry_url))
    assert good == [points | {"d": 3}, points | {"similar": True}]
    assert "declare them optional" in doubtful.detail


def test_a_broken_message_or_an_unknown_schema_costs_only_itself(registry_url):
    good = producers.avro(registry_url, AVRO_PAIR)(PAIR)
    claims_much = good[:5] + b"\xfe\xff\xff\xff\xff\xff\x7f"
    values = good[:-1], good + b"\0", claims_much, b"\0\0\7\7\7" + good[5:], good
    found = read(*values, registry=registry_at(registry_url))
    assert (reasons(found), found[-1]) == (["malformed"] * 3 + ["bad_schema", None], PAIR)


@pytest.mark.parametrize(
    "schema",
    [
        avro_record("Chain", next=["null", "Chain"]),
        avro_record("Nothing", many={"type": "array", "items": avro_record("Empty", a="null")}),
        {"type": "record"},
    ],
)
def test_an_avro_schema_that_would_let_few_bytes_take_any_memory_is_refused(schema):
    with pytest.raises(ValueError, match=r"contains itself|hold nothing|not valid"):
        Avro(json.dumps(schema), {})


def test_protobuf_has_limits_too(tmp_path):
    schema = 'syntax = "proto3"; message Chain { Chain next = 1; repeated Chain many = 2; }'
    wire, deep = Protobuf(schema, {}, mapping()), b""
    for _ in range(500):
        deep = b"\x0a" + bytes([len(deep) & 0x7F | 0x80, len(deep) >> 7]) + deep
    with pytest.raises(ValueError, match="Error parsing"):
        wire.record(bytes(6) + deep)
    with pytest.raises(ValueError, match="no plain relative path"):
        Protobuf(schema, {"../other.proto": schema}, mapping())


class Gate(ThreadingHTTPServer):
    """TLS and a login in front of the registry, which a test can close."""

    def __init__(self, url, key, cert):
        self.behind, self.status, self.refused = url, None, 0
        super().__init__(("127.0.0.1", 0), GateHandler)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cert, key)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.settings = {
            "schema_registry": f"https://127.0.0.1:{self.server_port}",
            "schema_registry_ca_file": str(cert),
            "schema_registry_username": "app",
            "schema_registry_password": "s3cret",
        }


class GateHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.headers["Authorization"] != "Basic " + base64.b64encode(b"app:s3cret").decode():
            return self.send_error(401)
        if self.server.status:
            self.server.refused += 1
            return self.send_error(self.server.status)
        with urllib.request.urlopen(self.server.behind + self.path) as answer:
            self.send_response(200)
            self.end_headers()
            return self.wfile.write(answer.read())

    def log_message(self, *_):
        pass


@pytest.fixture
def gate(registry_url, tmp_path):
    with Gate(registry_url, *certificate(tmp_path, "registry")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_no_fault_of_the_registry_or_its_settings_makes_a_reject(registry_url, gate):
    value = producers.avro(registry_url, AVRO_PAIR)(PAIR)
    assert read(value, registry=Registry(Settings(**gate.settings))) == [PAIR]
    for change, said in (
        ({"schema_registry_password": "wrong"}, "refuses the login"),
        ({"schema_registry_ca_file": None}, "--schema-registry-ca-file"),
        ({"schema_registry": registry_url + "/other"}, "Check the path"),
    ):
        with pytest.raises(TransientError, match=said):
            read(value, registry=Registry(Settings(**gate.settings | change)))


@pytest.mark.parametrize("url", ["registry:8081", "https://app:s3cret@127.0.0.1"])
def test_a_wrong_address_is_refused_without_being_shown(url):
    with pytest.raises(SettingsError, match="--schema-registry takes") as raised:
        registry_at(url)
    assert url not in str(raised.value).replace("https://registry:8081", "")


def test_a_registry_that_is_away_pauses_the_service_and_nothing_is_lost(
    registry_url, gate, tmp_path
):
    old = producers.avro(registry_url, AVRO_PAIR)
    new = producers.avro(registry_url, avro_record("Later", d="double", x=VECTOR, y=VECTOR))
    with Site(tmp_path / "state", partitions=1) as site:
        site.topic.send([old(PAIR)] * 3)
        instance = site.start(**gate.settings)
        instance.run_for(1)
        gate.status = 503
        site.topic.send([old(PAIR), new(PAIR), old(PAIR)])
        instance.run_for(5)
        assert (instance.view.counts.events, "answers 503" in instance.view.problem) == (3, True)
        assert 4 <= gate.refused <= 6
        instance.stop()
        instance = site.start(**gate.settings)
        instance.run_for(3)
        gate.status = None
        instance.run_for(3)
        assert (instance.view.models["default"].events, instance.view.problem) == (6, None)
        assert not any(instance.view.counts.rejected.values())


def test_the_same_events_give_the_same_matrix_in_every_format(
    registry_url, broker, topic, oml, tmp_path
):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, 300, 3))
    columns = {"x": x.tolist(), "y": y.tolist(), "d": ((x - y) ** 2 @ [1, 4, 9]).tolist()}
    table = pa.table(columns)
    events, registry = table.to_pylist(), ("--schema-registry", registry_url)
    message = producers.message_class(tmp_path, {"pair.proto": PROTO_PAIR}, "Pair")
    writers = {
        "json": (text, ()),
        "avro": (producers.avro(registry_url, AVRO_PAIR), registry),
        "protobuf": (producers.protobuf(registry_url, message), registry),
        "changes": (
            lambda e: text({"before": None, "after": {"a": e["x"], "b": e["y"], "cost": e["d"]}}),
            ("--record-path", "after", "--field", "x=a", "--field", "y=b", "--field", "d=cost"),
        ),
    }
    topics = {name: (topic(), flags) for name, (_, flags) in writers.items()}
    for name, (write, _) in writers.items():
        broker.send(topics[name][0], map(write, events))
    pq.write_table(table, tmp_path / "events.parquet")
    topics["parquet"] = topic(), ()
    oml("produce", "events.parquet", "--brokers", broker.address, "--topic", topics["parquet"][0])

    matrices = []
    for name, (source, flags) in topics.items():
        service = oml.run(broker, source, "--no-refit", "--group", source, *flags, state=name)
        assert service.until_events(300).stop() == 0
        matrices.append(load(tmp_path / name).get_mahalanobis_matrix())
    assert np.diag(matrices[0]) == pytest.approx([1, 4, 9], rel=0.2)
    assert all(np.array_equal(matrix, matrices[0]) for matrix in matrices)
