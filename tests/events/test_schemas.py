"""Schemas as registries really hold them, on a mock that follows Confluent's lookups."""

import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro
import pytest

from oml.config.settings import Settings
from oml.errors import StateError
from oml.events.registry import Registry
from tests.events.producers import VECTOR, avro_record, message_class
from tests.events.reading import read
from tests.service.inline import Site

PAIR = {"x": [1.5, 2], "y": [3, 4], "d": 5}
AVRO_PAIR = avro_record("Pair", x=VECTOR, y=VECTOR, d="double")
POINTS = "repeated double x = 1; repeated double y = 2;"


class Schemas(ThreadingHTTPServer):
    """An id is sought in the default context, and in the others only under a given subject."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.held, self.asked = f"http://127.0.0.1:{self.server_port}", [], 0

    def add(self, number, schema, subject="other-value", context="", references=()):
        is_avro = not isinstance(schema, str)
        body = {
            "subject": context + subject,
            "schema": json.dumps(schema) if is_avro else schema,
            "references": [{"name": each, "subject": each, "version": 1} for each in references],
        }
        self.held.append((number, context, body | ({} if is_avro else {"schemaType": "PROTOBUF"})))

    def find(self, path, subject):
        for number, context, body in sorted(self.held, key=lambda each: each[1]):
            visible = body["subject"] == context + subject if subject else not context
            by_id = visible and path == f"/schemas/ids/{number}"
            if by_id or path == f"/subjects/{body['subject']}/versions/1":
                return body
        return None


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.asked += 1
        found = self.server.find(unquote(url.path), *parse_qs(url.query).get("subject", [""]))
        self.send_response(200 if found else 404)
        self.end_headers()
        self.wfile.write(json.dumps(found or {"error_code": 40403}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def schemas():
    with Schemas() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def avro(number, schema, record):
    fastavro.schemaless_writer(stream := io.BytesIO(), schema, record)
    return b"\0" + number.to_bytes(4) + stream.getvalue()


@pytest.fixture
def proto(schemas, tmp_path):
    """Call with a schema's text, records, and the paths of roles, to get the events."""

    def through(text, *records, held=None, **fields):
        message = message_class(tmp_path, {"event.proto": 'syntax = "proto3";' + text}, "Event")
        compiled = base64.b64encode(message.DESCRIPTOR.file.serialized_pb).decode()
        schemas.held.clear()
        schemas.add(1, 'syntax = "proto3";' + (held or text)), schemas.add(2, compiled)
        flags = tuple(f"{role}={path}" for role, path in fields.items())
        registry = Registry(Settings(schema_registry=schemas.url, field=flags))
        sent = [message(**record).SerializeToString() for record in records]
        as_text, as_descriptor = (
            read(*(bytes([0, 0, 0, 0, n, 0]) + each for each in sent), registry=registry, **fields)
            for n in (1, 2)
        )
        assert as_text == as_descriptor
        return as_text

    return through


def test_a_nested_zero_hides_no_other_target(proto):
    points = {"x": [1], "y": [2]}
    text = f"message Event {{ {POINTS} Feedback fb = 3; }} message Feedback {{ double d = 1; %s }}"
    flagged = [points | {"fb": each} for each in ({"similar": False}, {"d": 3}, {"d": 0})]
    found = proto(text % "optional bool similar = 2;", *flagged, d="fb.d", similar="fb.similar")
    assert found == [points | {"similar": False}, points | {"d": 3}, points | {"d": 0}]

    (doubtful,) = proto(text % "bool similar = 2;", flagged[0], d="fb.d", similar="fb.similar")
    assert "'fb.d', 'fb.similar' are all 0: declare them optional" in doubtful.detail.replace(
        " and", ","
    )
    scored = points | {"fb": {"Score": 0.5}}
    found = proto(text % "double Score = 2;", scored, d="fb.d", score="fb.score")
    assert found == [points | {"score": 0.5}]


@pytest.mark.parametrize(
    "fields", [{}, {"x": "x_a,x_b", "y": "y_a,y_b", "d": "d", "label": "label"}]
)
def test_a_labelled_point_is_no_pair_for_the_fields_that_it_leaves_alone(proto, fields):
    names = ["x_a", "x_b", "y_a", "y_b", "d"]
    scalars = "".join(f"double {name} = {number};" for number, name in enumerate(names, 1))
    records = {"x_a": 1, "label": 2}, {"x_a": 1, "label": 0}, {"x_a": 1, "d": 4}, {"y_b": 1}
    found = proto(f"message Event {{ {scalars} int32 label = 6; }}", *records, **fields)
    assert [each.keys() - {"x"} for each in found] == [{"label"}] * 2 + [{"y", "d"}] * 2
    assert [each.get("label", each.get("d")) for each in found] == ["2", "0", 4, 0]
    assert [list(each["x"].values()) for each in found] == [[1, 0]] * 3 + [[0, 0]]


def test_pages_and_clicks_may_share_a_schema_and_a_time_that_is_not_sent_is_none(proto):
    text = """message Event {
        string page = 1; int64 x = 2; repeated int64 shown = 3; int64 click = 4; int64 time = 5;
    }"""
    page, click = {"page": "p", "x": 0, "shown": [0, 1]}, {"page": "p", "click": 0}
    found = proto(text, page, click, click | {"time": 1_900_000_000})
    assert ["click" in each for each in found] == [False, True, True]
    assert [each.get("time") for each in found] == [None, None, 1_900_000_000]


def test_what_confluent_builds_in_needs_no_reference(proto):
    text = """
        import "google/type/latlng.proto";
        import "confluent/meta.proto";
        import "confluent/type/decimal.proto";
        message Event {
            google.type.LatLng x = 1 [(confluent.field_meta).doc = "see confluent/none.proto"];
            google.type.LatLng y = 2;
            confluent.type.Decimal d = 3;
        }"""
    points = {"x": {"latitude": 1, "longitude": 0}, "y": {"latitude": 0, "longitude": 2}}
    price = {"value": (225).to_bytes(2), "scale": 2}
    assert proto(text, points | {"d": price}) == [points | {"d": 2.25}]


def test_maps_as_older_registries_wrote_them(proto):
    text = "message Event { map<string, double> x = 1; map<string, double> y = 2; double d = 3; }"
    entry = "message %s { option map_entry = true; string key = 1; double value = 2; }"
    held = f"""message Event {{
        repeated .Event.XEntry x = 1; repeated YEntry y = 2; double d = 3;
        {entry % "XEntry"} {entry % "YEntry"}
    }}"""
    pair = {"x": {"a": 1, "b": 0}, "y": {"a": 0, "b": 2}, "d": 5}
    assert proto(text, pair, held=held) == [pair]


def test_an_avro_union_of_references_and_an_invalid_default(schemas):
    other = avro_record("Other", note="string")
    schemas.add(1, other, "Other"), schemas.add(2, AVRO_PAIR, "Pair")
    schemas.add(3, ["Other", "Pair"], references=["Other", "Pair"])
    noted = avro_record("Noted", x=VECTOR, y=VECTOR, d="double", note="string")
    values = avro(3, [other, AVRO_PAIR], PAIR), avro(4, noted, PAIR | {"note": ""})
    noted["fields"][-1]["default"] = None
    schemas.add(4, noted)
    assert read(*values, registry=Registry(Settings(schema_registry=schemas.url))) == [PAIR] * 2


def test_an_id_and_its_references_are_sought_in_the_context_of_the_topic(schemas):
    turned = avro_record("Pair", d="double", x=VECTOR, y=VECTOR)
    schemas.add(1, AVRO_PAIR, "Pair")
    schemas.add(2, turned, "Pair", context=":.linked:")
    schemas.add(1, ["Pair"], "mirrored-value", context=":.linked:", references=["Pair"])
    registry = Registry(Settings(schema_registry=schemas.url))
    for topic, schema in [("mirrored", [turned]), ("named-by-record", AVRO_PAIR)]:
        registry.look_up([value := avro(1, schema, PAIR)], topic)
        assert registry.deserializer(value, topic).record(value) == PAIR


def test_a_schema_that_a_follower_lacks_is_waited_for_and_garbage_only_briefly(
    schemas, tmp_path, monkeypatch
):
    monkeypatch.setattr("oml.service.ingest.topic_of", lambda _: "events")
    with Site(tmp_path / "state", partitions=1) as site:
        instance = site.start(schema_registry=schemas.url)
        site.topic.send([avro(1, AVRO_PAIR, PAIR)] * 3)
        instance.run_for(6)
        assert "does not have schema 1 yet" in instance.view.problem
        assert schemas.asked <= 14
        schemas.add(1, AVRO_PAIR)
        instance.run_for(2)
        assert (instance.view.counts.events, instance.view.problem) == (3, None)

        for number, seconds in [(7, 12), (8, 3), (7, 0.5)]:
            site.topic.send([avro(number, AVRO_PAIR, PAIR), avro(1, AVRO_PAIR, PAIR)])
            instance.run_for(seconds)
            assert instance.view.problem is None
        assert (instance.view.counts.events, instance.view.counts.rejected["bad_schema"]) == (6, 3)

        for _ in range(4):  # an id that was given up long ago shortens nobody's wait
            site.topic.send([avro(7, AVRO_PAIR, PAIR)])
            instance.run_for(20)
        site.topic.send([avro(9, AVRO_PAIR, PAIR)])
        instance.run_for(6)
        assert "does not have schema 9 yet" in instance.view.problem


def test_a_schema_that_cannot_be_used_stops_the_service_until_it_is_skipped(schemas, tmp_path):
    schemas.add(1, AVRO_PAIR), schemas.add(2, avro_record("Chain", next=["null", "Chain"]))
    values = [avro(1, AVRO_PAIR, PAIR), b"\0\0\0\0\2\0", avro(1, AVRO_PAIR, PAIR)]
    with Site(tmp_path / "state", partitions=1) as site:
        site.topic.send(values)
        with (
            site.start(schema_registry=schemas.url) as instance,
            pytest.raises(StateError, match=r"contains itself.*--skip-schemas 2"),
        ):
            instance.run_for(1)
        instance = site.start(schema_registry=schemas.url, skip_schemas=(2,))
        instance.run_for(5)
        assert (instance.view.counts.events, instance.view.counts.rejected["bad_schema"]) == (2, 1)
