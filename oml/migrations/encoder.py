"""An encoder's state, from each earlier version to the next."""

from oml.migrations.runner import Step, Tree


def _from_1(state: Tree) -> Tree:
    """Version 2 goes on counting a column's values, so that it can change its mind."""
    if "layout" not in state:
        return state
    known, events = dict(state["layout"]["categories"]), state["counts"][1]
    tallies = [
        [
            name,
            {
                "last": events,
                "events": old["values"],
                "new": old["new"],
                "words": len(known.get(name, ())) + len(old["others"]),
                "declared": bool(known.get(name)),
                "others": old["others"],
            },
        ]
        for name, old in state["tallies"]
    ]
    return state | {"tallies": tallies, "chosen": []}


STEPS: list[Step] = [_from_1]
