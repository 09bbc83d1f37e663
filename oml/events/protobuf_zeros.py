"""Telling the zeros that a proto3 producer meant from the fields that it left alone.

Neither is sent. A feature is always meant. But one schema may have the fields of several kinds of
event, or several targets, and a zero in one of those must not hide the one that was set.
"""

from collections.abc import Iterable
from functools import reduce
from typing import Any

from oml.config.events import TARGETS
from oml.events.faults import Fault, Reject
from oml.events.layout import Path
from oml.events.mapping import Mapping
from oml.events.names import some
from oml.events.table import ABSENT, at_path, field_of
from oml.records.values import plain_name

_KINDS = {
    "y": ("y", *TARGETS),
    "near": ("near", "far"),
    "shown": ("shown",),
    "click": ("click",),
    "item": ("item",),
    "label": ("label",),
}
"""The roles that show each kind of event. Where none was sent, the last in the schema counts."""


class ZeroFilled(dict[str, Any]):
    def __init__(self, record: dict[str, Any], unsent: frozenset[str]) -> None:
        super().__init__(record)
        self.unsent = unsent


def drop_unmeant_zeros(message: dict[str, Any], mapping: Mapping) -> None:
    """Leave the record as it would be in JSON."""
    record = mapping.record(message)
    if record is None or isinstance(layout := mapping.layout(record), Fault):
        return

    def fields(roles: Iterable[str]) -> list[_Field]:
        return [_Field(record, path) for role in roles for path in layout.roles.get(role, ())]

    kinds = {kind: fields(roles) for kind, roles in _KINDS.items() if kind in layout.roles}
    sent = [kind for kind, found in kinds.items() if any(field.was_sent for field in found)]
    may_be_labelled = mapping.fields.keys() <= {"x", "key"} and "label" not in kinds
    if not sent and may_be_labelled and field_of(record, "label") is not ABSENT:
        for role in layout.roles.keys() - {"x", "key"}:  # beside these, no label is looked for
            for path in layout.roles[role]:
                record.pop(path[0], None)
        return
    meant = sent[0] if sent else [*kinds][-1]
    unmeant = [field for kind in kinds.keys() - {meant} for field in kinds[kind]] + fields(["time"])
    targets = fields(TARGETS) if meant == "y" else []
    if any(field.was_sent for field in targets):
        unmeant += targets
    elif len(zeros := [".".join(field.path) for field in targets if field.is_filled_in]) > 1:
        detail = f"{some(zeros)} are all 0: declare them optional, or choose one with --field"
        raise Reject("conflicting_target", detail)
    for field in unmeant:
        if field.is_filled_in:
            field.holder[field.name] = None


class _Field:
    def __init__(self, record: dict[str, Any], path: Path) -> None:
        self.path, self.holder = path, reduce(field_of, path[:-1], record)
        unsent = self.holder.unsent if isinstance(self.holder, ZeroFilled) else ()
        self.name = path[-1]
        if unsent and self.name not in self.holder:
            alike = (name for name in self.holder if plain_name(name) == plain_name(path[-1]))
            self.name = next(alike, self.name)
        self.is_filled_in = self.name in unsent
        value = at_path(record, path)
        self.was_sent = not self.is_filled_in and value not in (None, "", b"", [], {})
