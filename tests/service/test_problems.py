"""Silence and rejects in the whole loop, on a fake clock."""

import logging
from itertools import cycle, islice

import pytest

from oml.service import metrics
from oml.service.problems import Attention
from oml.storage.report import describe
from tests.service.inline import Site
from tests.service.searches import Searches, messages
from tests.streams import encoded, events

GOOD = encoded(events(3000, dim=2))


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path, partitions=1) as site:
        site.values = cycle(GOOD)
        yield site


def start(site, **settings):
    return site.start(model_per_key=True, refit=False, **settings)


def feed(site, instance, keys, turns, gap=1):
    for _ in range(turns):
        for key in keys:
            site.topic.send(list(islice(site.values, 3)), key.encode())
        instance.run_for(gap)


def problems(instance):
    views = instance.view.models.items()
    return {
        key: [p.name for p in view.health.problems] for key, view in views if view.health.problems
    }


def test_clicks_that_find_no_page_are_a_problem_until_most_do(site, tmp_path, caplog):
    searches = Searches(1200)
    instance = site.start(vectors=searches.save_vectors(tmp_path), refit=False, join_seconds=120)
    value = metrics.registry_for(instance.publisher).get_sample_value
    early = [each for each in searches.log if each["time"] < searches.pages[400]["time"]]
    site.topic.send(messages(x | {"page": "no" + x["page"]} if "click" in x else x for x in early))
    instance.run_for(1)
    assert value("oml_join_waiting_pages") > 100
    instance.run_for(140)
    assert value("oml_problem", {"problem": "unmatched_clicks"}) == 1
    assert value("oml_lifetime_clicks", {"result": "unmatched"}) > 100
    assert caplog.text.count("Most clicks find no page") == 1
    instance.stop()
    assert list(describe(site.state)["problems"]) == ["unmatched_clicks"]

    instance = site.start(vectors=searches.save_vectors(tmp_path), refit=False, join_seconds=120)
    instance.run_for(1)
    assert list(instance.view.problems) == ["unmatched_clicks"]
    site.topic.send(messages(searches.log[len(early) :]))
    instance.run_for(140)
    assert instance.view.problems == {}


def test_the_rate_is_true_from_the_first_seconds(site):
    instance = start(site)
    for turns in (5, 100):
        feed(site, instance, "a", turns, gap=0.5)
        assert instance.view.models["a"].health.rate == pytest.approx(6, rel=0.25)


def test_a_key_that_falls_silent_is_named_saved_logged_and_cleared(site, caplog):
    caplog.set_level(logging.INFO)
    instance = start(site, max_model_labels=1)
    feed(site, instance, "ab", 60)
    feed(site, instance, "a", 50)
    assert problems(instance) == {}
    feed(site, instance, "a", 20)
    assert problems(instance) == {"b": ["silent"]}
    value = metrics.registry_for(instance.publisher).get_sample_value
    assert value("oml_model_problem", {"model": "b", "problem": "silent"}) == 1
    assert value("oml_lifetime_events", {"model": "b"}) == 180
    instance.stop()
    (detail,) = describe(site.state)["models"]["b"]["problem_details"]
    assert (detail["name"], detail["since_event"]) == ("silent", 180)
    assert site.clock.time() - detail["since_time"] == pytest.approx(71, abs=8)

    instance = start(site)
    feed(site, instance, "a", 2)
    assert problems(instance) == {"b": ["silent"]}
    feed(site, instance, "b", 1)
    assert problems(instance) == {}
    assert "Model 'b' has the problem silent" in caplog.text
    assert "Model 'b' no longer has the problem silent" in caplog.text


def test_silence_goes_by_a_keys_own_pace_and_a_burst_has_none(site):
    instance = start(site)
    site.topic.send(GOOD, b"burst")
    feed(site, instance, ["slow"], 40, gap=40)
    instance.run_for(150)
    assert problems(instance) == {}
    instance.run_for(200)
    assert problems(instance) == {"slow": ["silent"]}


def test_a_service_that_was_down_or_frozen_does_not_blame_its_models(site):
    instance = start(site)
    feed(site, instance, "a", 60)
    site.clock.sleep(3600)
    instance.run_for(30)
    assert problems(instance) == {}
    instance.stop()
    site.clock.sleep(3600)
    instance = start(site)
    instance.run_for(30)
    assert problems(instance) == {}
    feed(site, instance, "a", 1)
    instance.run_for(70)  # nor has it taken its own absence for the model's usual pace
    assert problems(instance) == {"a": ["silent"]}


def test_a_backlog_holds_the_clock_back_but_a_steady_lag_does_not():
    attention = Attention(0)
    for second in range(500):
        attention.look(second, reading=True, records=100 * second, lag=60_000 - 100 * second)
    assert (attention.until, attention.prompt_since) == (0, float("inf"))
    for second in range(500, 700):
        attention.look(second, reading=True, records=100 * second, lag=150)
    assert attention.since == 0 and attention.until > 694 and attention.prompt_since < 610
    attention.look(700, reading=False, records=70_000, lag=0)
    assert attention.since == 700


def test_a_key_with_nothing_but_rejects_shows_and_is_not_silent(site, caplog):
    instance = start(site, max_model_labels=1)
    feed(site, instance, "ab", 60)
    for _ in range(100):
        for key in (b"b", b"never"):
            site.topic.send([b"{not json"], key)
        feed(site, instance, "a", 1)
    assert problems(instance) == {"b": ["rejecting"]}
    value = metrics.registry_for(instance.publisher).get_sample_value
    for key in ("b", "never"):
        assert value("oml_model_problem", {"model": key, "problem": "rejecting"}) == 1
        assert value("oml_lifetime_rejected", {"model": key, "reason": "malformed"}) == 100
        assert caplog.text.count(f"Model '{key}' has the problem rejecting") == 1
    instance.stop()
    report = describe(site.state)
    assert report["rejected_keys"]["never"]["problems"] == ("rejecting",)
    assert report["models"]["b"]["rejected_by_reason"] == {"malformed": 100}


def test_a_fleet_that_fails_at_once_does_not_flood_the_log(site, caplog):
    instance = start(site)
    for key in range(200):
        site.topic.send([b"{not json"] * 20, b"%d" % key)
    instance.run_for(1)
    assert caplog.text.count("has the problem") == 20
    assert caplog.text.count("More problems") == 1
