"""Saving only the rows that changed in a model's large arrays, such as its item terms.

Rows are compared by digest with those last saved. So a model keeps no account of its changes, and
a save that fails leaves nothing to undo. A patch is the model's tree, in which a large array may
give way to {"$rows": its length, "shift": how many rows left its front, as in a window of recent
events, "at": the rows that changed or are new, "values": those rows}.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oml.migrations.runner import Tree

_LARGE_BYTES = 32 << 10
_LEAST_SPARED = 256 << 10
"""A patch depends on an earlier pack, which is not worth it for less."""
_SHIFTS_TRIED = 32
_ROWS = "$rows"


class RowDigests(NamedTuple):
    form: tuple[object, ...]
    """The type and shape of a row."""
    digests: np.ndarray


Digests = dict[tuple[str, ...], RowDigests]
"""By the keys that lead to each large array."""


def digests_of(tree: Tree) -> Digests:
    arrays = dict(_large_arrays(tree, ()))
    if sum(array.nbytes for array in arrays.values()) < _LEAST_SPARED:
        return {}
    return {keys: RowDigests((x.dtype, x.shape[1:]), _digests(x)) for keys, x in arrays.items()}


def patch_of(tree: Tree, before: Digests, now: Digests) -> Tree | None:
    """What turns the tree that had the digests `before` into this one. None if it does not pay."""
    patch, spared, whole = tree, 0, 0
    for keys, array in _large_arrays(tree, ()) if now else ():
        whole += array.nbytes
        if keys in before and before[keys].form == now[keys].form:
            shift, at = _changes(before[keys].digests, now[keys].digests)
            if (gain := array.nbytes - at.nbytes - len(at) * array[0].nbytes) > 0:
                rows = {_ROWS: len(array), "shift": shift, "at": at, "values": array[at]}
                patch = _with(patch, keys, rows)
                spared += gain
    return patch if spared >= max(_LEAST_SPARED, whole // 4) else None


def patched(tree: Tree, patch: Tree) -> Tree:
    """This uses `tree` up."""
    for key, node in patch.items():
        if isinstance(node, dict) and _ROWS in node:
            array = tree[key][node["shift"] :]
            if len(array) != node[_ROWS]:
                array = np.resize(array, (node[_ROWS], *array.shape[1:]))
            array[node["at"]] = node["values"]
            patch[key] = array
        elif isinstance(node, dict) and isinstance(tree.get(key), dict):
            patched(tree[key], node)
    return patch


def _changes(old: np.ndarray, new: np.ndarray) -> tuple[int, np.ndarray]:
    """The shift that leaves the fewest rows to write, and those rows."""

    def changed(shift: int) -> np.ndarray:
        kept, found = old[shift : shift + len(new)], np.ones(len(new), bool)
        found[: len(kept)] = kept != new[: len(kept)]
        return found

    shifts = [0, *np.flatnonzero(old == new[0])[:_SHIFTS_TRIED].tolist()]
    best = min(shifts, key=lambda shift: np.count_nonzero(changed(shift)))
    return best, np.flatnonzero(changed(best)).astype(np.uint32)


def _large_arrays(
    tree: Tree, keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    for key, node in tree.items():
        if isinstance(node, dict):
            yield from _large_arrays(node, (*keys, key))
        elif isinstance(node, np.ndarray) and node.nbytes >= _LARGE_BYTES:
            yield (*keys, key), node


def _with(tree: Tree, keys: tuple[str, ...], node: Tree) -> Tree:
    return tree | {keys[0]: _with(tree[keys[0]], keys[1:], node) if keys[1:] else node}


def _digests(array: np.ndarray) -> np.ndarray:
    """Multilinear hashing: a row's words times random odd factors, summed modulo 2⁶⁴.

    A change to one word always shows. With 16-bit words, any other is missed once in 2⁴⁸ at most.
    """
    data = np.ascontiguousarray(array).reshape(len(array), -1).view(np.uint8)
    words: np.ndarray = data if data.shape[1] % 2 else data.view(np.uint16)
    factors = np.frombuffer(np.random.default_rng(0).bytes(8 * words.shape[1]), np.uint64)
    return np.einsum("ij,j->i", words, factors | 1)
