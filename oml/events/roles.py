"""From a table to a batch: each role's column is read, for each kind of event that it holds."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from oml.config.events import TARGETS
from oml.core.feedback import label_code
from oml.core.kinds import CLICKS, DISSIMILAR, EXACT, LABEL, SCORE, SIMILAR, TRIPLET
from oml.events import columns, values
from oml.events.batch import CLICK, IMPRESSION, PAGE, Batch
from oml.events.clicks import with_readings
from oml.events.columns import Faults, each_cell, each_distinct
from oml.events.faults import Fault, Reject
from oml.events.groups import groups_of, objects, starts_of
from oml.events.layout import Path
from oml.events.names import quote
from oml.events.points import Points
from oml.events.table import ABSENT, Table, as_list, pick
from oml.records.table import Records

MAX_SHOWN = 1000
_FORMS = ("y", "near", "shown", "click", "item", "label")
"""The roles that tell an event's kind. Of several, the first that holds anything counts."""
_TEAMS = {"learned": 1, "base": -1}
_LAST_POSITION = np.iinfo(np.int16).max


def read_table(table: Table, raw: np.dtype, takes_ids: bool) -> Batch:
    """An event or a fault for each row. What a row gives depends on that row alone."""
    parts = []
    for form, rows in _forms(table):
        reader = _Reader(table.rows(rows), raw, takes_ids)
        parts.append(replace(reader.read(form).rejected(reader.faults), record=rows))
    batch = Batch.merge(parts)
    if "key" in table.layout.roles:
        batch.key = columns.keys(table.role("key"))
    return batch


def read_x(table: Table, raw: np.dtype) -> tuple[Points, Faults]:
    """The points of rows that have no feedback."""
    reader = _Reader(table, raw, takes_ids=False)
    return reader.points("x"), reader.faults


def _forms(table: Table) -> list[tuple[str, np.ndarray]]:
    """A table or a schema that has the fields of several kinds leaves the others empty."""
    roles = table.layout.roles
    forms = [role for role in _FORMS if role in roles]
    if len(forms) == 1:
        return [(forms[0], np.arange(table.size))]
    filled = [np.any([_is_filled(table, path) for path in roles[role]], axis=0) for role in forms]
    return [(forms[at], rows) for at, rows in groups_of(np.argmax(filled, axis=0).tolist())]


def _is_filled(table: Table, path: Path) -> np.ndarray:
    return ~np.fromiter(map(values.is_empty, as_list(table.at(path))), bool, table.size)


@dataclass
class _Reader:
    """Rows of one form."""

    table: Table
    raw: np.dtype
    takes_ids: bool
    faults: Faults = field(default_factory=dict)

    def read(self, form: str) -> Batch:
        if form == "click":
            return self._one_result(CLICK, Points.absent(self.table.size), "click")
        x = self.points("x")
        match form:
            case "y":
                return self._pairs(x, self.points("y"))
            case "near":
                return self._triplets(x)
            case "shown":
                return self._pages(x)
            case "item":
                return self._one_result(IMPRESSION, x, "item")
        return self._labelled(x)

    def points(self, role: str) -> Points:
        table, layout, paths = self.table, self.table.layout, self.table.layout.roles[role]
        if not layout.spread:
            return self._whole(table.at(paths[0]), lambda _: role, self.faults, layout.bare_numbers)
        if layout.features is None:
            return self._numbered(paths)
        cells = [table.at(path, ABSENT) for path in paths]
        lists = [each for each in cells if isinstance(each, list)]
        is_whole = not any(type(ABSENT) in map(type, each) for each in lists)
        if is_whole and all(map(columns.is_unicode, [*lists, layout.features])):
            return Points.of(Records.of_columns(dict(zip(layout.features, cells, strict=True))))

        def record(*row: Any) -> dict[str, Any]:
            found = zip(layout.features or (), row, strict=True)
            if not (features := {name: cell for name, cell in found if cell is not ABSENT}):
                raise Reject("missing_field", f"{_called(paths[0])} is missing")
            if not columns.is_unicode([*features, *features.values()]):
                raise Reject("malformed", f"{role} holds text that is not valid Unicode")
            return features

        return columns.of_any_form(each_cell(record, self.faults, *map(as_list, cells)))

    def _whole(self, column: Any, name_of: Any, faults: Faults, bare: bool = False) -> Points:
        return columns.points(
            column, name_of, faults, self.raw, takes_ids=self.takes_ids, bare_numbers=bare
        )

    def _numbered(self, paths: tuple[Path, ...]) -> Points:
        matrix = np.empty((len(paths), self.table.size))
        for numbers, path in zip(matrix, paths, strict=True):
            numbers[:] = columns.numbers(column := self.table.at(path))
            if np.isnan(numbers).any():
                read = partial(values.number, name=_called(path))
                numbers[:] = each_cell(read, self.faults, as_list(column), default=0.0)
        return Points.of(np.ascontiguousarray(matrix.T))

    def _pairs(self, x: Points, y: Points) -> Batch:
        roles = [role for role in TARGETS if role in self.table.layout.roles]
        kind = np.full(len(x), SCORE if roles[0] == "score" else EXACT)
        is_plain = roles[0] != "similar" and roles[:2] != ["d", "d_t"]
        value = columns.numbers(self.table.role(roles[0])) if is_plain else np.full(len(x), np.nan)
        if len(rest := np.flatnonzero(np.isnan(value))):
            cells, wrong = [pick(self.table.role(role), rest) for role in TARGETS], Faults()
            found, codes = each_distinct(_target, wrong, *cells, default=(EXACT, 0.0))
            kind[rest], value[rest] = np.array(found)[codes].T
            self._blame(rest, wrong)
        return Batch.of_points(kind, x, [y], value=value)

    def _labelled(self, x: Points) -> Batch:
        read = partial(_label, self.table.layout.roles["label"][0])
        labels, codes = each_distinct(read, self.faults, self.table.role("label"), default="")
        value = np.fromiter(map(label_code, labels), np.float64)[codes]
        return Batch.of_points(LABEL, x, [], value=value, label=objects(labels)[codes])

    def _triplets(self, x: Points) -> Batch:
        """Near and far are each a point, or a list of points."""
        sides = [self.table.role(role) for role in ("near", "far")]
        if self.table.layout.spread or all(map(_holds_no_lists, sides, [x, x])):
            return Batch.of_points(TRIPLET, x, [self.points("near"), self.points("far")])
        parts, counts = [], []
        for role, side in zip(("near", "far"), sides, strict=True):
            cells = each_cell(_several, self.faults, as_list(side), x.ids(), default=[])
            cells, count = columns.lists(cells, list, self.faults)
            parts.append(self._listed(cells, count, role))
            counts.append(count)
        owners = np.concatenate([np.arange(len(x)).repeat(count) for count in counts])
        order = owners.argsort(kind="stable")
        others, chosen = Points.concat(parts)[order], order < len(parts[0])
        return Batch.of(TRIPLET, x, others, counts[0] + counts[1], chosen=chosen)

    def _listed(self, cells: list[Any], counts: np.ndarray, role: str) -> Points:
        """The points of lists, one list after another."""
        owners, starts, wrong = np.arange(len(counts)).repeat(counts), starts_of(counts), Faults()
        for row in np.flatnonzero((counts == 0) | (counts > MAX_SHOWN)).tolist():
            fault = Fault("too_large", f"{role} has {counts[row]} points; the limit is {MAX_SHOWN}")
            self.faults.setdefault(
                row, fault if counts[row] else Fault("wrong_length", f"{role} is empty")
            )
        points = self._whole(cells, lambda at: f"{role}[{at - starts[owners[at]]}]", wrong)
        self._blame(owners, wrong)
        return points

    def _pages(self, x: Points) -> Batch:
        table, roles = self.table, self.table.layout.roles
        cells, counts = columns.lists(
            table.role("shown"), partial(values.items, name="shown"), self.faults
        )
        pages = Batch.of(CLICKS, x, self._listed(cells, counts, "shown"), counts)
        if "teams" in roles:
            pages.team = self._teams(pages)
        waits = np.full(len(x), "clicked" not in roles)
        if roles.keys() >= {"clicked", "click"}:  # one schema for pages and for clicks
            waits = ~_is_filled(table, roles["clicked"][0])
        if not waits.all():
            read = partial(values.one_or_more, name="clicked")
            pages = with_readings(pages, *columns.lists(table.role("clicked"), read, self.faults))
        return self._waiting(pages, np.flatnonzero(waits), PAGE) if waits.any() else pages

    def _one_result(self, kind: int, x: Points, role: str) -> Batch:
        table, faults, roles = self.table, self.faults, self.table.layout.roles
        batch = Batch.of_points(kind, x, [self._whole(table.role(role), lambda _: role, faults)])
        for name, source, read, dtype in (
            ("position", "position", _position, np.int16),
            ("chosen", "clicked", _is_clicked, np.bool_),
            ("team", "teams", _team, np.int8),
        ):
            if source in roles and (kind == IMPRESSION or name == "position"):
                found, codes = each_distinct(read, faults, table.role(source), default=0)
                setattr(batch, name, np.array(found, dtype)[codes])
        return self._waiting(batch, np.arange(len(x)), kind)

    def _waiting(self, batch: Batch, rows: np.ndarray, kind: int) -> Batch:
        """Give these rows what a join needs. In any other event, such fields may mean anything."""
        table, wrong = self.table.rows(rows), Faults()
        page = Points.placed(len(batch), [(rows, columns.ids(table.role("page"), "page", wrong))])
        batch.kind[rows], batch.page, batch.page_name = kind, page.id, page.name
        if "time" in table.layout.roles:
            batch.time = batch.column("time")
            batch.time[rows] = columns.times(table.role("time"), wrong)
        self._blame(rows, wrong)
        return batch

    def _teams(self, pages: Batch) -> np.ndarray:
        read, wrong = partial(values.one_or_more, name="teams"), Faults()
        cells, counts = columns.lists(self.table.role("teams"), read, self.faults)
        found, codes = each_distinct(_team, wrong, cells, default=0)
        self._blame(np.arange(len(pages)).repeat(counts), wrong)
        fits = counts == pages.counts
        for row in np.flatnonzero(~fits & (counts > 0)).tolist():
            detail = f"teams has {counts[row]} entries, and shown {pages.counts[row]}"
            self.faults.setdefault(row, Fault("wrong_length", detail))
        team = pages.column("team")
        team[fits.repeat(pages.counts)] = np.array(found, np.int8)[codes][fits.repeat(counts)]
        return team

    def _blame(self, rows: np.ndarray, faults: Faults) -> None:
        for at, fault in sorted(faults.items()):
            self.faults.setdefault(int(rows[at]), fault)


def _target(d: Any, d_t: Any, similar: Any, score: Any) -> tuple[int, float]:
    """A pair's kind and value: by its d, or else its flag, or else its score."""
    given = [values.number(each, "d") for each in (d, d_t) if not values.is_missing(each)]
    if known := {each for each in given if each == each}:
        if len(known) > 1:
            raise Reject("conflicting_target", "d and d_t differ")
        return EXACT, known.pop()
    if not values.is_missing(similar):
        if (flag := values.flag(similar)) is None:
            raise values.wrong("similar", similar, "true or false")
        return SIMILAR if flag else DISSIMILAR, 0.0
    if not values.is_missing(score):
        return SCORE, values.number(score, "score")
    if given or any(isinstance(each, float) for each in (d, d_t, score)):
        raise Reject("not_finite", "d or the score is NaN")
    raise Reject("no_target", "d, similar or score is empty")


def _label(path: Path, cell: Any) -> str:
    if isinstance(cell, dict | list | bytes | np.ndarray):
        raise values.wrong("the label", cell, "text or a number")
    if (label := values.label(cell)) is None:
        raise Reject("no_target", f"the label in {_called(path)} is missing")
    return label


def _holds_no_lists(column: Any, x: Points) -> bool:
    """A quick look, which may say no where `_several` then finds none."""
    if isinstance(column, np.ndarray):
        return column.ndim == 1 or x.id is None
    if (types := set(map(type, column))) == {list}:
        return x.id is None and all(column) and {type(cell[0]) for cell in column} <= {int, float}
    return types <= {int, bytes, dict} or (types == {str} and columns.are_ids(column))


def _several(cell: Any, x_id: int) -> list[Any]:
    """A list that begins with a number is one vector, unless x is an id and all could be ids."""
    try:
        cells = values.items(cell, "")
    except Reject:
        return [cell]
    if x_id and all(type(each) in (int, str) and "." not in str(each) for each in cells):
        return [cell] if any(type(each) is int and each < 0 for each in cells) else cells
    try:
        values.vector(cells[:1], "")
    except Reject:
        return cells
    return [cell] if cells else []


def _position(cell: Any) -> int:
    if values.is_missing(cell):
        return -1
    if not (
        0 <= (number := values.number(cell, "position")) <= _LAST_POSITION and number.is_integer()
    ):
        raise Reject("out_of_range", f"position is not a whole number from 0 to {_LAST_POSITION}")
    return int(number)


def _is_clicked(cell: Any) -> bool:
    """True or false, or a count of clicks."""
    if values.is_missing(cell):
        return False
    flag = values.flag(cell)
    return values.number(cell, "clicked") > 0 if flag is None else flag


def _team(cell: Any) -> int:
    if values.is_missing(cell):
        return 0
    if not isinstance(cell, str) or (team := _TEAMS.get(cell.strip().lower())) is None:
        raise Reject("wrong_type", 'teams holds something other than "learned" and "base"')
    return team


def _called(path: Path) -> str:
    return quote(".".join(path))
