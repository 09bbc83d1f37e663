"""The metrics for states that a running service cannot be put in quickly."""

import numpy as np

from oml.core.feedback import Feedback
from oml.model.model import Model
from oml.model.options import ModelOptions
from oml.service import metrics
from oml.service import publisher as publisher_module
from oml.service.publisher import Publisher
from oml.service.view import RefitNote
from oml.sources.base import SourceStatus


def publish(publisher):
    publisher.publish(None, SourceStatus(), {})


def test_a_stuck_loop_shows_although_its_last_view_was_healthy(monkeypatch):
    publisher = Publisher(10)
    value = metrics.registry_for(publisher).get_sample_value
    publish(publisher)
    assert (value("oml_alive"), value("oml_ready")) == (1, 1)
    monkeypatch.setattr(publisher_module, "STALL_SECONDS", 0)
    assert (value("oml_alive"), value("oml_ready")) == (0, 0)


def test_refit_failures_count_from_the_last_verdict():
    publisher, seen = Publisher(10), []
    value = metrics.registry_for(publisher).get_sample_value
    for reason in ("failed", "not_better", "failed", "failed", "adopted"):
        publisher.counts.recent_refits += (RefitNote(0, "default", reason, ""),)
        publish(publisher)
        seen.append(value("oml_consecutive_refit_failures"))
    assert seen == [1, 0, 1, 2, 0]


def test_costly_eigenvalues_are_reused_but_follow_the_set_of_models(monkeypatch):
    monkeypatch.setattr(metrics, "_SPECTRUM_SHARE", 1e-12)
    publisher, options = Publisher(10), ModelOptions(rule="paper")
    registry, first = metrics.registry_for(publisher), Model(2, options)

    def condition(name):
        publish(publisher)
        return registry.get_sample_value("oml_condition_number", {"model": name})

    publisher.add("p0", "first", first)
    assert condition("first") == 1
    z = np.array([[0.9, 0.0]])
    first.learn(Feedback(z, 0 * z, np.zeros(1, np.int8), np.array([0.1])))
    publisher.changed("p0", "first", first)
    assert condition("first") == 1
    publisher.add("p1", "second", Model(2, options))
    assert condition("second") == 1
    assert condition("first") > 1
    publisher.remove("p0")
    assert condition("first") is None
