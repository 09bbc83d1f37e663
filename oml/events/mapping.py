"""From records to a batch: one mapping for every format, topic and file."""

import logging
from collections.abc import Iterator, Sequence
from collections.abc import Mapping as AnyMapping
from dataclasses import replace
from functools import reduce
from itertools import repeat
from operator import itemgetter
from typing import Any, Self

import numpy as np

from oml.config.settings import Settings
from oml.events import columns, values
from oml.events.batch import Batch
from oml.events.clicks import as_positions
from oml.events.faults import Fault, Reject
from oml.events.groups import groups_of
from oml.events.hints import record_hint
from oml.events.layout import Layout, Mismatch, lay_out
from oml.events.names import plain_name, quote
from oml.events.roles import read_table
from oml.events.shapes import reshaped
from oml.events.table import ABSENT, Table, field_of, pick
from oml.events.wire import ERRORS, JSON

log = logging.getLogger(__name__)

JOINED = "joined_page"
"""The id in a page's dead letter. That is in oml's own names, so no flag applies to it."""
_MOST_KEPT = 500_000
"""Characters of the names whose layouts are remembered."""
_LISTS = ("shown", "clicked", "teams")
"""Their fields have these roles whatever they hold."""

Record = dict[Any, Any]


class Mapping:
    """What a record gives depends on that record alone."""

    def __init__(
        self,
        fields: AnyMapping[str, Sequence[str]] | None = None,
        record_path: str | None = None,
        *,
        ignore: Sequence[str] = (),
        vector_type: str = "float32",
        ids: bool = False,
        describe: bool = False,
        shape: str | None = None,
    ) -> None:
        self.fields, self.record_path = fields or {}, record_path
        self.raw = np.dtype(vector_type).newbyteorder("<")
        self._ignore, self._ids, self.shape = ignore, ids, shape
        self._layouts: dict[object, Layout | Fault] = {}
        self._kept, self._describe = 0, describe

    @classmethod
    def from_settings(cls, settings: Settings, *, file: bool) -> Self:
        """The flags for columns apply to files alone, since one TOML file serves all commands."""
        return cls(
            (_column_flags(settings) if file else {}) | settings.field_paths(),
            settings.record_path,
            ignore=settings.ignore_columns if file else (),
            vector_type=settings.vector_type or "float32",
            ids=settings.takes_ids,
            shape=settings.shape,
            describe=not file,  # a file says so itself
        )

    @property
    def is_plain(self) -> bool:
        return not (self.fields or self.record_path or self._ignore)

    @property
    def chooses_fields(self) -> bool:
        return bool(self.fields.keys() - {"key"} or self._ignore)

    @property
    def has_to_log(self) -> bool:
        """Whether it is yet to say how it takes the first record."""
        return self._describe

    def read(self, messages: list[Any]) -> Batch:
        """What deserializers have given: an event, a fault or a skipped record for each."""
        records, faults = messages, columns.Faults()
        is_bare = not (self.record_path or self.shape) and set(map(type, messages)) == {dict}
        if not is_bare or any(map(dict.__contains__, messages, repeat("payload"))):
            records = columns.each_cell(self.record, faults, messages)
        parts = []
        for names, at in groups_of(map(tuple if records is messages else _names, records)):
            if names is None:
                parts.append(Batch.skipped(at))
            else:
                found = self._read_alike(names, pick(records, at))  # type: ignore[arg-type]
                parts += [replace(part, record=at[rows]) for rows, part in found]
        return Batch.merge(parts).rejected(faults)

    def read_table(self, table: Table) -> Batch:
        return read_table(table, self.raw, self._ids)

    def _read_alike(
        self, names: tuple[Any, ...], records: list[Record]
    ) -> Iterator[tuple[np.ndarray, Batch]]:
        """Records with the same names have one layout, or one for each set that holds vectors."""
        cells: dict[str, Any] = {name: list(map(itemgetter(name), records)) for name in names}
        first = self.layout(records[0])
        lists = () if isinstance(first, Fault) else [first.roles.get(role) for role in _LISTS]
        asked = [name for name in names if ((name,),) not in lists]
        differing = [flags for name in asked if (flags := _hold_points(name, cells[name]))]
        groups = (
            groups_of(zip(*differing, strict=True))
            if differing
            else [((), np.arange(len(records)))]
        )
        for _, rows in groups:
            if isinstance(layout := self.layout(records[rows[0]]), Fault):
                batch = Batch.skipped(rows).rejected(dict.fromkeys(range(len(rows)), layout))
                if "key" in self.fields:
                    batch.key = columns.keys(list(map(self._key, pick(records, rows))))
                yield rows, batch
            else:
                used = {name: cells[name] for name in layout.used if name in cells}
                batch = self.read_table(Table(layout, used).rows(rows))
                yield rows, as_positions(batch) if JOINED in names else batch

    def _key(self, record: Record) -> Any:
        """That of a record whose other fields make no event."""
        (path,) = self.fields["key"]
        found = field_of(record, path)
        return reduce(field_of, path.split("."), record) if found is ABSENT else found

    def record(self, message: Any) -> Record | None:
        """None if there is nothing at the record's path, or its shape has no use for it."""
        steps = self.record_path.split(".") if self.record_path else []
        record = _object(message, "a message")
        if JOINED in record:
            return record
        if _is_envelope(record) and not (steps and plain_name(steps[0]) == "payload"):
            steps = ["payload", *steps]
        for step in steps:
            if (inner := field_of(record, step)) is ABSENT:
                hint = record_hint(_object(message, "a message"), None)
                raise Reject("missing_field", f"--record-path names {quote(step)}. {hint}")
            if inner is None:
                return None
            record = _object(inner, quote(step))
        return reshaped(record, self.shape, self.fields) if self.shape else record

    def layout(self, record: Record) -> Layout | Fault:
        vectors = tuple(name for name, value in record.items() if _holds_point(name, value))
        if (found := self._layouts.get(seen := (tuple(record), vectors))) is None:
            self._kept += len(record) + sum(len(name) for name in record if isinstance(name, str))
            if self._kept > _MOST_KEPT:
                self._layouts, self._kept = {}, 0
            found = self._layouts[seen] = self._lay_out(record, vectors)
        return found

    def _lay_out(self, record: Record, vectors: Sequence[str]) -> Layout | Fault:
        names = [name for name in record if isinstance(name, str)]
        fields = self.fields
        if JOINED in record:
            fields = {"key": ["key"]} if "key" in fields else {}
        try:
            layout = lay_out(
                names, fields, self._ignore, vectors=vectors, ids=self._ids, table=False
            )
        except Mismatch as mismatch:
            hint = f" {record_hint(record, self.record_path)}" if mismatch.wants_hint else ""
            return Fault(mismatch.reason, f"{mismatch}{hint}")
        if self._describe:
            self._describe = False
            log.info("In the first record, %s.", layout.describe())
        return layout


def _column_flags(settings: Settings) -> dict[str, list[str]]:
    single = {
        "key": settings.key_field,
        "d": settings.d_column,
        "similar": settings.similar_column,
        "label": settings.label_column,
    }
    paths = {role: [name] for role, name in single.items() if name}
    sides = {"x": settings.x_columns, "y": settings.y_columns}
    return paths | {role: list(names) for role, names in sides.items() if names}


def _names(record: Record | None) -> tuple[Any, ...] | None:
    return None if record is None else tuple(record)


def _holds_point(name: Any, value: Any) -> bool:
    is_x = name in ("x", "X") and isinstance(value, dict | bytes | list)
    return is_x or values.holds_vector(value)


def _hold_points(name: Any, cells: list[Any]) -> list[bool] | None:
    """`_holds_point` of each cell; None if it is the same for all."""
    types = set(map(type, cells))
    if types <= {float, int, bool, type(None)} or types == {bytes}:
        return None
    if types == {str}:
        flags = list(map(bool, map(values.VECTOR_START.match, cells)))
    elif types == {list}:
        if name in ("x", "X"):
            return None
        flags = [bool(cell) and isinstance(cell[0], values.NUMBERS) for cell in cells]
    elif types == {dict} and not any(map(dict.__contains__, cells, repeat("values"))):
        return None
    else:
        flags = list(map(_holds_point, repeat(name), cells))
    return flags if any(flags) and not all(flags) else None


def _is_envelope(record: Record) -> bool:
    """Kafka Connect's JSON converter puts the record beside its schema."""
    return len(record) == 2 and "schema" in record and "payload" in record


def _object(value: Any, name: str) -> Record:
    if isinstance(value, str | bytes):
        try:
            text = value.encode(errors="surrogatepass") if isinstance(value, str) else value
            value = JSON.record(text)
        except ERRORS:
            raise values.wrong(name, value, "an object or its JSON") from None
    if not isinstance(value, dict):
        raise values.wrong(name, value, "an object")
    return value
