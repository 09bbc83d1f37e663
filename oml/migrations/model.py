"""A model's state, from each earlier version to the next."""

import numpy as np

from oml.migrations.learner import around_update, with_objective
from oml.migrations.runner import Tree


def _from_1(model: Tree) -> Tree:
    names, events, dim = model["features"], model["totals"]["events"], model["dim"]
    history = model["history"] | {"repeat": np.zeros_like(model["history"]["kind"])}
    return {
        "options": model["options"],
        "encoder": {"dim": dim, "features": names and [names[str(i)] for i in range(dim)]},
        "learner": around_update(model["learner"], model["options"]["buffer_bytes"]),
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


def _from_2(model: Tree) -> Tree:
    """Version 3 has one learner, which holds the past events for its own refits and regret."""
    options, kinds = model["options"] | {"keeps_history": True}, model["totals"]["kinds"]
    refits, past = dict(model["refits"]), dict(model["regret"])
    solved, past["pairs_at_refit"] = past.pop("last_solved"), refits.pop("last_at_pairs")
    learner = with_objective(model["learner"], kinds)
    if (inner := learner.get("learner", learner))["objective"] == "distances":
        sizes = {name: size for name, size in options.items() if not name.endswith("_events")}
        inner |= {"sizes": sizes, "past": past}
    totals = {name: part for name, part in model["totals"].items() if name != "previous"}
    model = model | {"totals": totals | {"moments": np.zeros((3, totals["points"].shape[1] // 2))}}
    regret = solved or {"lifetime": None}
    if health := model["health"]:
        fresh = {"usual_at": sum(kinds.values())}
        model = model | {
            "health": health | {"clicks": {"no_clicks": fresh, "first_clicks_only": fresh}}
        }
    return model | {"options": options, "learner": learner, "regret": regret, "refits": refits}


STEPS = [_from_1, _from_2]
