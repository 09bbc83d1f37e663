"""Protobuf, read with the schema that wrote it."""

import base64
import importlib
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from oml.errors import TransientError
from oml.events.faults import Reject
from oml.events.wire import HEADER, Wire, ZeroFilled
from oml.extras import import_extra

_MAIN = "oml-message.proto"
_FILE_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_WELL_KNOWN = re.compile(r"google/protobuf/(\w+)\.proto")
_COMPILE_SECONDS = 30
_MOST_FIELDS = 1_000_000
"""In one message, with those that it leaves out: they take no bytes, but they do take memory."""


class Protobuf(Wire):
    name = "Protobuf"

    def __init__(self, schema: str, imports: dict[str, str]) -> None:
        self._pool = import_extra("google.protobuf.descriptor_pool", "protobuf").DescriptorPool()
        from google.protobuf.message import DecodeError

        self._files = _descriptors(imports | {_MAIN: schema})
        self._added: set[str] = set()
        try:
            self._add(_MAIN)
        except (TypeError, KeyError, DecodeError) as error:
            raise ValueError(f"it is not valid Protobuf: {error}") from None
        self._classes: dict[tuple[int, ...], Any] = {}

    def _add(self, name: str) -> None:
        if name in self._added:
            return
        self._added.add(name)
        file = self._files.get(name) or _well_known(name)
        # What a registry does not list as a reference is usually needed only for options.
        needed = [
            each for each in file.dependency if each in self._files or _WELL_KNOWN.fullmatch(each)
        ]
        file.dependency[:] = needed
        file.ClearField("public_dependency")
        for each in needed:
            self._add(each)
        self._pool.Add(file)

    def record(self, value: bytes) -> Any:
        from google.protobuf.message import DecodeError

        indexes, start = _message_indexes(value)
        if indexes not in self._classes:
            self._classes[indexes] = self._class_at(indexes)
        try:
            message = self._classes[indexes].FromString(value[start:])
        except DecodeError as error:
            raise ValueError(error) from None
        return _Reader().record(message)

    def _class_at(self, indexes: tuple[int, ...]) -> Any:
        from google.protobuf.message_factory import GetMessageClass

        file = self._files[_MAIN]
        declared, names = file.message_type, [file.package] if file.package else []
        for index in indexes:
            if index >= len(declared):
                raise ValueError("it names a message type that its schema does not have")
            names.append(declared[index].name)
            declared = declared[index].nested_type
        return GetMessageClass(self._pool.FindMessageTypeByName(".".join(names)))


def _message_indexes(value: bytes) -> tuple[tuple[int, ...], int]:
    """Which type of the schema it is: a count and that many places, as zigzag varints."""
    numbers: list[int] = []
    number = shift = 0
    for at, byte in enumerate(value[HEADER : HEADER + 256], HEADER + 1):
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            numbers.append(number >> 1)
            number = shift = 0
            if len(numbers) > numbers[0]:
                return tuple(numbers[1:]) or (0,), at
    raise ValueError("its message indexes are broken")


class _Reader:
    """A message as a record: null where a field is absent, and 0 where that cannot be told."""

    def __init__(self) -> None:
        self._fields = 0

    def record(self, message: Any) -> Any:
        about = message.DESCRIPTOR
        if about.file.name == "google/protobuf/wrappers.proto":
            return message.value
        self._fields += len(about.fields)
        if self._fields > _MOST_FIELDS:
            raise Reject("too_large", f"a message of over {_MOST_FIELDS:,} fields")
        record = ZeroFilled({field.name: self._field(message, field) for field in about.fields})
        record.doubtful = {field.name for field in about.fields if not field.has_presence}
        return record

    def _field(self, message: Any, field: Any) -> Any:
        value, inner = getattr(message, field.name), field.message_type
        if inner and inner.GetOptions().map_entry:
            return {key: self._value(value[key], inner.fields[1]) for key in sorted(value)}
        if field.is_repeated:
            return [self._value(v, field) for v in value] if inner or field.enum_type else value[:]
        if field.has_presence:
            return self._value(value, field) if message.HasField(field.name) else None
        return self._value(value, field)

    def _value(self, value: Any, field: Any) -> Any:
        if field.enum_type:
            known = field.enum_type.values_by_number.get(value)
            return known.name if known else str(value)
        return self.record(value) if field.message_type else value


def _descriptors(schemas: dict[str, str]) -> dict[str, Any]:
    """A registry gives each file as its text, or as its descriptor in base64."""
    from google.protobuf.descriptor_pb2 import FileDescriptorProto
    from google.protobuf.message import DecodeError

    files = {}
    for name, schema in schemas.items():
        with suppress(ValueError, DecodeError):
            files[name] = FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
            files[name].name = name
    texts = {name: schema for name, schema in schemas.items() if name not in files}
    return files | (_compiled(texts, files) if texts else {})


def _compiled(texts: dict[str, str], files: dict[str, Any]) -> dict[str, Any]:
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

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
                Path(folder, name).write_bytes(text.encode())
            done = subprocess.run(
                command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS
            )
            if done.returncode > 0:
                raise ValueError(f"protoc says: {done.stderr.decode(errors='replace').strip()}")
            compiled = FileDescriptorSet.FromString(Path(folder, ".compiled").read_bytes())
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TransientError(f"A Protobuf schema cannot be compiled yet: {error}") from None
    return {file.name: file for file in compiled.file}


def _well_known(name: str) -> Any:
    from google.protobuf.descriptor_pb2 import FileDescriptorProto

    try:
        module = importlib.import_module(_WELL_KNOWN.sub(r"google.protobuf.\1_pb2", name))
    except ImportError:
        raise ValueError(f"it imports {name[:60]!r}, which is unknown") from None
    return FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
