import json

import numpy as np
import pytest

from oml.cli.evaluate import evaluate_file
from oml.config.settings import Settings
from oml.errors import InputError
from oml.export.load import saved_view
from tests.processes import Processes
from tests.streams import write_lines

pytestmark = pytest.mark.server


def triplets(count, seed, shop="a", matters=slice(0, 2)):
    """Near is the closer in two features of eight."""
    x, first, second = np.random.default_rng(seed).normal(size=(3, count, 8))
    closer = ((x - first) ** 2 - (x - second) ** 2)[:, matters].sum(axis=1, keepdims=True) < 0
    near, far = np.where(closer, first, second), np.where(closer, second, first)
    rows = zip(x.tolist(), near.tolist(), far.tolist(), strict=True)
    return [{"x": a, "near": b, "far": c, "shop": shop} for a, b, c in rows]


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    write_lines(folder / "learn.jsonl", triplets(3000, 0))
    flags = "--model-per-key", "--key-field", "shop"
    Processes(folder)("replay", "learn.jsonl", "--state", "state", *flags)
    return folder / "state"


@pytest.fixture
def evaluate(state, tmp_path, capsys):
    def run(events, **settings):
        path = write_lines(tmp_path / "held-out.jsonl", events)
        evaluate_file(str(state), str(path), Settings(**settings), "a", as_json=True)
        return json.loads(capsys.readouterr().out)

    return run


def test_the_gain_is_that_in_triplets_put_in_order_and_nothing_is_saved(evaluate, state):
    before, events = sorted(state.rglob("*")), triplets(1500, 1)
    report, view = evaluate(events), saved_view(state, "a")
    x, near, far = (np.array([event[role] for event in events]) for role in ("x", "near", "far"))
    ours, base = (
        (m.distance(x, near) < m.distance(x, far)).mean() for m in (view.metric, view.base)
    )
    assert (report["verdict"], report["events"], report["rejected"]) == ("better", 1500, {})
    assert report["low"] < report["gain"] < report["high"]
    assert report["gain"] == pytest.approx(ours - base, abs=0.01)
    assert sorted(state.rglob("*")) == before


def test_feedback_of_another_taste_finds_it_worse_unless_it_has_another_key(evaluate):
    events = triplets(300, 2) + triplets(3000, 3, shop="b", matters=slice(2, 8))
    assert evaluate(events)["verdict"] == "worse"
    own = evaluate(events, key_field="shop")
    assert (own["verdict"], own["events"]) == ("better", 300)


def test_rejects_are_counted_and_with_nothing_else_they_are_explained(evaluate):
    short = {"x": [1], "near": [2], "far": [3]}
    assert evaluate([short, *triplets(20, 4)])["rejected"] == {"wrong_length": 1}
    with pytest.raises(InputError, match=r"No event.*line 1 \(wrong_length\): x has 1 features"):
        evaluate([short])
