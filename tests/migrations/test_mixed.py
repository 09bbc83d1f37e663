"""Models of the second release, which could hold two learners. They are never made again."""

import gzip
import io
import pickle
from pathlib import Path

import pytest

from oml.model.model import Model
from oml.storage.snapshot import read_snapshot
from tests.model.streams import KINDS, of_kind, share_in_order, shuffled, solved

SAVED = sorted(Path(__file__).parents[1].glob("fixtures/mixed-2/*.pickle.gz"))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_the_learner_that_was_served_goes_on(path):
    saved = pickle.loads(gzip.decompress(path.read_bytes()))
    model = Model.from_state(read_snapshot(io.BytesIO(saved["snapshot"]))[1])
    view, library = model.view(), pickle.loads(saved["pickle"])
    assert view.metric.squared_distance(*saved["points"]) == pytest.approx(saved["distances"])
    assert library.squared_distance(*saved["points"]) == pytest.approx(saved["pickle_distances"])
    assert (view.events, view.loss) == (saved["events"], saved["loss"])
    assert view.verdict.name == saved["verdict"]

    model.learn(shuffled(*(of_kind(kind, 300, seed) for seed, kind in enumerate(KINDS, 20))))
    view = solved(Model.from_state(model.state()))
    assert (view.objective, view.events) == (saved["objective"], saved["events"] + 1500)
    assert view.regret.events > 0
    assert share_in_order(view.metric) > 0.8
