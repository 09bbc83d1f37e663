"""What a metric holds beyond its matrices, such as terms or a kernel, as fields of an export.

Nothing here knows the parts: they are whatever `Metric.state` gives. `parts` has the plain values,
and each array is a field of its own.
"""

import base64
import json
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

PREFIX = "parts."
_OWN_FIELDS = ("matrix", "root", "normalises")


def parts_of(state: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in state.items() if name not in _OWN_FIELDS}


def part_fields(parts: dict[str, Any]) -> dict[str, Any]:
    arrays = {name: value for name, value in parts.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in parts.items() if name not in arrays}
    return {"parts": plain} | {PREFIX + name: array for name, array in arrays.items()}


def read_parts(fields: dict[str, Any]) -> dict[str, Any]:
    parts = dict(fields["parts"])
    for name in names_in(fields):
        array = fields[name] if isinstance(fields[name], np.ndarray) else _from_json(fields[name])
        array.flags.writeable = False
        parts[name.removeprefix(PREFIX)] = array
    return parts


def names_in(fields: Iterable[str]) -> list[str]:
    return [name for name in fields if name.startswith(PREFIX)]


def as_json(array: np.ndarray) -> dict[str, Any]:
    """Its bytes, since many readers of JSON would round the 64-bit codes of ids."""
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.str, "shape": array.shape, "base64": data}


def checksum(parts: dict[str, Any], total: int) -> int:
    for name, value in sorted(parts.items()):
        is_array = isinstance(value, np.ndarray)
        about = [name, value.dtype.str, value.shape] if is_array else [name, value]
        total = zlib.crc32(json.dumps(about, sort_keys=True).encode(), total)
        total = zlib.crc32(value.tobytes(), total) if is_array else total
    return total


def _from_json(field: dict[str, Any]) -> np.ndarray:
    return np.frombuffer(base64.b64decode(field["base64"]), field["dtype"]).reshape(field["shape"])
