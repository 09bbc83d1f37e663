"""Decoding with its results in a form that is easy to compare."""

import json

from oml.events.batch import SKIPPED
from oml.events.clicks import Clicks
from oml.events.decode import Decoder
from oml.events.faults import Fault
from oml.events.mapping import Mapping
from oml.events.serialize import records_of

LIMIT = 1 << 20


def text(record):
    return json.dumps(record).encode()


def mapping(record_path=None, ids=False, vector_type="float32", **fields):
    paths = {role: path.split(",") for role, path in fields.items()}
    return Mapping(paths, record_path, ids=ids, vector_type=vector_type)


def in_order(batch, clicked_as=None):
    """Each event as a record, with its key if it has one, and each fault as it is."""
    batch = Clicks().settle(batch, clicked_as)
    faults, keys = batch.faults(), batch.column("key")
    return [
        faults.get(at) or record | ({"key": keys[at]} if keys[at] else {})
        for at, record in enumerate(records_of(batch))
        if batch.kind[at] != SKIPPED
    ]


def decode(*records, registry=None, **flags):
    values = [each if isinstance(each, bytes | None) else text(each) for each in records]
    return Decoder(mapping(**flags), LIMIT, registry).decode(values)


def read(*records, clicked_as=None, **flags):
    return in_order(decode(*records, **flags), clicked_as)


def reasons(found):
    return [each.reason if isinstance(each, Fault) else None for each in found]
