import pickle

import numpy as np
import pytest
from river import checks, cluster, datasets, evaluate, metrics, model_selection, neighbors
from river.preprocessing import StandardScaler

from oml import OnlineMetric
from oml.river import MetricKNNClassifier, MetricKNNRegressor, MetricTransformer

BOTH = pytest.mark.parametrize("kind", [MetricTransformer, MetricKNNClassifier])


def noisy_classes(count):
    """Three classes that one feature of eight tells apart."""
    rng = np.random.default_rng(0)
    for label in rng.integers(3, size=count).tolist():
        noise = rng.normal(50, 10, size=7).tolist()
        yield {"signal": label + rng.normal(0, 0.15), **dict(enumerate(noise))}, label


def accuracy(model, stream):
    return evaluate.progressive_val_score(stream, model, metrics.Accuracy()).get()


def rivers_knn(window_size):
    return neighbors.KNNClassifier(5, engine=neighbors.LazySearch(window_size))


@pytest.mark.parametrize("kind", [MetricTransformer, MetricKNNClassifier, MetricKNNRegressor])
def test_rivers_checks(kind):
    checks.check_estimator(kind())


def test_beats_a_scaler_and_rivers_knn_on_image_segments():
    ours = accuracy(MetricKNNClassifier(5, 1000, seed=0), datasets.ImageSegments())
    assert ours >= 0.02 + accuracy(StandardScaler() | rivers_knn(1000), datasets.ImageSegments())


def test_the_transformer_feeds_neighbours_in_a_pipeline():
    ours = accuracy(MetricTransformer(seed=0) | rivers_knn(50), noisy_classes(1000))
    assert ours >= 0.1 + accuracy(StandardScaler() | rivers_knn(50), noisy_classes(1000))


def test_the_transformer_feeds_a_clusterer_with_or_without_labels():
    model = MetricTransformer(seed=0) | cluster.KMeans(3, halflife=0.1, sigma=0.1, seed=0)
    agreement = metrics.AdjustedRand()
    for position, (x, label) in enumerate(noisy_classes(1500)):
        if position < 1000:
            model.learn_one(x, label)
        else:
            model.learn_one(x)
            agreement.update(label, model.predict_one(x))
    assert agreement.get() > 0.9


def test_learns_in_model_selection():
    candidates = [rivers_knn(50), MetricKNNClassifier(5, 50, seed=0)]
    selector = model_selection.SuccessiveHalvingClassifier(candidates, metrics.Accuracy(), 400)
    assert accuracy(selector, noisy_classes(600)) > 0.6
    assert isinstance(selector.best_model, MetricKNNClassifier)


def test_transformed_points_have_the_learned_distances_and_move_smoothly():
    model, stream = MetricTransformer(seed=0), list(noisy_classes(900))
    (a, _), (b, _) = stream[:2]
    path = []
    for x, label in stream:
        model.learn_one(x, label)
        path.append(list(model.transform_one(a).values()))
    gap = np.subtract(path[-1], list(model.transform_one(b).values()))
    z = np.array([a[name] - b[name] for name in model.feature_names])
    assert gap @ gap == pytest.approx(z @ model.get_mahalanobis_matrix() @ z)
    late = np.array(path[300:])
    steps = np.linalg.norm(np.diff(late, axis=0), axis=1) / np.linalg.norm(late[1:], axis=1)
    assert steps.max() < 0.3


def test_the_transformers_outputs_keep_a_length_of_about_one():
    model, lengths = MetricTransformer(), []
    for x, label in datasets.ImageSegments().take(1200):
        model.learn_one(x, label)
        lengths.append(np.linalg.norm([*model.transform_one(x).values()]))
    assert np.median(np.reshape(lengths, (6, -1)), axis=1) == pytest.approx(1, abs=0.25)


def test_a_missing_feature_is_no_difference_to_the_classifier():
    model = MetricKNNClassifier(1, prior=np.eye(2), features=["a", "b"], frozen=True)
    model.learn_one({"a": 0, "b": 1000}, "left")
    model.learn_one({"a": 5, "b": 0}, "right")
    assert model.predict_one({"a": 1}) == "left"


def test_an_empty_point_is_not_everyones_neighbour():
    stream = list(noisy_classes(600))
    assert accuracy(MetricKNNClassifier(seed=0), [*stream[:50], ({}, 0), *stream[50:]]) > 0.9


@pytest.mark.parametrize(
    "model", [MetricKNNClassifier(seed=0), MetricTransformer(seed=0) | rivers_knn(50)]
)
def test_one_hot_features_may_leave_out_their_zeros(model):
    draws = np.random.default_rng(0).integers(4, size=(500, 3)).tolist()
    stream = [({f"{i}={value}": 1 for i, value in enumerate(row)}, row[0]) for row in draws]
    assert accuracy(model, stream) > 0.9


def test_a_wild_value_does_not_move_the_transformers_centre():
    model, stream = MetricTransformer(seed=0), list(noisy_classes(600))
    stream[100][0][3] = 1e9
    for x, label in stream:
        model.learn_one(x, label)
    assert max(map(abs, model.transform_one(stream[0][0]).values())) < 10


def test_votes():
    options = {"prior": np.eye(1), "frozen": True}
    weighted, equal = (MetricKNNClassifier(2, weighted=w, **options) for w in (True, False))
    assert equal.predict_one({0: 1}) is None
    for position, label in enumerate("abc"):
        weighted.learn_one({0: position}, label)
        equal.learn_one({0: position}, label)
    assert weighted.predict_proba_one({0: 0.75}) == pytest.approx({"a": 0.25, "b": 0.75, "c": 0})
    assert weighted.predict_proba_one({0: 2}) == {"a": 0, "b": 0, "c": 1}
    assert [equal.predict_one({0: position}) for position in (0.4, 0.6)] == ["a", "b"]


@BOTH
def test_memory_does_not_grow_with_the_classes(kind):
    few, many = kind(window_size=20), kind(window_size=20)
    for position, (x, _) in enumerate(noisy_classes(2000)):
        few.learn_one(x, position // 2 % 100)
        many.learn_one(x, position // 2)
    assert len(pickle.dumps(many)) <= 1.02 * len(pickle.dumps(few))


@BOTH
@pytest.mark.parametrize(
    ("x", "y"), [({"new": 1, 0: np.inf}, 1), ({0: "tall"}, 1), ({"new": 1}, []), ({0: 1}, np.nan)]
)
def test_a_bad_sample_changes_nothing(kind, x, y):
    model = kind()
    for sample in noisy_classes(50):
        model.learn_one(*sample)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"'0'|y is .*must be a"):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before


@BOTH
def test_frozen_needs_a_metric(kind):
    with pytest.raises(ValueError, match="prior="):
        kind(frozen=True)


@BOTH
def test_it_learns_as_the_library_does_and_so_random_labels_do_no_harm(kind):
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(1500, 32)), rng.integers(4, size=1500).tolist()
    model, library = kind(), OnlineMetric()
    for point, label in zip(points.tolist(), labels, strict=True):
        model.learn_one(dict(enumerate(point)), label)
    library.learn_points(points, labels)
    np.testing.assert_allclose(
        model.metric.get_mahalanobis_matrix(), library.get_mahalanobis_matrix()
    )
    assert np.linalg.cond(model.get_mahalanobis_matrix()) < 1.5
    assert model.verdict().name == "no_better"


def quantities(count, rounded=False):
    """A target that one feature of eight sets."""
    rng = np.random.default_rng(0)
    for x in rng.normal(size=(count, 8)).tolist():
        yield dict(enumerate(x)), round(100 * x[0], 0 if rounded else 9)


def mean_error(model, stream):
    return evaluate.progressive_val_score(stream, model, metrics.MAE()).get()


def test_the_regressor_is_close_on_trump_approval():
    assert mean_error(MetricKNNRegressor(seed=0), datasets.TrumpApproval()) < 0.4


def test_the_regressor_finds_the_feature_that_matters_and_none_in_noise():
    kept = MetricKNNRegressor(prior=np.eye(8), frozen=True)
    assert mean_error(MetricKNNRegressor(seed=0), quantities(800)) < 0.6 * mean_error(
        kept, quantities(800)
    )
    model, rng = MetricKNNRegressor(seed=0), np.random.default_rng(1)
    for x, _ in quantities(1500):
        model.learn_one(x, rng.normal())
    assert np.linalg.cond(model.get_mahalanobis_matrix()) < 1.5
    assert model.verdict().name != "better"


@pytest.mark.parametrize("rounded", [False, True])
def test_a_quantity_is_not_taken_for_classes(rounded):
    transformer = MetricTransformer(seed=0)
    for x, y in quantities(600, rounded):
        transformer.learn_one(x, y)
    weights = transformer.get_mahalanobis_matrix().diagonal()
    assert weights[0] > 5 * weights[1:].max()
    with pytest.raises(ValueError, match="MetricKNNRegressor"):
        accuracy(MetricKNNClassifier(), quantities(600, rounded))


def test_half_stars_are_classes():
    stream = [(x, label / 2) for x, label in noisy_classes(300)]
    assert accuracy(MetricKNNClassifier(), stream) > 0.7


def test_a_kernel_helps_the_regressor_where_no_linear_map_can():
    rng = np.random.default_rng(0)
    stream = [(dict(enumerate(x)), np.hypot.reduce(x)) for x in rng.normal(size=(1200, 4)).tolist()]
    kernel, linear = (
        mean_error(MetricKNNRegressor(5, 200, kernel=name, seed=0), stream)
        for name in ("rbf", None)
    )
    assert kernel < 0.8 * linear
