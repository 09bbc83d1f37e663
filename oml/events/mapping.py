"""From a record to an event: one mapping for every format, topic and file."""

import logging
from collections.abc import Mapping as AnyMapping
from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from oml.config.events import TARGETS
from oml.config.settings import Settings
from oml.core.kinds import CLICKS, DISSIMILAR, EXACT, LABEL, SCORE, SIMILAR, TRIPLET
from oml.events import values
from oml.events.event import Event, Point
from oml.events.faults import Fault, Reject
from oml.events.hints import record_hint
from oml.events.layout import Layout, Mismatch, Path, lay_out
from oml.events.names import plain_name, quote, some
from oml.events.values import holds_vector, is_missing
from oml.events.wire import ERRORS, JSON, ZeroFilled

log = logging.getLogger(__name__)

MAX_SHOWN = 1000
_MOST_KEPT = 500_000
"""Characters of the names whose layouts are remembered."""
_ABSENT: Any = object()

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
    ) -> None:
        self.fields, self.record_path = fields or {}, record_path
        self.raw = np.dtype(vector_type).newbyteorder("<")
        self._ignore, self._ids = ignore, ids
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
            describe=not file,  # a file says so itself
        )

    @property
    def is_plain(self) -> bool:
        return not (self.fields or self.record_path or self._ignore)

    @property
    def chooses_fields(self) -> bool:
        return bool(self.fields.keys() - {"key"} or self._ignore)

    def event(self, message: Any) -> Event | Fault | None:
        """None if there is nothing at the record's path, as after a deletion."""
        try:
            if (record := self.record(message)) is None:
                return None
        except Reject as reject:
            return Fault(*reject.args)
        if isinstance(layout := self.layout(record), Fault):
            return Fault(layout.reason, layout.detail, self._key(record))
        return read_event(record, layout, self.raw)

    def _key(self, record: Record) -> bytes | None:
        """That of a record whose other fields make no event."""
        for text in self.fields.get("key", ()):
            found = _get(record, text)
            return values.key(reduce(_get, text.split("."), record) if found is _ABSENT else found)
        return None

    def record(self, message: Any) -> Record | None:
        steps = self.record_path.split(".") if self.record_path else []
        record = _object(message, "a message")
        if _is_envelope(record) and not (steps and plain_name(steps[0]) == "payload"):
            steps = ["payload", *steps]
        for step in steps:
            if (inner := _get(record, step)) is _ABSENT:
                hint = record_hint(_object(message, "a message"), None)
                raise Reject("missing_field", f"--record-path names {quote(step)}. {hint}")
            if inner is None:
                return None
            record = _object(inner, quote(step))
        return record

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
        try:
            layout = lay_out(
                names, self.fields, self._ignore, vectors=vectors, ids=self._ids, table=False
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


def _holds_point(name: Any, value: Any) -> bool:
    if type(value) is float or type(value) is int:
        return False
    return holds_vector(value) or (name in ("x", "X") and isinstance(value, dict | bytes | list))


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


def _get(record: Any, name: str) -> Any:
    if isinstance(record, list):
        return record[int(name)] if name.isdecimal() and int(name) < len(record) else _ABSENT
    if not isinstance(record, dict):
        return _ABSENT
    if name in record:
        return record[name]
    wanted = plain_name(name)
    alike = (each for each in record if isinstance(each, str) and plain_name(each) == wanted)
    return record.get(next(alike, _ABSENT), _ABSENT)


def at_path(record: Record, path: Path, default: Any = None) -> Any:
    value = record.get(path[0], _ABSENT)
    for step in path[1:]:
        value = _get(value, step)
    return default if value is _ABSENT else value


def role_value(record: Record, layout: Layout, role: str) -> Any:
    """What stands in a role's first field; None if there is none."""
    paths = layout.roles.get(role)
    if paths is None:
        return None
    return at_path(record, paths[0]) if paths else True


def read_event(record: Record, layout: Layout, raw: np.dtype) -> Event | Fault:
    key = values.key(role_value(record, layout, "key")) if "key" in layout.roles else None
    try:
        event = _event(record, layout, raw)
    except Reject as reject:
        return Fault(reject.args[0], reject.args[1], key)
    event.key = key
    return event


def _event(record: Record, layout: Layout, raw: np.dtype) -> Event:
    x = read_point(record, layout, "x", raw)
    match form_of(record, layout):
        case "y":
            y = read_point(record, layout, "y", raw)
            return Event(x, (y,), *read_target(record, layout))
        case "near":
            near, far = (read_point(record, layout, role, raw) for role in ("near", "far"))
            return Event(x, (near, far), TRIPLET, chosen=(0,))
        case "shown":
            return _page(x, record, layout, raw)
    return Event(x, (), LABEL, label=read_label(record, layout))


def form_of(record: Record, layout: Layout) -> str:
    """The role that tells the kind. A table or a schema with several leaves the others empty."""
    forms = [role for role in ("y", "near", "shown", "label") if role in layout.roles]
    for role in forms if forms[1:] else ():
        cells = (at_path(record, path) for path in layout.roles[role])
        if not all(is_missing(cell) or (isinstance(cell, list) and not cell) for cell in cells):
            return role
    return forms[0]


def read_point(record: Record, layout: Layout, role: str, raw: np.dtype) -> Point:
    paths = layout.roles[role]
    if not layout.spread:
        return values.point(at_path(record, paths[0]), role, raw, bare_numbers=layout.bare_numbers)
    cells = [at_path(record, path, _ABSENT) for path in paths]
    if layout.features is None:
        return [
            cell if type(cell) is float else values.number(at_path(record, path), _called(path))
            for path, cell in zip(paths, cells, strict=True)
        ]
    found = zip(layout.features, cells, strict=True)
    if not (features := {name: cell for name, cell in found if cell is not _ABSENT}):
        raise Reject("missing_field", f"{_called(paths[0])} is missing")
    return values.named(features, role)


def read_target(record: Record, layout: Layout) -> tuple[int, float]:
    """A pair's kind and value: by its d, or else its flag, or else its score."""
    if isinstance(record, ZeroFilled):
        record = _without_defaults(record, layout)
    d, d_t = role_value(record, layout, "d"), role_value(record, layout, "d_t")
    if type(d) is float and d == d and d_t is None:
        return EXACT, d
    similar, score = role_value(record, layout, "similar"), role_value(record, layout, "score")
    given = [values.number(each, "d") for each in (d, d_t) if not is_missing(each)]
    if known := {each for each in given if each == each}:
        if len(known) > 1:
            raise Reject("conflicting_target", "d and d_t differ")
        return EXACT, known.pop()
    if not is_missing(similar):
        if (flag := values.flag(similar)) is None:
            raise values.wrong("similar", similar, "true or false")
        return SIMILAR if flag else DISSIMILAR, 0.0
    if not is_missing(score):
        return SCORE, values.number(score, "score")
    if given or any(isinstance(each, float) for each in (d, d_t, score)):
        raise Reject("not_finite", "d or the score is NaN")
    raise Reject("no_target", "d, similar or score is empty")


def _without_defaults(record: ZeroFilled, layout: Layout) -> Record:
    """The zero that stands in for one target must not hide another."""
    names = [path[0] for role in TARGETS for path in layout.roles.get(role, ())]
    there = [name for name in names if record.get(name) is not None]
    zeros = [name for name in there if name in record.doubtful and record[name] == 0]
    if len(there) < 2:
        return record
    if zeros == there:
        detail = f"{some(zeros)} are all 0: declare them optional, or choose one with --field"
        raise Reject("conflicting_target", detail)
    return record | dict.fromkeys(zeros)


def read_label(record: Record, layout: Layout) -> str:
    cell = role_value(record, layout, "label")
    if isinstance(cell, dict | list | bytes):
        raise values.wrong("the label", cell, "text or a number")
    if (label := values.label(cell)) is None:
        raise Reject("no_target", f"the label in {_called(layout.roles['label'][0])} is missing")
    return label


def _page(x: Point, record: Record, layout: Layout, raw: np.dtype) -> Event:
    shown = values.items(role_value(record, layout, "shown"), "shown")
    if not shown:
        raise Reject("wrong_length", "shown is empty")
    if len(shown) > MAX_SHOWN:
        raise Reject("too_large", f"shown has {len(shown)} points; the limit is {MAX_SHOWN}")
    others = [values.point(each, f"shown[{at}]", raw) for at, each in enumerate(shown)]
    clicked = values.places(role_value(record, layout, "clicked"), len(shown), "clicked")
    return Event(x, others, CLICKS, chosen=sorted(set(clicked)))


def _called(path: Path) -> str:
    return quote(".".join(path))
