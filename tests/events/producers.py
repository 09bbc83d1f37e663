"""Messages as confluent-kafka's own serializers write them."""

import json
import subprocess
import sys
import uuid

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import latlng_pb2

VECTOR = {"type": "array", "items": "double"}


def avro_record(name, **fields):
    declared = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": declared}


def _bound(serializer):
    context = SerializationContext(uuid.uuid4().hex, MessageField.VALUE)
    return lambda record: serializer(record, context)


def client(url):
    return SchemaRegistryClient({"url": url})


def avro(url, schema, references=()):
    return _bound(AvroSerializer(client(url), Schema(json.dumps(schema), "AVRO", list(references))))


def json_schema(url):
    schema = {"title": "Pair", "type": "object", "properties": {"d": {"type": "number"}}}
    return _bound(JSONSerializer(json.dumps(schema), client(url)))


def message_class(folder, files, name):
    """Compiled from these texts, the last of which declares it."""
    for path, text in files.items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(text)
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oset", path]
    built_in = [meta_pb2, decimal_pb2, latlng_pb2, descriptor_pb2]
    files = [
        descriptor_pb2.FileDescriptorProto.FromString(m.DESCRIPTOR.serialized_pb) for m in built_in
    ]
    (folder / "given").write_bytes(descriptor_pb2.FileDescriptorSet(file=files).SerializeToString())
    command.append("--descriptor_set_in=given")
    subprocess.run(command, cwd=folder, check=True)
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString((folder / "set").read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def protobuf(url, message):
    serialize = _bound(ProtobufSerializer(message, client(url)))
    return lambda record: serialize(message(**record))
