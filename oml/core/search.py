"""Putting candidates in order, for Python and for the routes alike. This needs NumPy only."""

import numpy as np

from oml.core.metric import Metric

TEAMS = ("learned", "base")


def ranked(
    metric: Metric,
    query: np.ndarray,
    rows: np.ndarray,
    ids: np.ndarray | None = None,
    query_id: int = 0,
    known: np.ndarray | None = None,
) -> np.ndarray:
    """The candidates' indices, best first. Ties keep their given order.

    With the mask `known`, `rows` and `ids` are only those of the candidates that it marks, and the
    others keep their positions.
    """
    return in_order(metric.scores(query, rows, ids, query_id), known)


def in_order(scores: np.ndarray, known: np.ndarray | None = None) -> np.ndarray:
    """`ranked`, from the scores."""
    order = np.argsort(scores, kind="stable")
    if known is None:
        return order
    whole = np.arange(len(known))
    whole[known] = whole[known][order]
    return whole


def team_draft(learned: np.ndarray, seed: int | None = None) -> tuple[np.ndarray, list[str]]:
    """Mix an order with the given one, 0, 1, 2 and so on, and say which of them picked each result.

    In each round a coin says who picks first, and each takes its best result that is still free
    (Radlinski, Kurup and Joachims, 2008). So clicks that follow position alone favour neither.

    >>> order, teams = team_draft(np.array([3, 2, 1, 0]), seed=0)
    >>> order.tolist(), teams
    ([3, 0, 1, 2], ['learned', 'base', 'base', 'learned'])
    """
    count = len(learned)
    coins = np.random.default_rng(seed).random((count + 1) // 2) < 0.5
    wishes = iter(learned.tolist()), iter(range(count))
    picked: dict[int, str] = {}
    for team in np.column_stack([coins, ~coins]).ravel()[:count].tolist():
        for candidate in wishes[team]:
            if candidate not in picked:
                picked[candidate] = TEAMS[team]
                break
    return np.fromiter(picked, np.intp, count), list(picked.values())


def smallest(squares: np.ndarray, k: int) -> np.ndarray:
    """The indices of the k least, in order. Ties go to the earlier.

    >>> smallest(np.array([5.0, 1.0, 3.0, 1.0, 3.0]), 3).tolist()
    [1, 3, 2]
    """
    if k >= len(squares):
        return np.argsort(squares, kind="stable")
    near = np.flatnonzero(squares <= np.partition(squares, k - 1)[k - 1])
    return near[np.argsort(squares[near], kind="stable")[:k]]
