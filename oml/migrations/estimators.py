"""Pickled estimators from when each built its own learner, and held no `OnlineMetric`."""

from collections.abc import Iterable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from oml.migrations.objects import Learner
from oml.migrations.runner import Tree


class Features:
    """Named by old pickles. It has `places`, by key, and `_numbered`."""


class Window:
    """Named by old pickles: a ring of `_points`, with NaN for gaps, and their `labels`."""


class WindowPairs:
    """A distance learner that goes on pairing each labelled point with points of its window."""

    def __init__(self, learner: Any, old: Tree) -> None:
        window = old["_window"]
        self._learner, self._count, self._rng = learner, old["n_pairs"], old["_rng"]
        self._size, self._added = window.size, window._added
        self._points = list(window._points[: len(window.labels)])
        self._labels = list(map(_core("feedback").label_code, window.labels))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._learner, name)

    def __setstate__(self, state: Tree) -> None:
        vars(self).update(state)

    def learn(self, feedback: Any, predicted: Any = None) -> None:
        kinds, partners = _core("kinds"), _core("pairs.sampling").partners
        if (feedback.kind != kinds.LABEL).any():
            self._learner.learn(feedback, predicted)
            return
        for point, label in zip(feedback.x, feedback.value.tolist(), strict=True):
            rows = partners(np.array(self._labels) == label, self._count, self._rng)
            x = np.tile(point, (len(rows), 1))
            others = x.copy()  # what a partner lacks makes no difference
            for other, row in zip(others, rows, strict=True):
                kept = self._points[row]
                np.copyto(other[: len(kept)], kept, where=~np.isnan(kept))
            kind = np.array([kinds.SIMILAR, kinds.DISSIMILAR] * (len(rows) // 2), np.int8)
            self._learner.learn(type(feedback)(x, others, kind, np.zeros(len(rows))))
            at = slice(self._added % self._size, self._added % self._size + 1)
            self._points[at], self._labels[at] = [point.copy()], [label]
            self._added += 1


def of_river(old: Tree) -> Tree:
    if "_features" not in old:
        return old
    keys = list(old["_features"].places)
    window: Any = old.get("_window", old.get("_recent"))
    new = _without(old, "_features", "_learner", "_rule", "_recent", "n_pairs")
    new["_keys"] = _keys(old["_features"])
    points = window._points[: len(window.labels)] if window else ()
    if keys:
        new["metric"] = _metric(old, keys, points, may_change=True, limit=old["max_features"])
    else:  # its learner only stood in
        settings: Tree = {name: old[name] for name in ("rule", "prior", "bounds") if name in old}
        if "bounds" not in old:
            settings |= {"objective": "ranking" if window else "distances", "skip_repeats": False}
        options, library = _core("options").LearnerOptions(**settings), import_module("oml")
        new["metric"] = library.OnlineMetric._of(
            options, may_change=True, limit=old["max_features"]
        )
    if "_window" in old:
        new["_window"] = cases = import_module("oml.river._window").Window(window.size)
        for row, label in zip(points, window.labels, strict=True):
            x = {
                key: value for key, value in zip(keys, row.tolist(), strict=True) if value == value
            }
            cases.add(x, label, row, new["metric"].encoding)
        cases.added = window._added
        new["_fractions"] = frozenset()
        if "_centre" in old:
            new |= {"_has_quantities": False, "_rescales": not keys, "_scale": 1.0}
        else:
            new["_classes"] = dict.fromkeys(window.classes, 0.0)
    return new


def of_distance(old: Tree) -> Tree:
    if "_features" not in old:
        return old
    components, names = old["_components"], [*map(str, old["_features"].places)]
    encoding = import_module("oml.records.encoding").Encoding.plain(len(names), names)
    return {
        "metric": _core("metric").Metric.plain(components),
        "_keys": _keys(old["_features"]),
        "_encoding": replace(encoding, may_lapse=True),
        "_typical": old["_typical"],
    }


def of_online_itml(old: Tree) -> Tree:
    new = _without(old, "_learner", "_window", "_rng", "n_pairs", "window_size")
    if "_learner" in old:
        names, window = old.get("feature_names_in_"), old["_window"]
        points = window._points[: len(window.labels)]
        new["metric_"] = _metric(old, None if names is None else list(names), points)
        new["_encoding"] = new["metric_"].encoding
    return new


def _metric(old: Tree, names: list[Any] | None, points: Iterable[Any], **more: Any) -> Any:
    """An `OnlineMetric` around the old learner, whose medians are those of `points`."""
    if isinstance(learner := old["_learner"], Learner):
        learner = learner.as_learner(skip_repeats=False)
    if "_window" in old:
        learner = WindowPairs(learner, old)
    options = _core("options").LearnerOptions()
    metric = import_module("oml").OnlineMetric._of(options, names, learner=learner, **more)
    metric._inputs.encoder.encoding = replace(metric.encoding, sample=list(np.array(points)[-64:]))
    return metric


def _keys(features: Any) -> Any:
    return import_module("oml.river._dicts").Keys(features.places, numbered=features._numbered)


def _without(old: Tree, *names: str) -> Tree:
    return {name: value for name, value in old.items() if name not in names}


def _core(module: str) -> Any:
    return import_module(f"oml.core.{module}")
