"""The whole loop in this process, on a topic in memory and a fake clock."""

from concurrent.futures import Future
from contextlib import ExitStack

from oml.config.settings import Settings
from oml.service.assembly import assembled
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from tests.clock import FakeClock
from tests.sources.memory import MemorySource, MemoryTopic


class InlineWorker:
    """Runs each job at once; or, while `held`, when `finish` is called."""

    def __init__(self):
        self.held, self.jobs, self._waiting = False, [], []

    def submit(self, job):
        future = Future()
        self.jobs.append(job)
        self._waiting.append((future, job))
        if not self.held:
            self.finish()
        return future

    def finish(self, error=None):
        future, job = self._waiting.pop()
        future.set_exception(error) if error else future.set_result(job.run())

    def close(self):
        pass


class Instance(ExitStack):
    """Closing it without `stop` is a crash."""

    def __init__(self, source, clock, settings, worker=None):
        super().__init__()
        self.source, self.clock, self.worker = source, clock, worker or InlineWorker()
        self.publisher = Publisher(settings.max_model_labels, clock)
        parts = assembled(settings, source, self.publisher, worker=self.worker, clock=clock)
        self.service = self.enter_context(parts)

    @property
    def view(self):
        return self.publisher.view

    def run_for(self, seconds):
        end = self.clock.monotonic() + seconds
        while self.clock.monotonic() < end:
            self.service.step()

    def stop(self):
        stop = Stop()
        stop.request()
        self.service.run(stop)
        self.close()


class Site(ExitStack):
    """A topic and a state directory, on which instances start."""

    def __init__(self, directory, partitions=2):
        super().__init__()
        self.state, self.topic, self.clock = directory, MemoryTopic(partitions), FakeClock()

    def start(self, **settings):
        chosen = Settings(state=str(self.state), **settings)
        source = MemorySource(self.topic, self.clock, chosen.model_per_key)
        return self.enter_context(Instance(source, self.clock, chosen))
