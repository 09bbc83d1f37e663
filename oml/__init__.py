"""Learn a Mahalanobis distance from a stream of distances, clicks, flags, scores or labels.

The public names are `OnlineMetric`, `load`, `logdet_divergence`, and those of `oml.river`,
`oml.sklearn` and `oml.errors`. Every other module is internal. Names load on first use, so that
the command line starts without NumPy or Numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

from oml.migrations.pickles import keep_old_paths

if TYPE_CHECKING:
    from oml.core.divergence import logdet_divergence
    from oml.export.load import load
    from oml.library.online_metric import OnlineMetric

__version__ = "0.1.0"
__all__ = ["OnlineMetric", "load", "logdet_divergence"]

_HOMES = {
    "OnlineMetric": "oml.library.online_metric",
    "load": "oml.export.load",
    "logdet_divergence": "oml.core.divergence",
}

keep_old_paths()


def __getattr__(name: str) -> Any:
    if name in ("errors", "river", "sklearn"):
        return importlib.import_module(f"oml.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    raise AttributeError(f"module 'oml' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
