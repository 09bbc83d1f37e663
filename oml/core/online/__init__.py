"""The online LogDet update, under the paper's rule or the `auto` rule."""

import oml


def __getattr__(name: str) -> type:
    if name == "OnlineMetric":  # stored pickles look for it here
        return oml.OnlineMetric
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
