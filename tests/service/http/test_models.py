import shutil
import threading

import numpy as np
import pytest

from oml.service.http import saved_models
from oml.service.http.saved_models import SavedModels
from oml.storage.saved import SavedShard, saved_shards
from tests.export.metrics import exact_square, model, points, save
from tools.harness import wait_for


@pytest.fixture
def loads(monkeypatch):
    """The shards from which a model has been loaded, in order."""
    names, load = [], SavedShard.model
    monkeypatch.setattr(SavedShard, "model", lambda s, name: names.append(s.name) or load(s, name))
    return names


def test_a_standby_answers_from_the_newest_snapshot_and_says_so(serve, tmp_path):
    site, (x, y) = serve(shards=()), points(2)
    body = {"pairs": [{"x": x.tolist(), "y": y.tolist()}]}
    assert "No event has been learned" in site.post("/v1/distances", json=body).json()["error"]
    for learned in (model(100), model(200, seed=1), model(50)):  # the last is a rollback
        save(tmp_path, {"default": learned})
        saved_at = saved_shards(tmp_path)[0].newest().header.saved_at
        answer = site.post("/v1/distances", json=body).json()
        assert (answer["source"], answer["saved_at"]) == ("snapshot", saved_at)
        assert answer["version"] == learned.events
        wanted = exact_square(**learned.view().metric.state(), x=x, y=y)
        assert answer["squared_distances"] == pytest.approx([wanted])
    site.publish({"default": model(70)})
    answer = site.post("/v1/distances", json=body).json()
    assert (answer["source"], answer["version"]) == ("live", 70)


def test_a_standby_goes_on_answering_while_it_reads_a_newer_snapshot(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(saved_models, "RECHECK_SECONDS", 0.2)
    monkeypatch.setattr("oml.service.http.models._FRESH", 1e6)
    site, reading, go_on = serve(shards=()), threading.Event(), threading.Event()

    def version():
        return site.post("/v1/distances", json={"pairs": []}).json()["version"]

    save(tmp_path, {"default": model(10)})
    assert version() == 10
    load = SavedShard.model
    monkeypatch.setattr(SavedShard, "model", lambda *x: (reading.set(), go_on.wait(), load(*x))[2])
    save(tmp_path, {"default": model(20)})
    wait_for(lambda: version() and reading.is_set())
    assert version() == 10
    go_on.set()
    wait_for(lambda: version() == 20)


def test_any_instance_answers_for_any_key(serve, tmp_path, loads):
    save(tmp_path, {"mine": model(10)}, "p0")
    save(tmp_path, {"theirs": model(20), "split": model(40)}, "p1")
    save(tmp_path, {"split": model(30)}, "p2")
    site = serve({"mine": model(15)}, shards=["p0"])
    listed = site.get("/v1/models").json()
    assert listed["complete"]
    assert [(m["model"], m["source"], m["events"], m["dim"]) for m in listed["models"]] == [
        ("mine", "live", 15, 3),
        ("split", "snapshot", 40, 3),
        ("theirs", "snapshot", 20, 3),
    ]
    assert site.get("/v1/metric?model=split").json()["version"] == 40
    assert site.get("/v1/metric?model=nobody").status_code == 404
    assert loads == ["p1"]


def test_damage_falls_back_then_keeps_what_was_read_and_is_never_a_404(serve, tmp_path):
    older = save(tmp_path, {"default": model(10)})
    save(tmp_path, {"default": model(20)}).write_bytes(b"torn")
    site = serve(shards=())
    assert site.get("/v1/metric").json()["version"] == 10
    save(tmp_path, {}).write_bytes(b"torn")
    older.unlink()
    assert site.get("/v1/metric").json()["version"] == 10
    assert not site.get("/v1/models").json()["complete"]
    assert serve(shards=()).get("/v1/metric").status_code == 503
    save(tmp_path, {"default": model(30)})
    assert site.get("/v1/metric").json()["version"] == 30
    shutil.rmtree(tmp_path / "shards")
    assert site.get("/v1/models").json() == {
        "models": [],
        "complete": True,
        "rejected_keys": [],
        "problems": {},
        "vectors": None,
    }


def test_the_cache_is_bounded_and_keeps_what_is_used(tmp_path, unhurried, loads):
    models = {f"k{i}": model(10 + i, seed=i) for i in range(6)}
    save(tmp_path, models)
    snapshots = SavedModels(
        tmp_path, max_bytes=2 * saved_models._size(saved_models.Served("", models["k0"].view()))
    )
    for name in ("k4", "k5", "k4", "k5"):
        found = snapshots.find(name, ())
        np.testing.assert_equal(found.view.metric.state(), models[name].view().metric.state())
    assert len(loads) == 2
    assert len(snapshots.listing(()).models) == 6
    assert all(snapshots.find(name, ()).name == name for name in models)
    assert len(snapshots._cache) == 2


def test_the_disk_is_not_asked_again_at_once(tmp_path, monkeypatch, loads):
    monkeypatch.setattr(saved_models, "RECHECK_SECONDS", 1e6)
    snapshots = SavedModels(tmp_path)
    for events in (10, 20):
        save(tmp_path, {"a": model(events)})
        assert snapshots.find("a", ()).view.events == 10
        assert snapshots.find("b", ()) is None
    assert loads == ["all"]
