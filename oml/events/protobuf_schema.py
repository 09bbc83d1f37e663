"""From what a registry holds of a Protobuf schema to classes for its messages."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from oml.errors import TransientError
from oml.extras import import_extra

_MAIN = "oml-message.proto"
_FILE_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_BUILT_IN = re.compile(r"(?:google/(?:protobuf|type)|confluent(?:/types?)?)/\w+\.proto")
"""What Confluent's serializers and registry know by themselves, and list no reference for."""
_MAP_ENTRY = re.compile(r"\bmap_entry(?=\s*=\s*true\b)")
_ENTRY_MARK = "no_standard_descriptor_accessor"
"""Stands in for `map_entry`, which older registries wrote out and protoc refuses."""
_COMPILE_SECONDS = 30

Files = dict[str, Any]


class ProtobufSchema:
    def __init__(self, schema: str, imports: dict[str, str]) -> None:
        self._pool, self._files = DescriptorPool(), _descriptors(imports | {_MAIN: schema})
        try:
            self._add(_MAIN, set())
        except (TypeError, KeyError, DecodeError) as error:
            raise ValueError(f"it is not valid Protobuf: {error}") from None

    def class_at(self, indexes: tuple[int, ...]) -> Any:
        file = self._files[_MAIN]
        declared, names = file.message_type, [file.package] if file.package else []
        for index in indexes:
            if index >= len(declared):
                raise ValueError("it names a message type that its schema does not have")
            names.append(declared[index].name)
            declared = declared[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(names)))

    def _add(self, name: str, added: set[str]) -> None:
        added.add(name)
        file = self._files[name]
        # Whatever else a registry lists no reference for is usually needed only for options.
        file.dependency[:] = [each for each in file.dependency if each in self._files]
        file.ClearField("public_dependency")
        for each in file.dependency:
            if each not in added:
                self._add(each, added)
        self._pool.Add(file)


def is_map_entry(descriptor: Any) -> bool:
    options = descriptor.GetOptions()
    marked = getattr(options, _ENTRY_MARK) and list(descriptor.fields_by_name) == ["key", "value"]
    return options.map_entry or marked


def _descriptors(schemas: dict[str, str]) -> Files:
    """A registry gives each file as its text, or as its descriptor in base64."""
    files = {}
    for name, schema in schemas.items():
        with suppress(ValueError, DecodeError):
            files[name] = FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
            files[name].name = name
    texts = {name: schema for name, schema in schemas.items() if name not in files}
    imported = [name for file in files.values() for name in file.dependency]
    imported += _BUILT_IN.findall("\n".join(texts.values()))
    _add_built_in(set(imported) - texts.keys(), files)
    return files | (_compiled(texts, files) if texts else {})


def _add_built_in(names: Iterable[str], files: Files) -> None:
    for name in filter(_BUILT_IN.fullmatch, names):
        module = name.removesuffix(".proto").replace("/", ".") + "_pb2"
        if module.startswith("confluent"):
            module = f"confluent_kafka.schema_registry.{module}"
        import_extra(module.rpartition(".")[0], "protobuf")
        with suppress(ModuleNotFoundError):  # as for a name in a comment
            if name not in files:
                built = import_module(module).DESCRIPTOR.serialized_pb
                files[name] = FileDescriptorProto.FromString(built)
                _add_built_in(files[name].dependency, files)


def _compiled(texts: dict[str, str], files: Files) -> Files:
    import_extra("grpc_tools", "protobuf")
    if odd := [name for name in texts if not _FILE_NAME.fullmatch(name) or len(name) > 200]:
        raise ValueError(f"it imports {odd[0][:60]!r}, which is no plain relative path")
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    command += ["--descriptor_set_in=.given", "--descriptor_set_out=.compiled", *texts]
    try:
        with tempfile.TemporaryDirectory(prefix="oml-") as folder:
            given = FileDescriptorSet(file=files.values())
            Path(folder, ".given").write_bytes(given.SerializeToString())
            for name, text in texts.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(_MAP_ENTRY.sub(_ENTRY_MARK, text).encode())
            done = subprocess.run(
                command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS
            )
            if done.returncode > 0:
                raise ValueError(f"protoc says: {done.stderr.decode(errors='replace').strip()}")
            compiled = FileDescriptorSet.FromString(Path(folder, ".compiled").read_bytes())
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TransientError(f"A Protobuf schema cannot be compiled yet: {error}") from None
    return {file.name: file for file in compiled.file}
