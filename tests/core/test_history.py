import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.history import History, Scored
from oml.core.online.scores import PREDICTED, REPEAT, ROWS, TARGET


def numbered(start, end):
    index = np.arange(start, end, dtype=float)
    return np.column_stack([index, -index]), index + 0.25, index + 0.5, np.int8(index % 3 - 1)


def appended(start, end):
    z, target, predicted, kind = numbered(start, end)
    scores = np.zeros((ROWS, end - start))
    scores[TARGET], scores[PREDICTED], scores[REPEAT] = target, predicted, z[:, 0] % 4 == 1
    return z, kind, scores


def assert_holds(held, start, end):
    found = (held.z, held.target, held.predicted, held.kind)
    for array, expected in zip(found, numbered(start, end), strict=True):
        np.testing.assert_array_equal(array, expected, strict=True)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 200), st.lists(st.integers(0, 450), max_size=8), st.integers(0, 250))
def test_it_holds_the_newest_events_in_order(capacity, batches, asked):
    history, total = History(2, capacity), 0
    for size in batches:
        history.append(*appended(total, total + size))
        total += size
        assert len(history) == min(total, capacity)
        assert_holds(history.last(asked), total - min(asked, len(history)), total)
        fresh = [i for i in range(total - len(history), total) if i % 4 != 1]
        assert history.fresh(asked).z[:, 0].tolist() == fresh[max(len(fresh) - asked, 0) :]
        assert history.fresh_among(asked) == sum(i >= total - asked for i in fresh)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 100), st.integers(1, 100), st.integers(0, 300), st.integers(0, 150))
def test_it_resumes_at_another_capacity(before, after, first, second):
    history = History(2, before)
    history.append(*appended(0, first))
    history = History.from_state(history.state(), after)
    history.append(*appended(first, first + second))
    kept = min(min(first, before) + second, after)
    assert_holds(history.last(1000), first + second - kept, first + second)


def test_what_it_hands_out_is_a_copy():
    history = History(2, 10)
    history.append(*appended(0, 5))
    held = history.last(5)
    history.append(*appended(5, 25))
    assert_holds(held, 0, 5)


def test_a_full_ring_takes_what_its_rows_do():
    history = History(2, 100)
    history.append(*appended(0, 1000))
    assert history._rows.nbytes == 100 * History.row_bytes(2)


def test_an_inequality_that_holds_has_no_error():
    kind = np.array([0, 0, 1, 1, -1, -1], np.int8)
    events = Scored(np.zeros((6, 1)), np.full(6, 2.0), np.zeros(6), kind)
    assert events.errors(np.array([1.0, 3.0] * 3)).tolist() == [-1, 1, 0, 1, -1, 0]
