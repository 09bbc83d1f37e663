"""The threads for work that would hold up other requests, and the limits on what may wait there."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from oml.service.http.replies import Refusal

T = TypeVar("T")


class Workers(ThreadPoolExecutor):
    async def run(self, job: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self.submit(job, *arguments))


class RequestLimit:
    """A semaphore that refuses, where others would wait."""

    def __init__(self, count: int, what: str) -> None:
        self._count, self._what, self._taken = count, what, 0

    def __enter__(self) -> None:
        if self._taken >= self._count:
            text = f"{self._count} {self._what} are under way, which is the limit. Try again soon."
            raise Refusal(429, None, text, {"retry-after": "1"})
        self._taken += 1

    def __exit__(self, *_: object) -> None:
        self._taken -= 1
