"""Ids become vectors, and stay beside them as far as the learner."""

from contextlib import closing

import numpy as np
import pytest

from oml.config.settings import Settings
from oml.core.ids import id_codes
from oml.events.clicks import Clicks
from oml.features.assemble import Assembler
from oml.records.encoder import Encoder
from oml.service.vectors import open_vectors
from tests.events.reading import decode


@pytest.fixture
def assembled(tmp_path):
    """Item `n` is [n], and the query of the same id is [-n]."""
    for name, sign in (("items", 1), ("queries", -1)):
        np.save(tmp_path / f"{name}.npy", sign * np.arange(5, dtype="f4")[:, None])
    files = {"vectors": str(tmp_path / "items.npy"), "query_vectors": str(tmp_path / "queries.npy")}
    settings = Settings(**files)

    def assemble(*records):
        assembler = Assembler(settings, None, vectors)
        batch, left_out = assembler.prepare(Clicks().settle(decode(*records), "positions"))
        faults = batch.faults()
        (feedback,) = assembler.feedback(batch, Encoder(1), faults)
        return feedback, faults, left_out

    with closing(open_vectors(settings)) as vectors:
        vectors.load()
        yield assemble


def test_x_is_a_query_and_ids_mix_with_vectors(assembled):
    feedback, faults, _ = assembled(
        {"x": 2, "shown": [2, [9.5], "3"], "clicked": [2], "teams": ["base", "learned", "base"]},
        {"x": [0.5], "y": 4, "similar": True},
    )
    assert (feedback.x.ravel().tolist(), faults) == ([-2, 0.5], {})
    assert feedback.others.ravel().tolist() == [2, 9.5, 3, 4]
    two, three, four = id_codes([2, 3, 4]).tolist()
    assert (feedback.x_id.tolist(), feedback.other_id.tolist()) == ([two, 0], [two, 0, three, four])
    assert feedback.other_name.tolist() == ["2", None, "3", "4"]
    assert feedback.team.tolist() == [-1, 1, -1, 0]


def test_an_unknown_item_is_left_out_and_the_others_keep_their_positions(assembled):
    feedback, faults, left_out = assembled(
        {"x": 1, "shown": [1, "gone", 2, "lost", 3], "clicked": [1, 2]},
        {"x": 1, "shown": [4, 3], "clicked": [1]},
        {"x": 1, "near": ["gone", "1"], "far": ["2"]},
    )
    assert (faults, left_out, feedback.starts.tolist()) == ({}, 3, [0, 3, 5, 7])
    assert feedback.others.ravel().tolist() == [1, 2, 3, 4, 3, 1, 2]
    assert feedback.position[:5].tolist() == [0, 2, 4, 0, 1]
    assert np.flatnonzero(feedback.chosen).tolist() == [1, 4, 5]


@pytest.mark.parametrize(
    ("record", "said"),
    [
        ({"x": "gone", "shown": [1, "lost"], "clicked": []}, "x is an id that --query-vectors"),
        ({"x": 1, "shown": ["gone", "lost"], "clicked": []}, "shown[0] is an id"),
        ({"x": 1, "near": ["1", "2"], "far": ["gone"]}, "far is an id"),
        ({"x": 1, "y": "gone", "d": 1}, "y is an id"),
    ],
)
def test_an_event_that_cannot_do_without_an_unknown_id_is_rejected(assembled, record, said):
    good = {"x": 1, "y": 2, "d": 1}
    feedback, faults, left_out = assembled(good, record, good)
    assert (list(faults), faults[1].reason, left_out) == ([1], "unknown_id", 0)
    assert faults[1].detail.startswith(said)
    assert feedback.z.ravel().tolist() == [-3, -3]
