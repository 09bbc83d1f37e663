"""How views get from the loop's process to the query process: only what changed, over a socket.

A view never changes, so a part that is still the same object need not be sent again, and the other
side keeps what it has worked out from it. Large arrays go from their own memory straight into
their new place, without the interpreter's lock on either side.
"""

import copyreg
import pickle
import socket
import struct
from collections.abc import Sequence
from dataclasses import fields
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from oml.model.view import ModelView
from oml.service.view import Counts, ServiceView, ShardView

_NESTED = ServiceView, Counts, ShardView, ModelView
_FIELDS = {kind: [each.name for each in fields(kind)] for kind in _NESTED}
_LARGE_BYTES = 256 << 10
_SIZE = struct.Struct("Q")

copyreg.pickle(MappingProxyType, lambda mapping: (dict, (dict(mapping),)))  # type: ignore


class Changes(NamedTuple):
    kind: type
    changed: dict[Any, Any]
    gone: list[Any]


def changes(old: Any, new: Any) -> Any:
    """What `patched` needs to turn `old`, which may be None, into `new`."""
    if (kind := type(new)) is not dict and kind not in _FIELDS:
        return new
    before, after = _parts(old) if type(old) is kind else {}, _parts(new)
    changed = {
        key: changes(before.get(key), part)
        for key, part in after.items()
        if key not in before or before[key] is not part
    }
    return Changes(kind, changed, list(before.keys() - after.keys()))


def patched(old: Any, change: Any) -> Any:
    if not isinstance(change, Changes):
        return change
    parts = dict(_parts(old)) if type(old) is change.kind else {}
    parts.update({key: patched(parts.get(key), each) for key, each in change.changed.items()})
    for key in change.gone:
        del parts[key]
    return parts if change.kind is dict else change.kind(**parts)


def _parts(whole: Any) -> dict[Any, Any]:
    if type(whole) is dict:
        return whole
    parts = {name: getattr(whole, name) for name in _FIELDS[type(whole)]}
    # No query needs a model's base, which is as large as its metric.
    return parts | {"base": None} if type(whole) is ModelView else parts


def packed(value: Any) -> list[memoryview]:
    """A pickle, and then its large arrays as they lie."""
    large: list[memoryview] = []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes >= _LARGE_BYTES:
            large.append(raw)
        return raw.nbytes < _LARGE_BYTES

    return [memoryview(pickle.dumps(value, 5, buffer_callback=is_small)), *large]


def send(link: socket.socket, parts: Sequence[memoryview]) -> None:
    sizes = b"".join(_SIZE.pack(size) for size in (len(parts), *map(len, parts)))
    link.sendall(sizes + parts[0])
    for data in parts[1:]:
        link.sendall(data)


def receive(link: socket.socket) -> Any:
    """The value that was packed and sent. Raises EOFError once the other side has gone."""
    (count,) = _SIZE.unpack(_read(link, _SIZE.size))
    sizes = _SIZE.iter_unpack(_read(link, count * _SIZE.size))
    first, *large = (_read(link, size) for (size,) in sizes)
    return pickle.loads(first, buffers=large)


def _read(link: socket.socket, size: int) -> memoryview:
    rest = data = np.empty(size, np.uint8).data  # unlike a bytearray, it is not filled first
    while rest:
        if not (count := link.recv_into(rest, 0, socket.MSG_WAITALL)):
            raise EOFError
        rest = rest[count:]
    return data
