"""The steps from each released form of a ranker's state to the next. Pickles take them too."""

import numpy as np

from oml.migrations.runner import Step, Tree

_BUCKETS = 256


def _from_1(state: Tree) -> Tree:
    """Version 2 learns whole pages, limits each source, and tells embeddings at any length.

    Version 1 made triplets of its pages. Those that wait are learned as such.
    """
    intake, recent = state["intake"].copy(), state["recent"]
    waiting = intake["waiting"].copy()
    waiting["paged"] = np.zeros(len(waiting.pop("places")), bool)
    del intake["last"]
    if len(lengths := recent["lengths"]):
        buckets = np.arange(len(recent["kind"])) % _BUCKETS
        recent = recent | {"lengths": np.c_[lengths, lengths[:, 1]]}
        recent["buckets"] = np.c_[buckets, buckets]
    shape = 2, _BUCKETS
    return {name: part for name, part in state.items() if name != "position"} | {
        "intake": intake | {"waiting": waiting},
        "base": _base(state["base"].copy()),
        "recent": recent,
        "trust": state["trust"] | {"by_source": np.zeros((3, *shape), np.float32)},
        "evidence": state["evidence"]
        | {"sums": np.pad(state["evidence"]["sums"], ((0, 0), (0, 2)))},
        "sources": {"counts": np.zeros(shape, np.float32), "met": np.zeros(shape, bool)},
        "pages": None,
    }


def _base(base: Tree) -> Tree:
    """Where the points had length one, their moments are those of their directions."""
    embedded = bool(base.pop("unit_lead") > 0)
    count, mean, variance = base["moments"][0] * embedded
    third = mean**3 + 3 * mean * variance
    fourth = mean**4 + 6 * mean**2 * variance + 3 * variance**2
    directions = {
        "count": int(count.max()),
        "powers": np.array([mean, variance + mean**2, third, fourth]),
        "unit": float(embedded),
        "negative": embedded / 2,
        "logs": np.zeros(2),
        "embedded": embedded,
    }
    return base | {"asked": "auto", "directions": directions, "catalogue": np.zeros(len(mean))}


STEPS: list[Step] = [_from_1]
