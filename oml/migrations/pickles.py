"""A pickle names the module of each class in it, so modules that have moved must still import."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "oml.core.feedback_learner": "oml.migrations.objects",
    "oml.core.kernel": "oml.core.itml.kernel",
    "oml.core.labelled": "oml.migrations.estimators",
    "oml.core.learner": "oml.migrations.objects",
    "oml.core.online.learner": "oml.migrations.objects",
    "oml.core.online_metric": "oml.library.online_metric",
    "oml.core.pairs.window": "oml.migrations.estimators",
    "oml.features.encoding": "oml.records.encoding",
    "oml.river._features": "oml.migrations.estimators",
    "oml.river._labelled": "oml.river",
    "oml.state": "oml.export",
    "oml.state.movement": "oml.export.movement",
    "oml.state.saved": "oml.export.saved",
}
LEFT = {("oml.core.online", "OnlineMetric"): "oml"}
"""Classes that have left a module which is still there, and where they went."""


class _Moved(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        present = vars(import_module(MOVED[module.__name__]))
        vars(module).update({name: each for name, each in present.items() if name[:2] != "__"})


def keep_old_paths() -> None:
    sys.meta_path.append(_Moved())


def names_that_left(module: str) -> Callable[[str], object]:
    """The `__getattr__` of a module in `LEFT`."""

    def find(name: str) -> object:
        if (module, name) not in LEFT:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(LEFT[module, name]), name)

    return find
