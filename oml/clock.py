"""The service's only way to the time, so that tests can hand it another."""

import time
from typing import Protocol


class Clock(Protocol):
    def monotonic(self) -> float: ...
    def time(self) -> float: ...
    def sleep(self, seconds: float, /) -> None: ...


SYSTEM: Clock = time
