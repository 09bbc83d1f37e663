"""Triplets from labelled points."""

import numpy as np

from oml.core.pairs.pool import FEWEST_POINTS, Pool


def test_triplets_respect_labels_and_sorted_input_loses_none():
    labels, pool = np.arange(4.0).repeat(300), Pool(2, 0)
    points = np.c_[labels, np.arange(1200)]
    triplets, owners = pool.triplets(points, labels, 3)
    near, far = triplets.others[::2], triplets.others[1::2]
    assert (near[:, 0] == triplets.x[:, 0]).all() and (far[:, 0] != triplets.x[:, 0]).all()
    assert (near[:, 1] != triplets.x[:, 1]).all()
    first = np.diff(owners, prepend=-1) > 0
    np.testing.assert_array_equal(triplets.x[first], points[owners[first]])
    assert np.bincount(pool.state()["labels"].astype(int)).tolist() == 4 * [FEWEST_POINTS // 4]
