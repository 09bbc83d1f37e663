"""A shop's search. Its embeddings mix what an item is with how it is described.

Pages are ordered by cosine, but people click on the kind of item that they asked for.
"""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np

from oml.core.metric import Metric

_DIM, _MEANING = 32, 12
"""The features of an embedding, and how many directions in it say what the item is."""
_KINDS, _ITEMS, SHOWN = 40, 2000, 10
_CLICKED, _MISCLICKED = 0.6, 0.03


def embeddings(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Vectors of length one, and the kind of each."""
    fixed = np.random.default_rng(2)
    centres = fixed.normal(size=(_KINDS, _MEANING))
    rotation = np.linalg.qr(fixed.normal(size=(_DIM, _DIM))).Q
    kinds = rng.integers(_KINDS, size=count)
    meaning = centres[kinds] + 0.5 * rng.normal(size=(count, _MEANING))
    vectors = np.hstack([meaning, 1.1 * rng.normal(size=(count, _DIM - _MEANING))]) @ rotation
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).round(4), kinds


@cache
def catalogue() -> tuple[np.ndarray, np.ndarray]:
    return embeddings(_ITEMS, np.random.default_rng(3))


def ids(rows: Iterable[int]) -> list[str]:
    return [f"item-{row}" for row in rows]


def appeal(kinds: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The chance that a result is clicked, once it has been seen."""
    return np.where(kinds == wanted, _CLICKED, _MISCLICKED)


def nearest(queries: np.ndarray, items: np.ndarray, count: int = SHOWN) -> np.ndarray:
    distances = (items * items).sum(axis=1) - 2 * queries @ items.T
    return np.argpartition(distances, range(count), axis=1)[:, :count]


def events(first: int, count: int) -> list[dict[str, Any]]:
    """A log of cosine's pages that stands by itself: each has its vectors and its clicks."""
    rng = np.random.default_rng([4, first])
    (items, kinds), (queries, wanted) = catalogue(), embeddings(count, rng)
    shown = nearest(queries, items)
    clicks = rng.random(shown.shape) < appeal(kinds[shown], wanted[:, None])
    return [
        {"x": x.tolist(), "shown": items[page].tolist(), "clicked": np.flatnonzero(hit).tolist()}
        for x, page, hit in zip(queries, shown, clicks, strict=True)
    ]


def relevant_share(metric: Metric) -> float:
    """Of the first page, for queries that are not in the stream."""
    (items, kinds), (queries, wanted) = catalogue(), embeddings(200, np.random.default_rng(5))
    shown = nearest(metric.transform(queries), metric.transform(items))
    return float((kinds[shown] == wanted[:, None]).mean())
