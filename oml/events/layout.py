"""Which field or column plays which role in an event, from their names and the user's flags."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from oml.config.events import POINTS, TARGETS
from oml.events.fields import Fields, Mismatch, Path, number_in
from oml.events.names import opposites, plain_name, quote, shared, some

__all__ = ["Layout", "Mismatch", "Path", "lay_out", "one_point"]

_SEARCH = ("shown", "clicked", "page", "click", "item", "position")
_RANKINGS = (("near", "far"), _SEARCH)
_NEEDS = {
    "shown": "clicked",
    "item": "page",
    "click": "page",
    "clicked": "shown",
    "near": "far",
    "far": "near",
    **dict.fromkeys(TARGETS, "y"),
}
"""What each role is no feedback without."""

Roles = dict[str, tuple[Path, ...]]


@dataclass(frozen=True, slots=True)
class Layout:
    roles: Roles
    """`similar` has no path where every pair is a match."""
    features: tuple[str, ...] | None
    """The names of spread features; None if they are numbered."""
    spread: bool
    """Whether each feature has a field. If not, one field holds a whole point."""
    bare_numbers: bool
    """Whether a number that stands for a whole point is its only feature, rather than its id."""
    names: tuple[str, ...]

    @property
    def used(self) -> list[str]:
        return list(dict.fromkeys(path[0] for paths in self.roles.values() for path in paths))

    def describe(self) -> str:
        called = {"label": "the label", "key": "the key"}
        if self.roles.keys() <= {"x", "label", "key"}:
            called["x"] = "a point"
        shown = partial(some, most=20)
        parts = [
            f"{called.get(role, role)} is {shown(list(map('.'.join, paths))) or 'always true'}"
            for role, paths in self.roles.items()
        ]
        if self.features and "x" not in called:
            parts.append(f"the features are called {shown(self.features)}")
        used = set(self.used)
        if unused := [name for name in self.names if name.strip() and name not in used]:
            parts.append(f"not used: {shown(unused)}")
        return "; ".join(parts)


def lay_out(
    names: Sequence[str],
    fields: Mapping[str, Sequence[str]],
    ignore: Sequence[str] = (),
    *,
    vectors: Collection[str] = (),
    ids: bool = False,
    table: bool = True,
) -> Layout:
    """`vectors` names the fields that hold one, and `ids` says that points may be ids.

    A `table` has every column that the flags name. A record may lack some, and nothing that
    stands beside its event's own fields makes it ambiguous.
    """
    free = Fields(names, vectors, ids, table)
    for name in ignore:
        free.path(name, "--ignore-columns")
    roles = {role: paths for role in fields if (paths := free.paths(role, fields)) is not None}
    wanted = _wanted(fields)
    if table and not fields.keys() - {"key"} and free.has("label") and free.has_coordinates():
        wanted -= {"score", "near", "far"}  # beside a label, these are features
    _find(free, roles, [role for role in (*TARGETS, "shown", "clicked") if role in wanted], fields)
    sides = [role for role in POINTS if role in roles or (role in wanted and free.has(role))]
    points = ["y"] if roles.keys() & TARGETS and "y" in sides else []
    if {"near", "far"} <= set(sides) and (not points or "near" in roles or free.alike("y", "near")):
        points += ["near", "far"]
    seen = {*roles, *sides}
    is_page = "shown" in roles and ("x" in roles or free.has("x"))
    if "page" in wanted and (
        is_page or fields.keys() & _SEARCH or not (points or free.has("label"))
    ):
        _find(free, roles, ["page", "click", "item", "position", "time", "teams"], fields)
        seen |= roles.keys() & {"click"}
    _keep_searches(roles)
    if "y" not in points:
        _drop(roles, "y", *TARGETS)
    if "near" not in points:
        _drop(roles, "near", "far")
    if not points and not roles.keys() & {"shown", "item"}:
        if "click" in roles:
            return Layout(roles, None, False, False, free.names)
        return _labelled(free, roles, fields, seen)
    return _with_points(free, roles, ["x", *points], fields)


def _wanted(fields: Mapping[str, Sequence[str]]) -> set[str]:
    """Once the flags name one kind of feedback, no other is looked for."""
    wanted = {role for kind in _RANKINGS if fields.keys() & kind for role in kind}
    if fields.keys() & TARGETS:
        return wanted | {"y"}
    if "y" in fields:
        return wanted | set(TARGETS)
    if wanted or "label" in fields:
        return wanted
    return {"y", *TARGETS, *_RANKINGS[0], *_RANKINGS[1]}


def _find(free: Fields, roles: Roles, sought: list[str], fields: Collection[str]) -> None:
    """Give the roles that no flag names to the fields that are called after them."""
    for role in sought:
        if role not in fields and (found := free.whole(role)):
            roles[role] = ((found,),)


def _keep_searches(roles: Roles) -> None:
    """Drop the roles of pages, clicks and impressions that lack what goes with them."""
    if "page" not in roles:
        _drop(roles, "click", "item", *(() if "clicked" in roles else ("shown",)))
    if "shown" in roles or not roles.keys() & {"clicked", "position"}:
        _drop(roles, "item")
    if not roles.keys() & {"shown", "item"}:
        _drop(roles, "clicked", "teams")
    if not roles.keys() & {"click", "item"}:
        _drop(roles, "position")
        if "shown" not in roles or "clicked" in roles:
            _drop(roles, "page", "time")


def _drop(roles: Roles, *unused: str) -> None:
    for role in unused:
        roles.pop(role, None)


def _with_points(free: Fields, roles: Roles, points: list[str], fields: Collection[str]) -> Layout:
    if lost := [role for role in points if role in fields and role not in roles]:
        raise Mismatch(f"The field that --field names for {lost[0]} is missing.")
    if "x" not in roles and not free.has("x"):
        raise Mismatch(
            _lacks("x", points[1] if points[1:] else "item" if "item" in roles else "shown", fields)
        )
    if sought := [role for role in points if role not in roles]:
        found, features = free.points(sought)
        roles |= found
    sizes = {len(roles[role]) for role in points}
    if len(sizes) > 1:
        raise Mismatch(f"The points {some(points)} have different numbers of fields.")
    first, second = roles["x"], roles[points[-1]]
    if sought != points:
        features = _feature_names(first, second) if len(first) > 1 else None
        if len(first) == 1 and free.is_one_feature(first[0]) and "y" in points:
            features = _feature_names(first, second)
    spread = features is not None
    if features and all(map(str.isdecimal, features)):
        features = None
    ordered = {role: roles[role] for role in points} | roles
    bare = "y" in points and (free.table or "x" in fields) and free.is_feature(first[0])
    return Layout(ordered, features, spread, bare, free.names)


def _labelled(
    free: Fields, roles: Roles, fields: Mapping[str, Sequence[str]], seen: set[str]
) -> Layout:
    if "label" not in fields:
        free.restore()
        named = fields.keys() - {"x", "key", "time", "teams"}
        is_pair = "y" in fields or free.has_pair()
        if named - {"y"} or (label := free.take("label")) is None:
            if "y" in fields or (free.has("x") and free.has("y")):
                raise Mismatch("There is no d, similar or score beside the points.", "no_target")
            for role, needed in _NEEDS.items():
                if role in seen and needed not in seen:
                    raise Mismatch(_lacks(needed, role, fields))
            if lost := [role for role in fields if role not in seen and role != "key"]:
                raise Mismatch(f"The field that --field names for {lost[0]} is missing.")
            if free.has("x") or "x" in roles:
                raise Mismatch("There is x, but no y, near, shown or label.")
            raise Mismatch("There is no x, and it is not clear which of them hold the feedback.")
        x, y = opposites(free.left())
        if not is_pair and "x" in fields:
            x = y = []
        if "x" not in fields and (ids := free.two_ids()):
            message = _pairs_or_points(label, ids[:1], ids[1:], free.table)
            message += "" if free.takes_ids else " Ids need --vectors FILE."
            raise Mismatch(message, "no_target", hint=False)
        if "x" not in fields and free.takes_ids and len(two := free.features()) == 2:
            is_pair, x, y = is_pair or not free.has_whole_point(), two[:1], two[1:]
        if is_pair or (len(x) > 1 and len(free.features()) <= 3 * len(x)):
            raise Mismatch(_pairs_or_points(label, x, y, free.table), "no_target", hint=False)
        roles["label"] = ((label,),)
    if "label" not in roles or ("x" in fields and "x" not in roles):
        raise Mismatch(
            f"The field that --field names for {'x' if 'label' in roles else 'label'} is missing."
        )
    return one_point(free, roles)


def _lacks(role: str, beside: str, fields: Collection[str]) -> str:
    if role in fields:
        return f"The field that --field names for {role} is missing."
    joined = ", or --field page=NAME if clicks come as records of their own" * (role == "clicked")
    return f"There is {beside}, but no {role}. Give --field {role}=NAME{joined}."


def _pairs_or_points(label: str, x: list[str], y: list[str], table: bool) -> str:
    sides = "--x-columns {} --y-columns {} " if table else "--field x={} --field y={} "
    shown = len(x) <= 8 and all(name.isprintable() and len(name) < 60 for name in x + y)
    sides = sides.format(",".join(x), ",".join(y)) if x and shown else ""
    similar, point = "--field similar=", "--field label="
    if table:
        similar, point = "--similar-column ", "--label-column "
    return (
        f"This could be a pair, or one point of a class. If {quote(label)} says whether two points "
        f"are similar, give {sides}{similar}label; if it is a class, give {point}label."
    )


def one_point(free: Fields, roles: Roles) -> Layout:
    if "x" not in roles:
        roles = {"x": tuple((name,) for name in free.one_point())} | roles
        if all(re.fullmatch(r"x_?\d+", plain_name(path[0])) for path in roles["x"]):
            roles["x"] = tuple(sorted(roles["x"], key=lambda path: number_in(plain_name(path[0]))))
    x = roles["x"]
    if len(x) == 1 and not free.is_one_feature(x[0]):
        return Layout(roles, None, False, free.is_feature(x[0]), free.names)
    features = _feature_names(x, x)
    numbered = all(re.fullmatch(r"x_?\d+", name) for name in features)
    return Layout(roles, None if numbered else features, True, False, free.names)


def _feature_names(x: Sequence[Path], y: Sequence[Path]) -> tuple[str, ...]:
    """Call each feature by what its two fields' names share, or else by the first."""
    first, second = ([p[-1] if p[1:] else plain_name(p[0]) for p in paths] for paths in (x, y))
    common = [a if a == b else shared(a, b) for a, b in zip(first, second, strict=True)]
    for names in (common, first, list(map(".".join, x))):
        if all(names) and len(set(names)) == len(names):
            return tuple(names)
    return tuple(map(str, range(len(x))))
