"""The general way from messages to batches: a deserializer's objects, and then the mapping."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oml.events.batch import Batch
from oml.events.columns import Faults
from oml.events.faults import Fault, Reject
from oml.events.mapping import Mapping
from oml.events.registry import is_framed
from oml.events.wire import ERRORS, MAX_NESTING, Deserializer, Json


@dataclass(frozen=True)
class Reading:
    """Of values that are each one record. It holds the interpreter's lock, but can be pickled."""

    mapping: Mapping
    deserializer: Deserializer
    values: Sequence[bytes]

    def run(self) -> Batch:
        records, faults = _records(self.deserializer, self.values)
        good = np.delete(np.arange(len(self.values)), list(faults))
        return Batch.merge(
            [replace(self.mapping.read(records), record=good), Batch.of_faults(faults)]
        )


def _records(deserializer: Deserializer, values: Sequence[bytes]) -> tuple[list[Any], Faults]:
    """Those that can be read, and by index what is wrong with the others."""
    records: list[Any] = []
    faults, left = Faults(), iter(values)
    while True:
        with suppress(Reject, *ERRORS):
            records.extend(deserializer.records(left))  # keeps those before an error
            return records, faults
        at = len(records) + len(faults)
        try:
            records.append(deserializer.record(values[at]))
        except Reject as reject:
            faults[at] = Fault(*reject.args)
        except ERRORS as error:
            faults[at] = fault_of(error, deserializer, values[at])


def fault_of(error: Exception, deserializer: Deserializer, value: bytes) -> Fault:
    if isinstance(error, RecursionError):
        return Fault("too_deep", f"nested too deeply; stay within {MAX_NESTING} levels")
    if isinstance(deserializer, Json) and is_framed(value):
        detail = "it begins like Avro, Protobuf or JSON Schema; those need --schema-registry URL"
        return Fault("malformed", detail)
    return Fault("malformed", f"not valid {deserializer.name}: {str(error)[:200]}")
