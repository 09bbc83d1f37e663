from dataclasses import replace

import numpy as np
import pytest

from oml.core.feedback import Feedback
from oml.model.health.report import report_of
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.service.http import timeline
from oml.service.http.status_page import SHOWN_FEATURES, weights
from oml.service.http.timeline import Timeline
from oml.service.publisher import Publisher
from oml.sources.base import SourceStatus
from oml.storage.dead_letters import DeadLetter
from tests.export.metrics import model


def planted(weight, units):
    z = np.random.default_rng(0).normal(size=(4000, len(weight)))
    made = Model(len(weight), ModelOptions(refit=False))
    made.learn(Feedback(z * units, 0 * z, np.zeros(len(z), np.int8), z**2 @ weight))
    return made.view()


def test_importance_follows_the_targets_and_not_the_units():
    view = planted(np.array([1.0, 6.0, 3.0, 5.0]), np.array([1e-6, 1e6, 1, 1e-3]))
    shown = weights(view)
    assert shown["features"] == ["x0", "x1", "x2", "x3"]
    shares = {"x0": 1 / 15, "x1": 6 / 15, "x2": 3 / 15, "x3": 5 / 15}
    assert report_of(view).importance == pytest.approx(shares, abs=0.03)
    assert np.array(shown["scaled"]) == pytest.approx(np.diag([1, 6, 3, 5]) / 6, abs=0.1)


def test_a_wide_model_shows_its_top_features_only():
    weight = np.full(60, 0.01)
    weight[[7, 55]] = 1
    shown = weights(view := planted(weight, 1.0))
    assert np.shape(shown["scaled"]) == (SHOWN_FEATURES, SHOWN_FEATURES)
    assert set([*report_of(view).importance][:2]) == {"x7", "x55"} < set(shown["features"])


@pytest.mark.parametrize("events", [100, 500, 5000])
def test_noise_gives_no_column_any_importance(events):
    rng, made = np.random.default_rng(0), Model(3, ModelOptions(refit=False))
    made.learn(
        Feedback(*rng.normal(size=(2, events, 3)), np.zeros(events, "i1"), rng.random(events))
    )
    assert report_of(made.view()).importance == {}


def test_a_model_that_has_seen_no_difference_has_no_importance():
    assert report_of(model(units=np.zeros(3)).view()).importance == {}


def test_history_is_bounded_and_follows_what_is_looked_at(monkeypatch):
    monkeypatch.setattr(timeline, "MODELS", 2)
    publisher, learned = Publisher(10), model()
    for name in "abc":
        publisher.add("all", name, learned)
    publisher.publish(None, SourceStatus(), {})
    samples, view = Timeline(publisher), learned.view()
    for tick in range(1000):
        samples.sample(tick / 2)
    first = samples.watch("a", view, 499.5)
    assert [each.time for each in first] == [tick / 2 for tick in range(400, 1000)]
    assert first[0][1:4] == (600, view.recent_loss, view.recent_baseline_loss)
    assert len(samples.watch("c", view, 499.5)) == 1
    samples.sample(500)
    assert [len(samples.watch(name, view, 500)) for name in "cab"] == [2, 600, 1]


def test_a_models_page_has_its_own_rejects_under_its_name(serve):
    site = serve({"7": model(1), "8": model(1)}, key_format="int")
    letters = [
        DeadLetter(1.0, "topic", key, 0, "malformed", "", key.to_bytes(4), b"") for key in (7, 8)
    ]
    crowd = [replace(letters[1], key=(9).to_bytes(4))] * 100
    site.publisher.view.counts.keep_rejects([*letters, *crowd])
    for query, keys in (("", ["9"] * 5), ("?model=7", ["7"])):
        rejects = site.get(f"/internal/status{query}").json()["rejects"]
        assert [each["key"] for each in rejects] == keys
