"""A process that runs jobs, such as refits, so that its crash or hang costs only one of them.

It is started with `subprocess`, which leaves no helper process behind and lets it have its own
process group: Ctrl-C reaches the service alone. In a session of its own, Linux would schedule it
apart, and its lower priority would count for nothing.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

_NICENESS = 10
_START = (
    "import sys; sys.path.append(sys.argv[1]);"
    "from oml.service.worker import serve; serve(*map(int, sys.argv[2:]))"
)


class Job(Protocol):
    def run(self) -> Any: ...


class WorkerError(Exception):
    """The job raised, or its process died or hung."""


class Worker:
    """Runs one job at a time. A thread does the talking, so that the loop never waits on a pipe.

    It gives way to other processes, unless the loop waits for it, as in a replay.
    """

    def __init__(self, timeout: float, *, gives_way: bool = True) -> None:
        self._timeout, self._niceness = timeout, _NICENESS * gives_way
        self._thread = ThreadPoolExecutor(1, "oml-worker")
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self.is_closed = False

    def submit(self, job: Job) -> Future[Any]:
        return self._thread.submit(self._run, job)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            if self._process:
                self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        self._bury()

    def _run(self, job: Job) -> Any:
        process = self._running()
        assert process.stdin and process.stdout
        watchdog = threading.Timer(self._timeout, process.kill)
        started = time.monotonic()
        watchdog.start()
        try:
            pickle.dump(job, process.stdin, pickle.HIGHEST_PROTOCOL)
            process.stdin.flush()
            succeeded, result = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._bury()
            if time.monotonic() - started >= self._timeout:
                limit = f"--worker-timeout-seconds ({self._timeout:g})"
                raise WorkerError(f"The worker passed {limit} and was ended.") from None
            raise WorkerError(f"The worker died with status {process.returncode}.") from None
        finally:
            watchdog.cancel()
        if not succeeded:
            raise WorkerError(f"The job raised {result}.")
        return result

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process and self._process.poll() is not None:
            self._bury()
        with self._lock:
            if self.is_closed:
                raise WorkerError("The service is stopping.")
            arguments = _PACKAGE_HOME, str(os.getpid()), str(self._niceness)
            try:
                self._process = self._process or subprocess.Popen(
                    [sys.executable, "-P", "-c", _START, *arguments],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
                    process_group=0,
                )
            except OSError as error:
                raise WorkerError(f"The worker could not start: {error}.") from None
            return self._process

    def _bury(self) -> None:
        with self._lock:
            process, self._process = self._process, None
        if process:
            with suppress(OSError), process:  # closes the pipes and waits
                process.kill()


_PACKAGE_HOME = str(Path(__file__).parents[2])


def serve(parent: int, niceness: int) -> None:
    """The worker's side: jobs on standard input, results on what was standard output."""
    os.nice(niceness)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while True:
        try:
            job = pickle.load(sys.stdin.buffer)
        except (EOFError, pickle.UnpicklingError):
            return
        try:
            answer = pickle.dumps((True, job.run()), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            answer = pickle.dumps((False, repr(error)))
        results.write(answer)
        results.flush()


def _exit_with(parent: int) -> None:
    """A parent that is killed outright cannot end its worker."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
