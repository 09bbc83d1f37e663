"""The steps from each released form of a learner's state to the next. Pickles take them too."""

import numpy as np

from oml.migrations.runner import Step, Tree


def _from_1(state: Tree) -> Tree:
    """Version 2 remembers events, to tell repeats, and the mean of the served matrices."""
    repeats = {"tallies": {}, "buckets": 8, "table": np.empty(0, np.int64)}
    return state | {
        "scalars": state["scalars"] | {"skipped": 0, "next_milestone": 0, "mean_events": 0},
        "repeats": repeats if state["rule"] == "auto" else None,
        "mean": None,
    }


STEPS: list[Step] = [_from_1]
