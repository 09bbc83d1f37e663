"""The estimators that learn from class labels."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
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
    with pytest.raises(ValueError, match="feature names"):
        model.transform(frame.iloc[:, ::-1])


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
