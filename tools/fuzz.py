"""Feed damaged messages to the decoder for a while, and look for what must never happen.

    python -m tools.fuzz [--seconds 60] [--seed 0]

That is an exception, a slow batch, a message whose result depends on its neighbours, or one that
the fast path reads otherwise than the careful path does. Exits 1 with the seed that shows it.
"""

import argparse
import base64
import io
import json
import sys
import time
from random import Random
from typing import Any

import fastavro
import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from oml.config.settings import Settings
from oml.events.avro import Avro
from oml.events.batch import Batch
from oml.events.clicks import Clicks
from oml.events.decode import Decoder
from oml.events.faults import REASONS
from oml.events.mapping import Mapping
from oml.events.patterns import Patterns
from oml.events.protobuf import Protobuf
from oml.events.registry import Registry
from oml.events.serialize import records_of
from oml.events.wire import Deserializer

SLOW_SECONDS = 5.0
PAIR = {"x": [1.5, -2.25], "y": [0.125, 4e-7], "d": 9.5}
NAMED = {"x": {"a": 1.5, "b": 2}, "y": {"b": -0.5, "a": 10}}
TRIP = {"from": {"lat": 1.5, "lon": 2.5}, "to": {"lat": 3, "lon": 4}, "cost": 5.5, "city": "a"}
TRIP_FIELDS = {"x": ["from.lat", "from.lon"], "y": ["to.lat", "to.lon"], "d": ["cost"]}
PAGE = {"page": "p1", "x": "q", "shown": ["a", "b"], "time": "2030-01-31T14:00:00Z"}
CLICK = {"page": 1, "click": "a", "time": 1896098403000}
STREAMS: list[tuple[Mapping, list[Any]]] = [
    (Mapping(), [PAIR, PAIR | {"note": "a\\b", "n": 7, "tags": [True, None]}, [PAIR, PAIR]]),
    (Mapping(), [NAMED | {"similar": True}, NAMED | {"similar": 0, "d": None}, NAMED | {"d": 1}]),
    (Mapping(), [{"x": ["1.5"], "y": ["2"], "d": "3", "similar": True}, json.dumps(PAIR)]),
    (Mapping(), [{"X0": 1, "X1": 2, "y1": 3, "y0": 4, "score": -2.5, "d": None}]),
    (Mapping(), [{"schema": {"a": "b"}, "payload": {"x": [1], "near": [2], "far": [3], "n": 1}}]),
    (Mapping(), [{"x": "q", "shown": ["a", 2], "clicked": [1]}, {"x": "[1 2]", "label": "a"}]),
    (Mapping(), [PAIR | {"x": {"type": 1, "size": None, "values": [3, 4]}}]),
    (Mapping(TRIP_FIELDS | {"key": ["city"]}, "after"), [{"op": "c", "after": TRIP}]),
    (Mapping(), [PAGE, PAGE | {"clicked": [0], "teams": ["base", "learned"]}, CLICK]),
    (Mapping(ids=True), [PAGE | {"shown": [{"id": 1}, [2.5]]}, {"x": 7, "near": [1, 2], "far": 3}]),
    (Mapping(), [{"a": 1, "b": "c", "label": 2}, {"page": 1, "x": "q", "item": 2, "position": 3}]),
    (Mapping({"key": ["k"]}), [PAIR | {"k": 7}, PAIR | {"k": "b"}]),
]
PIECES = [
    *(bytes([byte]) for byte in b'[]{},:"\\ \n\t\0\x7f\xff\xc3-+.eE019'),
    *b"true false null NaN -Infinity 1e999 1e-400 -0 00 1. .5 [] [1] {} 1e99".split(),
    *(b"\\u00e9", b"\\ud800"),
    *(b"9" * 18, b"9" * 19, b"1" * 25, b"0." + b"3" * 40, b'""', b'"7"', b'"x"', b'"d":1,'),
    *(b'"x":[7,8],', b'"d_t":2,', b"],[", b"},{", b"}\n{", b"[" * 2000),
]


class _Schemas(Registry):
    """Schema 1 is Avro, and any other Protobuf."""

    def __init__(self) -> None:
        super().__init__(Settings(schema_registry="http://127.0.0.1"))
        vector = {"type": "array", "items": "double"}
        kinds = {"x": vector, "y": vector, "d": ["null", "double"], "note": "string"}
        fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
        avro: Any = {"type": "record", "name": "Pair", "fields": fields}
        stream = io.BytesIO()
        fastavro.schemaless_writer(stream, avro, PAIR | {"note": "a"})
        file = descriptor_pb2.FileDescriptorProto(name="pair.proto", syntax="proto3")
        pair = file.message_type.add(name="Pair")
        for number, name in enumerate(PAIR, 1):
            about = pair.field.add(name=name, number=number, type="TYPE_DOUBLE")
            about.label = about.LABEL_OPTIONAL if name == "d" else about.LABEL_REPEATED
        pool = descriptor_pool.DescriptorPool()
        pool.Add(file)
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Pair"))(**PAIR)
        self.samples = [b"\0\0\0\0\1" + stream.getvalue()]
        self.samples.append(b"\0\0\0\0\2\0" + message.SerializeToString())
        self._avro = Avro(json.dumps(avro), {})
        self._protobuf = Protobuf(
            base64.b64encode(file.SerializeToString()).decode(), {}, Mapping()
        )

    def _fetch(self, number: int, topic: str | None) -> Deserializer:
        return self._avro if number == 1 else self._protobuf


class CountedPatterns(Patterns):
    """Counts the messages that take the fast path."""

    count = 0

    def read(self, *given: Any) -> list[Batch]:
        parts = super().read(*given)
        self.count += sum(map(len, parts))
        return parts


class _NoPatterns(Patterns):
    def read(self, *_: Any) -> list[Batch]:
        return []


def decoder_with(patterns: Patterns, registry: Registry | None = None) -> Decoder:
    decoder = Decoder(patterns._mapping, 1 << 20, registry)
    decoder._patterns = patterns
    return decoder


def careful_decoder(mapping: Mapping, registry: Registry | None = None) -> Decoder:
    """One that follows no patterns."""
    return decoder_with(_NoPatterns(mapping), registry)


def damaged(value: bytes, random: Random) -> list[bytes]:
    """One message, or the two halves of one."""
    at = random.randrange(len(value) + 1)
    digits = [place for place, byte in enumerate(value) if chr(byte).isdigit()]
    match random.randrange(6):
        case 0:
            return [value[:at], value[at:]]
        case 1:
            return [value[:at] + random.randbytes(random.randrange(3)) + value[at + 1 :]]
        case 2 | 3 if digits:
            at = random.choice(digits)
    return [value[:at] + random.choice(PIECES) + value[at + random.choice((0, 1, 1, 3)) :]]


def results(batch: Batch, count: int) -> list[list[str]]:
    """For each message, what became of its records."""
    batch = Clicks().settle(batch, "positions")
    faults, keys = batch.faults(), batch.column("key")
    assert {fault.reason for fault in faults.values()} <= set(REASONS)
    each: list[list[str]] = [[] for _ in range(count)]
    for at, record in enumerate(records_of(batch)):
        text = json.dumps(faults[at].reason if at in faults else record, default=str)
        text = json.dumps(json.loads(text, parse_int=float), sort_keys=True)
        each[batch.record[at]].append(f"{text} {keys[at]!r}".replace("-0.0", "0.0"))
    return each


class Fuzzer:
    def __init__(self) -> None:
        self._registry = _Schemas()
        self.messages = self.fast = 0

    def run(self, seed: int) -> None:
        """One batch. Raises if anything is wrong with it."""
        random = Random(seed)
        mapping, records = random.choice(STREAMS)
        style = random.choice([(", ", ": "), (",", ":")])
        good = [json.dumps(record, separators=style).encode() for record in records]
        others = [*map(msgspec.msgpack.encode, records), *self._registry.samples]
        values = list(good)
        for _ in range(40):
            value = random.choice(good if random.random() < 0.8 else others)
            values += damaged(value, random) if random.random() < 0.7 else [value]
        started = time.process_time()
        decoded = decoder_with(patterns := CountedPatterns(mapping), self._registry).decode(values)
        assert time.process_time() - started < SLOW_SECONDS or not self.messages, "slow"
        careful = careful_decoder(mapping, self._registry)
        for value, found in zip(values, results(decoded, len(values)), strict=True):
            (alone,) = results(careful.decode([value]), 1)
            assert found == alone, f"{value[:300]!r} gives {found}, but alone {alone}"
        self.messages += len(values)
        self.fast += patterns.count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0, help="that of the first batch")
    arguments, fuzzer = parser.parse_args(), Fuzzer()
    seed, end = arguments.seed, time.monotonic() + arguments.seconds
    while time.monotonic() < end:
        try:
            fuzzer.run(seed)
        except Exception:
            print(f"Failed with --seed {seed}:", file=sys.stderr)
            raise
        seed += 1
    print(f"No fault in {fuzzer.messages:,} messages, {fuzzer.fast:,} of them on the fast path.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
