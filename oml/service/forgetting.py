"""Removing models from the shards that this process owns: on request, or for being idle."""

import logging
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from oml.clock import Clock
from oml.service.executor import StoreExecutor
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.shard import Shard
from oml.storage.requests import Request, requests_in

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 3600.0
"""A key's next event may wait in a backlog, so none expires until reading has gone on this long."""
_SWEEP_SECONDS = 60.0


@dataclass
class Forgetting:
    _idle_seconds: float | None
    _ownership: Ownership
    _executor: StoreExecutor
    _publisher: Publisher
    _clock: Clock

    def __post_init__(self) -> None:
        self._requests: Future[list[Request]] | None = None
        self._asked_for: list[Shard] = []
        self._reading_since: dict[Shard, float] = {}
        self._next_look = self._next_sweep = 0.0

    def tick(self, *, reading: bool) -> None:
        now, shards = self._clock.monotonic(), list(self._ownership.shards.values())
        if not self._requests and shards and now >= self._next_look:
            self._requests = self._executor.submit(partial(requests_in, self._executor.store))
            self._asked_for = shards
        if self._requests and self._requests.done():
            requests, self._requests = self._requests, None
            self._next_look = now + self._executor.store.poll_seconds
            with suppress(OSError):  # the next save reports it
                for request in requests.result():
                    self._honour(request)
        if self._idle_seconds:
            since = self._reading_since
            self._reading_since = {s: since.get(s, now) for s in shards} if reading else {}
            if now >= self._next_sweep:
                self._next_sweep = now + min(_SWEEP_SECONDS, self._idle_seconds / 4)
                self._sweep(self._idle_seconds)

    def _honour(self, request: Request) -> None:
        shard = self._ownership.shards.get(request.shard)
        if shard and shard in self._asked_for and request.file not in shard.requests:
            shard.requests[request.file] = False
            self._remove(shard, request.model)
            self._ownership.changed(shard, urgent=True)
            log.info("Forgot model %r, as `oml forget` asked.", request.model)

    def _sweep(self, limit: float) -> None:
        oldest = self._clock.time() - limit
        for shard, since in self._reading_since.items():
            if self._clock.monotonic() - since < min(limit, _CATCH_UP_SECONDS):
                continue
            last = {name: model.last_event_at for name, model in shard.state.models.items()}
            if idle := [name for name, at in last.items() if at and at < oldest]:
                for name in idle:
                    self._remove(shard, name)
                self._ownership.changed(shard)
                log.info("Forgot %d idle models of %s, such as %r.", len(idle), shard.name, idle[0])

    def _remove(self, shard: Shard, name: str) -> None:
        shard.state.rejected_keys.pop(name)
        if name in shard.state.models:
            self._publisher.remove_model(shard.name, name)
            del shard.state.models[name]
            shard.removed += 1
