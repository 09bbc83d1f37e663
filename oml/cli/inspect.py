"""`oml inspect`: the report on a state directory, as JSON or as tables."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from oml.cli.logs import printable
from oml.kafka.positions import is_kafka
from oml.storage.report import describe


def show_state(directory: str, as_json: bool) -> None:
    report = describe(directory)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in report["rejected_by_reason"].items())
    print(
        f"{report['records']:,} records read; {report['skipped']:,} skipped; "
        f"{report['rejected']:,} rejected{f' ({reasons})' if reasons else ''}"
    )
    _table(
        ["model", "dim", "rule", "events", "target sum", "loss", "baseline loss", "regret"],
        (_model_row(name, model) for name, model in report["models"].items()),
    )
    _table(
        ["key in several partitions", "shard", "events"],
        ([key, *copy] for key, copies in report["split_keys"].items() for copy in copies.items()),
    )
    shards = report["shards"].items()
    _table(
        ["shard", "stream", "position"],
        (
            [name, stream, _position(stream, at)]
            for name, shard in shards
            for stream, at in shard["positions"].items()
        ),
    )
    _table(
        ["shard", "snapshot", "saved", "records", "events", "bytes", ""],
        (_snapshot_row(name, shard, each) for name, shard in shards for each in shard["snapshots"]),
    )


def _model_row(name: str, model: dict[str, Any]) -> list[Any]:
    regret = "unavailable"
    if found := model["regret"]:
        regret = f"{found['lower']:.4g}" + ("" if found["exact"] else f" to {found['upper']:.4g}")
    columns = ("dim", "rule", "events", "target_sum", "loss", "baseline_loss")
    return [name, *(model[column] for column in columns), regret]


def _position(stream: str, at: dict[str, Any]) -> str:
    if is_kafka(stream):
        return f"offset {at['offset']}" + (f", {at['skipped']} lost" if at["skipped"] else "")
    return ", ".join(f"{key} {at[key]}" for key in ("name", "records", "events") if key in at)


def _snapshot_row(name: str, shard: dict[str, Any], each: dict[str, Any]) -> list[Any]:
    saved = each.get("saved_at") and f"{datetime.fromtimestamp(each['saved_at'], UTC):%FT%TZ}"
    note = f"damaged: {each['damaged']}" if each["damaged"] else ""
    note = "newest" if each["id"] == shard["snapshot"] else note
    return [name, each["id"], saved, each.get("records"), each.get("events"), each["bytes"], note]


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    if cells:
        widths = [max(map(len, column)) for column in zip(heads, *cells, strict=True)]
        print()
        for row in (heads, *cells):
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    return printable(str(value or ""))
