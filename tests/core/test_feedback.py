import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from oml.core.feedback import Feedback, label_code
from oml.core.ids import id_codes
from oml.core.kinds import SCORE


def one_of_each(count, seed=0):
    rng = np.random.default_rng(seed)
    for form in rng.integers(4, size=count):
        points = rng.normal(size=(5, 1, 3))
        shown = points[1 : rng.integers(1, 6), 0]
        yield [
            Feedback(points[0], points[1], np.full(1, SCORE, np.int8), rng.random(1)),
            Feedback.triplets(*points[:3]),
            Feedback.page(points[0, 0], shown, rng.random(len(shown)) < 0.5),
            Feedback.labelled(points[0], ["oak"]),
        ][form]


def plain(feedback):
    chosen = np.zeros(len(feedback), bool) if feedback.chosen is None else feedback.chosen
    arrays = feedback.x, feedback.z, feedback.kind, feedback.value, feedback.owners, chosen
    return [array.tolist() for array in arrays]


@settings(derandomize=True, deadline=None)
@given(st.slices(30) | st.lists(st.integers(0, 29), min_size=1).map(np.array))
def test_a_selection_of_joined_events_is_the_join_of_those_selected(at):
    events = list(one_of_each(30))
    selected = Feedback.join(events)[at]
    if wanted := [events[index] for index in np.arange(30)[at]]:
        assert plain(selected) == plain(Feedback.join(wanted))
    else:
        assert (len(selected), len(selected.others)) == (0, 0)


def test_a_labels_code_never_changes_for_it_is_saved():
    assert label_code("oak") == 5708962622449115


def test_an_ids_code_never_changes_for_it_is_saved():
    assert id_codes(["item-3", "é"]).tolist() == [4576198827268052079, 17839895020865391795]


def test_ids_positions_and_teams_stay_with_their_events():
    bare, named = (Feedback.page(np.ones(2), np.eye(2), np.array([True, False])) for _ in "ab")
    named.x_id, named.other_id = id_codes(["q"]), id_codes(["a", "b"])
    named.position, named.team = np.array([0, 2], np.int16), np.array([1, -1], np.int8)
    swapped = Feedback.join([bare, named])[np.array([1, 0])]
    assert swapped.x_id.tolist() == [*id_codes(["q"]).tolist(), 0]
    assert swapped.other_id.tolist() == [*id_codes(["a", "b"]).tolist(), 0, 0]
    assert (swapped.position.tolist(), swapped.team.tolist()) == ([0, 2, 0, 1], [1, -1, 0, 0])
