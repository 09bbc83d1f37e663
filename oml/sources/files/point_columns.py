"""Which columns of a file of points are the point, and which is its id."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from oml.config.settings import Settings
from oml.events.fields import Fields, Mismatch
from oml.events.layout import Layout, one_point
from oml.events.names import is_id, some
from oml.events.vectors import USUAL_NAMES
from oml.records.values import plain_name
from oml.sources.files.reading import FileReading

_USUAL_IDS = ("sku", "key", "asin", "isbn", "ean", "gtin", "docno", "query")
_NUMBERED = re.compile(r"(.*?)(\d+)")
_SHORTEST_SERIES = 4


class PointReading(FileReading):
    """With `named`, a point's features are whichever columns there are, for a model to pick from.

    Otherwise the point is a vector: one column of lists, or a series such as emb_0, emb_1 and so
    on, or else every column.
    """

    points = True

    def __init__(self, path: str, settings: Settings, *, named: bool) -> None:
        super().__init__(path, settings)
        self._named, self._fields = named, settings.vector_fields()
        if settings.x_columns:
            self._fields.setdefault("vector", list(settings.x_columns))

    def lay_out(
        self, names: Sequence[str], vectors: Collection[str] = (), rising: Collection[str] = ()
    ) -> Layout:
        free, fields = Fields(names, vectors, ids=False, table=True), self._fields
        for name in (*self.settings.ignore_columns, "label"):
            free.take(name, exact=True)
        roles = {role: free.paths(role, fields) or () for role in fields}
        point = roles.pop("vector", None) or tuple((name,) for name in self._point(free, vectors))
        for path in point:
            free.take(path[0], exact=True)
        if "id" not in roles and (found := _id(free, has_point=bool(point))):
            roles["id"] = ((free.take(found, exact=True) or found,),)
        layout = one_point(free, roles | ({"x": point} if point else {}))
        is_series = layout.spread and point and not self._named
        return replace(layout, features=None) if is_series else layout

    def _point(self, free: Fields, vectors: Collection[str]) -> list[str]:
        """Nothing, if it is all the columns that the id leaves."""
        if whole := [name for name in free.left() if name in vectors]:
            usual = [name for name in whole if plain_name(name) in USUAL_NAMES]
            if len(whole) > 1 and len(usual) != 1:
                raise Mismatch(f"{some(whole)} hold lists. Give --field vector=NAME.", hint=False)
            return usual or whole
        series: dict[str, dict[int, str]] = {}
        for match in filter(None, map(_NUMBERED.fullmatch, free.features())):
            series.setdefault(match[1], {})[int(match[2])] = match[0]
        longest = max(series.values(), key=len, default={})
        if self._named or len(longest) < max(_SHORTEST_SERIES, len(free.features()) / 2):
            return []
        return [longest[number] for number in sorted(longest)]


def _id(free: Fields, *, has_point: bool) -> str | None:
    """None if rows go by their numbers."""
    left = free.left()
    for found in (
        [name for name in left if plain_name(name) in ("id", "ids", "_id")],
        [name for name in left if is_id(name)],
        [name for name in left if plain_name(name) in _USUAL_IDS[: None if has_point else 1]],
        free.features() if has_point else [],
    ):
        if len(found) > 1:
            raise Mismatch(
                f"Any of {some(found)} could be the id. Give --field id=NAME.", hint=False
            )
        if found:
            return found[0]
    return None
