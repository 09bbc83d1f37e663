"""Numba's compiler, with a cache that follows every source of the compiled code.

Numba itself notices a change only in the file of the function that it caches, though the machine
code also holds the functions and constants that this file imports.
"""

import ast
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from numba import njit


def cached_jit(signature: Any = None, **options: Any) -> Callable[[Any], Any]:
    """`njit` with a cache. With nowhere to write one, each process compiles for itself."""
    options["nogil"] = True

    def decorate(function: Any) -> Any:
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

    return decorate


@cache
def _cache_key(path: Path, module: str) -> bytes:
    """A hash of a module and of all that it imports from its package, directly or not."""
    root = path.parents[module.count(".") + (path.stem == "__init__")]
    found, waiting = set(), {path}
    while waiting:
        found |= waiting
        waiting = {each for source in waiting for each in _imports(source, root)} - found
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
