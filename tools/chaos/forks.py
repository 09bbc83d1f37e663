"""`oml` commands forked from a process that has imported and compiled all that they need.

They are processes like any other, and start in a tenth of the time.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from tools.harness import Instance, clean_environment, wait_for

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tools.chaos.preload"])


class Fork:
    """As much of `Popen` as an `Instance` uses."""

    stdin = None

    def __init__(
        self, arguments: Sequence[object], out: Path, errors: Path, env: Mapping[str, str] | None
    ) -> None:
        self.steps_to_stop = _FORKS.RawValue("i", 0)
        """If set, it freezes itself at that step of saving to a folder."""
        for path in (out, errors):
            path.write_text("")
        given = list(map(str, arguments)), out, errors, clean_environment(env), self.steps_to_stop
        self._process = _FORKS.Process(target=_run, args=given)
        self._process.start()
        self.pid = self._process.pid or 0

    @property
    def returncode(self) -> int | None:
        return self._process.exitcode

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, seconds: float) -> int:
        self._process.join(seconds)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("oml", seconds)
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.returncode is None:
            os.kill(self.pid, number)


class ForkedInstance(Instance):
    def is_frozen(self) -> bool:
        if (status := self.process.poll()) is not None:
            raise RuntimeError(f"An instance stopped with {status}:\n{self.log[-4000:]}")
        return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED

    def _start(self, arguments: Sequence[object], env: Mapping[str, str] | None) -> Any:
        self.fork = Fork(arguments, self._log, self._log, env)
        return self.fork

    def _until_frozen(self) -> None:
        wait_for(self.is_frozen, "it to freeze")


def _run(arguments: list[str], out: Path, errors: Path, env: dict[str, str], steps: Any) -> None:
    from oml.cli.main import main

    def count(event: str, about: tuple[Any, ...]) -> None:
        if steps.value and event in ("open", "os.link", "os.remove") and _is_saved(about[0]):
            steps.value -= 1
            if not steps.value:
                os.kill(os.getpid(), signal.SIGSTOP)

    for descriptor, path in enumerate((out, errors), 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.chdir(out.parent)
    os.environ.clear()
    os.environ.update(env)
    sys.addaudithook(count)
    sys.argv = ["oml", *arguments]
    main()


def _is_saved(path: object) -> bool:
    return "/shards/" in str(path) and str(path).endswith(".tmp")
