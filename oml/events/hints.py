"""What to tell a user whose fields make no event: those that were seen, and flags to try."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from oml.config.events import TARGETS
from oml.events.names import is_id, opposites, plain_name, shared, some
from oml.events.values import holds_vector

_DEEPEST, _MOST_FIELDS = 4, 200
_FEEDBACK = {
    "d": ("d", "distance", "dist", "cost"),
    "similar": ("similar", "match", "is_match", "same", "duplicate", "is_duplicate", "label"),
    "score": ("score", "rating", "similarity", "relevance"),
}
_FOR_TABLES = """Say which columns to use:
  pairs with a distance:   --x-columns A,B --y-columns C,D --d-column E
                           and --plain-distances, unless E is already squared
  similar and other pairs: --x-columns A,B --y-columns C,D --similar-column E
  points with a class:     --label-column E
  other feedback:          --field ROLE=COLUMN, for score, near, far, shown and clicked
Columns called x_NAME, y_NAME and d (or similar, or score) need no flags."""


def table_hint(names: Sequence[str]) -> str:
    names = [name.strip() for name in names[:_MOST_FIELDS] if name.strip()]
    if triplet := _triplet(names):
        return f"{_FOR_TABLES}\nFor this file, perhaps: {shlex.join(triplet)}"
    x, y = _sides(names)
    if not x or not (target := _target([name for name in names if name not in x + y])):
        return _FOR_TABLES
    role, name = target
    flags = ["--x-columns", ",".join(x), "--y-columns", ",".join(y)]
    flags += ["--field", f"score={name}"] if role == "score" else [f"--{role}-column", name]
    flags += ["--plain-distances"] * (role == "d" and plain_name(name) != "d")
    return (
        f"{_FOR_TABLES}\nFor this file, perhaps: {shlex.join(flags)}"
        if _safe(flags)
        else _FOR_TABLES
    )


def record_hint(record: dict[Any, Any], record_path: str | None) -> str:
    seen = list(_leaves(record, "", _DEEPEST))
    said = f"The fields are {some(seen, 16) or 'none'}."
    objects = _objects(record, (record_path,) if record_path else (), _DEEPEST)
    for path, inner in islice(objects, _MOST_FIELDS):
        if (flags := _flags(inner)) is not None:
            flags = ["--record-path", ".".join(path)] * bool(path) + flags
            if flags and _safe(flags):
                return f"{said} Perhaps: {shlex.join(flags)}"
    return f"{said} --field ROLE=PATH says which to use, and --record-path where they are."


def _safe(flags: list[str]) -> bool:
    return all(map(str.isprintable, flags)) and sum(map(len, flags)) < 600


def _named(record: dict[Any, Any]) -> list[tuple[str, Any]]:
    return [each for each in islice(record.items(), _MOST_FIELDS) if isinstance(each[0], str)]


def _leaves(record: dict[Any, Any], prefix: str, depth: int) -> Iterator[str]:
    for name, value in _named(record):
        if isinstance(value, dict) and value and depth and not holds_vector(value):
            yield from _leaves(value, f"{prefix}{name[:60]}.", depth - 1)
        else:
            yield prefix + name[:60]


def _objects(
    record: dict[Any, Any], path: tuple[str, ...], depth: int
) -> Iterator[tuple[tuple[str, ...], dict[Any, Any]]]:
    """The record and the objects in it. Of a captured change, only the row as it became."""
    if "after" not in record:
        yield path, record
    for name, value in _named(record):
        if isinstance(value, dict) and depth and name != "before":
            yield from _objects(value, (*path, name), depth - 1)


def _flags(record: dict[Any, Any]) -> list[str] | None:
    fields = dict(_named(record))
    roles = set(map(plain_name, fields))
    if "x" in roles and roles & {*TARGETS, "near", "shown", "label"}:
        return []
    if triplet := _triplet(list(fields)):
        return triplet
    whole: dict[object, list[str]] = {}
    for name, value in fields.items():
        if holds_vector(value) or isinstance(value, dict):
            whole.setdefault(frozenset(value) if isinstance(value, dict) else 0, []).append(name)
    twins = next((names for names in whole.values() if len(names) > 1), [])
    x, y = (twins[:1], twins[1:2]) if twins else _sides(list(fields))
    rest = [n for n, value in fields.items() if n not in x + y and isinstance(value, int | float)]
    if not x or not (target := _target(rest)):
        return None
    role = "similar" if isinstance(fields[target[1]], bool) else target[0]
    chosen = {"x": ",".join(x), "y": ",".join(y), role: target[1]}
    return [word for each in chosen.items() for word in ("--field", "=".join(each))]


def _triplet(names: list[str]) -> list[str]:
    plain = set(map(plain_name, names))
    first = next((name for name in ("anchor", "query") if name in plain), None)
    if not first or not {"positive", "negative"} <= plain:
        return []
    return f"--field x={first} --field near=positive --field far=negative".split()


def _sides(names: list[str]) -> tuple[list[str], list[str]]:
    """Names that pair off by their words, or one run of names that repeats another."""
    x, y = opposites(names)
    if features := [pair for pair in zip(x, y, strict=True) if not is_id(pair[0])]:
        return [a for a, _ in features], [b for _, b in features]
    for dim in range(min((len(names) - 1) // 2, 20), 1, -1):
        first, second = names[:dim], names[dim : 2 * dim]
        if len(set(map(shared, first, second)) - {""}) == dim:
            return first, second
    return x, y


def _target(names: list[str]) -> tuple[str, str] | None:
    for role, usual in _FEEDBACK.items():
        if known := [name for name in names if plain_name(name) in usual]:
            return role, known[0]
    names = [name for name in names if not is_id(name)]
    likely = [name for name in names if re.search(r"dist|^d_?.$|delta|diff", plain_name(name))]
    return next((("d", name) for name in likely or reversed(names)), None)
