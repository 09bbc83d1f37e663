"""Numba's compiler, loaded at the first call, with a cache that follows every source.

Code that only reads a model imports the kernels and never calls them, so it loads no compiler.
Numba itself notices a change only in the file of the function that it caches, though the machine
code also holds the functions and constants that this file imports.
"""

import ast
import hashlib
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar

# Kernels allocate nothing, so they do without reference counts, which are costly in small loops.
OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}
F = TypeVar("F", bound=Callable[..., Any])

_PROGRESS_SECONDS = 5.0

log = logging.getLogger(__name__)
_lock = Lock()
_unregistered: list[tuple[Any, dict[str, Any]]] = []


class Deferred:
    """Stands for an object of Numba's, in Python and in compiled code, and makes it when needed."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._made: Any = None

    @property
    def made(self) -> Any:
        """Two threads may each make one. A lock here could deadlock with the compiler's own."""
        if self._made is None:
            _register()
            self._made = self._make()
        return self._made

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return (self._made or self.made)(*arguments, **named)

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        made, context = self.made, cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(made)


def kernel(function: F) -> F:
    """Compile a function into the compiled functions that call it."""
    _unregistered.append((function, OPTIONS | {"forceinline": True}))
    return function


def outlined(function: F) -> F:
    """Like `kernel`, but compiled once: for a long loop with several callers."""
    _unregistered.append((function, OPTIONS | {"fastmath": False}))  # or it takes its caller's
    return function


def allocating(function: F) -> F:
    """Like `outlined`, for a function that makes arrays."""
    _unregistered.append((function, {"nogil": True}))
    return function


def cached_jit(signature: Any = None, **options: Any) -> Callable[[Any], Any]:
    """`njit` with a cache, and without the interpreter's lock."""
    options["nogil"] = True
    return lambda function: Deferred(lambda: _compiled(function, signature, options))


@contextmanager
def telling_progress() -> Iterator[None]:
    """Log every few seconds how compiling is going. Loading from the cache logs nothing."""
    from numba.core import event

    class Progress(event.Listener):
        compiled, due = 0, 0.0

        def on_start(self, _: Any) -> None:
            if time.monotonic() >= self.due:
                self.due = time.monotonic() + _PROGRESS_SECONDS
                log.info("Compiling for this machine, once: %d functions done.", self.compiled)

        def on_end(self, _: Any) -> None:
            self.compiled += 1

    with event.install_listener("numba:compile", Progress()):
        yield


def _register() -> None:
    from numba.extending import register_jitable

    with _lock:
        while _unregistered:
            function, options = _unregistered.pop()
            register_jitable(**options)(function)


def _compiled(function: Any, signature: Any, options: dict[str, Any]) -> Any:
    """With nowhere to write a cache, each process compiles for itself."""
    from numba import njit

    try:
        compiled: Any = njit(cache=True, **options)(function)
        key = _cache_key(Path(function.__code__.co_filename), function.__module__)
        compiled._cache._cache_file._source_stamp = key
        if signature is not None:
            compiled.compile(signature)
            compiled.disable_compile()
    except (RuntimeError, OSError):
        return njit(signature, **options)(function)
    return compiled


@cache
def _cache_key(path: Path, module: str) -> bytes:
    """A hash of a module and of all that it imports from its package, directly or not."""
    root = path.parents[module.count(".") + (path.stem == "__init__")]
    found, waiting = set(), {path}
    while waiting:
        found |= waiting
        waiting = {each for source in waiting for each in _imports(source, root)} - found
    found.add(Path(__file__).with_name("intrinsics.py"))  # which is imported when first used
    return hashlib.sha256(b"".join(each.read_bytes() for each in sorted(found))).digest()


@cache
def _imports(source: Path, root: Path) -> list[Path]:
    """The files that `source` imports from its own package, which lies in `root`."""
    package = source.relative_to(root).parts[0]
    stems = [name.replace(".", "/") for name in _names(source) if name.startswith(f"{package}.")]
    paths = [root / (stem + ending) for stem in stems for ending in (".py", "/__init__.py")]
    return [path for path in paths if path.is_file()]


def _names(source: Path) -> Iterator[str]:
    for node in ast.parse(source.read_bytes()).body:
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}", *(f"{node.module}.{each.name}" for each in node.names))
        elif isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
