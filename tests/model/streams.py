"""Seeded streams, and a driver that treats a model as a replay does."""

from typing import NamedTuple

import numpy as np

from oml.core.feedback import Feedback
from oml.core.kinds import DISSIMILAR, SCORE, SIMILAR
from oml.model.model import Model
from oml.model.options import ModelOptions


class Stream(NamedTuple):
    x: np.ndarray
    z: np.ndarray
    d: np.ndarray
    kind: np.ndarray

    def cut(self, start, end=None):
        return Stream(*(array[start:end] for array in self))

    def feedback(self):
        return Feedback(self.x, self.x - self.z, self.kind, self.d)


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
        model.learn(stream.cut(start, end).feedback())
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
            slack = tolerance * np.abs(value).max(where=np.isfinite(value), initial=0)
            np.testing.assert_allclose(second[key], value, rtol=0, atol=slack, err_msg=key)
        else:
            np.testing.assert_array_equal(second[key], value, err_msg=key)


KINDS = ("similar", "triplet", "clicks", "score", "label")


def of_kind(kind, count, seed=0, dim=6, lapsed=slice(0)):
    """Feedback in which only the first two features matter. Those that have `lapsed` are 0."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(5, count, dim))
    points[..., lapsed] = 0
    x, *others = points
    d = np.array([((x - other)[:, :2] ** 2).sum(axis=1) for other in others])
    if kind == "triplet":
        swap = (d[0] > d[1])[:, None]
        near, far = np.where(swap, others[1], others[0]), np.where(swap, others[0], others[1])
        return Feedback.triplets(x, near, far)
    if kind == "clicks":
        shown, clicked = np.stack(others, axis=1), (d == d.min(axis=0)).T
        return Feedback.join(list(map(Feedback.page, x, shown, clicked)))
    if kind == "label":
        return Feedback.labelled(x, (x[:, :2] > 0) @ [1, 2])
    kinds, values = {
        "d": (np.zeros(count), d[0]),
        "similar": (np.where(d[0] < 2.8, SIMILAR, DISSIMILAR), np.zeros(count)),
        "score": (np.full(count, SCORE), 100 - 7 * np.sqrt(d[0])),
    }[kind]
    return Feedback(x, others[0], kinds.astype(np.int8), values)


def shuffled(*parts):
    joined = Feedback.join(parts)
    return joined[np.random.default_rng(0).permutation(len(joined))]


def share_in_order(metric, dim=6):
    """Of new triplets of `of_kind`. Euclidean distance gets 0.67."""
    triplets = of_kind("triplet", 2000, seed=99, dim=dim)
    near, far = metric.squared_distance(triplets.z, np.zeros(dim)).reshape(-1, 2).T
    return (near < far).mean()
