"""What the status page shows. Its route is internal: it changes with the page, in any release."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from oml.events.keys import DEFAULT_MODEL
from oml.model.view import ModelView
from oml.service.http.catalogue import Catalogue, Found
from oml.service.http.history import History, Sample
from oml.service.http.replies import Reply, json_reply
from oml.service.http.workers import Workers
from oml.service.publisher import Publisher
from oml.service.view import ServiceView
from oml.storage.dead_letters import DeadLetter

SHOWN_FEATURES = 24
_SHOWN_REFITS, _SHOWN_REJECTS = 7, 5
_WEIGHING_SHARE = 0.02
"""The most of the time that one model's heat map takes. A wide model's is redrawn less often."""


class Status:
    def __init__(
        self, publisher: Publisher, catalogue: Catalogue, history: History, workers: Workers
    ) -> None:
        self._publisher, self._catalogue = publisher, catalogue
        self._history, self._workers = history, workers
        self._weights: dict[str, tuple[float, dict[str, Any]]] = {}

    async def __call__(self, parameters: dict[str, str], body: bytes) -> Reply:
        listing = await self._catalogue.listing()
        names = [entry.model for entry in listing.models]
        choices = parameters.get("model"), DEFAULT_MODEL, *self._publisher.view.models, *names[:1]
        name = next((choice for choice in choices if choice in names), None)
        found = None if name is None else await self._catalogue.find(name)
        samples = self._history.watch(found.name, found.view, time.time()) if found else []
        return await self._workers.compute(self._page, names, listing.complete, found, samples)

    def _page(
        self, names: list[str], complete: bool, found: Found | None, samples: Sequence[Sample]
    ) -> Reply:
        view = self._publisher.view
        page = {
            "now": time.time(),
            "health": health(view, self._publisher.is_alive()),
            "service": _service(view),
            "models": names,
            "complete": complete,
            "model": found and _model(found) | {"weights": self._recent_weights(found)},
            "history": samples,
            "refits": view.counts.recent_refits[::-1][:_SHOWN_REFITS],
            "rejects": [_reject(one) for one in view.counts.recent_rejects[::-1][:_SHOWN_REJECTS]],
        }
        return json_reply(page)

    def _recent_weights(self, found: Found) -> dict[str, Any]:
        now, started = time.monotonic(), time.thread_time()
        kept = {name: held for name, held in self._weights.items() if held[0] > now}
        if found.name not in kept:
            fresh = weights(found.view)
            kept[found.name] = now + (time.thread_time() - started) / _WEIGHING_SHARE, fresh
        self._weights = kept
        return kept[found.name][1]


def health(view: ServiceView, alive: bool) -> dict[str, str | None]:
    if not alive:
        return {"state": "stalled", "detail": "The loop has stopped turning."}
    if view.source.broker_up is False:
        return {"state": "broker_away", "detail": view.problem}
    if view.problem:
        return {"state": "not_ready", "detail": view.problem}
    return {"state": "ready" if view.shards else "standby", "detail": None}


def weights(view: ModelView) -> dict[str, Any]:
    """A with each feature measured in its typical difference, for those that matter most.

    Raw entries of A say more about units than about importance: metres against kilometres is a
    factor of a million. A feature's share is its part of this matrix's trace.
    """
    matrix = view.metric.get_mahalanobis_matrix()
    alone = matrix.diagonal() * view.spread**2
    shown = np.sort(np.argsort(-alone, kind="stable")[:SHOWN_FEATURES])
    raw, spread = matrix[np.ix_(shown, shown)], view.spread[shown]
    return {
        "features": [view.features[i] if view.features else f"x{i}" for i in shown.tolist()],
        "shares": (alone[shown] / (alone.sum() or 1)).tolist(),
        "spread": spread.tolist(),
        "scaled": (raw * np.outer(spread, spread) / (alone.max() or 1)).round(4).tolist(),
        "raw": raw.tolist(),
    }


def _model(found: Found) -> dict[str, Any]:
    view = found.view
    return found.about() | {
        "events": view.events,
        "dim": view.dim,
        "loss_ratio": view.recent_loss_ratio,
        "regret": view.regret,
        "recent_regret": view.recent_regret,
    }


def _service(view: ServiceView) -> dict[str, Any]:
    counts, shards = view.counts, view.shards.values()
    return {
        "events": counts.events,
        "rejected": {reason: count for reason, count in counts.rejected.items() if count},
        "lag": sum(view.source.lag.values()) if view.source.lag else None,
        "saved_at": max((shard.saved_at for shard in shards), default=None),
        "unsaved_events": sum(shard.unsaved_events for shard in shards),
        "failed_snapshots": counts.snapshots["failed"],
    }


def _reject(letter: DeadLetter) -> dict[str, Any]:
    texts = {
        "where": f"{letter.origin} {letter.offset}",
        "detail": letter.detail[:400],
        "value": letter.value.decode(errors="replace"),
    }
    # A file's name may hold lone surrogates, which JSON in UTF-8 cannot.
    texts = {name: text.encode(errors="replace").decode() for name, text in texts.items()}
    return {"time": letter.time, "reason": letter.reason, **texts}
