"""New keys get models while the memory that is held allows, and a base from the catalogue."""

import numpy as np

from oml.config.declare import MEGABYTE
from oml.model.model import Model
from tests.events.reading import text
from tests.streams import encoded, events


def held(instance):
    (shard, *_) = instance.service.ownership.shards.values()
    return sum(model.nbytes for model in shard.state.models.values()) / MEGABYTE


def test_keys_with_text_columns_are_refused_only_once_the_limit_is_really_held(site):
    record = {"x": {"size": 1, "soil": "clay", "town": "Oslo", "sky": "blue"}, "label": "oak"}
    instance = site.start(model_per_key=True, max_memory_mb=1)
    for key in range(100):
        site.topic.send([text(record)] * 2, b"%d" % key)
    instance.run_for(1)
    assert 10 < len(instance.view.models) < 100
    assert instance.view.counts.rejected["too_many_models"] == 2 * (100 - len(instance.view.models))
    assert 0.9 < held(instance) < 2


def test_models_that_have_grown_leave_less_room(site):
    instance = site.start(model_per_key=True, max_memory_mb=0.15, buffer_mb=1, refit=False)
    for key, count, models in ((b"a", 1, 1), (b"b", 1, 2), (b"a", 20_000, 2), (b"c", 1, 2)):
        site.topic.send(encoded(events(count)), key)
        instance.run_for(2)
        assert len(instance.view.models) == models
    assert held(instance) > 0.15
    assert "the models hold" in instance.view.counts.recent_rejects[0].detail


def test_a_new_model_is_shown_the_catalogue_and_a_resumed_one_is_not(site, tmp_path, monkeypatch):
    shown, vectors = [], np.random.default_rng(0).normal(size=(500, 3))
    np.save(path := tmp_path / "vectors.npy", vectors)
    monkeypatch.setattr(Model, "calibrate", lambda model, points: shown.append(points))
    for _ in range(2):
        site.topic.send([text({"x": 1, "shown": [2, 3], "clicked": [0]})])
        instance = site.start(vectors=str(path))
        instance.run_for(1)
        instance.stop()
    assert instance.view.models["default"].events == 2
    (points,) = shown
    assert sorted(points.tolist()) == sorted(vectors.tolist())
