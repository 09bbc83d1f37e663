"""Two or three instances of one group, and the faults that befall them."""

import itertools
import random
import resource
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from oml.storage.saved import saved_shards
from tools.harness import OML, BrokerProcess, Instance, clean_environment, wait_for
from tools.object_store_harness import Link, ObjectStoreProcess

PARTITIONS = 6
SESSION_SECONDS = 2
READERS = ("kafka-python", "librdkafka")
FAULTS = (
    *("kill in mid-save", "freeze in mid-save", "store away", "store slow") * 4,
    *("sigkill", "freeze", "rollback") * 2,
    *("sigterm", "join", "broker restart"),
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
        topic: str,
        state: str,
        folder: Path,
        refit: bool,
    ) -> None:
        self.running: list[Instance] = []
        self.problems: list[str] = []
        self._broker, self._server, self._state, self._folder = broker, server, state, folder
        self._flags: list[object] = [
            *("--brokers", broker.address, "--topic", topic, "--model-topic", f"{topic}-models"),
            *("--state", state, "--model-per-key", "--session-timeout-seconds", SESSION_SECONDS),
            *("--snapshot-every-seconds", 2, "--snapshot-keep", 3, "--max-model-labels", 1),
        ]
        if not refit:  # and no worker then, whose start would take most of the run's time
            self._flags += ["--no-refit", "--regret-exact-dim", 0, "--regret-sample-mb", 1e-6]
        self._links: dict[Instance, Link] = {}
        self._numbers = itertools.count()

    def fill(self, count: int = 2) -> None:
        while len(self.running) < count:
            number, link = next(self._numbers), Link(self._server) if self._server else None
            command = ["run", *self._flags, "--reader", READERS[number % 2]]
            log = self._folder / f"instance-{number}.log"
            instance = Instance(command, log, link.env if link else None)
            self.running.append(instance)
            if link:
                self._links[instance] = link
        for instance in self.running:
            instance.until(partial(_has_started, instance), "its start")

    def inflict(self, fault: str, rng: random.Random, sending: threading.Lock) -> None:
        victim = max(rng.sample(self.running, 2), key=lambda each: each.metric("oml_shards") > 0)
        absence = SESSION_SECONDS + rng.uniform(0.5, 3)
        if fault in ("sigkill", "sigterm"):
            self._end(victim, signal.SIGKILL if fault == "sigkill" else signal.SIGTERM)
        elif fault == "join":
            if len(self.running) == 3:
                self._end(victim, signal.SIGTERM)
            self.fill(3)
        elif fault == "freeze":
            with victim.frozen():
                time.sleep(absence)
        elif fault == "freeze in mid-save":
            with self._frozen_in_mid_save(victim, rng):
                time.sleep(absence)
        elif fault == "kill in mid-save":
            with self._frozen_in_mid_save(victim, rng):
                self._end(victim, signal.SIGKILL)
        elif fault == "broker restart":
            with sending:  # so that what was sent is beyond doubt
                self._broker.stop()
                self._broker.start()
        elif fault == "rollback":  # what it undoes is learned again
            which = rng.randrange(PARTITIONS)
            self.command("rollback", self._state, "--partition", which, allowed=(0, 3))
        else:
            self._trouble_store(fault, rng.choice([[victim], self.running]), rng.uniform(1.5, 4))
        self.fill()

    def total(self, metric: str) -> float:
        for instance in self.running:
            if (status := instance.process.poll()) is not None:
                raise RuntimeError(f"An instance stopped with {status}:\n{instance.log[-4000:]}")
        time.sleep(0.5)  # scraping without a break would take the instances' time
        return sum(instance.metric(metric) for instance in self.running)

    def settle(self, records: int) -> None:
        def settled() -> bool:
            whole = self.total("oml_shards") == PARTITIONS
            saved = (shard.newest().header.records for shard in saved_shards(self._state))
            return whole and not self.total("oml_lag") and sum(saved) >= records

        wait_for(settled, "the backlog to be learned and saved", 180)

    def command(self, *arguments: object, allowed: tuple[int, ...] = (0,)) -> str:
        command, env = [*OML, *map(str, arguments)], clean_environment()
        done = subprocess.run(command, cwd=self._folder, env=env, capture_output=True, text=True)
        if done.returncode not in allowed:
            self.problems.append(f"{arguments[0]} exited with {done.returncode}: {done.stderr}")
        return done.stdout

    def stop(self) -> None:
        for instance in list(self.running):
            self._end(instance, signal.SIGTERM)

    def close(self) -> None:
        for instance in list(self.running):
            self._end(instance, signal.SIGKILL)

    def _end(self, instance: Instance, number: int) -> None:
        self.running.remove(instance)
        if (status := instance.stop(number)) != (-number if number == signal.SIGKILL else 0):
            self.problems.append(f"An instance exited with {status}:\n{instance.log[-2000:]}")
        if link := self._links.pop(instance, None):
            link.close()

    def _trouble_store(self, fault: str, victims: list[Instance], seconds: float) -> None:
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
    def _frozen_in_mid_save(self, victim: Instance, rng: random.Random) -> Iterator[None]:
        """On S3 the request that it was making is held back too, and arrives afterwards."""
        if link := self._links.get(victim):
            wanted = rng.choice([b".models HTTP", b".snapshot HTTP"])
            caught, released = threading.Event(), threading.Event()

            def hold(data: bytes) -> bytes:
                if data.startswith((b"PUT", b"DELETE")) and wanted in data[:300]:
                    caught.set()
                    released.wait()
                return data

            link.on_request = hold
            try:
                victim.until(caught.is_set, "a save")
                with victim.frozen():
                    yield
            finally:
                released.set()
            return
        process, deadline = psutil.Process(victim.process.pid), time.monotonic() + 180

        def writing() -> bool:
            files = (each.path for each in process.open_files())
            return any("/shards/" in path and path.endswith(".tmp") for path in files)

        while time.monotonic() < deadline:
            if any(Path(self._state).glob("shards/*/*/.*.tmp")) and writing():
                with victim.frozen():
                    if writing():
                        yield
                        return
            time.sleep(0.001)
        raise TimeoutError(f"No save was caught:\n{victim.log[-2000:]}")
