"""Metrics and state directories for tests of exports and of HTTP."""

from fractions import Fraction

import numpy as np

from oml.core.feedback import Feedback
from oml.export.saved import SavedMetric
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.records.encoder import Encoder
from oml.storage.epochs import Epoch, highest_epoch
from oml.storage.saved import SavedShard
from oml.storage.shard import ShardState
from oml.storage.store import Folder

FEATURES = ("price", "rooms", "latitude")
UNITS, CENTRE = np.array([1e5, 1.0, 1e-3]), np.array([4e5, 3.0, 52.5])


def points(count, seed=0):
    return CENTRE + UNITS * np.random.default_rng(seed).normal(size=(count, 3))


def model(events=600, seed=0, features=FEATURES, units=UNITS, centre=CENTRE, **options):
    """Learned in mixed units, far from the origin."""
    rng, dim = np.random.default_rng(seed), len(units)
    root = rng.normal(size=(dim, dim)) + 2 * np.eye(dim)
    x, z = rng.normal(size=(2, events, dim))
    made = Model(dim, ModelOptions(refit=False, **options), Encoder(dim, features))
    x, d = centre + x * units, ((z @ root) ** 2).sum(1)
    made.learn(Feedback(x, x - z * units, np.zeros(events, np.int8), d))
    return made


def saved(name="default", **how):
    return SavedMetric.of(name, model(**how).view())


def of_matrix(matrix, features=None):
    dim = len(matrix)
    scale = np.sqrt(np.diag(matrix))
    about = {"name": "m", "version": 1, "centre": np.zeros(dim), "spread": 1 / scale}
    return SavedMetric(matrix / np.outer(scale, scale), scale, features=features, **about)


def save(directory, models, shard="all"):
    """Write a newer snapshot of a shard, and return its path."""
    saved_shard = SavedShard(Folder(directory), shard)
    epoch = Epoch(saved_shard, highest_epoch(saved_shard) + 1)
    epoch.claim("")
    epoch.save(ShardState(models=models))
    return directory / saved_shard.snapshots()[-1].entry.name


def exact_square(matrix, root, x, y):
    """(x − y)ᵀRᵀWR(x − y), in rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    root = np.diag(root) if root.ndim == 1 else root
    u = exact(root) @ (exact(x) - exact(y))
    return float(u @ exact(matrix) @ u)
