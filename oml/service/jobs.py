"""When refits and regret solves run, and what becomes of their results."""

import logging
from collections import OrderedDict
from concurrent.futures import Future, wait
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

from oml.clock import Clock
from oml.config.settings import Settings
from oml.core.feedback import Feedback
from oml.core.refit.job import RefitOutcome
from oml.model.model import Model
from oml.service.ownership import Ownership, Shard
from oml.service.publisher import Publisher
from oml.service.view import RefitNote
from oml.service.worker import Job, Worker, WorkerError

log = logging.getLogger(__name__)

_RECENT = 20

_Address = tuple[str, str]


@dataclass(frozen=True)
class _Task:
    address: _Address
    model: Model
    is_refit: bool
    future: Future[Any]
    started: float


class Jobs:
    """A live service learns on while the worker runs. A replay waits for each refit."""

    def __init__(
        self,
        settings: Settings,
        ownership: Ownership,
        publisher: Publisher,
        worker: Worker,
        clock: Clock,
        *,
        repeatable: bool,
    ) -> None:
        self.repeatable = repeatable
        self._settings, self._ownership, self._publisher = settings, ownership, publisher
        self._worker, self._clock = worker, clock
        self._task: _Task | None = None
        self._rest_until = 0.0
        self._last_was_refit = False
        self._refits_due: OrderedDict[_Address, None] = OrderedDict()
        # Each model that has learned since its last solve, or was solved lately, and its turn.
        self._regret_turns: list[tuple[float, _Address]] = []
        self._has_turn: set[_Address] = set()
        self._advised: set[tuple[str, str]] = set()
        self._first_turn = clock.monotonic() + repeatable * settings.regret_every_seconds

    def learn(self, shard: Shard, name: str, model: Model, feedback: Feedback) -> None:
        """Let a model learn these events, and see to the refits and solves that fall due."""
        address = shard.name, name
        while self.repeatable and (due := model.events_until_refit()) is not None:
            if due > len(feedback):
                break
            if due:
                model.learn(feedback[:due])
                feedback = feedback[due:]
            self._refit_now(address, model)
        if len(feedback):
            model.learn(feedback)
        self._publisher.changed(shard.name, name, model)
        if not self.repeatable and model.events_until_refit() == 0:
            self._refits_due[address] = None
        advice = model.advice
        if advice and (name, advice) not in self._advised and len(self._advised) < _RECENT:
            self._advised.add((name, advice))
            log.warning("In model %r, %s", name, advice)
        if address not in self._has_turn:
            self._has_turn.add(address)
            heappush(self._regret_turns, (max(self._clock.monotonic(), self._first_turn), address))

    def tick(self) -> None:
        if self._task and self._task.future.done():
            self._collect(self._task)
        if self._task or self._clock.monotonic() < self._rest_until:
            return
        # Refits and solves take turns, so that neither starves the other.
        for start in (self._start_refit, self._start_regret)[:: -1 if self._last_was_refit else 1]:
            if start():
                return

    def close(self) -> None:
        self._worker.close()

    def _refit_now(self, address: _Address, model: Model) -> None:
        """Even after a request to stop: to skip a refit would change all that follows it."""
        self._await_task()
        if job := model.refit_job():
            self._start(address, model, job, is_refit=True)
            self._await_task()

    def _await_task(self) -> None:
        while self._task:
            self._publisher.heartbeat()
            if wait([self._task.future], timeout=0.1).done:
                self._collect(self._task)

    def _start_refit(self) -> bool:
        while self._refits_due:
            address, _ = self._refits_due.popitem(last=False)
            model = self._model(address)
            if model and model.events_until_refit() == 0 and (job := model.refit_job()):
                self._start(address, model, job, is_refit=True)
                return True
        return False

    def _start_regret(self) -> bool:
        now = self._clock.monotonic()
        while self._regret_turns and self._regret_turns[0][0] <= now:
            _, address = heappop(self._regret_turns)
            model = self._model(address)
            if model and model.regret_stale and (job := model.regret_job()):
                heappush(self._regret_turns, (now + self._settings.regret_every_seconds, address))
                self._start(address, model, job, is_refit=False)
                return True
            self._has_turn.remove(address)
        return False

    def _start(self, address: _Address, model: Model, job: Job, *, is_refit: bool) -> None:
        future = self._worker.submit(job)
        self._task = _Task(address, model, is_refit, future, self._clock.monotonic())
        self._last_was_refit = is_refit
        if is_refit:
            log.debug("Refit of model %r started at %d events.", address[1], model.events)

    def _collect(self, task: _Task) -> None:
        self._task = None
        seconds = (now := self._clock.monotonic()) - task.started
        self._rest_until = now + min(seconds, 1.0)  # leave the core to others too
        if self._model(task.address) is not task.model:
            return  # its shard has moved on
        try:
            result = task.future.result()
        except WorkerError as error:
            if task.is_refit:
                self._note_refit(task, RefitOutcome(False, "failed", str(error), None), seconds)
            else:
                self._publisher.counts.regret_failures += 1
                log.warning("Regret of model %r was not solved. %s", task.address[1], error)
            return
        if task.is_refit:
            self._note_refit(task, task.model.finish_refit(result), seconds)
        else:
            task.model.finish_regret(result)
        self._publisher.changed(*task.address, task.model)

    def _note_refit(self, task: _Task, outcome: RefitOutcome, seconds: float) -> None:
        counts, (shard, name) = self._publisher.counts, task.address
        counts.refits[outcome.reason] += 1
        counts.refit_seconds = counts.refit_seconds.with_duration(seconds)
        note = RefitNote(self._clock.time(), name, outcome.reason, outcome.detail)
        counts.recent_refits = (*counts.recent_refits, note)[-_RECENT:]
        level = logging.WARNING
        if outcome.reason != "failed":
            counts.last_refit_at = note.time
            level = logging.DEBUG if self.repeatable and not outcome.adopted else logging.INFO
        verdict = "adopted" if outcome.adopted else f"dropped ({outcome.reason})"
        log.log(level, "Refit of model %r %s. %s", name, verdict, outcome.detail)
        if outcome.adopted:
            self._ownership.changed(self._ownership.shards[shard])

    def _model(self, address: _Address) -> Model | None:
        shard = self._ownership.shards.get(address[0])
        return shard.state.models.get(address[1]) if shard else None
