import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.metric import Metric
from oml.core.pairs.window import Window


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 150), st.integers(1, 300), st.integers(0, 400))
def test_the_window_holds_the_latest_points_with_their_labels(size, classes, count):
    labels = np.random.default_rng(count).integers(classes, size=count).tolist()
    window = Window(size, 1)
    for position, label in enumerate(labels):
        window.add(np.array([position]), label)
    positions = -window.differences(np.zeros(1), np.arange(len(window.labels)))[:, 0].astype(int)
    assert sorted(positions) == list(range(count))[-size:]
    assert window.labels == [labels[position] for position in positions]
    assert len(window.classes) <= max(size, 100)
    for label in labels[-5:]:
        assert window.has_label(label).tolist() == [label == other for other in window.labels]


def test_a_missing_feature_makes_no_difference():
    window = Window(3, 1)
    window.add(np.array([1.5]), "a")
    window.grow(1)
    window.add(np.array([np.nan, 2.0]), "b")
    assert window.differences(np.array([5.0, 5.0]), np.arange(2)).tolist() == [[3.5, 0], [0, 3]]


def test_in_a_search_a_row_pays_the_expected_distance_for_what_it_lacks():
    window = Window(3, 1)
    for value in (2.0, 6.0, np.nan):
        window.add(np.array([value]), "a")
    found = window.squared_distances(np.array([3.0]), Metric(np.array([[2.0]])))
    assert found.tolist() == [2, 18, 10]
