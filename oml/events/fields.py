"""Finding a record's fields, or a table's columns, by name."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches

from oml.events.names import is_id, is_one_of_two_ids, quote, some
from oml.records.values import plain_name

Path = tuple[str, ...]
"""A field as it is spelled in the record, and then the way into it."""

_PART = re.compile(r"(x|y|near|far)(?:[_.](.+)|(\d+))")
_ROW_NUMBERS = re.compile(
    r"id|index|level_0|unnamed:_0(\.\d+)?|row[._]?(names?|number)|\.\.\.1|_index_level_0_"
)


class Mismatch(Exception):
    """These names do not make an event. The message says why."""

    def __init__(self, message: str, reason: str = "missing_field", *, hint: bool = True) -> None:
        super().__init__(message)
        self.reason = reason
        self.wants_hint = hint
        """False if the message has the remedy already."""


def number_in(name: str) -> float:
    return float(name.lstrip("x_"))


class Fields:
    """Hands out each field once."""

    def __init__(
        self, names: Sequence[str], vectors: Collection[str], ids: bool, table: bool
    ) -> None:
        self.names, self.table = tuple(names), table
        self._vectors, self.takes_ids = set(vectors), ids
        self._spellings: dict[str, list[str]] = {}
        for name in names:
            self._spellings.setdefault(plain_name(name), []).append(name)
        self._spellings.pop("", None)
        self._taken: set[str] = set()
        self._guessed: set[str] = set()

    def left(self) -> list[str]:
        return [name for name in self.names if name.strip() and name not in self._taken]

    def is_feature(self, path: Path) -> bool:
        """Whether a number in this field would be a coordinate."""
        holds_id = self.takes_ids or is_id(path[-1]) or is_one_of_two_ids(path[-1])
        return not (holds_id or (path[0] in self._vectors and not path[1:]))

    def is_one_feature(self, path: Path) -> bool:
        """Whether it is a column of plain values. A path into a column may lead to anything."""
        return self.table and not path[1:] and self.is_feature(path)

    def take(self, name: str, *, exact: bool = False) -> str | None:
        """With `exact`, or in a record, the spelling tells apart fields such as `L` and `l`."""
        found = [each for each in self._spellings.get(plain_name(name), ()) if self._is_free(each)]
        if len(found) > 1:
            if not ((exact or not self.table) and found.count(name) == 1):
                raise _twice(name)
            found = [name]
        self._taken.update(found)
        return found[0] if found else None

    def _is_free(self, name: str) -> bool:
        return name not in self._taken

    def whole(self, role: str) -> str | None:
        """The field that is called after a role."""
        name = self.take(role)
        if name is None and role == "shown":
            name = self.take("shown_ids")
        if name is not None:
            self._guessed.add(name)
        return name

    def restore(self) -> None:
        """A field called `score` that has no pair to score is a feature like any other."""
        self._taken -= self._guessed

    def paths(self, role: str, fields: Mapping[str, Sequence[str]]) -> tuple[Path, ...] | None:
        """None if a record has none of them."""
        if role == "similar" and list(fields[role]) == ["true"] and "true" not in self._spellings:
            return ()
        found = [self.path(text, f"The flag for {role}") for text in fields[role]]
        if not any(found):
            return None
        return tuple(
            p or tuple(text.split(".")) for p, text in zip(found, fields[role], strict=True)
        )

    def path(self, text: str, flag: str) -> Path | None:
        if (name := self.take(text, exact=True)) is not None:
            return (name,)
        first, *rest = text.split(".")
        if spellings := self._spellings.get(plain_name(first) if rest else plain_name(text)):
            if self.table and not rest:
                raise Mismatch(f"{quote(text)} is named twice in the flags.", hint=False)
            name = first if first in spellings else spellings[0]
            self._taken.add(name)
            return (name, *rest)
        if not self.table:
            return None
        close = get_close_matches(plain_name(text), [n[:100] for n in self.names[:1000]], n=1)
        guess = f" Did you mean {quote(close[0])}?" if close else ""
        raise Mismatch(f"{flag} names {quote(text)}, which is not one of them.{guess}", hint=False)

    def has(self, role: str) -> bool:
        return any(map(self._is_free, self._spellings.get(role, ()))) or bool(self._parts(role))

    def alike(self, role: str, other: str) -> bool:
        """Whether two points are written in the same way."""
        if role in self._spellings:
            return other in self._spellings
        return self._parts(role).keys() == self._parts(other).keys()

    def has_coordinates(self) -> bool:
        """Bare numbers called x and y may be the two coordinates of one point."""
        return "x" in self._spellings and self.is_feature((self._spellings["x"][0],))

    def has_pair(self) -> bool:
        whole = {"x", "y"} <= self._spellings.keys() and not self.has_coordinates()
        return whole or bool(self._parts("x") and self._parts("y"))

    def has_whole_point(self) -> bool:
        """Whether a field that is left holds a vector, or stands for one."""
        return any(n in self._vectors or is_id(n) or plain_name(n) == "x" for n in self.left())

    def _parts(self, role: str) -> dict[str, list[str]]:
        """The fields ROLE_NAME or ROLE0, by their features' names."""
        parts: dict[str, list[str]] = {}
        for plain, spellings in self._spellings.items():
            match = _PART.fullmatch(plain) if plain.startswith(role) else None
            if match and (free := list(filter(self._is_free, spellings))):
                parts.setdefault(match[2] or match[3], []).extend(free)
        return parts

    def points(self, roles: list[str]) -> tuple[dict[str, tuple[Path, ...]], Path | None]:
        """Each point's fields, and the features' names if each has a field."""
        parts = {role: self._parts(role) for role in roles}
        ids = {role: [n for n in found if is_id(n)] for role, found in parts.items()}
        spread = {r: {n: at for n, at in parts[r].items() if n not in ids[r]} for r in roles}
        bare = [name for role in roles for name in self._spellings.get(role, ())[:1]]
        if len(bare) == len(roles) and not (
            self.table and any(spread.values()) and self.is_feature((bare[0],))
        ):
            plain = self.table and self.is_feature((bare[0],)) and "y" in roles
            return {role: ((self.take(role) or role,),) for role in roles}, ("0",) * plain or None
        has_ids = all(len(ids[role]) == 1 or role in self._spellings for role in roles)
        if has_ids and (self.takes_ids or not any(spread.values())):
            return {r: ((self.take(r) or parts[r][ids[r][0]][0],),) for r in roles}, None
        features = self._matched(spread)
        found: dict[str, tuple[Path, ...]]
        found = {role: tuple((spread[role][name][0],) for name in features) for role in roles}
        if len(features) == 1 and found[roles[0]][0][0] in self._vectors:
            return found, None
        return found, features

    def _matched(self, sides: dict[str, dict[str, list[str]]]) -> Path:
        first, *others = sides.values()
        if not all(sides.values()):
            raise Mismatch("It is not clear which of them hold the points.")
        for name, spellings in (each for side in sides.values() for each in side.items()):
            if len(spellings) > 1:
                raise _twice(plain_name(spellings[0]))
            if any(name not in side for side in sides.values()):
                raise Mismatch(
                    f"The other point has nothing to match {quote(spellings[0])}. Add or rename "
                    f"a field, or use {'--ignore-columns' if self.table else '--field'}.",
                    hint=False,
                )
        if others and first.keys() == {"1", "2"}:
            x1, y1, x2 = map(self.names.index, (first["1"][0], others[0]["1"][0], first["2"][0]))
            if x1 < y1 < x2 and "y" in sides:
                raise Mismatch(
                    "The first point could be (x1, y1) or (x1, x2). Give --field x=x1,y1 "
                    "--field y=x2,y2, or --field x=x1,x2 --field y=y1,y2.",
                    hint=False,
                )
        return tuple(sorted(first, key=number_in) if all(map(str.isdecimal, first)) else first)

    def features(self) -> list[str]:
        """A model leaves ids out, but could not tell `PassengerId` once it is in lower case."""
        plain = {name: plain_name(name) for name in self.left()}
        odd = {name for name in plain if is_id(name) and not is_id(plain[name])}
        return [n for n in self.left() if n not in odd and not _ROW_NUMBERS.fullmatch(plain[n])]

    def two_ids(self) -> list[str]:
        """The two fields of ids, if nothing else could be the point."""
        left = [name for name in self.left() if not _ROW_NUMBERS.fullmatch(plain_name(name))]
        ids = [name for name in left if is_id(name) or is_one_of_two_ids(name)]
        has_point = self.has("x") or self._vectors or not (self.takes_ids or left == ids)
        return ids if len(ids) == 2 and not has_point else []

    def one_point(self) -> list[str]:
        """The field that holds a whole point; or else all that are left, but row numbers."""
        left = self.left()
        x = [name for name in left if plain_name(name) == "x"]
        vectors = [name for name in left if name in self._vectors]
        ids = [name for name in left if is_id(name)] if self.takes_ids else []
        for whole in (
            x if self.takes_ids else [],
            [name for name in x if name in vectors],
            vectors,
            ids,
        ):
            if len(whole) == 1:
                return whole
        if len(vectors) > 1:
            raise Mismatch(f"{some(vectors)} hold vectors. Give --field x=NAME for the point.")
        if not (features := self.features()):
            raise Mismatch("There is no feature beside the label.")
        name, count = Counter(map(plain_name, features)).most_common(1)[0]
        if count > 1:
            raise _twice(name)
        return features


def _twice(name: str) -> Mismatch:
    message = f"More than one stands for {quote(name)}. Rename or remove the others."
    return Mismatch(message, hint=False)
