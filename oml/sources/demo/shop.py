"""A shop's search. Its embeddings mix what an item is with how it is described.

Pages are ordered by cosine, but people click on the kind of item that they asked for.
"""

from functools import cache
from typing import Any

import numpy as np

from oml.core.metric import Metric

_DIM, _MEANING = 32, 12
"""The features of an embedding, and how many directions in it say what the item is."""
_KINDS, _ITEMS, _SHOWN = 40, 2000, 10
_CLICKED, _MISCLICKED = 0.6, 0.03


def _embeddings(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Vectors of length one, and the kind of each."""
    fixed = np.random.default_rng(2)
    centres = fixed.normal(size=(_KINDS, _MEANING))
    rotation = np.linalg.qr(fixed.normal(size=(_DIM, _DIM))).Q
    kinds = rng.integers(_KINDS, size=count)
    meaning = centres[kinds] + 0.5 * rng.normal(size=(count, _MEANING))
    vectors = np.hstack([meaning, 1.1 * rng.normal(size=(count, _DIM - _MEANING))]) @ rotation
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).round(4), kinds


@cache
def _catalogue() -> tuple[np.ndarray, np.ndarray]:
    return _embeddings(_ITEMS, np.random.default_rng(3))


def _pages(queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    distances = (items * items).sum(axis=1) - 2 * queries @ items.T
    return np.argpartition(distances, range(_SHOWN), axis=1)[:, :_SHOWN]


def events(first: int, count: int) -> list[dict[str, Any]]:
    rng = np.random.default_rng([4, first])
    (items, kinds), (queries, wanted) = _catalogue(), _embeddings(count, rng)
    shown = _pages(queries, items)
    chances = np.where(kinds[shown] == wanted[:, None], _CLICKED, _MISCLICKED)
    clicks = rng.random(shown.shape) < chances
    return [
        {"x": x.tolist(), "shown": items[page].tolist(), "clicked": np.flatnonzero(hit).tolist()}
        for x, page, hit in zip(queries, shown, clicks, strict=True)
    ]


def relevant_share(metric: Metric) -> float:
    """Of the first page, for queries that are not in the stream."""
    (items, kinds), (queries, wanted) = _catalogue(), _embeddings(200, np.random.default_rng(5))
    shown = _pages(metric.transform(queries), metric.transform(items))
    return float((kinds[shown] == wanted[:, None]).mean())
