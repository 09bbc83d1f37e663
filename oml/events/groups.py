"""Grouping rows by what they have in common, with no Python step for any row."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from itertools import count, pairwise
from typing import Any, TypeVar

import numpy as np

_Value = TypeVar("_Value", bound=Hashable)


def factorize(values: Iterable[_Value]) -> tuple[np.ndarray, list[_Value]]:
    """A code for each value, and the distinct values in the order in which they first come."""
    codes: dict[_Value, int] = defaultdict(count().__next__)
    return np.fromiter(map(codes.__getitem__, values), np.int64), list(codes)


def sorted_by(codes: np.ndarray, distinct: int) -> tuple[np.ndarray, Iterator[slice]]:
    """The rows in the order of their codes, and the part of them that has each code."""
    order = codes.astype(np.min_scalar_type(distinct)).argsort(kind="stable")  # a radix sort
    ends = np.bincount(codes, minlength=distinct).cumsum().tolist()
    return order, (slice(*span) for span in pairwise([0, *ends]))


def groups_of(values: Iterable[_Value]) -> list[tuple[_Value, np.ndarray]]:
    """Each distinct value, with its rows.

    >>> groups_of("abab")
    [('a', array([0, 2])), ('b', array([1, 3]))]
    """
    codes, distinct = factorize(values)
    order, spans = sorted_by(codes, len(distinct))
    return [(value, order[span]) for value, span in zip(distinct, spans, strict=True)]


def starts_of(counts: np.ndarray) -> np.ndarray:
    """Where each of some runs starts, and where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def objects(values: Iterable[Any]) -> np.ndarray:
    return np.fromiter(values, object)
