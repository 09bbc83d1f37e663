"""What to tell a user whose fields make no event: those that were seen, and flags to try.

A flag for the feedback is suggested only where its name says which way it runs. A wrong guess
would teach the opposite of what was meant, and nothing later could tell.
"""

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
    "d": r"d|d_t|d2|"
    r"(\w+_)?(dist(ance)?|dissimilarity|cost|delta|diff|km|miles|met(re|er)s)(_\w+)?",
    "similar": r"(is_)?(similar|match|same|duplicate|relevant|click|clicked)|label",
    "score": r"((cos|cosine|match|sim|similarity|relevance|star|user)_)?"
    r"(score|rating|sim|similarity|relevance|grade|clicks)",
}
_IMPRESSION = {
    "page": r"(page|search|request|impression|ranking|serp)(_?id)?",
    "x": r"x|(user_|search_)?query(_?id|_text)?|qid",
    "item": r"(item|doc|document|product|result|listing|object)(_?id)?|sku",
    "position": r"position|pos|rank",
    "clicked": r"(is_|was_)?click(ed)?",
}
_SHAPES = {
    "ubi": ({"query_id", "query_response_hit_ids"}, {"action_name", "event_attributes"}),
    "metarank": ({"event", "id", "items"}, {"event", "ranking", "item"}),
}
"""The fields by which a search or a click of each is known."""
_FOR_TABLES = """
Say which columns to use:
  pairs with a distance:   --x-columns A,B --y-columns C,D --d-column E
                           and --plain-distances, unless E is already squared
  similar and other pairs: --x-columns A,B --y-columns C,D --similar-column E
  points with a class:     --label-column E
  other feedback:          --field ROLE=COLUMN, for score, near, far, shown and clicked
Columns called x_NAME, y_NAME and d (or similar, or score) need no flags."""
_FOR_PAIRS = """
A pair's feedback is one of these:
  --d-column E        E is larger for points that are farther apart
                      (add --plain-distances, unless E is already squared)
  --field score=E     E is larger for points that are closer
  --similar-column E  E is true for points that are close
  --field similar=true, if every pair is a match"""


def table_hint(names: Sequence[str]) -> str:
    """Lines to follow a message."""
    names = [name.strip() for name in names[:_MOST_FIELDS] if name.strip()]
    if flags := _known_form(names):
        return _perhaps(flags)
    x, y = _sides(names)
    if not x and len(names) == 3 and _target(names[2:]) and all(map(is_id, names[:2])):
        x, y = names[:1], names[1:2]
    if not x:
        return _FOR_TABLES
    flags = ["--x-columns", ",".join(x), "--y-columns", ",".join(y)]
    if not (target := _target([name for name in names if name not in x + y])):
        return _FOR_PAIRS + _perhaps(flags, ", and one of those")
    role, name = target
    flags += ["--field", f"score={name}"] if role == "score" else [f"--{role}-column", name]
    return _perhaps(flags + ["--plain-distances"] * (role == "d" and plain_name(name) != "d"))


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


def _perhaps(flags: list[str], rest: str = "") -> str:
    return f"\nFor this file, perhaps: {shlex.join(flags)}{rest}" if _safe(flags) else _FOR_TABLES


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
    if flags := _known_form(list(fields)):
        return flags
    whole: dict[object, list[str]] = {}
    for name, value in fields.items():
        if holds_vector(value) or isinstance(value, dict):
            whole.setdefault(frozenset(value) if isinstance(value, dict) else 0, []).append(name)
    twins = next((names for names in whole.values() if len(names) > 1), [])
    x, y = (twins[:1], twins[1:2]) if twins else _sides(list(fields))
    rest = [n for n, value in fields.items() if n not in x + y and isinstance(value, int | float)]
    if not x or not (target := _target(rest)):
        return None
    role, name = target
    if isinstance(fields[name], bool):
        if role == "d":
            return None
        role = "similar"
    return _field_flags({"x": ",".join(x), "y": ",".join(y), role: name})


def _known_form(names: list[str]) -> list[str]:
    """The flags for another tool's records, for triplets, or for a row for each result shown."""
    for shape, kinds in _SHAPES.items():
        if any(fields <= set(names) for fields in kinds):
            return ["--shape", shape]
    triplet = {"x": "anchor|query", "near": "pos|positives?", "far": "neg|negatives?"}
    for form in (triplet, _IMPRESSION):
        found = {role: _called(names, pattern) for role, pattern in form.items()}
        if all(found.values()):
            return _field_flags(found)
    return []


def _field_flags(paths: dict[str, str]) -> list[str]:
    return [word for each in paths.items() for word in ("--field", "=".join(each))]


def _called(names: list[str], pattern: str) -> str:
    return next((name for name in names if re.fullmatch(pattern, plain_name(name[:100]))), "")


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
    """A name such as `inverse_distance` or `distance_score` could run either way."""
    doubtful = re.compile(r"score|inv|neg|minus|per_|weight")
    for role, pattern in _FEEDBACK.items():
        sure = [name for name in names if role != "d" or not doubtful.search(name.lower())]
        if name := _called(sure, pattern):
            return role, name
    return None
