"""A description of a state directory, as `oml inspect` shows it. It only reads."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import to_builtins

from oml.errors import StateError
from oml.model.health.join import lifetime_problems, summed
from oml.model.health.report import report_of, status_without_model
from oml.model.model import Model
from oml.storage.saved import SavedShard, copies_in, saved_shards, served
from oml.storage.shard import Snapshot
from oml.storage.snapshot import DamagedSnapshot
from oml.storage.store import Location

_REGRET_SECONDS = 5.0
_MODELS_AT_ONCE = 200


def solve_regret(models: Mapping[str, Model], deadline: float | None = None) -> list[str]:
    """Bring regret up to date for a few seconds, largest model first. Returns those solved."""
    deadline, solved = deadline or time.monotonic() + _REGRET_SECONDS, []
    for name, model in sorted(models.items(), key=lambda item: -item[1].events):
        if model.regret_stale and time.monotonic() < deadline and (job := model.regret_job()):
            model.finish_regret(job.run())
            solved.append(name)
    return solved


def describe(location: Location) -> dict[str, Any]:
    shards = saved_shards(location)
    deadline = time.monotonic() + _REGRET_SECONDS
    loaded = {shard.name: shard.read(lambda found: _models(found, deadline)) for shard in shards}
    snapshots = [snapshot for snapshot, _ in loaded.values()]
    headers, copies = [snapshot.header for snapshot in snapshots], copies_in(snapshots)
    models = {name: loaded[served(copies[name])][1][name] for name in sorted(copies)}
    rejected = sum((Counter(header.rejected) for header in headers), Counter[str]())
    keys = {name: each for s in snapshots for name, each in s.rejected_keys.keys.items()}
    join = summed(header.join for header in headers)
    return {
        "records": sum(header.records for header in headers),
        "rejected": rejected.total(),
        "rejected_by_reason": dict(rejected.most_common()),
        "skipped": sum(header.skipped for header in headers),
        "join": join,
        "problems": lifetime_problems(join),
        "models": models,
        "rejected_keys": {
            name: to_builtins(status_without_model(each))
            for name, each in sorted(keys.items())
            if name not in models
        },
        "split_keys": {
            name: {shard: summary.events for shard, summary in found.items()}
            for name, found in copies.items()
            if len(found) > 1
        },
        "shards": {shard.name: _shard(shard, loaded[shard.name][0]) for shard in shards},
    }


def _models(snapshot: Snapshot, deadline: float) -> dict[str, dict[str, Any]]:
    """A few at a time, the largest first. Regret is as last solved, if it ever has been."""
    names = sorted(snapshot.summaries, key=lambda name: -snapshot.summaries[name].events)
    found: dict[str, dict[str, Any]] = {}
    for start in range(0, len(names), _MODELS_AT_ONCE):
        models = dict(snapshot.models(names[start : start + _MODELS_AT_ONCE]))
        views = {name: model.view() for name, model in models.items()}
        unsolved = {name: models[name] for name, view in views.items() if not view.regret}
        views |= {name: models[name].view() for name in solve_regret(unsolved, deadline)}
        for name, view in views.items():
            found[name] = to_builtins(report_of(view)) | {"shard": snapshot.shard}
    return found


def _shard(shard: SavedShard, newest: Snapshot) -> dict[str, Any]:
    damaged = {snapshot.id: why for snapshot, why in shard.damaged}
    snapshots: list[dict[str, Any]] = []
    for each in shard.snapshots():
        with suppress(FileNotFoundError):  # a running service prunes
            entry = {"id": each.id, "bytes": each.entry.size, "damaged": damaged.get(each.id)}
            try:
                shown = "format", "saved_at", "records", "events"
                entry |= {name: getattr(each.header, name) for name in shown}
                entry["bytes"] = each.size
            except (DamagedSnapshot, StateError) as error:
                entry["damaged"] = str(error)
            snapshots.append(entry)
    return {
        "snapshot": newest.id,
        "group": newest.header.origin.group,
        "positions": newest.header.positions,
        "snapshots": snapshots,
    }
