"""The service's rate on other input than pairs in JSON: pages, joins, labels, Avro and Protobuf."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from oml.events.mapping import Record
from tools.bench.service import Bench, Run, beside_the_first, cycled, json_events

_COUNT, _DIM = 200_000, 32
_ITEMS, _ITEM_DIM, _KINDS = 5000, 384, 20
_PAGES_A_SECOND = 100


def pages(count: int) -> Iterator[Record]:
    """Item n is of the kind n % 20, and results of the query's kind are clicked more often."""
    rng = np.random.default_rng(0)
    ids = rng.integers(_ITEMS // _KINDS, size=(count, 11)) * _KINDS + rng.integers(
        3, size=(count, 11)
    )
    is_right = ids[:, 1:] % _KINDS == ids[:, :1] % _KINDS
    clicks = rng.random(is_right.shape) < np.where(is_right, 0.4, 0.03)
    for (query, *shown), clicked in zip(ids.tolist(), clicks, strict=True):
        names = [f"item-{item}" for item in shown]
        yield {"x": f"item-{query}", "shown": names, "clicked": np.flatnonzero(clicked).tolist()}


def searches(whole: Iterable[Record]) -> Iterator[Record]:
    """The same pages, with their clicks as records of their own."""
    for number, page in enumerate(whole):
        about = {"page": f"page-{number}", "time": 1_700_000_000 + number / _PAGES_A_SECOND}
        yield about | {"x": page["x"], "shown": page["shown"]}
        yield from (about | {"click": page["shown"][place]} for place in page["clicked"])


def labels(count: int) -> Iterator[Record]:
    rng = np.random.default_rng(0)
    kinds = rng.integers(_KINDS, size=count)
    points = rng.normal(size=(_KINDS, _DIM))[kinds] + rng.normal(size=(count, _DIM))
    return ({"x": x, "label": f"kind-{k}"} for x, k in zip(points.tolist(), kinds, strict=True))


def measure(bench: Bench) -> str:
    def run(values: list[bytes], events: int, *flags: object) -> Callable[[], Run]:
        topic = bench.topic(cycled(values, max(len(values), events)))
        return partial(bench.work_off, topic, events, *flags)

    catalogue = "--vectors", _save_catalogue(bench.folder / "vectors.npz")
    pairs = json_events(_DIM)
    records = list(map(json.loads, pairs))
    with _registry() as url:
        avro, protobuf = (list(map(make(url), records)) for make in (_avro, _protobuf))
        # The last pages wait for clicks until they time out, so the run ends before them.
        joined = run(
            _as_json(searches(pages(_COUNT + 1000))), _COUNT, *catalogue, "--join-seconds", 5
        )
        runs = {
            f"Pairs of {_DIM} features in JSON": run(pairs, 3 * _COUNT),
            "The same in Avro": run(avro, _COUNT, "--schema-registry", url),
            "The same in Protobuf": run(protobuf, _COUNT, "--schema-registry", url),
            f"Labelled points of {_DIM} features": run(_as_json(labels(10_000)), _COUNT),
            f"Pages of ten ids, {_ITEM_DIM} features": run(
                _as_json(pages(_COUNT)), _COUNT, *catalogue
            ),
            "The same, joined with their clicks": joined,
        }
        return beside_the_first("Input", bench.best(runs))


def _as_json(records: Iterable[Record]) -> list[bytes]:
    return [json.dumps(record).encode() for record in records]


def _save_catalogue(path: Path) -> Path:
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(_ITEMS, _ITEM_DIM))
    vectors[:, :_KINDS] += 3 * np.eye(_KINDS)[np.arange(_ITEMS) % _KINDS]
    np.savez(path, ids=[f"item-{item}" for item in range(_ITEMS)], vectors=vectors.astype("f4"))
    return path


@contextmanager
def _registry() -> Iterator[str]:
    command = [sys.executable, str(Path(__file__).parents[1] / "registry")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip() if process.stdout else ""
        finally:
            process.terminate()


def _avro(url: str) -> Callable[[Record], Any]:
    vector = {"type": "array", "items": "double"}
    kinds = {"x": vector, "y": vector, "d": "double"}
    fields = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema = json.dumps({"type": "record", "name": "Pair", "fields": fields})
    serializer: Any = AvroSerializer(SchemaRegistryClient({"url": url}), schema)
    return lambda record: serializer(record, SerializationContext("avro", MessageField.VALUE))


def _protobuf(url: str) -> Callable[[Record], Any]:
    file = descriptor_pb2.FileDescriptorProto(name="pair.proto", syntax="proto3")
    pair = file.message_type.add(name="Pair")
    for number, name in enumerate(("x", "y", "d"), 1):
        field = pair.field.add(name=name, number=number, type="TYPE_DOUBLE")
        field.label = field.LABEL_OPTIONAL if name == "d" else field.LABEL_REPEATED
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("Pair"))
    serializer: Any = ProtobufSerializer(message, SchemaRegistryClient({"url": url}))
    return lambda record: serializer(
        message(**record), SerializationContext("protobuf", MessageField.VALUE)
    )
