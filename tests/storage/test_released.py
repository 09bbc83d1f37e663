"""States that releases have saved. They are never made again: every later release opens them."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from oml import load
from oml.cli.forget import forget_model
from oml.kafka.positions import cursors_in
from oml.storage.dead_letters import read_dead_letters
from oml.storage.saved import saved_shards
from oml.storage.snapshot import FORMAT
from oml.storage.store import Folder
from tests.service.inline import Site
from tests.streams import write_lines

RELEASED = sorted(Path(__file__).parents[1].glob("fixtures/state-*"))


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def expected(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


def test_every_format_is_among_them():
    assert [path.name for path in RELEASED] == [f"state-{n + 1}" for n in range(FORMAT)]


@pytest.mark.parametrize("state", ["replay", "kafka"])
def test_it_opens_whole(oml, expected, state, tmp_path):
    report, saved = oml.inspect(state), expected[state]
    assert (report["records"], report["rejected"]) == (saved["records"], saved["rejected"])
    assert {k: shard["positions"] for k, shard in report["shards"].items()} == saved["positions"]
    assert report["models"].keys() == saved["models"].keys()
    letters = [letter.to_json() for letter in read_dead_letters(Folder(tmp_path / state))]
    assert letters == saved.get("dead_letters", [])
    for name, model in saved["models"].items():
        z = np.arange(1.0, model["dim"] + 1)
        assert load(tmp_path / state, name).squared_distance(z, 0 * z) == pytest.approx(
            model.pop("probe"), rel=1e-12
        )
        if was := model.pop("regret"):
            found = {key: report["models"][name]["regret"][key] for key in was}
            assert found == pytest.approx(was, 1e-3, 1e-3)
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
        if before["target_sum"]:  # the others' losses count only from their first full block
            assert model["loss"] - before["loss"] < 4 * before["loss"]


@pytest.mark.parametrize("change", ["takeover", "forget"])
def test_format_1_moves_into_packs_with_no_model_changed(tmp_path, change):
    shutil.copytree(RELEASED[0] / "replay", state := tmp_path / "state")
    (shard,) = saved_shards(state)
    first = shard.newest()
    before = {name: model.state() for name, model in first.models()}
    if change == "forget":
        forget_model(str(state), "wide")
        del before["wide"]
    else:
        with Site(state) as site:
            as_saved = {"model_per_key": True, "regret_sample_mb": 4, "refit_every_events": 250}
            site.start(shared=False, **as_saved).run_for(1)
    newest = shard.newest()
    assert (first.header.format, newest.header.format) == (1, FORMAT)
    assert newest.header.positions.items() >= first.header.positions.items()
    options = next(first.models())[1].options
    np.testing.assert_equal({x: model.state() for x, model in newest.models(None, options)}, before)


def test_the_first_release_would_refuse_a_new_snapshot_and_not_fall_back(tmp_path):
    """It takes the last EPOCH/SEQUENCE.snapshot, and stops if header.json has a format above 1."""
    shutil.copytree(RELEASED[0] / "replay", state := tmp_path / "state")
    forget_model(str(state), "wide")
    with zipfile.ZipFile(max(state.glob("shards/all/[0-9]*/[0-9]*.snapshot"))) as archive:
        assert all(member.compress_type == zipfile.ZIP_STORED for member in archive.infolist())
        assert json.loads(archive.read("header.json"))["format"] > 1


def test_pages_that_wait_and_item_terms_open_and_learn_on(oml, tmp_path):
    shutil.copytree(RELEASED[2], tmp_path, dirs_exist_ok=True)
    saved = json.loads((tmp_path / "expected.json").read_text())["search"]
    with np.load(tmp_path / "vectors.npz") as file:
        ids, vectors = file["ids"], file["vectors"]
    order = load(tmp_path / "search").rank(vectors[300], vectors[:200], ids[:200], ids[300])
    assert order.tolist() == saved["order"]
    oml("replay", "later.jsonl", "--vectors", "vectors.npz", "--state", "search")
    report = oml.inspect("search")
    assert report["models"]["default"]["events"] == saved["pages"]
    assert (report["join"]["matched"], report["join"]["unmatched"]) == (saved["clicks"], 0)
