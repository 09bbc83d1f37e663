"""Public formats of search logs, as the pages and clicks that oml reads."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from oml.events.faults import Reject
from oml.events.wire import ERRORS, JSON

Record = dict[Any, Any]

COLUMNS = {"ubi": "query_id", "metarank": "event"}
"""A table is in a shape if it has this column."""


def reshaped(record: Record, shape: str, fields: Mapping[str, Sequence[str]]) -> Record | None:
    """None for a kind of record that says nothing about a search. `fields` overrule the shape.

    >>> click = {"event": "interaction", "type": "click", "ranking": "r-1", "item": "sku-9"}
    >>> reshaped(click, "metarank", {})
    {'page': 'r-1', 'click': 'sku-9', 'time': None}
    """
    if (own := _SHAPES[shape](record)) is None or own is record or not fields:
        return own
    named = [path.split(".")[0] for paths in fields.values() for path in paths]
    kept = {name: record[name] for name in named if name in record}
    return kept | {role: value for role, value in own.items() if role not in fields}


def _ubi(record: Record) -> Record | None:
    """User Behavior Insights, 1.0 to 1.3. An event has an `action_name`, and a query has none."""
    page, time = record.get("query_id"), record.get("timestamp")
    if action := record.get("action_name"):
        item = _at(record, "event_attributes", "object", "object_id")
        is_click = action in ("click", "click_through") and page and item is not None
        return {"page": page, "click": item, "time": time} if is_click else None
    if "user_query" not in record and page is None:
        return record
    # OpenSearch's plugin first wrote the hits under the second name.
    shown = _opened(record.get("query_response_hit_ids") or record.get("query_response_object_ids"))
    if not (shown and (query := record.get("user_query"))):
        return None
    if not page:
        raise Reject("missing_field", "it has no query_id, by which its clicks would find it")
    teams = _at(record, "query_attributes", "teams")
    return {"page": page, "x": query, "shown": shown, "time": time, "teams": teams}


def _metarank(record: Record) -> Record | None:
    kind, time = record.get("event"), record.get("timestamp")
    if kind == "interaction" and record.get("type") == "click" and record.get("ranking"):
        return {"page": record["ranking"], "click": record.get("item"), "time": time}
    if kind != "ranking":
        return record if kind is None else None
    if not (items := _opened(record.get("items"))):
        return None
    try:
        fields = {each["name"]: each["value"] for each in _opened(record.get("fields")) or ()}
        page, shown = record["id"], [each["id"] for each in items]
    except (KeyError, TypeError):
        detail = "a ranking has an id, items that each have an id, and fields with name and value"
        raise Reject("wrong_type", detail) from None
    if "query" not in fields:
        raise Reject("missing_field", "the ranking's fields have none with the name query")
    query, teams = fields["query"], fields.get("teams")
    return {"page": page, "x": query, "shown": shown, "time": time, "teams": teams}


def _at(value: Any, *path: str) -> Any:
    if (flat := ".".join(path)) in value:
        return value[flat]
    for step in path:
        value = value.get(step) if isinstance(value := _opened(value), dict) else None
    return value


def _opened(value: Any) -> Any:
    """An export to a table may hold what is nested as JSON."""
    with suppress(*ERRORS):
        return JSON.record(value.encode()) if isinstance(value, str) else value
    return value


_SHAPES: dict[str, Callable[[Record], Record | None]] = {"ubi": _ubi, "metarank": _metarank}
