"""Real brokers and real `oml` processes on loopback, for the chaos tool, benchmarks and tests."""

import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self, TypeVar

from kafka import KafkaAdminClient
from prometheus_client.parser import text_string_to_metric_families

T = TypeVar("T")

OML = [sys.executable, "-m", "oml"]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_for(condition: Callable[[], T], what: str = "a condition", seconds: float = 90) -> T:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} seconds for {what}.")
        time.sleep(0.05)
    return result


def clean_environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if not k.startswith("OML_")} | dict(extra or {})


class BrokerProcess:
    """tools/kafka. Started again, it has the same address and data."""

    def __init__(self, directory: Path, properties: Sequence[str] = ()) -> None:
        self.address = ""
        self._command = [sys.executable, str(Path(__file__).with_name("kafka")), str(directory)]
        self._command += [f"--set={line}" for line in properties]
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, stdout=subprocess.PIPE, text=True)
        assert self._process.stdout
        self.address = self._process.stdout.readline().strip()
        if not self.address:
            raise RuntimeError("Kafka did not start; tools/kafka said why on standard error.")

    def stop(self) -> None:
        if self._process:
            with self._process:
                self._process.terminate()
            self._process = None

    def create_topic(self, name: str, partitions: int = 1, **configs: str) -> None:
        named = {key.replace("_", "."): value for key, value in configs.items()}
        shape = {"num_partitions": partitions, "replication_factor": 1, "configs": named}
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            admin.create_topics({name: shape})
            admin.wait_for_topics([name], 60_000)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


class Instance:
    """An `oml` command in the background, on a free port, with its output in a file."""

    def __init__(
        self, arguments: Sequence[object], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self._log = log
        self.process = self._start([*arguments, "--listen", "127.0.0.1:0"], env)

    @property
    def log(self) -> str:
        return self._log.read_text()

    @property
    def url(self) -> str:
        found = self.until(lambda: re.search(r"http://127\.0\.0\.1:\d+", self.log), "its address")
        assert found
        return found[0]

    def get(self, path: str, body: bytes | None = None) -> tuple[int, str]:
        """Status and body; 0 if there was no answer. With a `body`, it posts."""
        request = urllib.request.Request(
            self.url + path, body, {"Content-Type": "application/json"}
        )
        try:
            with _DIRECT.open(request, timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError as error:
            return 0, str(error)

    def metric(self, name: str, **labels: str) -> float:
        """The sum over the samples that have these labels."""
        status, text = self.get("/metrics")
        lines = [line for line in text.splitlines() if line.startswith(name) and status == 200]
        return sum(
            sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def until(self, condition: Callable[[], T], what: str = "a condition") -> T:
        """Wait, but fail with the log if the process ends first."""

        def checked() -> T:
            ended, result = self.process.poll() is not None, condition()
            if ended and not result:
                raise TimeoutError(f"It exited with {self.process.returncode} before {what}.")
            return result

        try:
            return wait_for(checked, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error} Its log:\n{self.log[-6000:]}") from None

    def until_ready(self) -> Self:
        self.until(lambda: self.get("/readyz")[0] == 200, "readiness")
        return self

    def until_events(self, count: int) -> Self:
        """Until its models hold this many events, earlier processes' included."""
        self.until(lambda: self.metric("oml_lifetime_events") >= count, f"{count} events")
        return self

    @contextmanager
    def frozen(self) -> Iterator[None]:
        self.process.send_signal(signal.SIGSTOP)
        self._until_frozen()
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self, number: int = signal.SIGTERM, seconds: float = 60) -> int:
        self.process.send_signal(number)
        return self.wait(seconds)

    def wait(self, seconds: float = 90) -> int:
        status = self.process.wait(seconds)
        if self.process.stdin:
            with suppress(OSError):
                self.process.stdin.close()
        return status

    def _start(
        self, arguments: Sequence[object], env: Mapping[str, str] | None
    ) -> subprocess.Popen[bytes]:
        with self._log.open("w") as output:
            return subprocess.Popen(
                [*OML, *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self._log.parent,
                env=clean_environment(env),
            )

    def _until_frozen(self) -> None:
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
