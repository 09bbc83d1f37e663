"""What the status page shows. Its route is internal: it changes with the page, in any release."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict
from starlette.datastructures import Headers

from oml.core.verdict import BASES
from oml.events.keys import model_name
from oml.model.health.join import summed
from oml.model.health.report import report_of, status_without_model
from oml.model.view import ModelView
from oml.service.http.fleet import fleet
from oml.service.http.models import Models
from oml.service.http.replies import Reply, json_reply
from oml.service.http.saved_models import Listing, Served
from oml.service.http.timeline import Moment, Timeline
from oml.service.http.workers import Workers
from oml.service.publisher import Published
from oml.service.view import ServiceView
from oml.storage.dead_letters import DeadLetter

PARAMETERS = "model", "search", "sort", "reverse", "page"
SHOWN_FEATURES = 24
_BUSY_SECONDS = 5.0
_SHOWN_REFITS, _SHOWN_REJECTS = 7, 5


class StatusPage:
    def __init__(
        self,
        published: Published,
        models: Models,
        timeline: Timeline,
        workers: Workers,
        *,
        saved_only: bool,
        key_format: str,
    ) -> None:
        self._published, self._models = published, models
        self._timeline, self._workers = timeline, workers
        self._saved_only, self._key_format = saved_only, key_format

    async def __call__(self, parameters: dict[str, str], headers: Headers, body: bytes) -> Reply:
        listing = await self._models.listing()
        name = parameters.get("model")
        if name not in listing.models:
            alone = len(listing.models) == 1 and not listing.rejected_keys
            name = next(iter(listing.models)) if alone else None
        found = None if name is None else await self._models.find(name)
        live = found and found.saved_at is None
        samples = (
            self._timeline.watch(found.name, found.view, time.time()) if found and live else []
        )
        return await self._workers.run(self._page, parameters, listing, found, samples)

    def _page(
        self,
        parameters: dict[str, str],
        listing: Listing,
        found: Served | None,
        samples: Sequence[Moment],
    ) -> Reply:
        view, now = self._published.view, time.time()
        keys = len(listing.models.keys() | listing.rejected_keys.keys())
        name, bare = found.name if found else parameters.get("model"), None
        if not found and name is not None and name in listing.rejected_keys:
            bare = asdict(status_without_model(listing.rejected_keys[name])) | {"model": name}
        refits, letters = view.counts.recent_refits[::-1], view.counts.recent_rejects
        if (found and keys > 1) or bare:
            refits = tuple(note for note in refits if note.model == name)
            by_key = view.counts.rejects_by_key.items()
            letters = next((each for key, each in by_key if self._name(key) == name), ())
        is_list = keys and not (found or bare)
        page = {
            "now": now,
            "health": self._health(view),
            "service": _service(view, listing),
            "keys": keys,
            "complete": listing.complete,
            "fleet": fleet(listing, parameters, now, bool(view.problems)) if is_list else None,
            "model": found and _model(found),
            "key": bare,
            "history": samples,
            "refits": refits[:_SHOWN_REFITS],
            "rejects": [_reject(self._name(x.key), x) for x in letters[::-1][:_SHOWN_REJECTS]],
        }
        return json_reply(page)

    def _name(self, key: bytes | None) -> str:
        name = model_name(key, self._key_format)
        return name if isinstance(name, str) else (key or b"").decode(errors="replace")

    def _health(self, view: ServiceView) -> dict[str, str | None]:
        state = "saved" if self._saved_only else "ready" if view.shards else "standby"
        detail, quiet = view.problem, self._published.seconds_since_turn()
        if not self._published.is_alive():
            state, detail = "stalled", "The loop has stopped turning."
        elif view.source.broker_up is False:
            state = "broker_away"
        elif view.problem:
            state = "not_ready"
        elif quiet > _BUSY_SECONDS:
            state, detail = "busy", f"The loop has not turned for {quiet:.0f} s."
        return {"state": state, "detail": detail}


def weights(view: ModelView) -> dict[str, Any]:
    """A with each feature measured in its typical difference, for those that matter most."""
    matrix = view.metric.get_mahalanobis_matrix()
    alone = matrix.diagonal() * view.spread**2
    shown = np.sort(np.argsort(-alone, kind="stable")[:SHOWN_FEATURES])
    raw, spread = matrix[np.ix_(shown, shown)], view.spread[shown]
    return {
        "features": [view.features[i] if view.features else f"x{i}" for i in shown.tolist()],
        "spread": spread.tolist(),
        "scaled": (raw * np.outer(spread, spread) / (alone.max() or 1)).round(4).tolist(),
        "raw": raw.tolist(),
    }


def _model(found: Served) -> dict[str, Any]:
    view, report = found.view, report_of(found.view)
    is_embedding = view.metric.normalises and not view.features  # its columns mean nothing
    return (
        (asdict(report) | found.about())
        | {
            "features": None,  # there may be thousands of these, and of the next
            "importance": list(report.importance.items())[:SHOWN_FEATURES],
            "weights": weights(view) if report.importance and not is_embedding else None,
            "base": BASES[view.verdict.base],
            "curve": view.health.curve(),
        }
    )


def _service(view: ServiceView, listing: Listing) -> dict[str, Any]:
    counts, shards = view.counts, view.shards.values()
    join = summed([*listing.joins, *(shard.join for shard in shards)])
    return {
        "rejected": sum((Counter(shard.rejected) for shard in shards), listing.rejected),
        "join": join if any(join.values()) else None,
        "vectors": view.vectors,
        "problems": listing.problems(view),
        "lag": sum(view.source.lag.values()) if view.source.lag else None,
        "saved_at": max((shard.saved_at for shard in shards), default=None),
        "unsaved_events": sum(shard.unsaved_events for shard in shards),
        "offline_partitions": view.source.offline_partitions,
        "failed_snapshots": counts.snapshots["failed"],
    }


def _reject(key: str, letter: DeadLetter) -> dict[str, Any]:
    texts = {
        "key": key,
        "where": f"{letter.origin} {letter.offset}",
        "detail": letter.detail[:400] + "…" * (len(letter.detail) > 400),
        "value": letter.value[:200].decode(errors="replace") + "…" * (len(letter.value) > 200),
    }
    # A file's name may hold lone surrogates, which JSON in UTF-8 cannot.
    texts = {name: text.encode(errors="replace").decode() for name, text in texts.items()}
    return {"time": letter.time, "reason": letter.reason, **texts}
