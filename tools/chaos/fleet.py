"""Two or three instances of one group, and the faults that befall them."""

import itertools
import json
import random
import resource
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from oml.storage.saved import saved_shards
from tools.chaos.forks import Fork, ForkedInstance
from tools.harness import BrokerProcess, Instance, wait_for
from tools.object_store_harness import Link, ObjectStoreProcess

SESSION_SECONDS = 2
READERS = ("kafka-python", "librdkafka")
FAULTS = (
    *("kill in mid-save", "freeze in mid-save", "store away", "store slow") * 6,
    *("sigkill", "kill in mid-save", "freeze", "rollback", "sigterm") * 4,
    *("join", "join", "sigkill all", "sigkill all", "sigkill", "broker restart"),
)


def _has_started(instance: Instance) -> bool:
    if starting := instance.get("/readyz")[1] == "Starting.\n":
        time.sleep(0.3)  # asking without a break would take its time
    return not starting


class Fleet:
    """On S3, each instance has a link of its own, so the store can fail for one and not another."""

    def __init__(
        self,
        broker: BrokerProcess,
        server: ObjectStoreProcess | None,
        flags: list[object],
        shards: int,
        state: str,
        folder: Path,
        refit: bool,
    ) -> None:
        self.running: list[ForkedInstance] = []
        self.problems: list[str] = []
        self.state, self._shards = state, shards
        self._broker, self._server, self._folder = broker, server, folder
        self._flags = [
            *(*flags, "--brokers", broker.address, "--state", state),
            *("--session-timeout-seconds", SESSION_SECONDS),
            *("--snapshot-every-seconds", 1, "--snapshot-keep", 3),
        ]
        if not refit:  # and no worker then, whose start would take most of the run's time
            self._flags += ["--no-refit", "--regret-exact-dim", 0, "--regret-sample-mb", 1e-6]
        self._links: dict[ForkedInstance, Link] = {}
        self._numbers = itertools.count()

    def fill(self, count: int = 2) -> None:
        while len(self.running) < count:
            number, link = next(self._numbers), Link(self._server) if self._server else None
            command = ["run", *self._flags, "--reader", READERS[number % 2]]
            log = self._folder / f"instance-{number}.log"
            instance = ForkedInstance(command, log, link.env if link else None)
            self.running.append(instance)
            if link:
                self._links[instance] = link
        for instance in self.running:
            instance.until(partial(_has_started, instance), "its start")

    def inflict(self, fault: str, rng: random.Random, sending: threading.Lock) -> None:
        victim = max(rng.sample(self.running, 2), key=lambda each: each.metric("oml_shards") > 0)
        absence = SESSION_SECONDS + rng.uniform(0.2, 2)
        if fault in ("sigkill", "sigterm"):
            self._end(victim, signal.SIGKILL if fault == "sigkill" else signal.SIGTERM)
        elif fault == "sigkill all":
            self.close()
        elif fault == "join":
            if len(self.running) == 3:
                self._end(victim, signal.SIGTERM)
            self.fill(3)
        elif fault == "freeze":
            with victim.frozen():
                time.sleep(absence)
        elif fault == "freeze in mid-save":
            with self._frozen_in_mid_save(rng):
                time.sleep(absence)
        elif fault == "kill in mid-save":
            with self._frozen_in_mid_save(rng) as saver:
                self._end(saver, signal.SIGKILL)
        elif fault == "broker restart":
            with sending:  # so that what was sent is beyond doubt
                self._broker.stop()
                self._broker.start()
        elif fault == "rollback":  # what it undoes is learned again
            which = ("--partition", rng.randrange(self._shards)) * (self._shards > 1)
            self.command("rollback", self.state, *which, allowed=(0, 3))
        else:
            self._trouble_store(fault, rng.choice([[victim], self.running]), rng.uniform(1, 2.5))
        self.fill()

    def total(self, metric: str) -> float:
        for instance in self.running:
            if (status := instance.process.poll()) is not None:
                raise RuntimeError(f"An instance stopped with {status}:\n{instance.log[-4000:]}")
        time.sleep(0.25)  # scraping without a break would take the instances' time
        return sum(instance.metric(metric) for instance in self.running)

    def until_whole(self) -> None:
        wait_for(lambda: self.total("oml_shards") == self._shards, "a whole group", 180)

    def settle(self, records: int) -> None:
        def settled() -> bool:
            whole = self.total("oml_shards") == self._shards
            saved = (shard.newest().header.records for shard in saved_shards(self.state))
            return whole and not self.total("oml_lag") and sum(saved) >= records

        wait_for(settled, "the backlog to be learned and saved", 180)

    def command(self, *arguments: object, allowed: tuple[int, ...] = (0,)) -> str:
        out, errors = self._folder / "command.out", self._folder / "command.log"
        if (status := Fork(arguments, out, errors, None).wait(900)) not in allowed:
            self.problems.append(f"{arguments[0]} exited with {status}: {errors.read_text()}")
        return out.read_text()

    def report(self) -> dict[str, Any]:
        return json.loads(self.command("inspect", self.state, "--json"))

    def stop(self) -> None:
        for instance in list(self.running):
            self._end(instance, signal.SIGTERM)

    def close(self) -> None:
        for instance in list(self.running):
            self._end(instance, signal.SIGKILL)

    def _end(self, instance: ForkedInstance, number: int) -> None:
        self.running.remove(instance)
        if (status := instance.stop(number)) != (-number if number == signal.SIGKILL else 0):
            self.problems.append(f"An instance exited with {status}:\n{instance.log[-2000:]}")
        if link := self._links.pop(instance, None):
            link.close()

    def _trouble_store(self, fault: str, victims: list[ForkedInstance], seconds: float) -> None:
        """A folder is away when it is full, and slow when its writer runs only now and then."""
        for on in (True, False):
            for victim in victims:
                if link := self._links.get(victim):
                    link.away = on and fault == "store away"
                    link.delay = 0.3 if on and fault == "store slow" else 0
                elif fault == "store away":
                    limits = 1000 if on else resource.RLIM_INFINITY, resource.RLIM_INFINITY
                    psutil.Process(victim.process.pid).rlimit(resource.RLIMIT_FSIZE, limits)
            end = time.monotonic() + seconds * on
            while time.monotonic() < end:
                if fault == "store slow" and not self._server:
                    with victims[0].frozen():
                        time.sleep(0.3)
                time.sleep(0.02)

    @contextmanager
    def _frozen_in_mid_save(self, rng: random.Random) -> Iterator[ForkedInstance]:
        """Whichever instance saves first. On S3 its request is held back, and arrives later."""
        caught: list[ForkedInstance] = []
        wanted, released = rng.choice([b".models HTTP", b".snapshot HTTP"]), threading.Event()

        def hold(instance: ForkedInstance, data: bytes) -> bytes:
            if data.startswith((b"PUT", b"DELETE")) and wanted in data[:300]:
                caught.append(instance)
                released.wait()
            return data

        def saver() -> ForkedInstance | None:
            return next(iter(caught or filter(ForkedInstance.is_frozen, self.running)), None)

        for instance in self.running:
            if link := self._links.get(instance):
                link.on_request = partial(hold, instance)
            else:
                instance.fork.steps_to_stop.value = rng.randint(2, 6)
        try:
            victim = wait_for(saver, "a save", 180)
            assert victim
            for other in set(self.running) - {victim}:
                self._disarm(other)
            with victim.frozen():
                yield victim
        finally:
            released.set()

    def _disarm(self, instance: ForkedInstance) -> None:
        instance.fork.steps_to_stop.value = 0
        if link := self._links.get(instance):
            link.on_request = lambda data: data
        time.sleep(0.05)  # it may have been about to freeze
        instance.process.send_signal(signal.SIGCONT)
