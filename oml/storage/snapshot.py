"""How a snapshot or a model is stored: an uncompressed ZIP, whose CRCs cover all that is read.

header.json   the format version and a summary, small enough to read for a listing
body.json     a tree in which {"$array": [dtype, shape, offset]} stands for an array
arrays.bin    those arrays' bytes, little-endian and in C order
"""

import io
import json
import math
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from oml.migrations.runner import OtherVersion, Tree, upgraded
from oml.migrations.snapshot import HEADER_STEPS

FORMAT = len(HEADER_STEPS) + 1
_DTYPES = {"|b1", "|i1", "|u1", *(f"<{kind}{size}" for kind in "fiu" for size in "248")}
_ARRAY = "$array"


class DamagedSnapshot(Exception):
    """The bytes are not those that were written."""


def encode_snapshot(header: Tree, body: Tree) -> bytes:
    arrays: list[np.ndarray] = []
    size = 0

    def reference(value: object) -> object:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise TypeError(f"a snapshot cannot hold a {type(value).__name__}")
        array = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        if array.dtype.str not in _DTYPES:
            raise TypeError(f"a snapshot cannot hold an array of {array.dtype}")
        arrays.append(array)
        size += array.nbytes
        return {_ARRAY: [array.dtype.str, array.shape, size - array.nbytes]}

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("header.json", json.dumps({"format": FORMAT, **header}))
        archive.writestr("body.json", json.dumps(body, default=reference))
        archive.writestr("arrays.bin", b"".join(array.tobytes() for array in arrays))
    return file.getvalue()


def read_header(file: IO[bytes]) -> Tree:
    with _opened(file) as archive:
        return _header(archive)


def read_snapshot(file: IO[bytes]) -> tuple[Tree, Tree]:
    """The header and the body. Takes time and memory in proportion to the file's size."""
    with _opened(file) as archive:
        header = _header(archive)
        data = archive.read("arrays.bin")
        unclaimed = len(data)

        def resolve(node: Tree) -> object:
            nonlocal unclaimed
            if _ARRAY not in node:
                return node
            dtype, shape, offset = node[_ARRAY]
            if dtype not in _DTYPES or any(type(side) is not int or side < 0 for side in shape):
                raise ValueError("an array has an unknown type or shape")
            array = np.frombuffer(data, dtype, math.prod(shape), offset).reshape(shape)
            unclaimed -= array.nbytes
            if unclaimed < 0:
                raise ValueError("arrays overlap")
            return array.copy()

        body = json.loads(archive.read("body.json"), object_hook=resolve)
        if not isinstance(body, dict):
            raise ValueError("the body is not an object")
        return header, body


def _header(archive: zipfile.ZipFile) -> Tree:
    header = json.loads(archive.read("header.json"))
    return upgraded(header, "snapshot", HEADER_STEPS, "format") | {"format": header["format"]}


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[zipfile.ZipFile]:
    """The archive, with every complaint about its bytes raised as damage. I/O errors pass."""
    size = file.seek(0, io.SEEK_END)
    try:
        with zipfile.ZipFile(file) as archive:
            for member in archive.infolist():
                within = 0 <= member.header_offset <= size - member.compress_size
                if member.compress_type != zipfile.ZIP_STORED or not within:
                    raise ValueError("a member is compressed or lies outside the file")
            yield archive
    except OtherVersion:
        raise
    except (
        zipfile.BadZipFile,
        struct.error,
        ValueError,
        LookupError,
        TypeError,
        EOFError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise DamagedSnapshot(str(error) or type(error).__name__) from None
