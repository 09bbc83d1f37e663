"""`oml inspect`: the report on a state directory, as JSON or as tables."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from oml.cli.logs import printable
from oml.storage.report import describe
from oml.storage.store import Location

_COLUMNS, _WIDEST = 10, 60


def show_state(location: Location, as_json: bool) -> None:
    report = describe(location)
    if as_json:
        print(json.dumps(report, indent=2))
        return
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in report["rejected_by_reason"].items())
    print(
        f"{report['records']:,} records read; {report['skipped']:,} skipped; "
        f"{report['rejected']:,} rejected{f' ({reasons})' if reasons else ''}"
    )
    if any((join := report["join"]).values()):
        early = f"; {join['closed_early']:,} were closed early" * bool(join["closed_early"])
        print(
            f"{join['matched']:,} clicks found their page, and {join['unmatched']:,} did not; "
            f"{join['waiting']:,} pages wait for clicks{early}"
        )
    models, keys = report["models"], report["rejected_keys"]
    _table(
        [
            "model",
            "dim",
            "rule",
            "events",
            "target sum",
            "loss",
            "baseline loss",
            "regret",
            "verdict",
            "against",
        ],
        (_model_row(name, model) for name, model in models.items()),
    )
    if len(models) == 1:
        _show_learned(*models.values())
    _table(
        ["key in several partitions", "shard", "events"],
        ([key, *copy] for key, copies in report["split_keys"].items() for copy in copies.items()),
    )
    shards = report["shards"].items()
    _table(
        ["shard", "stream", "position"],
        (
            [name, stream, _position(at)]
            for name, shard in shards
            for stream, at in shard["positions"].items()
        ),
    )
    _table(
        ["shard", "snapshot", "saved", "records", "events", "bytes", ""],
        (_snapshot_row(name, shard, each) for name, shard in shards for each in shard["snapshots"]),
    )
    _table(
        ["key with no model", "rejected", "mostly"],
        (
            [key, each["rejected"], next(iter(each["rejected_by_reason"]))]
            for key, each in keys.items()
        ),
    )
    _table(  # last, where a long report ends on the screen
        ["model", "problem", "since", ""],
        (
            _problem_row(name, problem)
            for name, model in (models | keys).items()
            for problem in model["problem_details"]
        ),
    )
    for meaning in report["problems"].values():
        print(f"\n{meaning}")


def _show_learned(model: dict[str, Any]) -> None:
    print(f"\n{model['verdict_sentence']}")
    if model["d_is_reversed"]:
        print("d falls as points move apart. If it is a similarity, send it as `score`.")
    if model["kernel"]:
        print("The kernel does better than the linear metric, and is served.")
    if model["unused"]:
        print(f"{model['unused']:,} events could not be used: it learns {model['objective']}.")
    if (parts := model["evidence"]["breakdown"]) and any(parts["shares"].values()):
        queries = ((name, parts[f"{name}_queries"]) for name in ("repeated", "new"))
        _table(
            ["queries", "pages", "gain in points"],
            ([name, x["events"], f"{100 * x['gain']:+.1f}"] for name, x in queries if x["events"]),
        )
        _table(
            ["part", "share of the gain"],
            ([name.replace("_", " "), f"{share:.0%}"] for name, share in parts["shares"].items()),
        )
        for moved, way in (("risen", "rose"), ("fallen", "fell")):
            rows = ([each["id"], f"×{each['odds']:.2f}"] for each in parts[moved])
            _table([f"items that {way} most", "odds of a click"], rows)
    if model["features"] or not parts:  # an embedding's columns mean nothing to anyone
        shares = list(model["importance"].items())[:_COLUMNS]
        _table(["column", "importance"], ([name, f"{share:.1%}"] for name, share in shares))


def _problem_row(name: str, problem: dict[str, Any]) -> list[Any]:
    since = f"event {problem['since_event']:,} {_time(problem['since_time'])}".rstrip()
    return [name, problem["name"], since, problem["meaning"]]


def _time(seconds: float | None) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%FT%TZ}" if seconds else ""


def _model_row(name: str, model: dict[str, Any]) -> list[Any]:
    columns = ("dim", "rule", "events", "target_sum", "loss", "baseline_loss")
    verdict = model["verdict"], model["evidence"]["base"]
    return [name, *(model[each] for each in columns), _regret(model["regret"]), *verdict]


def _regret(found: dict[str, Any] | None) -> str:
    if not found:
        return "unavailable"
    if found["one_matrix"]:
        return f"at least {found['lower']:.4g}"
    return f"{found['lower']:.4g}" + ("" if found["exact"] else f" to {found['upper']:.4g}")


def _position(at: dict[str, Any]) -> str:
    if "offset" in at:
        return f"offset {at['offset']}" + (f", {at['skipped']} lost" if at["skipped"] else "")
    return ", ".join(f"{key} {at[key]}" for key in ("name", "records", "events") if key in at)


def _snapshot_row(name: str, shard: dict[str, Any], each: dict[str, Any]) -> list[Any]:
    saved = _time(each.get("saved_at"))
    note = f"damaged: {each['damaged']}" if each["damaged"] else ""
    note = "newest" if each["id"] == shard["snapshot"] else note
    return [name, each["id"], saved, each.get("records"), each.get("events"), each["bytes"], note]


def _table(heads: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    cells = [[_cell(value) for value in row] for row in rows]
    if cells:
        # One very long name pushes out its own row only.
        columns = zip(heads, *cells, strict=True)
        widths = [max(len(cell) for cell in each if len(cell) <= _WIDEST) for each in columns]
        print()
        for row in (heads, *cells):
            print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    return printable(str(value or ""))
