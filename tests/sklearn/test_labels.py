"""The estimators that learn from class labels."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import shuffle
from sklearn.utils.estimator_checks import parametrize_with_checks

from oml.sklearn import ITML, ITMLSupervised, KernelITMLSupervised, OnlineITML, pairs_from_labels

X, Y = shuffle(*load_wine(return_X_y=True), random_state=0)
BOTH = pytest.mark.parametrize("kind", [ITMLSupervised, OnlineITML])


@parametrize_with_checks(
    [ITMLSupervised(), ITMLSupervised(1.0, "covariance"), KernelITMLSupervised(), OnlineITML()]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def knn_error(transformer, points, labels):
    model = make_pipeline(transformer, KNeighborsClassifier(4, weights="distance"))
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=5, random_state=0)
    return 1 - cross_val_score(model, points, labels, cv=folds).mean()


@BOTH
def test_improves_nearest_neighbours_on_raw_features(kind):
    assert knn_error("passthrough", X, Y) > 0.25
    assert knn_error(kind(random_state=0), X, Y) < 0.07
    assert knn_error(kind(random_state=0), *load_iris(return_X_y=True)) < 0.05


@BOTH
def test_ignores_noise_that_scaling_would_keep(kind):
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=800)
    points = np.column_stack([labels + rng.normal(0, 0.1, 800), rng.normal(size=(800, 9))])
    weights = kind(random_state=0).fit(points, labels).get_mahalanobis_matrix().diagonal()
    assert weights[0] > 10 * weights[1:].max()


def test_supervised_is_itml_on_pairs_from_labels():
    supervised = ITMLSupervised(1.0, random_state=3).fit(X, Y)
    indices, y = pairs_from_labels(Y, random_state=3)
    expected = ITML().fit(X[indices], y, supervised.bounds_).components_
    assert len(indices) == 20 * 3**2
    np.testing.assert_allclose(supervised.components_, expected, atol=1e-9)


@BOTH
@pytest.mark.filterwarnings("error")
def test_data_frames_and_text_labels(kind):
    frame, labels = load_wine(return_X_y=True, as_frame=True)
    model = kind(random_state=0).set_output(transform="pandas")
    mapped = model.fit_transform(frame, labels.map(dict(enumerate("abc"))))
    assert list(mapped.columns) == [f"{kind.__name__.lower()}{i}" for i in range(13)]
    np.testing.assert_array_equal(model.transform(frame.iloc[:, ::-1]), mapped)


@BOTH
def test_bytes_do_not_wrap_round(kind):
    points = (X / X.max(axis=0) * 255).astype(np.uint8)
    fits = [kind(random_state=0).fit(p, Y).components_ for p in (points, points.astype(float))]
    np.testing.assert_array_equal(*fits)


@BOTH
def test_refuses_sparse_points_and_regression_targets(kind):
    with pytest.raises(TypeError, match="toarray"):
        kind().fit(sparse.csr_array(X), Y)
    with pytest.raises(ValueError, match="continuous"):
        kind().fit(X, X[:, 0])
    with pytest.raises(ValueError, match="continuous"):
        kind().fit(X, X[:, 12])  # whole numbers
    with pytest.raises(ValueError, match="one class"):
        kind().fit(X, 0 * Y)


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 1], [0, 1, 2]])
def test_very_few_points(labels):
    model = ITMLSupervised(prior="covariance").fit(X[: len(labels)], labels)
    assert np.linalg.matrix_rank(model.components_) == 13


def test_partial_fit_does_not_depend_on_the_batches_or_on_pickling():
    whole, parts = OnlineITML(random_state=0).partial_fit(X, Y), OnlineITML(random_state=0)
    for rows in np.split(np.arange(len(X)), [1, 2, 30, 100]):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(X[rows], Y[rows])))
    np.testing.assert_allclose(parts.components_, whole.components_, rtol=1e-7)


def test_a_bad_batch_changes_nothing():
    model = OnlineITML(random_state=0).partial_fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="rescale"):
        model.partial_fit(X * 1e30, Y)
    assert pickle.dumps(model) == before


def test_online_random_labels_do_no_harm():
    rng = np.random.default_rng(0)
    model = OnlineITML(random_state=0).fit(rng.normal(size=(5000, 32)), rng.integers(4, size=5000))
    assert np.linalg.cond(model.get_mahalanobis_matrix()) < 1.5
    assert model.verdict().name == "no_better"


def test_online_is_no_worse_than_standardising_on_digits():
    digits = load_digits(return_X_y=True)
    assert knn_error(OnlineITML(random_state=0), *digits) <= knn_error(StandardScaler(), *digits)


def test_online_classes_may_come_sorted():
    rng = np.random.default_rng(0)
    labels = np.arange(4).repeat(1200)
    points = np.column_stack([labels + rng.normal(0, 0.1, 4800), rng.normal(size=(4800, 5))])
    weights = OnlineITML().partial_fit(points, labels).get_mahalanobis_matrix().diagonal()
    assert weights[0] > 10 * weights[1:].max()


@pytest.mark.parametrize("settings", [{"kernel": "rbf"}, {"base": "cosine"}])
def test_online_the_ways_to_read_a_metric_that_is_not_linear_agree(settings):
    points = np.random.default_rng(0).normal(size=(3000, 5))
    labels = np.linalg.norm(points, axis=1) > 2.1
    model = OnlineITML(**settings, random_state=0).fit(points, labels)
    pairs, mapped = points[:20].reshape(10, 2, 5), model.transform(points[:20])
    expected = np.linalg.norm(mapped[::2] - mapped[1::2], axis=1)
    assert not np.allclose(mapped[:, -5:], points[:20] @ model.components_.T)
    assert len(model.get_feature_names_out()) == mapped.shape[1]
    np.testing.assert_allclose(model.pair_distance(pairs), expected)
    np.testing.assert_allclose([model.get_metric()(*pair) for pair in pairs], expected)
