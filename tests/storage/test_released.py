"""States that releases have saved. They are never made again: every later release opens them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from oml import load
from oml.kafka.positions import cursors_in
from tests.streams import write_lines

RELEASED = sorted(Path(__file__).parents[1].glob("fixtures/state-*"))


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def expected(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


def test_the_first_format_is_among_them():
    assert "state-1" in [path.name for path in RELEASED]


@pytest.mark.parametrize("state", ["replay", "kafka"])
def test_it_opens_whole(oml, expected, state, tmp_path):
    report, saved = oml.inspect(state), expected[state]
    assert (report["records"], report["rejected"]) == (saved["records"], saved["rejected"])
    assert {k: shard["positions"] for k, shard in report["shards"].items()} == saved["positions"]
    assert report["models"].keys() == saved["models"].keys()
    for name, model in saved["models"].items():
        z = np.arange(1.0, model["dim"] + 1)
        assert load(tmp_path / state, name).squared_distance(z, 0 * z) == pytest.approx(
            model.pop("probe"), rel=1e-12
        )
        assert report["models"][name]["regret"] == pytest.approx(model.pop("regret"), 1e-3, 1e-3)
        assert {key: report["models"][name][key] for key in model} == model


def test_its_kafka_positions_are_understood(expected):
    saved = expected["kafka"]
    cursors = [cursor for at in saved["positions"].values() for cursor in cursors_in(at)]
    assert sum(cursor.offset for cursor in cursors) == saved["records"]


def test_it_knows_its_file_and_learns_on(oml, expected, tmp_path):
    path = tmp_path / "events.jsonl"
    replay = "replay", path, "--state", "replay", "--model-per-key", "--key-field", "key"
    assert "Learned 0 events" in oml(*replay).stdout
    write_lines(path, [json.loads(line) for line in path.read_text().splitlines()] * 5)
    oml(*replay)
    for name, model in oml.inspect("replay")["models"].items():
        before = expected["replay"]["models"][name]
        assert model["events"] == 5 * before["events"]
        assert model["target_sum"] == pytest.approx(5 * before["target_sum"])
        assert model["loss"] - before["loss"] < 4 * before["loss"]
