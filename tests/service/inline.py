"""The whole loop in this process, on a topic in memory and a fake clock."""

from concurrent.futures import Future
from contextlib import ExitStack
from unittest import mock

from oml.config.settings import Settings
from oml.service.assembly import assembled
from oml.service.executor import StoreExecutor
from oml.service.model_topic import ModelTopic
from oml.service.publisher import Publisher
from oml.service.stop import Stop
from oml.service.vectors import open_vectors
from oml.storage.store import open_store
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


class InlineExecutor(StoreExecutor):
    """Does each at once; or, while `held`, when `finish` is called or the loop waits for it."""

    held, _waiting = False, ()

    def submit(self, work):
        future = Future()
        self._waiting = [*self._waiting, (future, work)]
        if not self.held:
            self.finish()
        return future

    def result(self, future):
        self.finish()
        return future.result()

    def finish(self):
        waiting, self._waiting = self._waiting, []
        for future, work in waiting:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)


class Instance(ExitStack):
    """Closing it without `stop` is a crash."""

    def __init__(self, source, clock, settings, worker=None, executor=None, topic=None):
        super().__init__()
        self.source, self.clock, self.worker = source, clock, worker or InlineWorker()
        self.publisher = Publisher(settings.max_model_labels, clock)
        self.executor = executor or InlineExecutor(open_store(settings.state), Stop(), clock)
        self.models = topic and ModelTopic(
            topic, self.executor.store, self.publisher.counts, settings.consumer_group, clock
        )
        given = {"worker": self.worker, "models": self.models, "clock": clock}
        given["vectors"] = open_vectors(settings, clock)
        parts = assembled(settings, source, self.publisher, self.executor, **given)
        self.service = self.enter_context(parts)

    @property
    def view(self):
        return self.publisher.view

    def run_for(self, seconds):
        end = self.clock.monotonic() + seconds
        while self.clock.monotonic() < end:
            self.service.step()

    def stop(self):
        self.executor.stop.request()
        self.service.run(self.executor.stop)
        self.close()


class Site(ExitStack):
    """A topic and a state directory, on which instances start."""

    def __init__(self, directory, partitions=2):
        super().__init__()
        # The fake clock must not run on while a busy machine decodes.
        self.enter_context(mock.patch("oml.service.backlog._DECODING_SECONDS", 60))
        self.state, self.topic, self.clock = directory, MemoryTopic(partitions), FakeClock()

    def start(self, executor=None, models=None, shared=True, **settings):
        chosen = Settings(state=str(self.state), **settings)
        source = MemorySource(self.topic, self.clock, shared and chosen.model_per_key)
        source.is_shared = shared
        return self.enter_context(Instance(source, self.clock, chosen, None, executor, models))
