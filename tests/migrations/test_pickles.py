"""Objects that releases have pickled. They are never made again: every later release opens them.

Beside each object, a fixture holds what its release answered, and for those that learn
online, what it answered after learning the second half of the same stream.
"""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.model.streams import of_kind

RELEASED = sorted(Path(__file__).parents[1].glob("fixtures/pickles-*/*.pickle.gz"))
HALF = 300


def stream(dim):
    """Points, partners, squared distances and classes. The fixtures have learned the first half."""
    rng = np.random.RandomState(dim)  # the one generator that NumPy promises never to change
    labels = rng.randint(3, size=2 * HALF)
    x = rng.normal(size=(2 * HALF, dim)) * np.geomspace(0.3, 30, dim)
    x[:, 0] += labels
    y = np.roll(x, 1, axis=0)
    return x, y, (x - y) ** 2 @ np.geomspace(4, 1e-4, dim), labels


def named(rows):
    return [dict(zip("abcd", row, strict=True)) for row in rows.tolist()]


def answers(name, model):
    x, y, _, _ = (column[:20] for column in stream(getattr(model, "dim", 4)))
    if name.startswith(("metric", "saved")):
        return model.squared_distance(x, y)
    if name.startswith("river-regressor"):
        return [model.predict_one(z) for z in named(x - y)]
    if name.startswith("river-classifier"):
        return [[model.predict_proba_one(p)[label] for label in range(3)] for p in named(x + 0.1)]
    if name.startswith("river-transformer"):
        return [list(model.transform_one(point).values()) for point in named(x)]
    if name.startswith(("river-distance", "sklearn-function")):
        points = named if name.startswith("river") else list
        return [model(a, b) for a, b in zip(points(x), points(y), strict=True)]
    if name.endswith("precomputed"):
        return model.decision_function(np.arange(20).reshape(10, 2))
    if hasattr(model, "predict"):
        pairs = np.stack([x, y], axis=1)
        return [model.decision_function(pairs), model.predict(pairs)]
    return model.transform(x)


def learn(name, model, rows):
    x, y, d, labels = stream(getattr(model, "dim", 4))
    similar = labels == np.roll(labels, 1)
    x, y, d, labels, similar = (column[rows] for column in (x, y, d, labels, similar))
    if name.startswith("metric-flags"):
        model.learn_pairs(x, y, similar=similar)
    elif name.startswith("metric"):
        model.learn_pairs(x, y, d)
    elif name.startswith("river-regressor"):
        for z, target in zip(named(x - y), d, strict=True):
            model.learn_one(z, target)
    elif name.startswith("river"):
        for point, label in zip(named(x), labels.tolist(), strict=True):
            model.learn_one(point, label)
    else:
        model.partial_fit(x, labels)


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")  # scikit-learn's own version
@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_answers_as_it_did_and_learns_on_as_it_would_have(path):
    name = path.name.removesuffix(".pickle.gz")
    model, before, after = pickle.loads(gzip.decompress(path.read_bytes()))
    np.testing.assert_allclose(answers(name, model), before, rtol=1e-9, atol=1e-12)
    if after is not None:
        model = pickle.loads(pickle.dumps(model))
        learn(name, model, slice(HALF, None))
        assert np.linalg.norm(np.subtract(answers(name, model), after)) < 0.1 * np.linalg.norm(
            np.subtract(before, after)
        )


@pytest.mark.parametrize(("name", "moves"), [("metric-d", False), ("metric-flags", True)])
def test_triplets_move_a_released_metric_unless_it_follows_d(name, moves):
    (path,) = (path for path in RELEASED if path.match(f"pickles-1/{name}.pickle.gz"))
    model = pickle.loads(gzip.decompress(path.read_bytes()))[0]
    before, triplets = model.get_mahalanobis_matrix(), of_kind("triplet", 100, dim=model.dim)
    model.learn_triplets(triplets.x, triplets.others[::2], triplets.others[1::2])
    assert (model.get_mahalanobis_matrix() != before).any() == moves


def test_every_estimator_of_the_first_release_is_among_them():
    found = {type(pickle.loads(gzip.decompress(p.read_bytes()))[0]).__name__ for p in RELEASED}
    assert found >= {
        *("OnlineMetric", "SavedMetric", "ITML", "ITMLSupervised", "KernelITML", "OnlineITML"),
        *("MetricDistance", "MetricKNNClassifier", "MetricTransformer", "OMLRegressor"),
    }
