"""Bringing a stored tree up to the version that this release writes."""

from collections.abc import Callable, Sequence
from typing import Any

from oml.errors import StateError

Tree = dict[str, Any]
Step = Callable[[Tree], Tree]


class OtherVersion(StateError, ValueError):
    """Whole, but written by another release. Falling back to an older copy would lose its work."""


def upgraded(tree: Tree, what: str, steps: Sequence[Step], key: str = "version") -> Tree:
    """`steps[0]` turns version 1 into 2, and so on. A tree without the key is of version 1."""
    found, newest = tree.get(key, 1), len(steps) + 1
    if type(found) is not int or not 1 <= found <= newest:
        raise OtherVersion(
            f"the {what}'s {key} is {found!r}, and this release reads up to {newest}. Upgrade oml."
        )
    for version, step in enumerate(steps[found - 1 :], found + 1):
        tree = step(tree) | {key: version}
    return tree
