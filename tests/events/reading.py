"""Decoding with its results in a form that is easy to compare."""

import json

import numpy as np

from oml.events.decode import Decoder
from oml.events.encode import record_of
from oml.events.faults import Fault
from oml.events.mapping import Mapping

LIMIT = 1 << 20


def text(record):
    return json.dumps(record).encode()


def mapping(record_path=None, ids=False, vector_type="float32", **fields):
    paths = {role: path.split(",") for role, path in fields.items()}
    return Mapping(paths, record_path, ids=ids, vector_type=vector_type)


def in_order(decoded):
    """Each event as a record, with its key if it has one, and each fault as it is."""
    events = dict(decoded.events)
    if decoded.block:
        rows, at, keys = decoded.block
        events |= dict(zip(at.tolist(), rows.events(keys), strict=True))
    assert not events.keys() & decoded.faults.keys()
    found = {item: plain(event) for item, event in events.items()} | decoded.faults
    return [found[item] for item in sorted(found)]


def plain(event):
    record = record_of(event) | ({"key": event.key} if event.key else {})
    return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in record.items()}


def read(*records, registry=None, **flags):
    values = [each if isinstance(each, bytes) else text(each) for each in records]
    return in_order(Decoder(mapping(**flags), LIMIT, registry).messages(values))


def reasons(found):
    return [each.reason if isinstance(each, Fault) else None for each in found]
