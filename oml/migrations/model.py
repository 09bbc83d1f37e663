"""A model's state, from each earlier version to the next."""

from typing import Any

import numpy as np

Tree = dict[str, Any]


def around_pair_learner(learner: Tree, budget: int = 8 * 2**20) -> Tree:
    """A `FeedbackLearner` that goes on under the rule of a pair learner that stood alone."""
    default_prior = "identity" if learner["rule"] == "paper" else "diagonal"
    has_d = bool(learner["scalars"]["events"] > learner["scalars"]["inequalities"])
    return {
        "dim": learner["dim"],
        "rule": learner["rule"],
        "budget": budget,
        "pairs_per_point": None,
        "prior": None,
        "has_prior": learner["prior"] != default_prior,
        "fixed": True,
        "d_is_common": has_d,
        "balance": 6400 * has_d,
        "mixed": False,
        "pairs": learner,
        "ordering": None,
        "flags": None,
        "ranker": None,
    }


def _from_1(model: Tree) -> Tree:
    names, events, dim = model["features"], model["totals"]["events"], model["dim"]
    history = model["history"] | {"repeat": np.zeros_like(model["history"]["kind"])}
    return {
        "options": model["options"],
        "encoder": {"dim": dim, "features": names and [names[str(i)] for i in range(dim)]},
        "learner": around_pair_learner(model["learner"], model["options"]["buffer_bytes"]),
        "totals": _totals_from_1(model["totals"]),
        "health": None,
        "regret": model["regret"] | {"history": history, "pairs": events},
        "refits": model["refits"] | {"last_at_pairs": model["refits"]["last_at_events"]},
    }


def _totals_from_1(totals: Tree) -> Tree:
    events, with_d, blocks = totals["events"], totals["events_with_d"], totals["recent_blocks"]
    kinds = {"d": with_d, "similar": events - with_d}
    sums = (
        "target_sum",
        "relative_error_sum",
        "loss",
        "baseline_loss",
        "tame_loss_and_baseline_loss",
    )
    return {
        "kinds": kinds | dict.fromkeys(("triplet", "clicks", "score", "label"), 0),
        "ranks": False,
        "sums": np.concatenate([*(totals[name] for name in sums), [events, events]]),
        "relative_error_counts": totals["relative_error_counts"],
        "losses": np.column_stack([blocks[name] for name in ("events", "loss", "baseline_loss")]),
        "points": np.column_stack([blocks[name] for name in ("events", "x_sum", "z_squared_sum")]),
        "previous": np.zeros(0),
    }


STEPS = [_from_1]
