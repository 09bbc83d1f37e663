"""The loop that `oml run`, `oml replay` and `oml demo` share. It alone changes state."""

from collections.abc import Callable
from dataclasses import dataclass

from oml.clock import Clock
from oml.errors import OmlError, TransientError
from oml.service.ingest import Ingest
from oml.service.jobs import Jobs
from oml.service.ownership import Ownership
from oml.service.publisher import Publisher
from oml.service.rejects import Rejects
from oml.service.stop import Stop
from oml.sources.base import Source
from oml.storage.report import solve_regret

_POLL_SECONDS = 0.1
_PUBLISH_SECONDS = 0.1
_PUBLISH_SHARE = 0.05
"""The most of the loop's time that publishing takes, however many models there are."""


@dataclass
class Service:
    source: Source
    ownership: Ownership
    ingest: Ingest
    jobs: Jobs
    rejects: Rejects
    publisher: Publisher
    clock: Clock
    _next_publish: float = 0.0

    def run(self, stop: Stop, on_step: Callable[[], None] = lambda: None) -> None:
        """Step until the source ends or a stop is requested, then save.

        An OmlError comes from between two chunks, where the state is whole, so it is saved too.
        After any other error it may not be, and the last snapshot stands.
        """
        try:
            while not self.source.finished and not stop.requested:
                self.step()
                on_step()
        except OmlError:
            self._finish()
            raise
        if not self._finish():
            raise TransientError(
                "The last snapshot failed, for the reason logged above. Once that is mended, "
                "the next start learns again what came after the one before."
            )

    def step(self) -> None:
        self.publisher.heartbeat()
        self.ownership.reconcile()
        if self.rejects.backed_up:
            self.clock.sleep(_POLL_SECONDS)
        elif chunks := self.source.poll(_POLL_SECONDS):
            started, counts = self.clock.monotonic(), self.publisher.counts
            for chunk in chunks:
                self.ingest.take(chunk)
            seconds = self.clock.monotonic() - started
            counts.batch_seconds = counts.batch_seconds.with_duration(seconds)
        self.jobs.tick()
        self.rejects.tick()
        self.ownership.save_due()
        if self.clock.monotonic() >= self._next_publish:
            self._publish()

    def _finish(self) -> bool:
        self.jobs.close()
        shards = list(self.ownership.shards.values())
        if self.source.finished:
            for shard in shards:
                for name in solve_regret(shard.state.models):
                    self.publisher.changed(shard.name, name, shard.state.models[name])
                    self.ownership.changed(shard)
        self._publish("Stopping.")
        return all([self.ownership.give_up(shard) for shard in shards])  # noqa: C419

    def _publish(self, problem: str | None = None) -> None:
        started, status = self.clock.monotonic(), self.source.status()
        if self.rejects.backed_up:
            problem = "Paused until dead letters can be stored."
        problem = problem or status.problem or self.ownership.problem
        self.publisher.publish(problem, status, self.ownership.views())
        spent = self.clock.monotonic() - started
        self._next_publish = started + max(_PUBLISH_SECONDS, spent / _PUBLISH_SHARE)
