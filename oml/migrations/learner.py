"""The steps from each released form of a learner's state to the next. Pickles take them too."""

import numpy as np

from oml.migrations.runner import Step, Tree


def _from_1(state: Tree) -> Tree:
    """Version 2 remembers events, to tell repeats, and the mean of the served matrices."""
    names = "entries counts singles last recent opening strangers lap lap_left owed"
    repeats = {
        "tallies": dict.fromkeys(names.split(), 0),
        "buckets": 8,
        "table": np.empty(0, np.int64),
    }
    return state | {
        "scalars": state["scalars"] | {"skipped": 0, "next_milestone": 0, "mean_events": 0},
        "repeats": repeats if state["rule"] == "auto" else None,
        "mean": None,
    }


def _from_2(state: Tree) -> Tree:
    """Version 3 watches for features that are nearly always zero."""
    features, zeros = state["features"], np.zeros(state["dim"])
    count = np.maximum(features["join_count"], 1)
    logs = features["join_count"] * np.log(np.maximum(features["join_power"] / count, 1e-300))
    features = features | {"join_log": logs, "spike": zeros, "suspicion": zeros}
    scalars = state["scalars"] | {"spike_target": 0.0, "evidence_count": 0}
    return state | {"features": features, "scalars": scalars}


STEPS: list[Step] = [_from_1, _from_2]


def around_update(update: Tree, budget: int = 8 * 2**20) -> Tree:
    """The first release had the online update alone. The second held it beside a ranker."""
    default_prior = "identity" if update["rule"] == "paper" else "diagonal"
    return {
        "budget": budget,
        "has_prior": update["prior"] != default_prior,
        "fixed": True,
        "pairs": update,
        "ordering": None,
        "flags": None,
    }


def with_objective(both: Tree, kinds: Tree | None = None) -> Tree:
    """Of the second release's two learners, the one whose metric was served.

    `kinds` counts its events, where that is known.
    """
    if not (both["fixed"] or both["d_is_common"]) and both["ranker"]:
        return both["ranker"] | {"objective": "ranking"}
    scalars = both["pairs"]["scalars"]
    events = sum(kinds.values()) if kinds else scalars["events"]
    with_d = kinds["d"] if kinds else events - scalars["inequalities"]
    unused = events - with_d - kinds["similar"] if kinds and not both["flags"] else 0
    learner = {
        "objective": "distances",
        "sizes": {"buffer_bytes": both["budget"]},
        "normalises": False,
        "events": events,
        "events_with_d": with_d,
        "unused": unused,
        "update": both["pairs"],
        "ordering": _ordering(both),
        "converter": both["flags"],
        "past": None,
    }
    if both["fixed"] or events:
        return learner
    options = learner["sizes"] | {"prior": both["prior"]}
    first_dim = len(both["prior"]) if isinstance(both["prior"], np.ndarray) else both["dim"]
    undecided = {"options": options, "first_dim": first_dim, "first": None, "sample": None}
    return {"objective": "auto", "learner": learner, **undecided}


def _ordering(both: Tree) -> Tree:
    """The evidence on distances now names its base, and counts what that got right."""
    old, dim = both["ordering"], both["pairs"]["dim"]
    if old is None:
        new = {
            "figures": np.zeros(81),
            "features": np.pad(np.ones((1, dim)), [(0, 3), (0, 0)]),
            "seen": np.zeros((2, 256 << min(max((dim - 1).bit_length(), 3), 9)), np.uint8),
            "evidence": {"measure": "distances", "periods": 0, "sums": np.zeros((2, 6))},
            "base": "auto",
        }
    else:
        sums = np.pad(old["evidence"]["sums"], [(0, 0), (0, 2)])
        new = old | {
            "figures": np.append(old["figures"], np.full(32, 0.5)),
            "evidence": old["evidence"] | {"sums": sums},
            "base": "cosine" if old["figures"][2] > 0.75 else "standardised",
        }
    if both["has_prior"]:
        names = {"identity": "euclidean", "covariance": "whitened"}
        new["base"] = names.get(both["pairs"]["prior"], "prior")
    return new | {"first": np.empty((0, dim))}
