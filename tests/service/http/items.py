"""Vectors that a test can change."""

from types import SimpleNamespace

from oml.features.catalogue import Catalogue


def held(vectors, prefix="i"):
    """What a `Publisher` needs of `Vectors`. The ids are i0, i1 and so on."""
    items = Catalogue()
    if len(vectors):
        items.put([f"{prefix}{row}" for row in range(len(vectors))], vectors)
    return SimpleNamespace(items=items, queries=items, problem=None, failures=0)
