"""The loop that `oml run`, `oml replay` and `oml demo` share. It alone changes state."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from oml.clock import Clock
from oml.errors import OmlError, TransientError
from oml.events.clicks import UnclearClicks
from oml.service.backlog import Backlog
from oml.service.executor import StoreExecutor
from oml.service.file_end import FileEnd
from oml.service.forgetting import Forgetting
from oml.service.ingest import Ingest
from oml.service.jobs import Jobs
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import Rejects
from oml.service.shard import ShardDropped
from oml.service.stop import Stop
from oml.service.vectors.keeping import VectorsKeeper
from oml.sources.base import Source
from oml.storage.report import solve_regret

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_PUBLISH_SECONDS = 0.1
_PUBLISH_SHARE = 0.05
"""The most of a busy loop's time that publishing takes, however many models there are."""


@dataclass
class Service:
    source: Source
    ownership: Ownership
    ingest: Ingest
    jobs: Jobs
    rejects: Rejects
    forgetting: Forgetting
    executor: StoreExecutor
    publisher: Publisher
    clock: Clock
    keeper: VectorsKeeper | None

    def __post_init__(self) -> None:
        self._backlog = Backlog(self.source, self.ingest.decode, self.ingest.vectors, self.clock)
        self._joining, self._file_end = self.ingest.joining, FileEnd(self.ingest)
        self._pause: str | None = None
        self._stopping = False
        self._published_at, self._publish_seconds, self._rest = float("-inf"), 0.0, 0.0
        self.executor.while_waiting = self._wait_for_store

    def run(self, stop: Stop, on_step: Callable[[], None] = lambda: None) -> None:
        """Step until the source ends or a stop is requested, then save.

        An OmlError comes from between two chunks, where the state is whole, so it is saved too.
        After any other error it may not be, and the last snapshot stands. So it does where pages
        turn out to have been misread.
        """
        try:
            while self._has_more and not stop.requested:
                self.step()
                on_step()
            for shard in () if self._has_more else list(self.ownership.shards.values()):
                shard.state.inputs.clicks.finish()
                self._file_end.reach(shard)
        except UnclearClicks:
            raise
        except OmlError:
            self._finish()
            raise
        finally:
            self._backlog.close()
        if not self._finish():
            raise TransientError(
                "The last snapshot failed, for the reason logged above. Once that is mended, "
                "the next start learns again what came after the one before."
            )

    @property
    def _has_more(self) -> bool:
        return bool(self._backlog) or self._joining.is_busy or not self.source.finished

    def step(self) -> None:
        self.publisher.heartbeat()
        self.ownership.reconcile()
        if self.keeper:
            self.keeper.tick()
        records = self.publisher.counts.records
        before, self._pause = self._pause, self._learn()
        if self._pause and self.source.is_live and not before:
            log.warning("%s", self._pause)
        if self._pause:
            self.source.idle()
            self.clock.sleep(_POLL_SECONDS)
        self.jobs.tick()
        self.rejects.tick()
        view = self.publisher.view
        self._joining.tick(view.source.behind, reading=not view.problem)
        self.forgetting.tick(reading=not view.problem)
        self.ownership.save_due()
        self._publish_if_due(busy=self.publisher.counts.records > records)

    def _learn(self) -> str | None:
        """Returns why it cannot, if so."""
        if self.rejects.backed_up:
            return "Paused until dead letters can be stored."
        shards, counts = self.ownership.shards, self.publisher.counts
        if closed := self._joining.closed_pages():
            self.source.idle()
            with suppress(ShardDropped):
                self.ingest.learn(*closed)
            return None
        self._backlog.fill(shards, _POLL_SECONDS)
        if not self._backlog:
            return None
        started = self.clock.monotonic()
        try:
            for chunk, batch in self._backlog.turn(shards):
                if len(batch):
                    self._file_end.leave(shards[chunk.shard], for_good=self.source.is_live)
                with suppress(ShardDropped):
                    self.ingest.take(chunk, batch)
        except TransientError as error:  # from decoding, before anything has changed
            if not self.source.is_live:
                raise
            return f"Paused: {error}"
        counts.batch_seconds = counts.batch_seconds.with_duration(self.clock.monotonic() - started)
        return None

    def _wait_for_store(self) -> None:
        """A store that hangs gets no heartbeat, so that the shards go to another instance."""
        if not self.executor.problem():
            self.publisher.heartbeat()
            self.source.idle()
        self._publish_if_due(busy=False)

    def _finish(self) -> bool:
        self._stopping = True
        self.jobs.close()
        shards = list(self.ownership.shards.values())
        for shard in shards if self.source.finished else ():
            # Not those that this run left alone, or every one of them would be saved again.
            for name in solve_regret(shard.learned_since_takeover()):
                self.publisher.changed(shard.name, name, shard.state.models[name])
                self.ownership.changed(shard)
        self._publish()
        self.executor.while_waiting = self.publisher.heartbeat
        return all([self.ownership.give_up(shard) for shard in shards])  # noqa: C419

    def _publish_if_due(self, *, busy: bool) -> None:
        if self.clock.monotonic() - self._published_at >= max(_PUBLISH_SECONDS, busy * self._rest):
            self._publish()

    def _publish(self) -> None:
        started = self.clock.monotonic()
        status = self.source.status(self._backlog.chunks())
        problem = self.executor.problem() or self._pause or status.problem or self.ownership.problem
        problem = "Stopping." if self._stopping else problem
        for silent in self.publisher.listen(problem, status) if self.source.is_live else ():
            self.ownership.changed(self.ownership.shards[silent])
        self.publisher.publish(problem, status, self.ownership.views())
        # The lesser of two times: the process may have been frozen during one of them.
        before, self._publish_seconds = self._publish_seconds, self.clock.monotonic() - started
        self._published_at = started
        self._rest = min(before, self._publish_seconds) / _PUBLISH_SHARE
