"""From a batch back to records and messages, as `oml produce` sends them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal

import msgspec
import numpy as np

from oml.config.events import POINTS
from oml.core.kinds import CLICKS, DISSIMILAR, EXACT, LABEL, SCORE, SIMILAR, TRIPLET
from oml.events.batch import CLICK, FAULT, IMPRESSION, PAGE, SKIPPED, Batch
from oml.events.mapping import Mapping, Record
from oml.events.wire import ERRORS, JSON

Format = Literal["json", "msgpack", "msgpack-raw"]

_TEAMS = {1: "learned", -1: "base", 0: None}


def records_of(batch: Batch) -> list[Record]:
    """Each event as the manual writes it. A fault or a skipped record is empty."""
    x, others = batch.x.tolist(), batch.others.tolist()
    chosen, team, position = (batch.column(n).tolist() for n in ("chosen", "team", "position"))
    label, page, time = (batch.column(n).tolist() for n in ("label", "page_name", "time"))
    spans = (slice(*span) for span in pairwise(batch.starts.tolist()))
    records = []
    for at, (kind, value, own) in enumerate(
        zip(batch.kind.tolist(), batch.value.tolist(), spans, strict=True)
    ):
        record = {"x": x[at]} if kind not in (CLICK, FAULT, SKIPPED) else {}
        record |= _feedback(kind, label[at] if kind == LABEL else value, others[own], chosen[own])
        if kind in (CLICKS, PAGE, IMPRESSION) and any(team[own]):
            teams = [_TEAMS[each] for each in team[own]]
            record["teams"] = teams[0] if kind == IMPRESSION else teams
        if kind in (CLICK, IMPRESSION) and position[own.start] >= 0:
            record["position"] = position[own.start]
        if kind in (PAGE, CLICK, IMPRESSION):
            record |= {"page": page[at]} | ({"time": time[at]} if time[at] == time[at] else {})
        records.append(record)
    return records


def _feedback(kind: int, value: Any, others: list[Any], chosen: list[bool]) -> Record:
    if kind in (EXACT, SCORE):
        return {"y": others[0], "d" if kind == EXACT else "score": value}
    if kind in (SIMILAR, DISSIMILAR):
        return {"y": others[0], "similar": kind == SIMILAR}
    if kind == TRIPLET:
        near, far = (
            [p for p, own in zip(others, chosen, strict=True) if own == side] for side in (1, 0)
        )
        return {"near": near, "far": far} if len(others) > 2 else {"near": near[0], "far": far[0]}
    if kind == CLICKS:
        return {"shown": others, "clicked": [at for at, own in enumerate(chosen) if own]}
    if kind == IMPRESSION:
        return {"item": others[0], "clicked": chosen[0]}
    if kind == CLICK:
        return {"click": others[0]}
    return {LABEL: {"label": value}, PAGE: {"shown": others}}.get(kind, {})


def serialize(
    batch: Batch, form: Format, mapping: Mapping, lines: Sequence[bytes | None] | None = None
) -> list[bytes | None]:
    """A message for each record of a chunk: empty for one to skip, None for one that is no event.

    Where the records are `lines` of JSON that need no flags to be read, their other fields stay.
    """
    messages: list[bytes | None] = [None] * (int(batch.record.max(initial=-1)) + 1)
    alone = batch[batch.column("element") < 0]
    keeps = lines and not (mapping.record_path or mapping.shape or mapping.chooses_fields)
    for at, kind, record in zip(
        alone.record.tolist(), alone.kind.tolist(), records_of(alone), strict=True
    ):
        line = lines[at] if keeps and lines else None
        if not record:
            messages[at] = b"" if kind == SKIPPED else None
        elif not (line and line.startswith(b"{")):
            messages[at] = _dumped(record, form)
        elif form == "json":
            messages[at] = line
        else:
            beside = JSON.record(line)
            messages[at] = _dumped(
                beside | record if {"x", "click"} & beside.keys() else record, form
            ) or _dumped(record, form)
    return messages


def join(events: Sequence[bytes], form: Format) -> bytes:
    """One message that holds these serialized events."""
    if len(events) == 1:
        return events[0]
    codec = msgspec.json if form == "json" else msgspec.msgpack
    return codec.encode([msgspec.Raw(event) for event in events])


def _dumped(record: Record, form: Format) -> bytes | None:
    try:
        if form == "msgpack-raw":
            record = record | {role: _raw(record[role]) for role in POINTS if role in record}
            if isinstance(record.get("shown"), list):
                record["shown"] = list(map(_raw, record["shown"]))
        codec = msgspec.json if form == "json" else msgspec.msgpack
        return codec.encode(record, enc_hook=str)
    except (*ERRORS, FloatingPointError):
        return None


def _raw(point: Any) -> Any:
    if not (isinstance(point, list) and all(type(each) is float for each in point[:1])):
        return point
    with np.errstate(over="raise"):
        return np.asarray(point, "<f4").tobytes()
