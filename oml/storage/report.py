"""A description of a state directory, as `oml inspect` shows it. It only reads."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from oml.errors import StateError
from oml.model.model import Model
from oml.storage.saved import SavedShard, copies_in, saved_shards, served
from oml.storage.shard import Snapshot
from oml.storage.snapshot import DamagedSnapshot
from oml.storage.store import Location

_REGRET_SECONDS = 5.0
_FIGURES = (
    *("events", "version", "dim", "features", "rule", "target_sum", "loss", "baseline_loss"),
    *("recent_loss_ratio", "recent_regret", "loss_bound"),
)


def solve_regret(models: Mapping[str, Model]) -> list[str]:
    """Bring regret up to date for a few seconds, largest model first. Returns those solved."""
    deadline, solved = time.monotonic() + _REGRET_SECONDS, []
    for name, model in sorted(models.items(), key=lambda item: -item[1].events):
        if model.regret_stale and time.monotonic() < deadline and (job := model.regret_job()):
            model.finish_regret(job.run())
            solved.append(name)
    return solved


def describe(location: Location) -> dict[str, Any]:
    shards = saved_shards(location)
    loaded = {s.name: s.read(lambda found: (found.state(), found.summaries)) for s in shards}
    states = {name: state for name, (_, (state, _)) in loaded.items()}
    copies = copies_in(snapshot for snapshot, _ in loaded.values())
    homes = {name: served(copies[name]) for name in sorted(copies)}
    models = {name: states[shard].models[name] for name, shard in homes.items()}
    solve_regret(models)
    rejected = sum((state.rejected for state in states.values()), Counter[str]())
    return {
        "records": sum(state.records for state in states.values()),
        "rejected": rejected.total(),
        "rejected_by_reason": dict(rejected.most_common()),
        "skipped": sum(state.skipped for state in states.values()),
        "models": {name: _model(model, homes[name]) for name, model in models.items()},
        "split_keys": {
            name: {shard: summary.events for shard, summary in found.items()}
            for name, found in copies.items()
            if len(found) > 1
        },
        "shards": {shard.name: _shard(shard, loaded[shard.name][0]) for shard in shards},
    }


def _model(model: Model, shard: str) -> dict[str, Any]:
    view = model.view()
    figures = {name: getattr(view, name) for name in _FIGURES}
    regret = view.regret and asdict(view.regret)
    return figures | {"regret": regret, "refits": dict(view.refits), "shard": shard}


def _shard(shard: SavedShard, newest: Snapshot) -> dict[str, Any]:
    damaged = {snapshot.id: why for snapshot, why in shard.damaged}
    snapshots: list[dict[str, Any]] = []
    for each in shard.snapshots():
        with suppress(FileNotFoundError):  # a running service prunes
            entry = {"id": each.id, "bytes": each.entry.size, "damaged": damaged.get(each.id)}
            try:
                shown = "format", "saved_at", "records", "events"
                entry |= {name: getattr(each.header, name) for name in shown}
            except (DamagedSnapshot, StateError) as error:
                entry["damaged"] = str(error)
            snapshots.append(entry)
    return {
        "snapshot": newest.id,
        "group": newest.header.origin.group,
        "positions": newest.header.positions,
        "snapshots": snapshots,
    }
