"""Seeded streams, and a driver that treats a model as a replay does."""

from typing import NamedTuple

import numpy as np

from oml.core.kinds import DISSIMILAR, SIMILAR
from oml.model.model import Model
from oml.model.options import ModelOptions


class Stream(NamedTuple):
    x: np.ndarray
    z: np.ndarray
    d: np.ndarray
    kind: np.ndarray

    def cut(self, start, end=None):
        return Stream(*(array[start:end] for array in self))


def planted(dim, count, seed=0, noise=0.1, condition=100.0):
    rng = np.random.default_rng(seed)
    basis, _ = np.linalg.qr(rng.normal(size=(dim, dim)))
    x, y = rng.normal(size=(2, count, dim))
    z = x - y
    d = (z @ basis) ** 2 @ np.geomspace(1, 1 / condition, dim) * rng.lognormal(0, noise, count)
    return Stream(x, z, d, np.zeros(count, np.int8))


def with_labels(stream, share, seed=0):
    """Replace a share of the targets by whether they are below the median."""
    labelled = np.random.default_rng(seed).random(len(stream.d)) < share
    label = np.where(stream.d < np.median(stream.d), SIMILAR, DISSIMILAR)
    kind = np.where(labelled, label, 0).astype(np.int8)
    return stream._replace(d=np.where(labelled, 0.0, stream.d), kind=kind)


def feed(model, stream, batch=1000):
    """Learn a stream, with each refit finished as soon as it is due. Returns their outcomes."""
    outcomes, start = [], 0
    while start < len(stream.d):
        end = start + min(batch, model.events_until_refit() or batch)
        model.learn(*stream.cut(start, end))
        start = end
        if model.events_until_refit() == 0 and (job := model.refit_job()):
            outcomes.append(model.finish_refit(job.run()))
    return outcomes


def learned(stream, **options):
    model = Model(stream.z.shape[1], ModelOptions(**{"refit": False} | options))
    feed(model, stream)
    return model


def solved(model):
    if job := model.regret_job():
        model.finish_regret(job.run())
    return model.view()


def leaves(state, path=""):
    for key, value in state.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{path}{key}/")
        else:
            yield path + key, value


def assert_same_state(first, second, tolerance=0.0):
    """Equal, or with each array within `tolerance` of its largest entry."""
    first, second = dict(leaves(first)), dict(leaves(second))
    assert first.keys() == second.keys()
    for key, value in first.items():
        if np.asarray(value).dtype.kind == "f" and np.size(value):
            slack = tolerance * np.abs(value).max()
            np.testing.assert_allclose(second[key], value, rtol=0, atol=slack, err_msg=key)
        else:
            np.testing.assert_array_equal(second[key], value, err_msg=key)
