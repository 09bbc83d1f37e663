import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from oml.core.metric import Metric
from oml.records.encoding import Encoding
from oml.river._window import Window

ONE = Encoding.plain(1, ["a"])


@given(st.integers(1, 150), st.integers(0, 400))
def test_it_holds_the_latest_cases(size, count):
    window = Window(size)
    for at in range(count):
        window.add({"a": at}, -at, np.array([at]), ONE)
    held = window.rows(ONE)[:, 0].tolist()
    assert sorted(held) == list(range(count))[-size:]
    assert [x["a"] for x in window.records] == [-y for y in window.targets] == held


def test_in_a_search_a_case_pays_the_expected_distance_for_what_it_lacks():
    window = Window(3)
    for value in (2.0, 6.0, np.nan):
        window.add({"a": value}, None, np.array([value]), ONE)
    found = window.squared_distances(np.array([3.0]), ONE, Metric(np.array([[2.0]])))
    assert found.tolist() == [2, 18, 10]
