"""The base is found from raw points."""

import numpy as np

from tests.core.ranking.world import World, changed, learned, matrix


def base_of(feedback, **options):
    return learned(feedback, **options).base().get_mahalanobis_matrix()


def test_vectors_of_length_one_get_cosine():
    def rounded(x):
        return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype("f2").astype(float)

    feedback = changed(World().triplets(300), rounded)
    feedback.x[::3] = 0  # as for a text that could not be embedded
    np.testing.assert_array_equal(base_of(feedback), np.eye(8))


def test_other_features_are_standardised():
    world = World()
    np.testing.assert_allclose(base_of(world.flags(3000)), np.diag(world.units**-2.0), rtol=0.1)


def test_a_wild_value_does_not_silence_its_feature():
    world = World()
    feedback = world.triplets(4000)
    feedback.x[[1, 500], [0, 1]] = 1e20
    assert world.accuracy(learned(feedback).metric()) > 0.87


def test_a_given_prior_is_the_base_and_is_served_at_first():
    prior = np.eye(8) + 0.5
    np.testing.assert_allclose(base_of(World().triplets(500), prior=prior), prior)
    np.testing.assert_allclose(matrix(learned(World().triplets(3), prior=prior)), prior)
    np.testing.assert_array_equal(base_of(World().triplets(500), prior="identity"), np.eye(8))


def test_the_covariance_prior_whitens():
    mixing = np.eye(8) + 0.4
    feedback = changed(World().flags(3000), lambda x: x / World().units @ mixing)
    whitened = mixing @ base_of(feedback, prior="covariance") @ mixing.T
    np.testing.assert_allclose(whitened, np.eye(8), atol=0.2)


def test_constant_features_and_rare_categories_are_harmless():
    world = World()

    def widened(x):
        return np.c_[x, np.full(len(x), 7.0), np.eye(40)[world.rng.integers(40, size=len(x))]]

    ranker, test = learned(changed(world.triplets(2000), widened)), world.triplets(2000, wrong=0)
    x, others = widened(test.x), widened(test.others)
    for metric, least in ((ranker.base(), 0.64), (ranker.metric(), 0.85)):
        near, far = (metric.squared_distance(x, others[start::2]) for start in (0, 1))
        assert np.mean(near < far) > least
    assert ranker.metric().squared_distance(x[0], x[0] + np.eye(49)[8]) == 0


def test_popular_items_do_not_set_the_scales():
    world = World()
    feedback = world.flags(3000)
    feedback.others[:] = feedback.others[world.rng.integers(3, size=3000)]
    np.testing.assert_allclose(base_of(feedback), np.diag(world.units**-2.0), rtol=0.1)
