"""A description of a state directory, as `oml inspect` shows it. It only reads."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from oml.errors import StateError
from oml.model.model import Model
from oml.storage.epochs import Loaded, ShardStore, shard_stores
from oml.storage.shard import Header
from oml.storage.snapshot import DamagedSnapshot, NewerFormat

_REGRET_SECONDS = 5.0


def saved_stores(directory: Path) -> list[ShardStore]:
    if stores := shard_stores(directory):
        return stores
    what = "holds no snapshot" if directory.is_dir() else "is not a directory"
    raise StateError(f"{directory} {what}. Name the --state of an `oml run` or `oml replay`.")


def newest_states(directory: Path) -> Iterator[tuple[ShardStore, Loaded]]:
    for store in saved_stores(directory):
        if loaded := store.load():
            yield store, loaded


def solve_regret(models: Mapping[str, Model]) -> list[str]:
    """Bring regret up to date for a few seconds, largest model first. Returns those solved."""
    deadline, solved = time.monotonic() + _REGRET_SECONDS, []
    for name, model in sorted(models.items(), key=lambda item: -item[1].events):
        if model.regret_stale and time.monotonic() < deadline and (job := model.regret_job()):
            model.finish_regret(job.run())
            solved.append(name)
    return solved


def describe(directory: Path) -> dict[str, Any]:
    states = list(newest_states(directory))
    copies: dict[str, list[tuple[str, Model]]] = {}
    for store, loaded in states:
        for name, model in loaded.state.models.items():
            copies.setdefault(name, []).append((store.name, model))
    served = {name: max(found, key=lambda c: c[1].events) for name, found in sorted(copies.items())}
    solve_regret({name: model for name, (_, model) in served.items()})
    rejected = sum((loaded.state.rejected for _, loaded in states), Counter[str]())
    return {
        "records": sum(loaded.state.records for _, loaded in states),
        "rejected": rejected.total(),
        "rejected_by_reason": dict(rejected.most_common()),
        "skipped": sum(loaded.state.skipped for _, loaded in states),
        "models": {name: _model(model, shard) for name, (shard, model) in served.items()},
        "split_keys": {
            name: {shard: model.events for shard, model in found}
            for name, found in copies.items()
            if len(found) > 1
        },
        "shards": {store.name: _shard(store, loaded) for store, loaded in states},
    }


def _model(model: Model, shard: str) -> dict[str, Any]:
    view = model.view()
    return {
        "events": view.events,
        "target_sum": view.target_sum,
        "loss": view.loss,
        "baseline_loss": view.baseline_loss,
        "recent_loss_ratio": view.recent_loss_ratio,
        "regret": view.regret and asdict(view.regret),
        "recent_regret": view.recent_regret,
        "loss_bound": view.loss_bound,
        "refits": dict(view.refits),
        "version": view.version,
        "dim": view.dim,
        "features": view.features,
        "rule": view.rule,
        "shard": shard,
    }


def _shard(store: ShardStore, loaded: Loaded) -> dict[str, Any]:
    damaged = {file.id: why for file, why in loaded.damaged}
    snapshots: list[dict[str, Any]] = []
    for file in store.snapshots():
        with suppress(FileNotFoundError):  # a running service prunes
            entry = {
                "id": file.id,
                "bytes": file.path.stat().st_size,
                "damaged": damaged.get(file.id),
            }
            try:
                header = Header.read(file.path)
                entry |= {
                    n: getattr(header, n) for n in ("format", "saved_at", "records", "events")
                }
            except (DamagedSnapshot, NewerFormat) as error:
                entry["damaged"] = str(error)
            snapshots.append(entry)
    return {
        "snapshot": loaded.file.id,
        "group": loaded.state.origin.group,
        "positions": loaded.state.positions,
        "snapshots": snapshots,
    }
