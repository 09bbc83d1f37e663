"""Numba's compiler, with its cache wherever that can be written."""

from collections.abc import Callable
from typing import Any

from numba import njit


def cached_jit(signature: Any = None, **options: Any) -> Callable[[Any], Any]:
    """`njit` with a cache. With nowhere to write one, each process compiles for itself."""
    options["nogil"] = True

    def decorate(function: Any) -> Any:
        try:
            return njit(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):
            return njit(signature, **options)(function)

    return decorate
